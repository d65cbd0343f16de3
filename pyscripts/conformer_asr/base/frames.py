"""How feature frames map to encoder frames, for code on both sides of the torch boundary."""

from typing import Any


def receptive_field(subsampling: int) -> int:
    """The feature frames behind one encoder frame: each halving is an unpadded convolution of width 3."""
    return 2 * subsampling - 1


def frame_overlap(subsampling: int) -> int:
    """The feature frames that two neighbouring encoder frames share."""
    return receptive_field(subsampling) - subsampling


def encoder_frames(feature_frames: Any, subsampling: int) -> Any:
    """For an integer or a tensor of them. Below the receptive field the result is not positive."""
    return (feature_frames - frame_overlap(subsampling)) // subsampling
