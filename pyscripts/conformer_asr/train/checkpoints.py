"""Checkpoints, as safetensors files, which load without running code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import MODEL_FORMAT
from conformer_asr.base.outputs import write_bytes
from conformer_asr.train.loss import JointLoss
from conformer_asr.train.optimizer import Optimizer


@dataclass
class Progress:
    """The epoch in hand, and how much of it is done. It does not depend on the number of ranks."""

    epoch: int = 1
    batches: int = 0
    loss_sum: float = 0.0
    tokens: int = 0


class Checkpoints:
    """Files with the weights and the optimizer's state.

    There is one for each epoch that averaging will use, and at most one from the middle of an epoch.
    """

    def __init__(self, folder: Path, keep: int) -> None:
        self._folder = folder
        self._keep = keep
        self._midway = folder / "mid-epoch.safetensors"

    def epochs(self) -> list[int]:
        return sorted(int(path.stem.removeprefix("epoch-")) for path in self._folder.glob("epoch-*.safetensors"))

    def save_epoch(self, epoch: int, objective: JointLoss, optimizer: Optimizer) -> None:
        save_tensors(self._path(epoch), _state(objective, optimizer))
        self._midway.unlink(missing_ok=True)
        for old in self.epochs()[: -self._keep]:
            self._path(old).unlink()

    def save_midway(self, progress: Progress, objective: JointLoss, optimizer: Optimizer) -> None:
        save_tensors(self._midway, _state(objective, optimizer), progress=json.dumps(asdict(progress)))

    def resume(self, objective: JointLoss, optimizer: Optimizer) -> Progress:
        """Loads the latest checkpoint, if there is one."""
        finished = max(self.epochs(), default=0)
        path, progress = self._path(finished), Progress(finished + 1)
        if self._midway.exists():
            with _opened(self._midway) as file:
                midway = Progress(**json.loads(file.metadata()["progress"]))
            if midway.epoch > finished:  # a kill can leave it behind its epoch's checkpoint
                path, progress = self._midway, midway
        if progress != Progress():
            objective.load_state_dict(_load(path, "weights."))
            optimizer.load_state_tensors(_load(path, "optimizer."))
        return progress

    def average(self) -> dict[str, Tensor]:
        """The network's mean weights over the kept epochs."""
        epochs = self.epochs()[-self._keep :]
        sums: dict[str, Tensor] = {}
        for epoch in epochs:
            weights = _load(self._path(epoch), "weights.network.")
            sums = {name: tensor.double() + sums.get(name, 0) for name, tensor in weights.items()}
        return {name: (total / len(epochs)).to(weights[name].dtype) for name, total in sums.items()}

    def _path(self, epoch: int) -> Path:
        return self._folder / f"epoch-{epoch}.safetensors"


def _state(objective: JointLoss, optimizer: Optimizer) -> dict[str, Tensor]:
    tensors = {f"weights.{name}": tensor for name, tensor in objective.state_dict().items()}
    return tensors | {f"optimizer.{name}": tensor for name, tensor in optimizer.state_tensors().items()}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}). Delete it to go on without it.") from None


def _load(path: Path, prefix: str) -> dict[str, Tensor]:
    with _opened(path) as file:
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118 (not a dict)
        return {name.removeprefix(prefix): file.get_tensor(name) for name in names}


def save_tensors(path: Path, tensors: dict[str, Tensor], **metadata: str) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    content = safetensors.torch.save(plain, metadata={"format_version": str(MODEL_FORMAT), **metadata})
    try:
        write_bytes(path, content)
    except OSError as error:
        raise UserError(
            f"Cannot write {path} ({len(content) / 1e6:.1f} MB): {error.strerror}. Earlier checkpoints are intact. "
            "Make room for it, and run the same command to resume."
        ) from None
