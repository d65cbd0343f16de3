"""Starts this node's ranks through torchrun, passes a stop on to them, and ends as they did.

torchrun's own answer to SIGTERM is to kill ranks that take 30 s over their checkpoint, and its answer to their errors
is a traceback. So it runs in a thread, where it leaves signals alone, and the ranks share a folder with the command:
the command holds a lock there while they are to go on, and they leave their endings there.
"""

import fcntl
import logging
import os
import pickle
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import write_bytes
from conformer_asr.train.endings import ENDINGS, LostContact, Stopped
from conformer_asr.train.machines import Machines

_FOLDER_VARIABLE = "CONFORMER_ASR_RANKS"
_GO_ON, _STARTED = "go-on", "started"
_LEFT_AN_ENDING = 3  # a rank's exit status
_LOOPBACK = "127.0.0.1"


def is_rank() -> bool:
    return _FOLDER_VARIABLE in os.environ


@contextmanager
def reporting_to_command() -> Iterator[None]:
    """Surrounds all that a rank does, and ends its process."""
    folder = Path(os.environ[_FOLDER_VARIABLE])
    threading.Thread(target=_stop_with_command, args=(folder,), daemon=True).start()
    status = 0
    try:
        yield
    except ENDINGS as ending:
        write_bytes(folder / f"{os.environ['RANK']}.ending", pickle.dumps(ending))
        status = _LEFT_AN_ENDING
    sys.stdout.flush()
    os._exit(status)  # gloo's threads can abort an interpreter that is shutting down, and NCCL's can hang it


def _stop_with_command(folder: Path) -> None:
    """The lock also comes free if the command is killed, so no rank outlives it by more than a step."""
    with suppress(FileNotFoundError), (folder / _GO_ON).open() as file:
        (folder / _STARTED).touch()
        fcntl.flock(file, fcntl.LOCK_SH)
    os.kill(os.getpid(), signal.SIGTERM)


def run_ranks(command: Sequence[str], machines: Machines) -> None:
    with tempfile.TemporaryDirectory(prefix="conformer-asr-") as name, Path(name, _GO_ON).open("w") as go_on:
        folder = Path(name)
        fcntl.flock(go_on, fcntl.LOCK_EX)
        received = []

        def stop(number: int, _: object) -> None:
            received.append(number)
            go_on.close()
            if not (folder / _STARTED).exists():  # torchrun may be waiting for nodes that will never come
                shutil.rmtree(folder, ignore_errors=True)
                os._exit(128 + number)

        signal.signal(signal.SIGTERM, stop)
        signal.signal(signal.SIGINT, stop)
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(_torchrun, command, machines, folder)
            # A signal that lands in another thread is handled only when this one wakes.
            while not wait([running], timeout=0.1).done:
                pass
        if statuses := running.result():
            endings = [pickle.loads(path.read_bytes()) for path in sorted(folder.glob("*.ending"))]
            raise _first_cause(statuses, endings, received)


def _first_cause(statuses: dict[int, int], endings: list[BaseException], signals: list[int]) -> BaseException:
    for ending in endings:
        if not isinstance(ending, LostContact | Stopped):
            return ending
    if any(isinstance(ending, Stopped) for ending in endings):
        return Stopped(128 + signals[0]) if signals else Stopped()
    for rank, status in statuses.items():
        if status == -signal.SIGKILL:
            return UserError(
                f"Rank {rank} was killed, as happens when the machine or the job runs out of memory. "
                "Ask for more memory or lower --ngpu, and run the same command to resume."
            )
        if status not in (_LEFT_AN_ENDING, -signal.SIGTERM):  # torchrun terminates the others when one fails
            return UserError(f"Rank {rank} crashed, with status {status}. What it printed is above.")
    if signals:
        return Stopped(128 + signals[0])
    return endings[0] if endings else Stopped()


def _torchrun(command: Sequence[str], machines: Machines, folder: Path) -> dict[int, int]:
    """The exit statuses of the ranks that failed."""
    import torch  # here, so that a rank is watching its command before it spends seconds on this
    from torch.distributed import DistError, run
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    node, address, port = _place_of_node(machines.nodes)
    if address == _LOOPBACK:
        os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = socket.if_indextoname(1)
        if node == 0:
            # torchrun would listen on every interface. It shares a store that is already serving its port.
            listener = socket.create_server((address, port))
            port = listener.getsockname()[1]
            _store = torch.distributed.TCPStore(
                address, port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach()
            )
    os.environ["OMP_NUM_THREADS"] = str(max(1, torch.get_num_threads() // machines.processes))
    os.environ[_FOLDER_VARIABLE] = str(folder)
    logging.disable()  # torchrun's account of how the ranks ended
    options = [f"--nnodes={machines.nodes}", f"--nproc-per-node={machines.processes}", f"--node-rank={node}"]
    options += [f"--master-addr={address}", f"--master-port={port}", f"--log-dir={folder / 'torchrun'}", "--no-python"]
    arguments = [argument.replace("$", "$$") for argument in command[1:]]  # torchrun expands $names in them
    try:
        run.run(run.parse_args([*options, command[0], *arguments]))
    except ChildFailedError as error:
        return {rank: failure.exitcode for rank, failure in error.failures.items()}
    except DistError as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"The {machines.nodes} nodes did not meet at {address}:{port} ({cause}). "
            "Check that all of them started, and that they can reach that port."
        ) from None
    return {}


def _place_of_node(nodes: int) -> tuple[int, str, int]:
    """This node's rank, and the address and port where the nodes meet. Port 0 is any free one."""
    if nodes == 1:
        return 0, _LOOPBACK, 0
    try:
        return int(os.environ["NODE_RANK"]), os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    except (KeyError, ValueError):
        raise UserError(
            f"--num-nodes {nodes} needs a launcher that starts the command on each node, with NODE_RANK, MASTER_ADDR "
            "and MASTER_PORT set. Choose one with --cmd."
        ) from None
