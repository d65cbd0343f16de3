"""Finds where audio that is too long for one pass can be cut."""

from collections.abc import Callable

import numpy as np


def best_pause(log_probs: np.ndarray, blank: int, starts_word: Callable[[int], bool]) -> int:
    """The middle frame of the longest run of blanks between words, past the first third; failing that, the end."""
    path = log_probs.argmax(axis=1)
    earliest = max(1, len(path) // 3)
    edges = np.flatnonzero(np.diff(path == blank, prepend=False, append=False)).tolist()
    pauses = [
        (end == len(path) or starts_word(int(path[end])), end - start, max(earliest, (start + end) // 2))
        for start, end in zip(edges[::2], edges[1::2], strict=True)
        if end > earliest
    ]
    return max(pauses)[-1] if pauses else len(path)
