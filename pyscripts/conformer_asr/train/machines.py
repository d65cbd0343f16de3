"""What --device, --ngpu and --num-nodes ask for."""

from typing import NamedTuple

from conformer_asr.base.errors import UserError


class Machines(NamedTuple):
    device: str
    gpus: int  # that each node must have
    processes: int  # on each node
    nodes: int


def choose_machines(device: str, ngpu: int | None, nodes: int) -> Machines:
    if device not in ("auto", "cpu", "cuda", "mps"):
        raise UserError(f"--device {device} is unknown. Choose auto, cpu, cuda or mps.")
    if (ngpu or 0) < 0 or nodes < 1:
        raise UserError("--ngpu must be 0 or more, and --num-nodes 1 or more.")
    if device == "mps":
        if ngpu not in (None, 1) or nodes > 1:
            raise UserError("--device mps trains on the one GPU of one Mac. Drop --ngpu and --num-nodes.")
        return Machines("mps", 0, 1, 1)
    if ngpu == 0 and device == "cuda":
        raise UserError("--ngpu 0 means training on the CPU, but --device is cuda. Drop one of the two.")
    if ngpu == 0 or device == "cpu":
        return Machines("cpu", 0, ngpu or 1, nodes)
    return Machines(device, ngpu or int(device == "cuda"), ngpu or 1, nodes)
