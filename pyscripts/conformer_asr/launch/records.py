"""A submission's record, beside its log. One that outlives its launcher may stand for a job that is still running."""

import sys
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import read_json, remove, write_json
from conformer_asr.launch.scheduler import Scheduler
from conformer_asr.launch.sge import GridEngine
from conformer_asr.launch.slurm import Slurm

SCHEDULERS: dict[str, type[Scheduler]] = {"slurm": Slurm, "sge": GridEngine}
_SUFFIX = ".job"  # utils/step.sh looks for it too


def record_path(log: Path) -> Path:
    return log.with_name(log.name + _SUFFIX)


def status_dir(record: Path, name: str) -> Path:
    """Where the tasks of the submission `name` leave their exit statuses."""
    return record.with_name(f".{name}")


def write_record(record: Path, backend: str, scheduler: Scheduler, job_id: str = "") -> None:
    write_json(record, {"backend": backend, "name": scheduler.name, "user": scheduler.user, "id": job_id})


def drop_record(record: Path, name: str) -> None:
    remove(record)
    remove(status_dir(record, name))


def wait_for_folder(log_dir: Path) -> None:
    for record in sorted(log_dir.glob(f"*{_SUFFIX}")):
        wait_for_earlier_job(record)


def wait_for_earlier_job(record: Path) -> None:
    if not (fields := read_json(record)):
        return
    scheduler = SCHEDULERS[fields["backend"]](fields["name"], fields["user"])
    try:
        for poll, tasks in enumerate(scheduler.watch()):
            job_ids = [task.job_id for task in tasks if task.active]
            if not job_ids:
                break
            if poll == 0:
                print(
                    f"{scheduler.title} job {job_ids[0]}, of an earlier run, is still running or queued; its log is "
                    f"{record.with_suffix('')}. Waiting for it. To end it: {scheduler.cancel_program} {job_ids[0]}",
                    file=sys.stderr,
                )
    except UserError as error:
        raise UserError(f"{record} names a job of an earlier run. If that is over, delete the file. {error}") from None
    drop_record(record, scheduler.name)
