"""Checkpoints, as safetensors files, which load without running code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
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
from conformer_asr.train.progress import Progress, Stretch


class Checkpoints:
    """Files with the weights and the optimizer's state.

    There is one for each epoch that averaging will use, and at most one from the middle of an epoch. A budget
    in minutes takes no notice of epochs, so it keeps only the last, and averages that with late weights.
    """

    def __init__(self, folder: Path, keep: int) -> None:
        self._folder = folder
        self._keep = keep
        self._midway = folder / "mid-epoch.safetensors"

    def epochs(self) -> list[int]:
        return sorted(int(path.stem.removeprefix("epoch-")) for path in self._folder.glob("epoch-*.safetensors"))

    def save_epoch(self, progress: Progress, objective: JointLoss, optimizer: Optimizer) -> None:
        """`progress` is at the start of the next epoch."""
        _save_state(self._path(progress.epoch - 1), progress, objective, optimizer)
        self._midway.unlink(missing_ok=True)
        for old in self.epochs()[: -self._keep]:
            self._path(old).unlink()

    def save_midway(self, progress: Progress, objective: JointLoss, optimizer: Optimizer) -> None:
        _save_state(self._midway, progress, objective, optimizer)

    def save_late_weights(self, number: int, objective: JointLoss) -> None:
        save_tensors(self._late_path(number), _weights(objective))

    def resume(self, objective: JointLoss, optimizer: Optimizer) -> Progress:
        """Loads the latest checkpoint, if there is one."""
        finished = max(self.epochs(), default=0)
        path = self._path(finished)
        progress = (finished and _read_progress(path)) or Progress(finished + 1)
        midway = _read_progress(self._midway) if self._midway.exists() else None
        if midway and midway.epoch > finished:  # a kill can leave it behind its epoch's checkpoint
            path, progress = self._midway, midway
        if progress != Progress():
            objective.load_state_dict(_load(path, "weights."))
            optimizer.load_state_tensors(_load(path, "optimizer."))
        return progress

    def averaged(self, late_weights: int = 0) -> list[Path]:
        late = [path for path in map(self._late_path, range(1, late_weights + 1)) if path.exists()]
        return [*late, *map(self._path, self.epochs()[-self._keep :])]

    def average(self, late_weights: int = 0) -> dict[str, Tensor]:
        """The network's mean weights."""
        paths = self.averaged(late_weights)
        sums: dict[str, Tensor] = {}
        for path in paths:
            weights = _load(path, "weights.network.")
            sums = {name: tensor.double() + sums.get(name, 0) for name, tensor in weights.items()}
        return {name: (total / len(paths)).to(weights[name].dtype) for name, total in sums.items()}

    def _path(self, epoch: int) -> Path:
        return self._folder / f"epoch-{epoch}.safetensors"

    def _late_path(self, number: int) -> Path:
        return self._folder / f"late-{number}.safetensors"


def _weights(objective: JointLoss) -> dict[str, Tensor]:
    return {f"weights.{name}": tensor for name, tensor in objective.state_dict().items()}


def _save_state(path: Path, progress: Progress, objective: JointLoss, optimizer: Optimizer) -> None:
    state = {f"optimizer.{name}": tensor for name, tensor in optimizer.state_tensors().items()}
    save_tensors(path, _weights(objective) | state, progress=json.dumps(asdict(progress)))


def _read_progress(path: Path) -> Progress | None:
    """Release 0.1.0 recorded none at the end of an epoch, and less within one."""
    with _opened(path) as file:
        record = json.loads(file.metadata().get("progress", "{}"))
    return Progress(**record | {"stretch": Stretch(**record.get("stretch", {}))}) if record else None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            if (version := (file.metadata() or {}).get("format_version")) != str(MODEL_FORMAT):
                raise UserError(
                    f"{path} has format version {version}, but this release reads {MODEL_FORMAT}. "
                    "Upgrade conformer-asr."
                )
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
