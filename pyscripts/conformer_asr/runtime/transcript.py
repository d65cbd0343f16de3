"""What recognition gives for one utterance."""

from collections.abc import Iterable
from heapq import nlargest
from typing import Any, NamedTuple

from conformer_asr.text.normalise import join_units


class Word(NamedTuple):
    """A word, a Chinese character or a tag. Times are in seconds from the start of the recording."""

    text: str
    start: float
    end: float
    confidence: float


class Alternative(NamedTuple):
    text: str
    score: float  # the search's weighted sum of natural logarithms


class Transcript(NamedTuple):
    text: str
    nbest: list[Alternative]  # distinct texts, best first
    words: list[Word] | None  # None unless they were asked for


class NBest:
    """The best texts of an utterance, from those of each of its pieces in turn."""

    def __init__(self, size: int) -> None:
        self._size = size
        # Each has a score and a chain of (earlier chain, text), since copying the texts would take quadratic time.
        self._best: list[tuple[float, Any]] = [(0.0, None)]

    def append(self, candidates: Iterable[tuple[str, float]]) -> None:
        """Takes the next piece's texts and scores, best first."""
        scores: dict[str, float] = {}
        for text, score in candidates:
            scores.setdefault(text, float(score))
            if len(scores) == self._size:
                break
        longer = ((total + score, (chain, text)) for total, chain in self._best for text, score in scores.items())
        self._best = nlargest(self._size, longer, key=lambda one: one[0])

    def alternatives(self) -> list[Alternative]:
        scores: dict[str, float] = {}
        for score, chain in self._best:
            texts = []
            while chain:
                chain, text = chain
                texts.append(text)
            scores.setdefault(join_units(filter(None, reversed(texts))), score)
        return [Alternative(*item) for item in scores.items()]
