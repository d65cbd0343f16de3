"""From one piece's encoder output to n-best lists, by any method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conformer_asr.base.config import SearchConfig
from conformer_asr.base.errors import UserError
from conformer_asr.search.attention import Beam, Sentence, run_beams
from conformer_asr.search.beam import Hypothesis, PrefixBeamSearch
from conformer_asr.search.ctc_prefix import CtcPrefixScorer
from conformer_asr.search.fusion import Fusion, LanguageModel
from conformer_asr.search.greedy import greedy_path
from conformer_asr.search.lone_decoder import is_sound, length_tolerance, yardstick
from conformer_asr.search.rescore import DecoderFunction, Tokens, attention_scores
from conformer_asr.search.stepping import Stepper
from conformer_asr.text.vocabulary import BLANK_ID, BOUNDARY_ID

SentenceScorer = Callable[[Sequence[Tokens]], Sequence[float]]  # the log-probability of each, its end included


class Piece(NamedTuple):
    """A stretch of audio that the encoder took in one pass."""

    log_probs: np.ndarray | None
    memory: np.ndarray


class Candidate(NamedTuple):
    tokens: Tokens
    score: float  # the weighted sum that ranks it
    frames: tuple[int, ...] | None = None  # where each token starts, if the method knows


Found = dict[SearchConfig, list[Candidate]]


@dataclass(frozen=True)
class Searcher:
    decoder: DecoderFunction | None = None  # for rescoring
    lm: LanguageModel | None = None
    hotwords: LanguageModel | None = None
    neural_lm: SentenceScorer | None = None
    blank: int = BLANK_ID
    boundary: int = BOUNDARY_ID
    stepper: Stepper | None = None  # for attention and joint search

    def nbests(self, piece: Piece, configs: Sequence[SearchConfig]) -> list[list[Candidate]]:
        """What each setting finds, best first. They share the work that they have in common."""
        for config in configs:
            self.refuse_impossible(config, piece.log_probs is not None)
        first_passes = [_with(config, neural_lm_weight=0) for config in configs]
        found: Found = {config: self._greedy(piece) for config in first_passes if config.method == "greedy"}
        if stepped := [config for config in dict.fromkeys(first_passes) if config.decoder_leads]:
            found |= self._lone_decoder(piece, stepped) if piece.log_probs is None else self._checked(piece, stepped)
        # CTC's beam also answers wherever the decoder's failed its check.
        by_ctc = {
            config: _with(config, method="ctc", attention_weight=0) if config.decoder_leads else config
            for config in first_passes
            if not found.get(config)
        }
        rescored = self._ctc(piece, list(by_ctc.values()))
        found |= {config: rescored[stand_in] for config, stand_in in by_ctc.items()}
        return self._reranked([found[config] for config in first_passes], configs)

    def refuse_impossible(self, config: SearchConfig, has_ctc: bool, model: object = "The model") -> None:
        needs_decoder = config.decoder_leads or (config.method == "ctc" and config.attention_weight)
        if not has_ctc and config.method != "attention":
            problem = "It has no CTC head. Use the method attention."
        elif needs_decoder and not (self.decoder or self.stepper):
            problem = "It has no decoder. Use the method greedy, or ctc with an attention_weight of 0."
        elif config.decoder_leads and not self.stepper:
            problem = "It was exported by an earlier release, whose decoder only rescores. Export it again (stage 7)."
        elif config.lm_weight and not self.lm:
            problem = "It has no LM. Name one, or set lm_weight to 0."
        elif config.neural_lm_weight and not self.neural_lm:
            problem = "It has no neural LM. Name one, or set neural_lm_weight to 0."
        else:
            return
        raise UserError(f"{model} cannot run this search: {config.describe()}. {problem}")

    def ctc_beam(self, piece: Piece, config: SearchConfig) -> list[Hypothesis]:
        assert piece.log_probs is not None
        search = PrefixBeamSearch(config.beam, self._fusion(config), self.blank)
        search.advance(piece.log_probs)
        return search.finish()

    def _fusion(self, config: SearchConfig) -> Fusion:
        return Fusion(config, self.lm, self.hotwords)

    def _greedy(self, piece: Piece) -> list[Candidate]:
        assert piece.log_probs is not None
        tokens, frames = greedy_path(piece.log_probs, self.blank)
        return [Candidate(tokens, float(piece.log_probs.max(axis=1).sum()), frames)]

    def _ctc(self, piece: Piece, configs: list[SearchConfig]) -> Found:
        unrescored = {config: _with(config, attention_weight=0) for config in configs}
        beams = {config: self.ctc_beam(piece, config) for config in dict.fromkeys(unrescored.values())}
        attention = {}
        if wanted := [one.tokens for config in configs if config.attention_weight for one in beams[unrescored[config]]]:
            assert self.decoder
            attention = attention_scores(wanted, self.decoder, piece.memory, self.boundary)

        def candidate(one: Hypothesis, weight: float) -> Candidate:
            score = (1 - weight) * one.ctc_score + weight * attention.get(one.tokens, 0) + one.fusion_score
            return Candidate(one.tokens, score, one.frames)

        return {
            config: _ranked([candidate(one, config.attention_weight) for one in beams[unrescored[config]]])
            for config in configs
        }

    def _checked(self, piece: Piece, configs: list[SearchConfig]) -> Found:
        beams = self._stepped(piece, configs, len(piece.memory))
        return {config: _sound_ones(ended, lambda one: one.sound) for config, ended in beams.items()}

    def _lone_decoder(self, piece: Piece, configs: list[SearchConfig]) -> Found:
        frames = len(piece.memory)
        score, reference, _ = yardstick(lambda beam: self._run([beam], piece, frames + 1), frames)
        # One token too many, so that a sentence which is forced to end there is unsound.
        beams = self._stepped(piece, configs, len(reference) + length_tolerance(reference) + 1)
        return {
            config: _sound_ones(ended, lambda one: is_sound(one.tokens, reference)) or [Candidate(reference, score)]
            for config, ended in beams.items()
        }

    def _stepped(self, piece: Piece, configs: list[SearchConfig], limit: int) -> dict[SearchConfig, list[Sentence]]:
        beams = {
            config: Beam(config.beam, config.attention_weight if config.method == "joint" else 1, self._fusion(config))
            for config in configs
        }
        self._run(list(beams.values()), piece, limit)
        return {config: beam.ended for config, beam in beams.items()}

    def _run(self, beams: list[Beam], piece: Piece, max_tokens: int) -> None:
        assert self.stepper
        ctc = None if piece.log_probs is None else CtcPrefixScorer(piece.log_probs, self.blank, self.boundary)
        run_beams(beams, self.stepper(piece.memory), ctc, max_tokens, self.blank, self.boundary)

    def _reranked(self, nbests: list[list[Candidate]], configs: Sequence[SearchConfig]) -> list[list[Candidate]]:
        weighted = [
            (0 if config.method == "greedy" else config.neural_lm_weight, nbest)
            for config, nbest in zip(configs, nbests, strict=True)
        ]
        wanted = list(dict.fromkeys(one.tokens for weight, nbest in weighted if weight for one in nbest))
        if not wanted:
            return nbests
        assert self.neural_lm
        scores = dict(zip(wanted, self.neural_lm(wanted), strict=True))
        return [
            _ranked([one._replace(score=one.score + weight * scores.get(one.tokens, 0)) for one in nbest])
            for weight, nbest in weighted
        ]


def _with(config: SearchConfig, **changes: object) -> SearchConfig:
    return config.model_copy(update=changes)


def _ranked(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda one: -one.score)


def _sound_ones(sentences: list[Sentence], is_sound: Callable[[Sentence], bool]) -> list[Candidate]:
    """None if the best is unsound, since the runners-up are then lesser cases of its fault."""
    if not sentences or not is_sound(sentences[0]):
        return []
    return [Candidate(one.tokens, one.score) for one in sentences if is_sound(one)]
