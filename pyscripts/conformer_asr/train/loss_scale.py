"""Keeps fp16 gradients within range. torch.amp.GradScaler would decide on each rank alone, and cannot step Muon."""

from dataclasses import dataclass

FIRST_SCALE = 2.0**12
GROWTH_STEPS = 1000


@dataclass
class LossScale:
    """The loss is multiplied by `value` before the backward pass, and the gradient divided by it afterwards."""

    enabled: bool
    value: float = 1.0
    good_steps: int = 0

    def __post_init__(self) -> None:
        if self.enabled:
            self.value = FIRST_SCALE

    def update(self, *, overflowed: bool) -> None:
        self.good_steps += 1
        if overflowed:
            self.value, self.good_steps = self.value / 2, 0
        elif self.enabled and self.good_steps >= GROWTH_STEPS:
            self.value, self.good_steps = self.value * 2, 0
