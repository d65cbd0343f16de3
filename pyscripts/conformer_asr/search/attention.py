"""Beam search with the attention decoder alone, for a model that has no CTC head."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from conformer_asr.base.config import SearchConfig
from conformer_asr.search.fusion import LanguageModel
from conformer_asr.search.rescore import Tokens
from conformer_asr.text.vocabulary import BLANK_ID, BOUNDARY_ID

# From (count, length) token ids to the (count, vocabulary) log-probabilities of the token that follows each row.
NextTokenScorer = Callable[[np.ndarray], np.ndarray]


class _Prefix(NamedTuple):
    score: float
    tokens: Tokens
    lm_state: Any
    ended: bool = False


class AttentionBeamSearch:
    """Over one piece of audio. It remembers the decoder's answers, so that tuning can try many weights."""

    def __init__(
        self, scorer: NextTokenScorer, max_tokens: int, blank: int = BLANK_ID, boundary: int = BOUNDARY_ID
    ) -> None:
        self._scorer = scorer
        self._max_tokens = max_tokens
        self._blank, self._boundary = blank, boundary
        # By prefix and beam: the log-probability of the end, and the likeliest tokens with theirs.
        self._successors: dict[tuple[Tokens, int], tuple[float, list[tuple[int, float]]]] = {}

    def best(self, config: SearchConfig, lm: LanguageModel | None = None) -> Tokens:
        """Extends the beam a token at a time, until a sentence that has ended leads it."""
        lm = lm if config.lm_weight else None
        beam = [_Prefix(0.0, (), lm.start() if lm else None)]
        while not beam[0].ended:
            live = [prefix for prefix in beam if not prefix.ended]
            self._ask_decoder([prefix.tokens for prefix in live], config.beam)
            beam = [prefix for prefix in beam if prefix.ended]
            for score, tokens, state, _ in live:
                end, successors = self._successors[tokens, config.beam]
                beam.append(_Prefix(score + end + (config.lm_weight * lm.end(state) if lm else 0), tokens, None, True))
                for token, log_prob in successors if len(tokens) < self._max_tokens else ():
                    lm_score, following = lm.step(state, token) if lm else (0.0, None)
                    gain = log_prob + config.lm_weight * lm_score + config.length_bonus
                    beam.append(_Prefix(score + gain, (*tokens, token), following))
            beam = sorted(beam, key=lambda prefix: -prefix.score)[: config.beam]
        return beam[0].tokens

    def _ask_decoder(self, prefixes: list[Tokens], beam: int) -> None:
        if new := [tokens for tokens in prefixes if (tokens, beam) not in self._successors]:
            log_probs = self._scorer(np.array([(self._boundary, *tokens) for tokens in new], np.int64))
            ordinary = np.delete(np.arange(log_probs.shape[1]), [self._blank, self._boundary])
            for tokens, row in zip(new, log_probs, strict=True):
                likeliest = ordinary[np.argsort(-row[ordinary])[:beam]]
                successors = list(zip(likeliest.tolist(), row[likeliest].tolist(), strict=True))
                self._successors[tokens, beam] = float(row[self._boundary]), successors
