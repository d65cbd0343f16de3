"""The best CTC path."""

import numpy as np

from conformer_asr.text.vocabulary import BLANK_ID


def greedy_path(log_probs: np.ndarray, blank: int = BLANK_ID) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The tokens of (frames, vocabulary) logits or log-probabilities, and the frame at which each starts."""
    path = log_probs.argmax(axis=1)
    frames = np.flatnonzero((path != blank) & (np.diff(path, prepend=blank) != 0))
    return tuple(path[frames].tolist()), tuple(frames.tolist())


def greedy_search(scores: np.ndarray, blank: int = BLANK_ID) -> list[int]:
    return list(greedy_path(scores, blank)[0])
