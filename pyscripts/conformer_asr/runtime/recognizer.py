"""From audio to text. PyTorch, ONNX and RKNN models differ only in the two callables that they supply."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conformer_asr.base.config import SearchConfig
from conformer_asr.base.frames import frame_overlap, receptive_field
from conformer_asr.data.audio import Audio
from conformer_asr.features.fbank import Fbank
from conformer_asr.features.pauses import first_pause
from conformer_asr.search.attention import AttentionBeamSearch
from conformer_asr.search.beam import Hypothesis, LanguageModel, PrefixBeamSearch
from conformer_asr.search.rescore import Tokens, attention_scores, best_hypothesis
from conformer_asr.text.normalise import join_units
from conformer_asr.text.vocabulary import BLANK_ID, BOUNDARY_ID, Vocabulary

Encoded = tuple[np.ndarray | None, np.ndarray]  # one utterance's CTC logits, if the model has that head, and memory
EncoderFunction = Callable[[np.ndarray], Encoded]  # from (frames, bins) features
# From (count, length) tokens and (1, frames, dim) memory to what the search needs: an AttentionScorer's result for
# CTC search, and a NextTokenScorer's for attention search.
DecoderFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


def first_utterance(outputs: Sequence[np.ndarray], frames: int | None = None) -> Encoded:
    """From the outputs of an encoder graph."""
    *logits, memory = (output[0, :frames] for output in outputs)
    return logits[0] if logits else None, memory


def scorer_of(decoder: DecoderFunction | None, memory: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The decoder, over one utterance's memory."""

    def scorer(tokens: np.ndarray) -> np.ndarray:
        assert decoder, "no search of a model without a decoder asks for one"
        return decoder(tokens, memory[None])

    return scorer


class Piece(NamedTuple):
    """A stretch of audio that the encoder took in one pass."""

    log_probs: np.ndarray | None
    memory: np.ndarray


@dataclass(frozen=True)
class Recognizer:
    fbank: Fbank
    encoder: EncoderFunction
    decoder: DecoderFunction | None
    subsampling: int
    max_frames: int
    vocabulary: Vocabulary
    lm: LanguageModel | None
    search: SearchConfig
    blank: int = BLANK_ID
    boundary: int = BOUNDARY_ID

    def transcribe(self, audio: Audio) -> str:
        return self.transcribe_features(self.fbank.of_audio(audio))

    def transcribe_features(self, features: np.ndarray) -> str:
        return self.text(self.best_tokens(piece, [self.search])[0] for piece in self.pieces(features))

    def pieces(self, features: np.ndarray) -> Iterator[Piece]:
        """Encodes all of the audio. What exceeds `max_frames` is cut at pauses."""
        overlap = frame_overlap(self.subsampling)  # so that each encoder frame is in exactly one piece
        while len(features) >= receptive_field(self.subsampling):
            end = len(features)
            if end > self.max_frames:
                loudness = self.fbank.loudness(features[: self.max_frames - overlap])
                end = first_pause(loudness, self.fbank.config.frames_per_second)
                end = max(1, end // self.subsampling) * self.subsampling
            span = features[: end + overlap]
            if not self.fbank.is_silence(span):
                logits, memory = self.encoder(span)
                yield Piece(None if logits is None else _log_softmax(logits), memory)
            features = features[end:]

    def best_tokens(self, piece: Piece, configs: Sequence[SearchConfig]) -> list[Tokens]:
        """What each setting of one method finds. They share the work that they have in common."""
        scorer = scorer_of(self.decoder, piece.memory)
        if configs[0].method == "attention":
            # Training leaves out utterances with more tokens than frames, so that bounds the length.
            search = AttentionBeamSearch(scorer, len(piece.memory), self.blank, self.boundary)
            return [search.best(config, self.lm) for config in configs]

        keys = [(config.beam, config.lm_weight, config.length_bonus) for config in configs]
        nbests = {key: self.nbest(piece, config) for key, config in dict(zip(keys, configs, strict=True)).items()}
        lists = [
            nbests[key] if config.attention_weight else nbests[key][:1]
            for key, config in zip(keys, configs, strict=True)
        ]
        scores = attention_scores((one for nbest in lists if len(nbest) > 1 for one in nbest), scorer, self.boundary)
        return [
            (best_hypothesis(nbest, scores, config.attention_weight) if len(nbest) > 1 else nbest[0]).tokens
            for nbest, config in zip(lists, configs, strict=True)
        ]

    def nbest(self, piece: Piece, config: SearchConfig) -> list[Hypothesis]:
        assert piece.log_probs is not None
        search = PrefixBeamSearch(config, self.lm, self.blank)
        search.advance(piece.log_probs)
        return search.finish()

    def text(self, pieces: Iterable[Tokens]) -> str:
        """Joins the chosen tokens of an utterance's pieces."""
        return join_units(filter(None, map(self.vocabulary.decode, pieces)))


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
