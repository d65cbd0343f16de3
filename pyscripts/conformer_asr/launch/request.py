"""The launcher's command line."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.launch.job import SHELL_OPERATORS, Job

USAGE = "Usage: launch.sh [--NAME VALUE]... [JOB=1:N] LOG COMMAND... See launch.sh --help."
BACKENDS = ("local", "slurm", "sge")
RESOURCES = ("gpu", "mem", "num_threads", "time")
_LEAST = {"gpu": 0, "num_threads": 1, "max_jobs_run": 1, "num_nodes": 1, "resubmit": 0, "file_wait": 0}


@dataclass(frozen=True)
class Request:
    jobs: list[Job]
    resources: dict[str, str]  # the options that a site's file turns into flags
    backend: str
    config: str | None
    max_jobs_run: int | None
    num_nodes: int
    resubmit: int
    file_wait: int


def parse_request(words: Sequence[str]) -> Request:
    """Of an option that is given twice, the later counts."""
    arguments = list(words)
    options: dict[str, str] = {}
    array = None
    while len(arguments) > 1:
        if arguments[0].startswith("-"):
            option, value, *arguments = arguments
            name = option[2:].replace("-", "_")
            if not re.fullmatch(r"--\w[\w-]*", option):
                raise UserError(f"Bad option '{option}'. A scheduler's own flags belong in conf/site/. {USAGE}")
            if name in _LEAST and not (value.isdecimal() and int(value) >= _LEAST[name]):
                raise UserError(f"{option} takes a whole number from {_LEAST[name]}, not '{value}'.")
            options[name] = value
        elif array is None and (array := re.fullmatch(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?", arguments[0])):
            del arguments[0]
        else:
            break
    if len(arguments) < 2:
        raise UserError(USAGE)
    request = Request(
        jobs=_jobs(arguments, array),
        backend=options.pop("backend", "local"),
        config=options.pop("config", None),
        max_jobs_run=int(options.pop("max_jobs_run", 0)) or None,
        num_nodes=int(options.pop("num_nodes", 1)),
        resubmit=int(options.pop("resubmit", 0)),
        file_wait=int(options.pop("file_wait", 60)),
        resources=options,
    )
    if request.backend not in BACKENDS:
        raise UserError(f"--backend {request.backend} is unknown. Choose one of: {', '.join(BACKENDS)}.")
    if request.num_nodes > 1 and len(request.jobs) > 1:
        raise UserError("--num-nodes spreads a single job over nodes. Leave it out, or leave out the array.")
    return request


def parse_seconds(limit: str) -> int:
    """A time limit as Slurm writes it: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", limit)
    if not match:
        raise UserError(f"--time takes minutes, HOURS:MM:SS or DAYS-HOURS, not '{limit}'.")
    parts = match[2].split(":")
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return int(match[1] or 0) * 86400 + sum(int(part) * unit for part, unit in zip(parts, units, strict=False))


def _jobs(arguments: list[str], array: re.Match[str] | None) -> list[Job]:
    variants = [arguments]
    if array:
        # Only as a word of its own, so that a path such as exp/JOBS is left alone.
        name = re.compile(rf"(?<![A-Za-z0-9]){array[1]}(?![A-Za-z0-9])")
        numbers = range(int(array[2]), int(array[3] or array[2]) + 1)
        if not numbers or (len(numbers) > 1 and not name.search(arguments[0])):
            raise UserError(f"{array[0]} needs a rising range, and a log name that holds {array[1]}.")
        variants = [[name.sub(str(number), argument) for argument in arguments] for number in numbers]
    return [Job(Path(log), " ".join(map(_quote, command))) for log, *command in variants]


def _quote(word: str) -> str:
    """As in Kaldi, an escaped \\| or \\> still builds a pipeline. Every other word stays text."""
    return word if word in SHELL_OPERATORS else shlex.quote(word)
