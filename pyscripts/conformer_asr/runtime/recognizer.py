"""From audio to text. PyTorch, ONNX and RKNN models differ only in the two callables that they supply."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conformer_asr.base.config import SearchConfig
from conformer_asr.base.frames import RECEPTIVE_FIELD, SUBSAMPLING
from conformer_asr.data.audio import Audio
from conformer_asr.features.fbank import Fbank
from conformer_asr.features.pauses import first_pause
from conformer_asr.search.beam import Hypothesis, LanguageModel, PrefixBeamSearch
from conformer_asr.search.rescore import Tokens, attention_scores, best_hypothesis
from conformer_asr.text.normalise import join_units
from conformer_asr.text.vocabulary import BLANK_ID, BOUNDARY_ID, Vocabulary

# From (frames, bins) features to the CTC logits and the memory of one utterance.
EncoderFunction = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
# From (count, length) tokens and (1, frames, dim) memory to the log-probability of each token after the first.
DecoderFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Piece(NamedTuple):
    """A stretch of audio that the encoder took in one pass."""

    log_probs: np.ndarray
    memory: np.ndarray


@dataclass(frozen=True)
class Recognizer:
    fbank: Fbank
    encoder: EncoderFunction
    decoder: DecoderFunction
    max_frames: int
    vocabulary: Vocabulary
    lm: LanguageModel | None
    search: SearchConfig
    blank: int = BLANK_ID
    boundary: int = BOUNDARY_ID

    def transcribe(self, audio: Audio) -> str:
        return self.transcribe_features(self.fbank.of_audio(audio))

    def transcribe_features(self, features: np.ndarray) -> str:
        return self.text(self._best(piece) for piece in self.pieces(features))

    def pieces(self, features: np.ndarray) -> Iterator[Piece]:
        """Encodes all of the audio. What exceeds `max_frames` is cut at pauses."""
        overlap = RECEPTIVE_FIELD - SUBSAMPLING  # the front end's, so that each encoder frame is in exactly one piece
        while len(features) >= RECEPTIVE_FIELD:
            end = len(features)
            if end > self.max_frames:
                loudness = self.fbank.loudness(features[: self.max_frames - overlap])
                end = first_pause(loudness, self.fbank.config.frames_per_second)
                end -= end % SUBSAMPLING
            span = features[: end + overlap]
            if not self.fbank.is_silence(span):
                logits, memory = self.encoder(span)
                yield Piece(_log_softmax(logits), memory)
            features = features[end:]

    def nbest(self, piece: Piece, config: SearchConfig) -> list[Hypothesis]:
        search = PrefixBeamSearch(config, self.lm, self.blank)
        search.advance(piece.log_probs)
        return search.finish()

    def attention_scores(self, piece: Piece, hypotheses: Iterable[Hypothesis]) -> dict[Tokens, float]:
        return attention_scores(hypotheses, lambda tokens: self.decoder(tokens, piece.memory[None]), self.boundary)

    def text(self, hypotheses: Iterable[Hypothesis]) -> str:
        """Joins the chosen hypotheses of an utterance's pieces."""
        return join_units(filter(None, (self.vocabulary.decode(hypothesis.tokens) for hypothesis in hypotheses)))

    def _best(self, piece: Piece) -> Hypothesis:
        nbest = self.nbest(piece, self.search)
        if len(nbest) == 1 or not self.search.attention_weight:
            return nbest[0]
        return best_hypothesis(nbest, self.attention_scores(piece, nbest), self.search.attention_weight)


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
