"""From audio to text. PyTorch, ONNX and RKNN models differ only in the two callables that they supply."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conformer_asr.base.config import SearchConfig
from conformer_asr.base.frames import frame_overlap, receptive_field
from conformer_asr.data.audio import Audio
from conformer_asr.features.fbank import Fbank
from conformer_asr.features.pauses import Stretch, cut_at_pauses, is_loud
from conformer_asr.runtime.transcript import NBest, Transcript, Word
from conformer_asr.runtime.words import find_words
from conformer_asr.search.greedy import greedy_path
from conformer_asr.search.rescore import Tokens, attention_scores
from conformer_asr.search.searcher import Candidate, Piece, Searcher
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

    @cached_property
    def has_times(self) -> bool:
        """Times come from the CTC head."""
        frames = np.zeros((receptive_field(self.subsampling), self.fbank.config.dim), np.float32)
        return self.encoder(frames)[0] is not None

    @cached_property
    def _spellings(self) -> list[str]:
        return ["".join(parts) for parts in self.vocabulary.spelled()]

    def transcribe(self, audio: Audio) -> str:
        return self.transcribe_features(self.fbank.of_audio(audio))

    def transcribe_features(self, features: np.ndarray) -> str:
        return self.transcript([features]).text

    def transcript(
        self, blocks: Iterable[np.ndarray], nbest: int = 1, words: bool = False, start: float = 0.0
    ) -> Transcript:
        """Of features that come in blocks. `start` is the time of the first, in seconds."""
        best, timed = NBest(nbest), []
        for stretch, piece in self._encoded(blocks):
            candidates = self.searcher.nbests(piece, [self.search])[0]
            best.append((self.vocabulary.decode(one.tokens), one.score) for one in candidates)
            if words:
                timed += self._words(stretch, piece, candidates, start)
        alternatives = best.alternatives()
        return Transcript(alternatives[0].text, alternatives, timed if words else None)

    def pieces(self, features: np.ndarray) -> Iterator[Piece]:
        """Encodes all of the audio. What exceeds `max_frames` is cut at pauses."""
        return (piece for _, piece in self._encoded([features]))

    def text(self, pieces: Iterable[Tokens]) -> str:
        """Joins the chosen tokens of an utterance's pieces."""
        return join_units(filter(None, map(self.vocabulary.decode, pieces)))

    def _encoded(self, blocks: Iterable[np.ndarray]) -> Iterator[tuple[Stretch, Piece]]:
        held = None
        for stretch in cut_at_pauses(blocks, self.fbank, self.max_frames, self.subsampling):
            if not self.fbank.is_silence(stretch.features):
                following = stretch, self._encode(stretch)
                joined = held and self._rejoined(*held, *following)
                if held and not joined:
                    yield held
                held = joined or following
        if held:
            yield held

    def _encode(self, stretch: Stretch) -> Piece:
        logits, memory = self.encoder(stretch.features)
        return Piece(None if logits is None else _log_softmax(logits), memory)

    def _rejoined(self, first: Stretch, before: Piece, second: Stretch, after: Piece) -> tuple[Stretch, Piece] | None:
        """Undoes a cut at a doubtful pause if the decoder, which knows how sentences begin and end, hears only one."""
        frames = len(first.features) - frame_overlap(self.subsampling)
        fits = first.start + frames == second.start and frames + len(second.features) <= self.max_frames
        if not (first.doubtful_end and fits and self.searcher.decoder and before.log_probs is not None):
            return None
        stretch = Stretch(first.start, np.concatenate([first.features[:frames], second.features]), second.doubtful_end)
        whole = self._encode(stretch)
        return (stretch, whole) if self._as_sentence(whole) > sum(map(self._as_sentence, (before, after))) else None

    def _as_sentence(self, piece: Piece) -> float:
        """The decoder's log-probability of the greedy text. No tuned weight counts, so all searches cut alike."""
        searcher = self.searcher
        assert piece.log_probs is not None and searcher.decoder
        tokens, _ = greedy_path(piece.log_probs, searcher.blank)
        return attention_scores([tokens], searcher.decoder, piece.memory, searcher.boundary)[tokens]

    def _words(self, stretch: Stretch, piece: Piece, candidates: list[Candidate], start: float) -> list[Word]:
        assert piece.log_probs is not None, "callers look at has_times"
        step, shift = self.subsampling, 1 / self.fbank.config.frames_per_second
        loudness = self.fbank.loudness(stretch.features)[: len(piece.log_probs) * step].reshape(-1, step).mean(axis=1)
        words = find_words(
            candidates, piece.log_probs, is_loud(loudness), step * shift, self._spellings, self.searcher.blank
        )
        start += stretch.start * shift
        return [one._replace(start=round(start + one.start, 3), end=round(start + one.end, 3)) for one in words]


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
