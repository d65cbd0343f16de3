"""From one piece's encoder output to n-best lists, by any method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conformer_asr.base.config import SearchConfig
from conformer_asr.search.attention import AttentionBeamSearch
from conformer_asr.search.beam import Hypothesis, PrefixBeamSearch
from conformer_asr.search.fusion import Fusion, LanguageModel
from conformer_asr.search.rescore import Tokens, attention_scores
from conformer_asr.text.vocabulary import BLANK_ID, BOUNDARY_ID

# From (count, length) tokens and (1, frames, dim) memory to what the search needs: an AttentionScorer's result for
# CTC search, and a NextTokenScorer's for attention search.
DecoderFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
SentenceScorer = Callable[[Sequence[Tokens]], Sequence[float]]  # the log-probability of each, its end included


class Piece(NamedTuple):
    """A stretch of audio that the encoder took in one pass."""

    log_probs: np.ndarray | None
    memory: np.ndarray


class Candidate(NamedTuple):
    tokens: Tokens
    score: float  # the weighted sum that ranks it
    frames: tuple[int, ...] | None = None  # where each token starts, if the method knows


def scorer_of(decoder: DecoderFunction | None, memory: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The decoder, over one utterance's memory."""

    def scorer(tokens: np.ndarray) -> np.ndarray:
        assert decoder, "no search of a model without a decoder asks for one"
        return decoder(tokens, memory[None])

    return scorer


@dataclass(frozen=True)
class Searcher:
    decoder: DecoderFunction | None = None
    lm: LanguageModel | None = None
    hotwords: LanguageModel | None = None
    neural_lm: SentenceScorer | None = None
    blank: int = BLANK_ID
    boundary: int = BOUNDARY_ID

    def nbests(self, piece: Piece, configs: Sequence[SearchConfig]) -> list[list[Candidate]]:
        """What each setting finds, best first. They share the work that they have in common."""
        scorer = scorer_of(self.decoder, piece.memory)
        if configs[0].method == "attention":
            # Training leaves out utterances with more tokens than frames, so that bounds the length.
            search = AttentionBeamSearch(scorer, len(piece.memory), self.blank, self.boundary)
            return [[Candidate(search.best(config, self.lm), 0.0)] for config in configs]

        keys = [(config.beam, config.lm_weight, config.length_bonus) for config in configs]
        beams = {key: self.ctc_beam(piece, config) for key, config in dict(zip(keys, configs, strict=True)).items()}
        rescored = (
            one for key, config in zip(keys, configs, strict=True) if config.attention_weight for one in beams[key]
        )
        attention = attention_scores(rescored, scorer, self.boundary)

        def candidate(one: Hypothesis, weight: float) -> Candidate:
            score = (1 - weight) * one.ctc_score + weight * attention.get(one.tokens, 0) + one.fusion_score
            return Candidate(one.tokens, score, one.frames)

        return [
            sorted((candidate(one, config.attention_weight) for one in beams[key]), key=lambda one: -one.score)
            for key, config in zip(keys, configs, strict=True)
        ]

    def ctc_beam(self, piece: Piece, config: SearchConfig) -> list[Hypothesis]:
        assert piece.log_probs is not None
        search = PrefixBeamSearch(config.beam, Fusion(config, self.lm, self.hotwords), self.blank)
        search.advance(piece.log_probs)
        return search.finish()
