"""The best CTC path."""

import numpy as np

from conformer_asr.text.vocabulary import BLANK_ID


def greedy_search(scores: np.ndarray, blank: int = BLANK_ID) -> list[int]:
    """The tokens of (frames, vocabulary) logits or log-probabilities."""
    path = scores.argmax(axis=1)
    return path[(path != blank) & (np.diff(path, prepend=blank) != 0)].tolist()
