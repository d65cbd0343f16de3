"""CTC prefix beam search with shallow fusion. It is incremental: advance, partial, finish."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from conformer_asr.search.fusion import Fusion
from conformer_asr.text.vocabulary import BLANK_ID

TOKEN_FLOOR = -12.0  # a token with a lower log-probability in a frame is not tried there
PREFIX_FLOOR = -20.0  # a prefix that is this far behind the best is dropped


class Hypothesis(NamedTuple):
    tokens: tuple[int, ...]
    frames: tuple[int, ...]  # the encoder frame at which each token most probably starts
    ctc_score: float
    fusion_score: float  # the weighted LM score and the length bonus


class _Prefix:
    """A node of the tree of prefixes. `gain` is the factor by which the LM and the bonus scale its probability."""

    __slots__ = ("children", "frame", "fusion_score", "gain", "lm_state", "parent", "peak", "token")

    def __init__(self, parent: "_Prefix | None", token: int, lm_state: Any, fusion_step: float) -> None:
        self.parent = parent
        self.token = token
        self.lm_state = lm_state
        self.gain = math.exp(fusion_step)
        self.fusion_score: float = fusion_step + (parent.fusion_score if parent else 0)
        self.children: dict[int, _Prefix] = {}
        self.frame = 0
        self.peak = -math.inf


class PrefixBeamSearch:
    """Works with probabilities, rescaled at each frame, because adding them is much cheaper than log-adding."""

    def __init__(self, beam: int, fusion: Fusion, blank: int = BLANK_ID) -> None:
        self._width = beam
        self._fusion = fusion
        self._blank = blank
        root = _Prefix(None, blank, fusion.start(), 0)
        # Each prefix, best first, with its probabilities of ending in a blank and in its last token.
        self._beam = [(root, 1.0, 0.0)]
        self._log_scale = 0.0
        self._frame = 0

    def advance(self, log_probs: np.ndarray) -> None:
        """Takes the next (frames, vocabulary) log-posteriors."""
        # The blank is never pruned, and its floor keeps the beam alive whatever the posteriors are.
        blanks = np.exp(np.maximum(log_probs[:, self._blank], -300), dtype=np.float64).tolist()
        for blank, candidates in zip(blanks, self._candidates(log_probs), strict=True):
            if candidates:
                self._extend(blank, candidates)
            else:
                self._beam = [(prefix, in_blank + in_token, 0.0) for prefix, in_blank, in_token in self._beam]
                self._log_scale += math.log(blank)
            self._frame += 1

    def partial(self) -> Hypothesis:
        """The best hypothesis so far."""
        prefix, in_blank, in_token = self._beam[0]
        return self._hypothesis(prefix, in_blank + in_token, 0)

    def finish(self) -> list[Hypothesis]:
        """The n-best list, best first, with the LM's score for the end of the sentence."""
        hypotheses = [
            self._hypothesis(prefix, in_blank + in_token, self._fusion.end(prefix.lm_state))
            for prefix, in_blank, in_token in self._beam
        ]
        return sorted(hypotheses, key=lambda hypothesis: -(hypothesis.ctc_score + hypothesis.fusion_score))

    def _candidates(self, log_probs: np.ndarray) -> list[list[tuple[float, int]]]:
        likely = log_probs > TOKEN_FLOOR
        likely[:, self._blank] = False
        frames, tokens = np.nonzero(likely)
        probabilities = np.exp(log_probs[frames, tokens], dtype=np.float64)
        order = np.lexsort((-probabilities, frames))
        pairs = list(zip(probabilities[order].tolist(), tokens[order].tolist(), strict=True))
        bounds = np.searchsorted(frames, np.arange(len(log_probs) + 1)).tolist()
        return [pairs[start : min(end, start + self._width)] for start, end in pairwise(bounds)]

    def _extend(self, blank: float, candidates: list[tuple[float, int]]) -> None:
        ends = {prefix: [(in_blank + in_token) * blank, 0.0] for prefix, in_blank, in_token in self._beam}
        best_total = self._beam[0][1] + self._beam[0][2]
        floor = best_total * max(blank, candidates[0][0]) * math.exp(PREFIX_FLOOR)
        for prefix, in_blank, in_token in self._beam:
            for probability, token in candidates:
                reach = in_blank + in_token
                if token == prefix.token:
                    ends[prefix][1] += in_token * probability
                    reach = in_blank  # a repeated token needs a blank between
                reach *= probability
                if reach <= floor:
                    continue
                child = prefix.children.get(token) or self._new_child(prefix, token)
                ends.setdefault(child, [0.0, 0.0])[1] += reach * child.gain
                if (strength := math.log(reach) + self._log_scale) > child.peak:
                    child.peak, child.frame = strength, self._frame

        kept = sorted(ends.items(), key=lambda item: -(item[1][0] + item[1][1]))[: self._width]
        best = sum(kept[0][1])
        self._log_scale += math.log(best)
        floor = best * math.exp(PREFIX_FLOOR)
        self._beam = [(prefix, end[0] / best, end[1] / best) for prefix, end in kept if end[0] + end[1] > floor]

    def _new_child(self, prefix: _Prefix, token: int) -> _Prefix:
        score, state = self._fusion.step(prefix.lm_state, token)
        child = _Prefix(prefix, token, state, score)
        prefix.children[token] = child
        return child

    def _hypothesis(self, prefix: _Prefix, probability: float, end_score: float) -> Hypothesis:
        ctc_score = math.log(probability) + self._log_scale - prefix.fusion_score
        tokens: list[int] = []
        frames: list[int] = []
        node = prefix
        while node.parent:
            tokens.append(node.token)
            # Nodes are shared, so a rival may have moved one's peak past its successor's.
            frames.append(min(node.frame, frames[-1] - 1) if frames else node.frame)
            node = node.parent
        return Hypothesis(tuple(tokens[::-1]), tuple(frames[::-1]), ctc_score, prefix.fusion_score + end_score)
