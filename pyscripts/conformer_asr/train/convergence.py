"""Tells from a run's curves that it is going nowhere."""

from collections.abc import Sequence
from statistics import fmean

from conformer_asr.base.train_config import TrainConfig
from conformer_asr.train.points import Point

# Shares of the run. A healthy short one gives only blanks for up to its first quarter.
_PATIENCE, _LATE, _WINDOW = 0.3, 0.75, 0.15
_PATIENCE_STEPS = 10_000  # a long run need not wait for its share
_HOPELESS_ERRORS = 0.9

_TRANSCRIPTS = "transcripts that do not match the audio (listen to a few)"
_RATE = "optimizer.learning_rate too high or too low"


def diagnose(points: Sequence[Point], config: TrainConfig) -> str | None:
    """The evidence and the likely causes, if the run is not converging as of its last point."""
    now, warmup = points[-1], config.optimizer.warmup_fraction
    settled = now["share"] >= min(warmup + _PATIENCE, _LATE) or (
        now["share"] >= 2 * warmup and now["step"] >= _PATIENCE_STEPS
    )
    if not settled:
        return None
    # Without a CTC head the errors are teacher-forced, and low even for a model that ignores the audio.
    dev = [point for point in points if {"dev_errors", "dev_ctc"} <= point.keys()]
    if dev and dev[-1] is now and _is_stuck(dev):
        return (
            f"dev token errors are still {now['dev_errors']:.0%} after {now['share']:.0%} of the run. Likely causes: "
            f"{_TRANSCRIPTS}; too few steps ({now['step']} so far: train for longer, or lower batch_seconds); {_RATE}; "
            "too many tokens for the data (lower --nbpe); too much augmentation."
        )
    if (not dev or dev[-1]["dev_errors"] > 0.5) and (losses := _unimproved_losses(points, warmup)):
        return (
            f"the loss is {losses[1]:.2f}, and was {losses[0]:.2f} just after the warm-up. Likely causes: {_RATE}; "
            f"{_TRANSCRIPTS}; too much augmentation."
        )
    if best := _best_before_overfitting(dev):
        return (
            f"dev token errors have risen from {best['dev_errors']:.0%} to {dev[-1]['dev_errors']:.0%} while the "
            "training loss fell. Likely causes: too little data for this model or this many tokens (choose a smaller "
            "--train-config or --nbpe); too little augmentation; a dev set unlike the training set."
        )
    return None


def _is_stuck(dev: Sequence[Point]) -> bool:
    """The loss falls before the errors do, so until late in the run a falling loss excuses them."""
    now = dev[-1]
    if now["dev_errors"] < _HOPELESS_ERRORS:
        return False
    earlier = [point for point in dev if point["share"] <= now["share"] * 0.75]
    return now["share"] >= _LATE or (bool(earlier) and now["dev_ctc"] > 0.95 * earlier[-1]["dev_ctc"])


def _unimproved_losses(points: Sequence[Point], warmup: float) -> tuple[float, float] | None:
    share = points[-1]["share"]
    window = min(_WINDOW, (share - warmup) / 3)
    early = [point["loss"] for point in points if "loss" in point and warmup < point["share"] <= warmup + window]
    late = [point["loss"] for point in points if "loss" in point and point["share"] > share - window]
    return (fmean(early), fmean(late)) if early and late and fmean(late) > 0.98 * fmean(early) else None


def _best_before_overfitting(dev: Sequence[Point]) -> Point | None:
    """One bad validation may be noise, so it takes two."""
    dev = [point for point in dev if "loss" in point]
    if len(dev) < 3:
        return None
    best = min(dev[:-2], key=lambda point: point["dev_errors"])
    worse = all(
        point["dev_errors"] > 1.2 * best["dev_errors"] + 0.05
        and point["dev_ctc"] > 1.1 * best["dev_ctc"]
        and point["loss"] < 0.9 * best["loss"]
        for point in dev[-2:]
    )
    return best if worse else None
