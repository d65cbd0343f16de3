"""Checkpoints, as safetensors files, which load without running code."""

from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import MODEL_FORMAT
from conformer_asr.base.outputs import write_bytes
from conformer_asr.train.loss import JointLoss
from conformer_asr.train.optimizer import Optimizer


class Checkpoints:
    """One file per epoch, with the weights and the optimizer's state. Those that averaging will use are kept."""

    def __init__(self, folder: Path, keep: int) -> None:
        self._folder = folder
        self._keep = keep

    def epochs(self) -> list[int]:
        return sorted(int(path.stem.removeprefix("epoch-")) for path in self._folder.glob("epoch-*.safetensors"))

    def save(self, epoch: int, objective: JointLoss, optimizer: Optimizer) -> None:
        tensors = {f"weights.{name}": tensor for name, tensor in objective.state_dict().items()}
        tensors |= {f"optimizer.{name}": tensor for name, tensor in optimizer.state_tensors().items()}
        save_tensors(self._path(epoch), tensors)
        for old in self.epochs()[: -self._keep]:
            self._path(old).unlink()

    def resume(self, objective: JointLoss, optimizer: Optimizer) -> int:
        """Loads the latest checkpoint, and returns the number of finished epochs."""
        epoch = max(self.epochs(), default=0)
        if epoch:
            objective.load_state_dict(self._load(epoch, "weights."))
            optimizer.load_state_tensors(self._load(epoch, "optimizer."))
        return epoch

    def average(self) -> dict[str, Tensor]:
        """The network's mean weights over the kept epochs."""
        epochs = self.epochs()[-self._keep :]
        sums: dict[str, Tensor] = {}
        for epoch in epochs:
            weights = self._load(epoch, "weights.network.")
            sums = {name: tensor.double() + sums.get(name, 0) for name, tensor in weights.items()}
        return {name: (total / len(epochs)).to(weights[name].dtype) for name, total in sums.items()}

    def _path(self, epoch: int) -> Path:
        return self._folder / f"epoch-{epoch}.safetensors"

    def _load(self, epoch: int, prefix: str) -> dict[str, Tensor]:
        try:
            with safe_open(self._path(epoch), "pt") as file:
                names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118 (not a dict)
                return {name.removeprefix(prefix): file.get_tensor(name) for name in names}
        except SafetensorError as error:
            raise UserError(f"{self._path(epoch)} is damaged ({error}). Delete it to go on without it.") from None


def save_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, safetensors.torch.save(plain, metadata={"format_version": str(MODEL_FORMAT)}))
