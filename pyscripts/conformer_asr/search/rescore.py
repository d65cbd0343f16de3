"""Attention rescoring of an n-best list."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from conformer_asr.search.beam import Hypothesis

Tokens = tuple[int, ...]
# From (count, length) token ids to the (count, length - 1) log-probabilities of each token after the first.
AttentionScorer = Callable[[np.ndarray], np.ndarray]

_SEQUENCES_AT_ONCE = 32


def attention_scores(hypotheses: Iterable[Hypothesis], scorer: AttentionScorer, boundary: int) -> dict[Tokens, float]:
    """The decoder's log-probability of each distinct token sequence, its end included."""
    sequences = list(dict.fromkeys(hypothesis.tokens for hypothesis in hypotheses))
    scores = {}
    for start in range(0, len(sequences), _SEQUENCES_AT_ONCE):
        group = sequences[start : start + _SEQUENCES_AT_ONCE]
        padded = np.full((len(group), max(map(len, group)) + 2), boundary, np.int64)
        for row, tokens in zip(padded, group, strict=True):
            row[1 : len(tokens) + 1] = tokens
        for tokens, log_probs in zip(group, scorer(padded), strict=True):
            scores[tokens] = float(log_probs[: len(tokens) + 1].sum())
    return scores


def best_hypothesis(nbest: Sequence[Hypothesis], attention: Mapping[Tokens, float], weight: float) -> Hypothesis:
    return max(nbest, key=lambda one: (1 - weight) * one.ctc_score + weight * attention[one.tokens] + one.fusion_score)
