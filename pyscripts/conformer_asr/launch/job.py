"""A command and its log, which are the same on every back end."""

import os
import shlex
import signal
import socket
import subprocess
import time
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from conformer_asr.base.errors import UserError

SHELL_OPERATORS = ("|", ">", ">>", "<", "2>", "2>&1", "&&", "||", ";")
NODE_VARIABLES = ("NUM_NODES", "NODE_RANK", "MASTER_ADDR", "MASTER_PORT")
_LOG_TAIL_LINES = 12


class Job(NamedTuple):
    log: Path
    command: str

    def on_node(self, rank: int) -> "Job":
        """Each node has a log of its own, since appends from several machines garble a file on NFS."""
        return self._replace(log=self.log.with_stem(f"{self.log.stem}.node{rank}")) if rank else self

    def begin_log(self) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.log.write_bytes(os.fsencode(f"# {self.command}\n"))

    def note(self, text: str) -> None:
        with self.log.open("ab") as log:
            log.write(os.fsencode(f"# {text}\n"))

    def tail(self) -> list[str]:
        with self.log.open(encoding="utf-8", errors="replace") as log:
            return [line.rstrip() for line in deque(log, _LOG_TAIL_LINES)]

    def log_is_ended(self) -> bool:
        return "# Ended (code " in self.tail()[-1]


class Failure(NamedTuple):
    job: Job
    cause: str
    interrupted: bool = False  # by the cluster, so that another attempt may succeed


class Process:
    """A job that is running on this machine."""

    def __init__(self, job: Job, environment: Mapping[str, str]) -> None:
        self.job = job
        self._started = time.monotonic()
        self.terminated = False
        # bash gives its process to a simple command. With the trap, it outlasts the parts of any other.
        self._compound = any(word in SHELL_OPERATORS for word in shlex.split(job.command))
        script = f"trap 'exit 143' TERM; {job.command}" if self._compound else job.command
        job.note(f"Started at {time.ctime()} on {socket.gethostname()}")
        with job.log.open("a") as log:
            self._process = subprocess.Popen(
                ["bash", "-o", "pipefail", "-c", script],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                close_fds=False,  # a job that outlives its step keeps the step's locks, so no rerun writes beside it
            )

    def terminate(self) -> None:
        self.terminated = True
        self._process.terminate()
        if self._compound:
            subprocess.run(["pkill", "-TERM", "-P", str(self._process.pid)], check=False)

    def kill(self) -> None:
        self._process.kill()

    def poll(self) -> int | None:
        """The exit status, once there is one. That call ends the log, and must be the last."""
        status = self._process.poll()
        if status is not None:
            elapsed = time.monotonic() - self._started
            self.job.note(f"Ended (code {status}) at {time.ctime()}, elapsed time {elapsed:.0f} seconds")
        return status


def describe_status(status: int) -> str:
    if status == -signal.SIGKILL:
        return "was killed by signal 9, by a person or for lack of memory"
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


def raise_failures(failures: Sequence[Failure], total: int) -> None:
    if not failures:
        return
    job, cause, _ = failures[0]
    tail = [line for line in job.tail() if not line.startswith("# ")]
    subject = f"{len(failures)} of {total} jobs failed. The first" if total > 1 else "The job"
    raise UserError("\n  ".join([f"{subject} {cause}; its log is {job.log}", *tail]))


def single_node_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in NODE_VARIABLES}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
