"""Turns a stream of transcripts into compact arrays of targets.

No unit spans a space, so each distinct word is normalised and looked up once, not wherever it occurs.
"""

import re
from array import array
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np

from conformer_asr.base.ragged import Ragged
from conformer_asr.text.normalise import is_han, split_units
from conformer_asr.text.tokenizer import Tokenizer
from conformer_asr.text.vocabulary import Vocabulary

_CACHE_SIZE = 1_000_000
_IS_HAN_RUN = re.compile("[\u4e00-\u9fff]{2,}").fullmatch  # normalising leaves these characters as they are

Value = TypeVar("Value")


class _WordCache(dict[str, Value], Generic[Value]):
    """`of_word` for each word, with `combine` to join the values of neighbours."""

    def __init__(self, of_word: Callable[[str], Value], combine: Callable[[Iterable[Value]], Value]) -> None:
        self._of_word, self._combine = of_word, combine

    def of_text(self, text: str) -> Value:
        return self._combine(map(self.__getitem__, text.split(" ")))

    def __missing__(self, word: str) -> Value:
        if _IS_HAN_RUN(word):  # Chinese has no spaces, so this is a sentence
            return self._combine(map(self.__getitem__, word))
        if len(self) >= _CACHE_SIZE:
            self.clear()
        self[word] = value = self._of_word(word)
        return value


def token_targets(transcripts: Iterable[str], tokenizer: Tokenizer) -> Ragged:
    dtype = np.min_scalar_type(len(tokenizer.vocabulary))
    words = _WordCache(lambda word: np.array(tokenizer.encode(word), dtype).tobytes(), b"".join)
    return Ragged.from_bytes(map(words.of_text, transcripts), dtype)


def is_mostly_chinese(transcripts: Iterable[str], vocabulary: Vocabulary) -> bool:
    """Whether most units of the distinct transcripts are Chinese characters."""
    if not any(map(is_han, vocabulary.tokens)):
        return False
    words: _WordCache[int] = _WordCache(lambda word: sum(1 if is_han(unit) else -1 for unit in split_units(word)), sum)
    rows = np.fromiter(((hash(text), words.of_text(text)) for text in transcripts), [("hash", int), ("surplus", int)])
    return bool(rows["surplus"][np.unique(rows["hash"], return_index=True)[1]].sum() > 0)


def pinyin_targets(transcripts: Iterable[str]) -> tuple[Ragged, int]:
    """The pronunciation units, numbered in sorted order from 1, and their count with the blank, which is 0."""
    from conformer_asr.text.pinyin import pinyin_units  # its dictionaries are slow to load

    seen: dict[str, int] = {}

    @lru_cache(_CACHE_SIZE)  # speed perturbation repeats each transcript
    def spell(text: str) -> bytes:
        return array("H", [seen.setdefault(unit, len(seen)) for unit in pinyin_units(text)]).tobytes()

    spelled = Ragged.from_bytes(map(spell, transcripts), np.uint16)
    ids = {unit: number for number, unit in enumerate(sorted(seen), 1)}
    renumbered = np.array([ids[unit] for unit in seen], np.uint16)[spelled.values]
    return Ragged(renumbered, spelled.starts, spelled.ends), len(ids) + 1
