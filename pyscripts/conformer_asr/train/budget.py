"""How long a run lasts, in epochs or in minutes. The schedule follows the share of that which is spent."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from conformer_asr.base.train_config import TrainConfig
from conformer_asr.train.progress import Progress
from conformer_asr.train.ranks import Ranks

_LATE_SPACING = 0.04  # between the weights that are averaged, as a share of the run; an epoch in 25
_VALIDATION_COST = 0.5  # against training on as much audio; it serves until a validation has been timed
_AFFORDABLE = 0.03  # the share of the minutes that a validation in mid-epoch may take


class EpochBudget:
    """Keeps `share` and `seconds` of a Progress up to date."""

    def __init__(self, config: TrainConfig, progress: Progress) -> None:
        self._config = config
        self._progress = progress
        self._origin = self._now() - progress.seconds

    def epoch_name(self) -> str:
        return f"epoch {self._progress.epoch}/{self._config.epochs}"

    def is_spent(self) -> bool:
        return self._progress.epoch > self._config.epochs

    def share_at(self, epoch_share: float) -> float:
        return (self._progress.epoch - 1 + epoch_share) / self._config.epochs

    def count_step(self, epoch_share: float, audio_seconds: float) -> None:
        progress = self._progress
        progress.stretch.seconds += self.tick()
        progress.stretch.audio_seconds += audio_seconds
        progress.share = self.share_at(epoch_share)

    def tick(self) -> float:
        """Reads the clock, and returns the seconds since it was last read."""
        before, self._progress.seconds = self._progress.seconds, self._now() - self._origin
        return self._progress.seconds - before

    @contextmanager
    def closing(self) -> Iterator[None]:
        """Times work of the kind that must follow the last step."""
        self.tick()
        progress, start = self._progress, self._progress.seconds
        yield
        self.tick()
        progress.closing_seconds = max(progress.closing_seconds, progress.seconds - start)

    def affords_validation(self) -> bool:
        return True

    def wants_late_weights(self) -> bool:
        return False

    def _now(self) -> float:
        return time.monotonic()


class TimeBudget(EpochBudget):
    """All ranks go by the leader's clock, so they take the same decisions."""

    def __init__(self, config: TrainConfig, progress: Progress, ranks: Ranks, dev_seconds: float) -> None:
        assert config.minutes
        self._limit = config.minutes * 60
        self._ranks = ranks
        self._dev_seconds = dev_seconds
        self._steps, self._audio_seconds, self._step_seconds = 0, 0.0, 0.0
        super().__init__(config, progress)

    def epoch_name(self) -> str:
        return f"epoch {self._progress.epoch}"

    def is_spent(self) -> bool:
        return self._progress.share >= 1

    def share_at(self, epoch_share: float) -> float:
        return self._progress.share

    def count_step(self, epoch_share: float, audio_seconds: float) -> None:
        before = self._progress.seconds
        super().count_step(epoch_share, audio_seconds)
        self._steps += 1
        self._audio_seconds += audio_seconds
        self._step_seconds += self._progress.seconds - before

    def tick(self) -> float:
        elapsed, progress = super().tick(), self._progress
        # Kept back: a last step, validation and checkpoint, all slower than usual, and writing the model and curves.
        step = self._step_seconds / max(1, self._steps)
        reserve = 2 * step + 1.5 * self._closing_seconds() + 1 + 0.003 * self._limit
        if self._steps:  # however small the budget, there is a step, and so a model
            usable = max(self._limit - reserve, self._limit / 2)
            progress.share = min(1, max(progress.share, progress.seconds / usable))
        return elapsed

    def affords_validation(self) -> bool:
        return self._closing_seconds() < _AFFORDABLE * self._limit

    def wants_late_weights(self) -> bool:
        """The last checkpoint is averaged with these, which lie within the last third of the run."""
        count = self._config.average_epochs
        missing = count - 1 - self._progress.late_weights
        return missing > 0 and 1 - missing * min(_LATE_SPACING, 1 / 3 / count) <= self._progress.share < 1

    def _closing_seconds(self) -> float:
        guess = _VALIDATION_COST * self._dev_seconds * self._step_seconds / (self._audio_seconds or 1)
        return self._progress.closing_seconds or guess

    def _now(self) -> float:
        return self._ranks.from_leader(time.monotonic)
