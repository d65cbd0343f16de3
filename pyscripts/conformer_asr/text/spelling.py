"""How likely a string is as a word that the LM lacks, judged by the spelling of the words that it has."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from conformer_asr.base.jobs import spread_sample
from conformer_asr.text.normalise import is_han, is_tag

ORDER = 4
PRIOR = 8  # how many counts the order below is worth
_SAMPLE_WORDS = 20_000
_LONGEST = 60  # letters; later ones are all equally likely, which bounds the recursion
_CACHED = 1 << 16


class SpellingModel:
    """A letter n-gram. A Chinese character or a tag is not spelled: it is one of `whole_units` equal choices."""

    def __init__(self, words: Sequence[str], whole_units: int) -> None:
        sample = spread_sample(words, _SAMPLE_WORDS)
        text = " " + "".join(f"{word} " for word in sample if " " not in word and not is_whole(word))
        end = len(text) - 1  # nothing follows the last space, so it is no context
        self._counts = Counter(
            text[start : start + length] for length in range(1, ORDER + 1) for start in range(end - max(0, length - 2))
        )
        self._counts[""] = end
        self._uniform = 1 / max(len(set(text)), 30)
        self._whole_score = -math.log(max(1, whole_units))
        self._last_letter = lru_cache(_CACHED)(self._probability_of_last)
        self.score = lru_cache(_CACHED)(self._score)

    def _score(self, text: str) -> float:
        """The log-probability that a word starts with `text`. A space at its end ends the word."""
        if not text:
            return 0.0
        if len(text) > _LONGEST:
            return self.score(text[:_LONGEST]) + (len(text) - _LONGEST) * math.log(self._uniform)
        if text[0] in "<[" or (not text.isascii() and is_han(text[0])):
            return self._whole_score
        return self.score(text[:-1]) + math.log(self._last_letter(f" {text}"[-ORDER:]))

    def _probability_of_last(self, letters: str) -> float:
        lower = self._last_letter(letters[1:]) if len(letters) > 1 else self._uniform
        return (self._counts[letters] + PRIOR * lower) / (self._counts[letters[:-1]] + PRIOR)


def is_whole(unit: str) -> bool:
    return is_han(unit) or is_tag(unit)
