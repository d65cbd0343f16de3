"""How feature frames map to encoder frames, for code on both sides of the torch boundary."""

from typing import Any

SUBSAMPLING = 4
RECEPTIVE_FIELD = 7  # the feature frames behind one encoder frame


def encoder_frames(feature_frames: Any) -> Any:
    """For an integer or a tensor of them. Below RECEPTIVE_FIELD the result is not positive."""
    return (feature_frames - (RECEPTIVE_FIELD - SUBSAMPLING)) // SUBSAMPLING
