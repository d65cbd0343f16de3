"""The CTC prefix score, for searches that go a token at a time (Watanabe et al., 2017)."""

import numpy as np

IMPOSSIBLE = -1e30  # finite, so that a weight of 0 cancels it
_LOG_PROB_FLOOR = -100.0  # keeps cumulative sums exact, and products clear of denormals
_WINDOW_FLOOR = -50.0  # a frame is left out when every prefix is this much likelier to be complete at another


class CtcPrefixScorer:
    """Holds a batch of prefixes of one length. Column t of its arrays is about the first t frames."""

    def __init__(self, log_probs: np.ndarray, blank: int, boundary: int) -> None:
        floored = np.maximum(log_probs, _LOG_PROB_FLOOR, dtype=np.float64)
        self._blank, self._boundary = blank, boundary
        self._probs = np.exp(floored)
        self._stay = np.zeros((floored.shape[1], len(floored) + 1))  # the log-probability of one token in all frames
        np.cumsum(floored.T, axis=1, out=self._stay[:, 1:])
        self._first = 0  # earlier columns have been dropped
        # The log-probability that the frames spell the prefix, and that they do so and end in a blank.
        self._spelt = self._in_blank = self._stay[[blank]]
        self._last = np.array([boundary])

    def scores(self) -> np.ndarray:
        """(prefixes, vocabulary): the log-probability that the sentence starts with the prefix and then the token.

        The boundary's column has the log-probability that the sentence is the prefix.
        """
        peak = self._spelt.max(axis=1, keepdims=True)
        relative = self._spelt - peak
        likely = np.flatnonzero(relative.max(axis=0) > _WINDOW_FLOOR)
        start, end = likely[0], min(likely[-1] + 1, relative.shape[1] - 1)
        probs = self._probs[self._first + start : self._first + end]
        # Summed over the frame at which the token starts. A repeated token needs a blank before it.
        totals = np.exp(relative[:, start:end]) @ probs
        repeats = np.exp(self._in_blank[:, start:end] - peak) * probs.T[self._last]
        totals[np.arange(len(totals)), self._last] = repeats.sum(axis=1)
        scores = np.log(totals, out=np.full_like(totals, IMPOSSIBLE), where=totals > 0) + peak
        scores[:, self._boundary] = self._spelt[:, -1]
        scores[:, self._blank] = IMPOSSIBLE
        self._first += start
        self._spelt, self._in_blank = self._spelt[:, start:], self._in_blank[:, start:]
        return scores

    def extend(self, parents: np.ndarray, tokens: np.ndarray) -> None:
        """The new batch is the prefixes numbered `parents`, each with one more token."""
        repeated = (tokens == self._last[parents])[:, None]
        ready = np.where(repeated, self._in_blank[parents], self._spelt[parents])
        in_token = _enter_and_stay(ready, self._stay[tokens, self._first :])
        self._in_blank = _enter_and_stay(in_token, self._stay[None, self._blank, self._first :])
        self._spelt = np.logaddexp(in_token, self._in_blank)
        self._last = tokens


def _enter_and_stay(entering: np.ndarray, stay: np.ndarray) -> np.ndarray:
    """Solves r[t] = (r[t - 1] + entering[t - 1]) * p[t] for all t at once, in logs. `stay` is p's running product."""
    result = np.full_like(entering, IMPOSSIBLE)
    result[:, 1:] = np.logaddexp.accumulate((entering - stay)[:, :-1], axis=1) + stay[:, 1:]
    return result
