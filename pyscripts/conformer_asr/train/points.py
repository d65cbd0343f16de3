"""The points of a run's curves, as the lines of metrics.jsonl hold them."""

import logging
import math
import time
from typing import Any, NamedTuple

from conformer_asr.train.progress import Progress

Point = dict[str, Any]  # docs/training.md lists the keys

log = logging.getLogger("conformer_asr.train")


class DevScores(NamedTuple):
    """The losses and errors are per token. The loss of a head that the network lacks is 0."""

    ctc: float
    attention: float
    errors: float
    utterances: int
    error_name: str

    def __str__(self) -> str:
        named = (("CTC", self.ctc), ("attention", self.attention))
        losses = ", ".join(f"{name} {loss:.3f}" for name, loss in named if loss)
        return f"dev {losses}, {self.error_name} {self.errors:.1%} in {self.utterances} utterances"


def make_point(progress: Progress, dev: DevScores | None) -> Point:
    """What was not measured, or is not finite, is left out."""
    stretch = progress.stretch
    point: Point = {"step": progress.steps, "epoch": progress.epoch, "share": progress.share}
    point |= {"seconds": progress.seconds, "time": time.time(), "learning_rate": progress.learning_rate}
    if stretch.steps:
        point |= {"loss": stretch.loss_sum / stretch.tokens, "gradient_norm": stretch.norm_sum / stretch.steps}
    if stretch.seconds:
        point["speed"] = stretch.audio_seconds / stretch.seconds
    if dev:
        point |= {key: loss for key, loss in (("dev_ctc", dev.ctc), ("dev_attention", dev.attention)) if loss}
        point["dev_errors"] = dev.errors
    return {key: value for key, value in point.items() if math.isfinite(value)}
