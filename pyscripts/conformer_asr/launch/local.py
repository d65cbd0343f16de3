"""The local back end: runs the jobs on this machine."""

import time

from conformer_asr.base.errors import UserError
from conformer_asr.base.jobs import usable_cores
from conformer_asr.launch.job import (
    Failure,
    Process,
    describe_status,
    free_port,
    raise_failures,
    single_node_environment,
)
from conformer_asr.launch.request import RESOURCES, USAGE, Request

_POLL_SECONDS = 0.02
_GRACE_SECONDS = 30


def run_locally(request: Request) -> None:
    for name in request.resources.keys() - RESOURCES:
        raise UserError(f"Bad option '--{name.replace('_', '-')}'. {USAGE}")
    nodes = request.num_nodes
    threads = int(request.resources.get("num_threads", max(1, usable_cores() // nodes) if nodes > 1 else 1))
    environment = single_node_environment() | {"OMP_NUM_THREADS": str(threads)}
    if nodes > 1:
        environment |= {"NUM_NODES": str(nodes), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
        waiting = [(request.jobs[0].on_node(rank), environment | {"NODE_RANK": str(rank)}) for rank in range(nodes)]
        max_running = nodes
    else:
        waiting = [(job, environment) for job in request.jobs]
        max_running = request.max_jobs_run or max(1, usable_cores() // threads)

    running: list[Process] = []
    failures: list[Failure] = []
    try:
        while (waiting or running) and not (failures and nodes > 1):
            while waiting and len(running) < max_running:
                job, job_environment = waiting.pop(0)
                job.begin_log()
                running.append(Process(job, job_environment))
            time.sleep(_POLL_SECONDS)
            for process in running.copy():
                if (status := process.poll()) is not None:
                    running.remove(process)
                    if status:
                        failures.append(Failure(process.job, describe_status(status)))
    finally:
        _stop(running)
    raise_failures(failures, len(request.jobs))


def _stop(running: list[Process]) -> None:
    for process in running:
        process.terminate()
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in running:
        while process.poll() is None:
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(_POLL_SECONDS)
