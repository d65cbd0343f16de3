"""Beam search a token at a time: with the attention decoder, or jointly with it and CTC."""

from collections.abc import Sequence
from heapq import heappush, heappushpop
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from conformer_asr.search.ctc_prefix import IMPOSSIBLE, CtcPrefixScorer
from conformer_asr.search.fusion import Fusion
from conformer_asr.search.rescore import Tokens
from conformer_asr.search.stepping import Advance

TRIED_PER_PLACE = 10  # the fusion sees at most this many of the networks' best extensions for each place in the beam
SCORE_FLOOR = -20.0  # a prefix that is this far behind the best is dropped
# A token's regret is how much likelier CTC finds another in its place. What exceeds the allowance adds up to doubt,
# which tokens that CTC agrees with wear off again. So scattered corrections pass, and a loop or a skip does not.
ALLOWED_REGRET = 3.0
MAX_DOUBT = 5.0
_RULED_OUT = IMPOSSIBLE / 1e10  # even with a small weight on it


class Sentence(NamedTuple):
    score: float
    tokens: Tokens
    sound: bool  # whether the doubt stayed within its limit


class _Prefix(NamedTuple):
    score: float
    tokens: Tokens
    sound: bool
    doubt: float
    fusion_score: float
    state: Any
    parent: int  # its row in the step before


class Beam:
    """One setting's search. Ended sentences keep their places, and it is over when they have all of them."""

    def __init__(self, width: int, attention_weight: float, fusion: Fusion, min_tokens: int = 0) -> None:
        self.attention_weight = attention_weight
        self._width = width
        self._fusion = fusion
        self._min_tokens = min_tokens
        self.live = [_Prefix(0.0, (), True, 0.0, 0.0, fusion.start(), 0)]
        self.ended: list[Sentence] = []

    def extend(self, rows: list[int], scores: np.ndarray, regrets: np.ndarray, boundary: int) -> None:
        """`scores` are the networks' for whole extended prefixes, and `rows` are those of the live ones."""
        totals = scores[rows] + np.array([prefix.fusion_score for prefix in self.live])[:, None]
        if len(self.live[0].tokens) < self._min_tokens:
            totals[:, boundary] = IMPOSSIBLE
        kept: list[_Prefix | Sentence] = list(self.ended)
        for score, place, token, gain, state in self._fused_best(totals, boundary):
            prefix, row = self.live[place], rows[place]
            doubt = max(0.0, prefix.doubt + regrets.item(row, token) - ALLOWED_REGRET)
            sound = prefix.sound and doubt <= MAX_DOUBT
            if token == boundary:
                kept.append(Sentence(score, prefix.tokens, sound))
            else:
                kept.append(
                    _Prefix(score, (*prefix.tokens, token), sound, doubt, prefix.fusion_score + gain, state, row)
                )
        kept.sort(key=attrgetter("score"), reverse=True)
        kept = [one for one in kept[: self._width] if one.score > kept[0].score + SCORE_FLOOR]
        self.ended = [one for one in kept if isinstance(one, Sentence)]
        self.live = [one for one in kept if isinstance(one, _Prefix)]
        if not any(one.sound for one in kept):
            self.live = []  # nothing sound can come of it, so a loop is not followed to its end

    def _fused_best(self, totals: np.ndarray, boundary: int) -> list[tuple[float, int, int, float, Any]]:
        """Of each extension that may get a place: its score, its prefix's place, its token, and the fusion's step."""
        flat, fusion = totals.ravel(), self._fusion
        count = min(TRIED_PER_PLACE * self._width, len(flat))
        tried = np.argpartition(flat, -count)[-count:]
        tried = tried[np.argsort(-flat[tried])]
        headroom, floor = max(fusion.bonus, 0) + fusion.boost, _RULED_OUT
        best: list[tuple[float, int, int, float, Any]] = []
        for index, total in zip(tried.tolist(), flat[tried].tolist(), strict=True):
            if total + headroom < floor:
                break
            place, token = divmod(index, totals.shape[1])
            state = self.live[place].state
            gain, state = (fusion.end(state), None) if token == boundary else fusion.step(state, token)
            if len(best) < self._width:
                heappush(best, (total + gain, place, token, gain, state))
            else:
                heappushpop(best, (total + gain, place, token, gain, state))
                floor = max(floor, best[0][0])
            floor = max(floor, total + gain + SCORE_FLOOR)
        return best


def run_beams(
    beams: Sequence[Beam], advance: Advance, ctc: CtcPrefixScorer | None, max_tokens: int, blank: int, boundary: int
) -> None:
    """All go in step, so that each network scores the prefixes of all in one batch, and a shared prefix only once."""
    batch: dict[Tokens, int] = {(): 0}
    decoded = advance(np.array([0]), np.array([boundary])).astype(np.float64)
    for length in range(max_tokens + 1):
        heard = ctc.scores() if ctc else np.zeros_like(decoded)
        regrets = heard.max(axis=1, keepdims=True) - heard
        barred = blank if length < max_tokens else np.arange(decoded.shape[1]) != boundary
        scores = {weight: weight * decoded + (1 - weight) * heard for weight in {one.attention_weight for one in beams}}
        for weighted in scores.values():
            weighted[:, barred] = IMPOSSIBLE
        for beam in beams:
            beam.extend([batch[one.tokens] for one in beam.live], scores[beam.attention_weight], regrets, boundary)

        if not (beams := [beam for beam in beams if beam.live]):
            return
        parent_of = {one.tokens: one.parent for beam in beams for one in beam.live}
        batch = {tokens: row for row, tokens in enumerate(parent_of)}
        parents, tokens = np.array(list(parent_of.values())), np.array([tokens[-1] for tokens in parent_of])
        decoded = decoded[parents, tokens, None] + advance(parents, tokens)
        if ctc:
            ctc.extend(parents, tokens)
