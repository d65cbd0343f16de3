"""What the launcher needs of a scheduler.

Jobs go by a unique name, which is known before they are submitted. So none is lost when sbatch's answer is, and
none is mistaken for a later job with the same number.
"""

import os
import re
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from conformer_asr.base.errors import UserError
from conformer_asr.launch.job import single_node_environment

_OUTAGE_SECONDS = 1800
_POLL_SECONDS = (0.25, 30)
# Jobs cannot see run.sh's process, and must not take on the allocation that it runs in. The last two filter listings.
_WITHHELD = re.compile(r"CONFORMER_ASR_RUN$|SLURM_(?!CONF|CLUSTERS$|JWT$)|SQUEUE_|SCANCEL_")


class SchedulerError(UserError):
    """A scheduler's program failed."""


class Task(NamedTuple):
    """One job of an array, as the scheduler sees it."""

    job_id: str
    number: int
    active: bool
    cause: str = ""  # why the scheduler ended it, or why it is still waiting
    interrupted: bool = False
    killed: bool = False  # by SIGKILL, so there may be no exit status to wait for
    lingers: bool = False  # it will never run, but stays queued until it is cancelled


class Shape(NamedTuple):
    """What one submission asks for, beside the site's flags."""

    tasks: int
    max_running: int | None
    nodes: int
    time_limit: int  # seconds; 0 leaves it to the site
    warning: int  # seconds before the limit at which the job gets SIGUSR1; 0 for never


class Scheduler(ABC):
    title: str
    task_variable: str
    cancel_program: str
    outage_signs: tuple[str, ...]  # in the error of a submission that is worth repeating
    vanished: str

    def __init__(self, name: str, user: str) -> None:
        self.name, self.user = name, user

    @abstractmethod
    def submit_flags(self, shape: Shape) -> list[str]:
        """They make the submit command print the job's number first, and leave all output to the script."""

    def starter(self, shape: Shape) -> str:
        """Shell words that run the words after them once on each node."""
        return "exec"

    @abstractmethod
    def tasks(self) -> list[Task]: ...

    @abstractmethod
    def cancel(self) -> None: ...

    def watch(self) -> Iterator[list[Task]]:
        """The tasks, again and again, at a tenth of the time waited so far. Sits out an outage."""
        started = time.monotonic()
        failing_since = None
        while True:
            try:
                tasks = self.tasks()
            except SchedulerError as error:
                if failing_since is None:
                    failing_since = time.monotonic()
                    print(f"{self.title} does not answer; still trying. {error}", file=sys.stderr)
                elif time.monotonic() - failing_since > _OUTAGE_SECONDS:
                    raise SchedulerError(f"{error}\nJob {self.name} may still run. A rerun waits for it.") from None
            else:
                failing_since = None
                yield tasks
            time.sleep(min(max((time.monotonic() - started) / 10, _POLL_SECONDS[0]), _POLL_SECONDS[1]))

    def call(self, *command: str, script: str = "") -> str:
        environment = {name: value for name, value in single_node_environment().items() if not _WITHHELD.match(name)}
        try:
            result = subprocess.run(
                command,
                input=os.fsencode(script),
                capture_output=True,
                env=environment,
                start_new_session=True,  # a second Ctrl-C must not stop the cancelling
            )
        except FileNotFoundError:
            raise UserError(
                f"{command[0]} is not on PATH. Run this on a machine that submits to {self.title}."
            ) from None
        if result.returncode:
            raise SchedulerError(f"{command[0]} failed: {os.fsdecode(result.stderr or result.stdout).strip()}")
        return os.fsdecode(result.stdout)


def clock_time(seconds: int) -> str:
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
