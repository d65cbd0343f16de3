"""Runs jobs through a scheduler: submits them, waits, says why they failed, and resubmits the interrupted."""

import getpass
import os
import re
import secrets
import shlex
import sys
import time
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import read_json
from conformer_asr.launch import records
from conformer_asr.launch.job import Failure, Job, describe_status, raise_failures
from conformer_asr.launch.request import Request, parse_seconds
from conformer_asr.launch.scheduler import SchedulerError, Shape, Task, clock_time
from conformer_asr.launch.site import read_site
from conformer_asr.launch.wrapper import status_path

_WARNING_SECONDS = 120
_SUBMIT_ATTEMPTS = 3
_CANCEL_SECONDS = 3


def run_queued(request: Request) -> None:
    default_config = Path(os.environ.get("CONFORMER_ASR_ROOT", "."), "conf", "site", f"{request.backend}.conf")
    site = read_site(Path(request.config or default_config))
    resources = site.defaults | request.resources
    limit = parse_seconds(resources.pop("time", "0"))
    if limit:
        resources["time"] = clock_time(limit)  # the one form that both schedulers read alike
    warning = min(_WARNING_SECONDS, limit // 4 if limit else _WARNING_SECONDS) if request.resubmit else 0
    command = site.submit_command(resources)

    jobs = request.jobs
    for attempt in range(request.resubmit + 1):
        shape = Shape(len(jobs), request.max_jobs_run, request.num_nodes, limit, warning)
        submission = Submission(request, jobs, shape)
        for job in jobs:
            for rank in range(shape.nodes):
                if attempt:
                    job.on_node(rank).note(f"Resubmitted at {time.ctime()} ({attempt} of {request.resubmit})")
                else:
                    job.on_node(rank).begin_log()
        failed = submission.run(command, resources.get("num_threads", "1"))
        failures = sorted(failed.values(), key=lambda failure: failure.interrupted)
        if not failures or not failures[0].interrupted:
            break
        jobs = list(failed)
        if attempt < request.resubmit:
            print(f"The job {failures[0].cause}. Resubmitting ({attempt + 1} of {request.resubmit}).", file=sys.stderr)
        elif attempt:
            failures[0] = failures[0]._replace(cause=f"{failures[0].cause}, and --resubmit {attempt} is used up")
    raise_failures(failures, len(request.jobs))


class Submission:
    """One job or job array, from its submission to its end."""

    def __init__(self, request: Request, jobs: list[Job], shape: Shape) -> None:
        self.request, self.jobs, self.shape = request, jobs, shape
        log = request.jobs[0].log
        label = re.match(r"[A-Za-z]\w{0,30}", log.name, re.ASCII)
        name = f"{label[0] if label else 'job'}-{secrets.token_hex(4)}"
        self.scheduler = records.SCHEDULERS[request.backend](name, getpass.getuser())
        self.flags = self.scheduler.submit_flags(shape)
        self.record = records.record_path(log)
        self.statuses = records.status_dir(self.record, name)
        self.ended: dict[int, Task] = {}

    def run(self, command: list[str], threads: str) -> dict[Job, Failure]:
        self.statuses.mkdir()
        try:
            job_id = self._submit([*command, *self.flags], self._script(threads))
            records.write_record(self.record, self.request.backend, self.scheduler, job_id)
            print(f"Submitted {self.scheduler.title} job {job_id}; its log is {self.jobs[0].log}", file=sys.stderr)
            self._wait()
        except (KeyboardInterrupt, SystemExit, OSError):
            self._cancel()
            raise
        self._wait_for_statuses()
        return self._finish(self.scheduler.vanished)

    def _script(self, threads: str) -> str:
        """Paths reach the node only here, quoted: schedulers expand %, $ and more in those given as flags."""
        ourselves = shlex.join([sys.executable, "-P", "-m", "conformer_asr"])
        lines = ["#!/bin/sh", f"cd {shlex.quote(os.getcwd())} || exit"]
        lines.append(f"case ${self.scheduler.task_variable} in" if len(self.jobs) > 1 else "case 1 in")
        for number, job in enumerate(self.jobs, 1):
            lines.append(f"{number}) set -- {shlex.join([str(job.log), job.command, str(number)])} ;;")
        lines += ["esac", 'exec >>"$1" 2>&1', f"export OMP_NUM_THREADS={shlex.quote(threads)}"]
        if self.shape.nodes > 1:
            lines.append(f'export NUM_NODES={self.shape.nodes} MASTER_ADDR="$(hostname)"')
            lines.append(f'export MASTER_PORT="$({ourselves} free-port)"')
        starter = self.scheduler.starter(self.shape)
        return "\n".join([*lines, f'{starter} {ourselves} run-task -- "$@" {shlex.quote(str(self.statuses))}', ""])

    def _submit(self, command: list[str], script: str, attempts: int = _SUBMIT_ATTEMPTS) -> str:
        records.write_record(self.record, self.request.backend, self.scheduler)
        try:
            answer = self.scheduler.call(*command, script=script)
        except UserError as error:
            if attempts == 1 or not any(sign in str(error) for sign in self.scheduler.outage_signs):
                records.drop_record(self.record, self.scheduler.name)
                raise UserError(f"{error}\n  The command was: {shlex.join(command)}") from None
            tasks = next(self.scheduler.watch())  # perhaps only the answer was lost
            return tasks[0].job_id if tasks else self._submit(command, script, attempts - 1)
        job_id = re.search(r"^\d+", answer, re.MULTILINE)
        return job_id[0] if job_id else self.scheduler.name

    def _wait(self, seconds: float = float("inf")) -> bool:
        """Says whether all tasks ended in time."""
        deadline = time.monotonic() + seconds
        reasons = {""}
        for tasks in self.scheduler.watch():
            self.ended |= {task.number: task for task in tasks if not task.active}
            active = [task for task in tasks if task.active]
            if not active or time.monotonic() > deadline:
                break
            if active[0].cause not in reasons:
                reasons.add(active[0].cause)
                print(f"{self.scheduler.title} job {active[0].job_id} waits: {active[0].cause}", file=sys.stderr)
        if not active and any(task.lingers for task in tasks):
            self.scheduler.cancel()
        return not active

    def _cancel(self) -> None:
        """A job that is slow to end keeps its record, so that a rerun waits for it."""
        try:
            self.scheduler.cancel()
        except SchedulerError as error:
            print(f"Could not cancel {self.scheduler.title} job {self.scheduler.name}. {error}", file=sys.stderr)
            return
        if self._wait(_CANCEL_SECONDS):
            self._finish("was cancelled")

    def _reports(self, number: int) -> list[dict[str, int | str]]:
        return [read_json(status_path(self.statuses, number, rank)) for rank in range(self.shape.nodes)]

    def _wait_for_statuses(self) -> None:
        """A network file system may show a node's files late."""
        deadline = time.monotonic() + self.request.file_wait
        awaited = list(range(1, len(self.jobs) + 1))
        while time.monotonic() < deadline:
            os.listdir(self.statuses)  # refreshes NFS's memory of which names are absent
            if not (awaited := [number for number in awaited if not self._settled(number)]):
                return
            time.sleep(0.5)

    def _settled(self, number: int) -> bool:
        reports, task = self._reports(number), self.ended.get(number)
        if all("status" in report for report in reports) or any(map(_failed_alone, reports)):
            return True
        if task is None or (task.interrupted and self.request.resubmit):  # on a lost node, it may still be writing
            return False
        # With several nodes, SIGKILL may be srun's answer to a failure that is still to be reported.
        return bool(task.cause) or (task.killed and self.shape.nodes == 1)

    def _finish(self, unexplained: str) -> dict[Job, Failure]:
        failures = {}
        for number, job in enumerate(self.jobs, 1):
            reports = self._reports(number)
            if failure := _judge(job, self.ended.get(number), reports, unexplained):
                failures[job] = failure
                for rank, report in enumerate(reports):
                    part = job.on_node(rank)
                    if not (_failed_alone(report) and part.log_is_ended()):  # srun has the last word, if it ran
                        part.note(f"Ended (code {report.get('status', '?')}) at {time.ctime()}: it {failure.cause}")
        records.drop_record(self.record, self.scheduler.name)
        return failures


def _failed_alone(report: dict[str, int | str]) -> bool:
    return bool(report.get("status") and not report["signal"])


def _judge(job: Job, task: Task | None, reports: list[dict[str, int | str]], unexplained: str) -> Failure | None:
    """A command that was told to stop has not finished, whatever it exits with."""
    if all(report == {"status": 0, "signal": ""} for report in reports):
        return None
    if task and task.cause:
        return Failure(job, task.cause, task.interrupted)
    signals = {report.get("signal") for report in reports}
    if "SIGUSR1" in signals:
        return Failure(job, "reached its time limit (--time)", interrupted=True)
    for rank, report in enumerate(reports):
        if _failed_alone(report):
            return Failure(job.on_node(rank), describe_status(int(report["status"])))
    if "SIGTERM" in signals:
        return Failure(job, "was stopped by SIGTERM")
    if task and task.killed:
        return Failure(job, describe_status(-9))
    if task:
        return Failure(job, "left no exit status. Check that the nodes share this folder and Python")
    return Failure(job, unexplained)
