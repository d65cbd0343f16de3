"""The Grid Engine back end. qstat forgets a job as it ends, so only the job itself can say how it went."""

from xml.etree import ElementTree

from conformer_asr.base.errors import UserError
from conformer_asr.launch.scheduler import Scheduler, SchedulerError, Shape, Task, clock_time


class GridEngine(Scheduler):
    title = "Grid Engine"
    task_variable = "SGE_TASK_ID"
    cancel_program = "qdel"
    outage_signs = ("unable to contact qmaster", "unable to send message to qmaster", "failed receiving gdi request")
    vanished = "was deleted, or killed for its time or memory ('qacct -j' tells which), and left no exit status"

    def submit_flags(self, shape: Shape) -> list[str]:
        if shape.nodes > 1:
            raise UserError("The Grid Engine back end runs a job on one node. Use --num-nodes 1, or Slurm.")
        flags = ["-terse", "-N", self.name, "-V", "-S", "/bin/sh", "-r", "n", "-j", "y", "-o", "/dev/null"]
        if shape.tasks > 1:
            flags += ["-t", f"1-{shape.tasks}", *(["-tc", str(shape.max_running)] if shape.max_running else [])]
        if shape.warning and shape.time_limit:
            flags += ["-l", f"s_rt={clock_time(shape.time_limit - shape.warning)}"]
        return flags

    def tasks(self) -> list[Task]:
        try:
            listing = ElementTree.fromstring(self.call("qstat", "-xml", "-g", "d", "-s", "prs", "-u", self.user))
        except ElementTree.ParseError as error:
            raise SchedulerError(f"qstat's answer is not XML: {error}") from None
        if listing.tag != "job_info":
            raise SchedulerError(f"qstat failed: {' '.join(''.join(listing.itertext()).split())}")
        return [_task(row) for row in listing.iter("job_list") if row.findtext("JB_name") == self.name]

    def cancel(self) -> None:
        if job_ids := {task.job_id for task in self.tasks()}:
            self.call("qdel", *job_ids)


def _task(row: ElementTree.Element) -> Task:
    job_id, index, state = (row.findtext(name, "") for name in ("JB_job_number", "tasks", "state"))
    number = int(index) if index.isdecimal() else 1
    if "E" in state:
        return Task(
            job_id, number, False, f"could not start (state {state}; 'qacct -j {job_id}' tells why)", lingers=True
        )
    return Task(job_id, number, True, "it is on hold" if "h" in state else "")
