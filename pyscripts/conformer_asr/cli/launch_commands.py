"""The commands behind utils/launch.sh."""

from pathlib import Path


def launch(arguments: list[str]) -> None:
    from conformer_asr.launch import launcher

    launcher.launch(arguments)


def wait_for_jobs(log_dir: Path) -> None:
    from conformer_asr.launch.records import wait_for_folder

    wait_for_folder(log_dir)


def run_task(log: Path, command: str, task: int, status_dir: Path) -> int:
    from conformer_asr.launch import job, wrapper

    return wrapper.run_task(job.Job(log, command), status_dir, task)


def free_port() -> None:
    from conformer_asr.launch import job

    print(job.free_port())


COMMANDS = (launch, wait_for_jobs, run_task, free_port)
