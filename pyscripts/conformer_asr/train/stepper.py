"""One update of the model on all ranks, which a bad batch on any of them leaves undone."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from conformer_asr.base.allocator import keep_freed_memory
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.model.hardware import allowing_tf32, choose_precision, is_out_of_memory
from conformer_asr.train.batches import Batch
from conformer_asr.train.loss import JointLoss
from conformer_asr.train.optimizer import Optimizer
from conformer_asr.train.ranks import GradientAverager, Ranks

OUT_OF_MEMORY, NON_FINITE = "out of memory", "a non-finite loss or gradient"
_OVERFLOW = "overflow"


class StepResult(NamedTuple):
    """The same on all ranks."""

    loss: float  # per token
    gradient_norm: float | None  # before clipping; None if the model was left as it was
    faults: dict[int, str]  # by rank; an overflow that fp16's scaling expects is none
    stop: bool  # some rank was asked to stop


class Stepper:
    def __init__(self, objective: JointLoss, config: TrainConfig, ranks: Ranks) -> None:
        keep_freed_memory()
        self.objective = objective.to(ranks.device)
        self.config = config
        self.ranks = ranks
        self.precision = choose_precision(config.precision, ranks.device)
        self.optimizer = Optimizer(objective, config.optimizer, scale_loss=self.precision == "fp16")
        objective.network.encoder.checkpointing = config.gradient_checkpointing
        self._averager = GradientAverager(objective, ranks) if ranks.count > 1 else None
        self._stop_requested = False

    def request_stop(self) -> None:
        """Makes all ranks finish the step in hand, save a checkpoint and raise Stopped."""
        self._stop_requested = True

    def step(self, batches: Iterable[Batch], tokens: int, learning_rate: float) -> StepResult:
        """One update, from this rank's batches, if any. `tokens` counts all ranks' targets, with end marks."""
        statistics = self._copy_statistics()
        loss, norm, fault = self._find_gradient(batches, self.ranks.count / tokens)
        losses, rank_faults, stops = zip(*self.ranks.gather((loss, fault, self._stop_requested)), strict=True)
        if any(rank_faults):
            self._restore_statistics(statistics)
        else:
            if self._averager:
                self._averager.average()
                norm = self.optimizer.gradient_norm()
            self.optimizer.clip(norm)
            self.optimizer.step(learning_rate)
        self.objective.zero_grad()
        faults = {rank: fault for rank, fault in enumerate(rank_faults) if fault not in (None, _OVERFLOW)}
        if not faults:
            self.optimizer.loss_scale.update(overflowed=any(rank_faults))
        return StepResult(sum(losses) / self.ranks.count, None if any(rank_faults) else norm.item(), faults, any(stops))

    def fits_in_memory(self, batches: Iterable[Batch]) -> bool:
        """Runs the batches forward and backward, and leaves no trace of it."""
        statistics = self._copy_statistics()
        _ballast = self.optimizer.room_for_state()
        *_, fault = self._find_gradient(batches, 1)
        self._restore_statistics(statistics)
        self.objective.zero_grad()
        return fault != OUT_OF_MEMORY

    @contextmanager
    def autocast(self) -> Iterator[None]:
        dtype = torch.float16 if self.precision == "fp16" else torch.bfloat16
        with torch.autocast(self.ranks.device.type, dtype, enabled=self.precision != "fp32"):
            yield

    def _find_gradient(self, batches: Iterable[Batch], weight: float) -> tuple[float, Tensor, str | None]:
        """This rank's loss, the norm of its gradient, and what went wrong."""
        device, scale = self.ranks.device, self.optimizer.loss_scale
        try:
            total = torch.zeros((), device=device)
            with allowing_tf32():
                for batch in batches:
                    total += self._add_gradient(batch, weight)
            self.optimizer.unscale()
            # The one place where the host waits for the device.
            results = torch.stack([total, self.optimizer.gradient_norm().to(device)]).cpu()
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            return 0.0, torch.zeros(()), OUT_OF_MEMORY
        loss, norm = results.tolist()
        if math.isfinite(loss + norm):
            return loss, results[1], None
        return loss, results[1], _OVERFLOW if math.isfinite(loss) and scale.value > 1 else NON_FINITE

    def _add_gradient(self, batch: Batch, weight: float) -> Tensor:
        with self.autocast():
            loss = self.objective(batch).total * weight
        (loss * self.optimizer.loss_scale.value).backward()
        return loss.detach()

    def _copy_statistics(self) -> list[Tensor]:
        return [buffer.clone() for buffer in self.objective.buffers()]

    def _restore_statistics(self, statistics: list[Tensor]) -> None:
        for buffer, saved in zip(self.objective.buffers(), statistics, strict=True):
            buffer.copy_(saved)
