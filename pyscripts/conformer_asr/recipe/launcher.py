"""Runs a job, or an array of jobs, on this machine, with the calling convention of Kaldi's run.pl."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from conformer_asr.base.errors import UserError
from conformer_asr.base.jobs import usable_cores

USAGE = "launch.sh [--gpu N] [--mem M] [--num-threads N] [--max-jobs-run N] [JOB=1:N] LOG COMMAND..."
_QUEUE_OPTIONS = ("--gpu", "--mem", "--config")  # mean nothing on one machine
_SHELL_OPERATORS = ("|", ">", ">>", "<", "2>", "2>&1", "&&", "||", ";")
_LOG_TAIL_LINES = 8


class Job(NamedTuple):
    log: Path
    command: str


def launch(arguments: Sequence[str]) -> None:
    jobs, threads, max_running = _parse(list(arguments))
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    waiting = jobs[::-1]
    running: dict[int, tuple[Job, subprocess.Popen[bytes], float]] = {}
    failed = []
    try:
        while waiting or running:
            while waiting and len(running) < max_running:
                job = waiting.pop()
                process = _start(job, threads)
                running[process.pid] = job, process, time.monotonic()
            pid, wait_status = os.wait()
            job, process, started = running.pop(pid)
            process.returncode = status = os.waitstatus_to_exitcode(wait_status)
            if status:
                failed.append((job, status, job.log.read_text(errors="replace").splitlines()[2:][-_LOG_TAIL_LINES:]))
            elapsed = time.monotonic() - started
            with job.log.open("a") as log:
                log.write(f"# Ended (code {status}) at {time.ctime()}, elapsed time {elapsed:.0f} seconds\n")
    finally:
        for pid in running:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
    if failed:
        job, status, tail = failed[0]
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        heading = f"{len(failed)} of {len(jobs)} jobs failed. The first {cause}; its log is {job.log}"
        raise UserError("\n  ".join([heading, *tail]))


def _parse(arguments: list[str]) -> tuple[list[Job], int, int]:
    counts = {"--num-threads": 1, "--max-jobs-run": 0}
    array = None
    while len(arguments) > 1:
        if arguments[0].startswith("-"):
            option, value, *arguments = arguments
            if option in counts and value.isdecimal() and int(value):
                counts[option] = int(value)
            elif option not in _QUEUE_OPTIONS:
                raise UserError(f"Bad option '{option} {value}'. Usage: {USAGE}")
        elif array is None and (array := re.fullmatch(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?", arguments[0])):
            del arguments[0]
        else:
            break
    if len(arguments) < 2:
        raise UserError(f"Usage: {USAGE}")

    variants = [arguments]
    if array:
        # Only as a word of its own, so that a path such as exp/JOBS is left alone.
        name = re.compile(rf"(?<![A-Za-z0-9]){array[1]}(?![A-Za-z0-9])")
        numbers = range(int(array[2]), int(array[3] or array[2]) + 1)
        if not numbers or (len(numbers) > 1 and not name.search(arguments[0])):
            raise UserError(f"{array[0]} needs a rising range, and a log name that holds {array[1]}.")
        variants = [[name.sub(str(number), argument) for argument in arguments] for number in numbers]
    jobs = [Job(Path(log), " ".join(map(_quote, command))) for log, *command in variants]
    threads = counts["--num-threads"]
    return jobs, threads, counts["--max-jobs-run"] or max(1, usable_cores() // threads)


def _quote(word: str) -> str:
    """As in Kaldi, an escaped \\| or \\> still builds a pipeline. Every other word stays text."""
    return word if word in _SHELL_OPERATORS else shlex.quote(word)


def _start(job: Job, threads: int) -> subprocess.Popen[bytes]:
    job.log.parent.mkdir(parents=True, exist_ok=True)
    job.log.write_bytes(os.fsencode(f"# {job.command}\n# Started at {time.ctime()}\n"))
    with job.log.open("a") as log:
        return subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", job.command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | {"OMP_NUM_THREADS": str(threads)},
            close_fds=False,  # a job that outlives its step keeps the step's locks, so no rerun writes beside it
        )
