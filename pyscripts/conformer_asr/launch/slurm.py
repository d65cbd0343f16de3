"""The Slurm back end. It asks only squeue, so it needs no accounting database."""

from conformer_asr.launch.scheduler import Scheduler, Shape, Task

_INTERRUPTIONS = {
    "TIMEOUT": "reached its time limit (--time)",
    "PREEMPTED": "was pre-empted",
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "lost its node",
}
_ENDINGS = _INTERRUPTIONS | {
    "CANCELLED": "was cancelled",
    "OUT_OF_MEMORY": "ran out of memory (--mem)",
    "DEADLINE": "could not finish by its deadline",
    "COMPLETED": "",
    "FAILED": "",
}
_ORDINARY_WAITS = ("None", "Priority", "Resources", "JobArrayTaskLimit")


class Slurm(Scheduler):
    title = "Slurm"
    task_variable = "SLURM_ARRAY_TASK_ID"
    cancel_program = "scancel"
    outage_signs = ("Unable to contact slurm controller", "Socket timed out", "Zero Bytes were transmitted")
    vanished = "vanished from Slurm and left no exit status"

    def submit_flags(self, shape: Shape) -> list[str]:
        flags = ["--parsable", f"--job-name={self.name}", "--output=/dev/null", "--export=ALL"]
        flags += [f"--nodes={shape.nodes}", "--ntasks-per-node=1", "--no-requeue"]  # Slurm's requeuing has no bound
        if shape.tasks > 1:
            flags.append(f"--array=1-{shape.tasks}" + (f"%{shape.max_running}" if shape.max_running else ""))
        if shape.warning:
            flags.append(f"--signal=USR1@{shape.warning}")
        return flags

    def starter(self, shape: Shape) -> str:
        if shape.nodes == 1 and not shape.warning:
            return "exec"
        # Only srun's tasks are warned of pre-emption. Some versions of srun do not inherit --cpus-per-task.
        return (
            f"srun --nodes={shape.nodes} --ntasks={shape.nodes} --kill-on-bad-exit=1 "
            '${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"}'
        )

    def tasks(self) -> list[Task]:
        listing = self.call(
            *("squeue", "--noheader", "--all", "--array", "--states=all", f"--user={self.user}", f"--name={self.name}"),
            "--Format=ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:|,PreemptTime:|,Reason:",
        )
        return [parse_task(line) for line in listing.splitlines() if "|" in line]

    def cancel(self) -> None:
        self.call("scancel", f"--user={self.user}", f"--name={self.name}")


def parse_task(line: str) -> Task:
    job_id, index, state, wait_status, preempt_time, reason = map(str.strip, line.split("|", 5))
    number = int(index) if index.isdecimal() else 1
    if state not in _ENDINGS:
        return Task(job_id, number, True, reason if state == "PENDING" and reason not in _ORDINARY_WAITS else "")
    if state == "FAILED" and preempt_time[:1].isdecimal():  # it ended within the grace time
        state = "PREEMPTED"
    killed = state == "FAILED" and int(wait_status) in (9, 137 << 8)  # directly, or as srun reports it
    return Task(job_id, number, False, _ENDINGS[state], state in _INTERRUPTIONS, killed)
