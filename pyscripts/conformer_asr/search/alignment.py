"""Viterbi alignment of known tokens with CTC posteriors."""

from collections.abc import Sequence

import numpy as np

from conformer_asr.text.vocabulary import BLANK_ID

_FLOOR = -1e3  # for log-probabilities, so that some path is always possible
_MISSING_BLANK = -1e9  # a decoder may repeat a token where CTC has no frame for the blank between


def align_tokens(log_probs: np.ndarray, tokens: Sequence[int], blank: int = BLANK_ID) -> np.ndarray:
    """(tokens, 2): the first frame of each token on the likeliest path, and the frame after its last."""
    if len(tokens) > len(log_probs):
        raise ValueError(f"{len(tokens)} tokens do not fit in {len(log_probs)} frames")
    labels = np.full(2 * len(tokens) + 1, blank)
    labels[1::2] = tokens
    skips = np.full(len(labels), -np.inf)  # the cost of coming straight from the token before
    skips[1::2] = np.where(np.diff(labels[1::2], prepend=blank) == 0, _MISSING_BLANK, 0)

    # Row t + 1 has the best score of each state at frame t, after two columns for the states before the first.
    best = np.full((len(log_probs) + 1, len(labels) + 2), -np.inf)
    best[0, 2] = 0
    best[1:, 2:] = np.maximum(log_probs[:, labels], _FLOOR)
    for stay, step, skip, row in zip(best[:-1, 2:], best[:-1, 1:-1], best[:-1, :-2], best[1:, 2:], strict=True):
        row += np.maximum(np.maximum(stay, step), skip + skips)

    state = len(labels) - 1 - int(best[-1, -2] > best[-1, -1])
    path = []
    for frame in reversed(range(len(log_probs))):
        path.append(state)
        skip, step, stay = best[frame, state : state + 3].tolist()
        ways = [stay, step, skip + skips.item(state)]
        state -= ways.index(max(ways))
    states = np.arange(1, len(labels), 2)
    return np.searchsorted(path[::-1], np.stack([states, states + 1], axis=1))
