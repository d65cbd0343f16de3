"""From audio to text. PyTorch, ONNX and RKNN models differ only in the two callables that they supply."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from conformer_asr.base.config import SearchConfig
from conformer_asr.base.frames import frame_overlap, receptive_field
from conformer_asr.data.audio import Audio
from conformer_asr.features.fbank import Fbank
from conformer_asr.features.pauses import first_pause
from conformer_asr.search.rescore import Tokens
from conformer_asr.search.searcher import Piece, Searcher
from conformer_asr.text.normalise import join_units
from conformer_asr.text.vocabulary import Vocabulary

Encoded = tuple[np.ndarray | None, np.ndarray]  # one utterance's CTC logits, if the model has that head, and memory
EncoderFunction = Callable[[np.ndarray], Encoded]  # from (frames, bins) features


def first_utterance(outputs: Sequence[np.ndarray], frames: int | None = None) -> Encoded:
    """From the outputs of an encoder graph."""
    *logits, memory = (output[0, :frames] for output in outputs)
    return logits[0] if logits else None, memory


@dataclass(frozen=True)
class Recognizer:
    fbank: Fbank
    encoder: EncoderFunction
    searcher: Searcher
    subsampling: int
    max_frames: int
    vocabulary: Vocabulary
    search: SearchConfig

    def transcribe(self, audio: Audio) -> str:
        return self.transcribe_features(self.fbank.of_audio(audio))

    def transcribe_features(self, features: np.ndarray) -> str:
        return self.text(self.searcher.nbests(piece, [self.search])[0][0].tokens for piece in self.pieces(features))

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

    def text(self, pieces: Iterable[Tokens]) -> str:
        """Joins the chosen tokens of an utterance's pieces."""
        return join_units(filter(None, map(self.vocabulary.decode, pieces)))


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
