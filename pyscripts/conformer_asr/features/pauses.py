"""Finds where audio that is too long for one pass can be cut."""

import numpy as np

_PAUSE_SECONDS = 0.3
_SHORTEST_PIECE_SECONDS = 0.5
_TOLERANCE = 0.1  # of the way from the quietest stretch up to speech, in log energy


def first_pause(energy: np.ndarray, frames_per_second: float) -> int:
    """The middle frame of the first stretch that is about as quiet as the quietest, given each frame's log energy.

    The first, because a model trained on single sentences does badly on a piece that holds several.
    """
    width, earliest = (round(seconds * frames_per_second) for seconds in (_PAUSE_SECONDS, _SHORTEST_PIECE_SECONDS))
    levels = np.convolve(energy[earliest:], np.full(width, 1 / width), mode="valid")
    quiet = levels <= levels.min() + _TOLERANCE * max(0, np.percentile(energy, 90) - levels.min())
    start = int(quiet.argmax())
    length = int(np.append(~quiet[start:], True).argmax())
    return earliest + start + (length + width) // 2
