"""What a queue starts on a node. It runs the command, passes signals on, waits, and leaves the exit status."""

import os
import signal
import time
from pathlib import Path

from conformer_asr.base.outputs import read_json, write_json
from conformer_asr.launch.job import Job, Process

_POLL_SECONDS = 0.1
_PEER_SECONDS = 60


def status_path(folder: Path, task: int, rank: int) -> Path:
    return folder / f"{task}.{rank}"


def run_task(job: Job, folder: Path, task: int) -> int:
    nodes = int(os.environ.get("NUM_NODES", 1))
    rank = int(os.environ["SLURM_PROCID"]) if nodes > 1 else 0
    environment = os.environ | ({"NODE_RANK": str(rank)} if nodes > 1 else {})
    received: list[str] = []

    def receive(number: int, _: object) -> None:
        received.append(signal.Signals(number).name)

    signal.signal(signal.SIGTERM, receive)
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # inherited: the time limit's warning goes to the command as well
    process = Process(job.on_node(rank), environment)
    signal.signal(signal.SIGUSR1, receive)

    report = status_path(folder, task, rank)
    while (status := process.poll()) is None:
        if received and not process.terminated:
            process.terminate()
            write_json(report, {"signal": received[0]})  # we may be killed before the command ends
        time.sleep(_POLL_SECONDS)
    write_json(report, {"status": status, "signal": received[0] if received else ""})

    # Our exit has srun kill the other nodes, which may still be saving their work.
    deadline = time.monotonic() + _PEER_SECONDS
    peers = [status_path(folder, task, peer) for peer in range(nodes)]
    while received and not all("status" in read_json(peer) for peer in peers) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return (128 - status if status < 0 else status) or (143 if received else 0)
