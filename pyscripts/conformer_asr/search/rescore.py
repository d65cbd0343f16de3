"""Attention rescoring of an n-best list."""

from collections.abc import Callable, Iterable

import numpy as np

Tokens = tuple[int, ...]
# From (count, length) token ids and (1, frames, dim) memory to the log-probabilities of each token after the first.
DecoderFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]

_SEQUENCES_AT_ONCE = 32


def attention_scores(
    sentences: Iterable[Tokens], decoder: DecoderFunction, memory: np.ndarray, boundary: int
) -> dict[Tokens, float]:
    """The decoder's log-probability of each distinct token sequence, its end included."""
    sequences = list(dict.fromkeys(sentences))
    scores = {}
    for start in range(0, len(sequences), _SEQUENCES_AT_ONCE):
        group = sequences[start : start + _SEQUENCES_AT_ONCE]
        padded = np.full((len(group), max(map(len, group)) + 2), boundary, np.int64)
        for row, tokens in zip(padded, group, strict=True):
            row[1 : len(tokens) + 1] = tokens
        for tokens, log_probs in zip(group, decoder(padded, memory[None]), strict=True):
            scores[tokens] = float(log_probs[: len(tokens) + 1].sum())
    return scores
