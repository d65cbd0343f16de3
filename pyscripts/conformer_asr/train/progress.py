"""How far a run has come. Every checkpoint holds this, and it does not depend on the number of ranks."""

from dataclasses import dataclass, field


@dataclass
class Stretch:
    """Sums over the steps since the last point of the curves."""

    start: float = 0.0  # Progress.share at that point
    steps: int = 0  # those that changed the model
    tokens: int = 0
    loss_sum: float = 0.0
    norm_sum: float = 0.0
    audio_seconds: float = 0.0
    seconds: float = 0.0


@dataclass
class Progress:
    epoch: int = 1  # the one in hand; the next three are within it
    batches: int = 0
    loss_sum: float = 0.0
    tokens: int = 0

    steps: int = 0
    share: float = 0.0  # of the budget
    seconds: float = 0.0  # spent in training, over all resumes
    learning_rate: float = 0.0  # of the last step
    closing_seconds: float = 0.0  # the most that validating and saving have taken
    validated: float = 0.0  # the share at the last validation
    late_weights: int = 0  # how many were saved for averaging
    points: int = 0  # of the curves
    stretch: Stretch = field(default_factory=Stretch)

    def count_step(self, loss: float, tokens: int, gradient_norm: float) -> None:
        self.loss_sum += loss * tokens
        self.tokens += tokens
        self.stretch.steps += 1
        self.stretch.tokens += tokens
        self.stretch.loss_sum += loss * tokens
        self.stretch.norm_sum += gradient_norm

    def begin_next_epoch(self) -> None:
        self.epoch += 1
        self.batches, self.loss_sum, self.tokens = 0, 0.0, 0
