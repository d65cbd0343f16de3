"""Hotwords: words and phrases that the search favours, however the tokens spell them."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.base.textfile import read_lines
from conformer_asr.text.normalise import is_han, split_units
from conformer_asr.text.spelling import is_whole
from conformer_asr.text.vocabulary import Vocabulary

HAN_LETTERS = 3  # a Chinese character is boosted like this many letters
ADVANCE = 0.5  # the share of its boost that an unfinished match has been lent
_CACHED_STEPS = 1 << 16
_COMMENT = re.compile(r"(?:^|\s)#.*")
_LIST_MARK = re.compile("[,;|\uff0c\uff1b\u3001]")

# The longest end of the text that starts a hotword, and a bit for each of its letters that a whole hotword covers.
Match = tuple[str, int]


class Hotwords:
    """Scores like an LM. A sentence's score is the number of its letters that lie in a whole hotword."""

    def __init__(self, phrases: Iterable[str], vocabulary: Vocabulary) -> None:
        self.phrases = frozenset(f" {' '.join(split_units(phrase))} " for phrase in phrases)
        self._sorted = sorted(self.phrases)
        self._texts = ["".join(parts) for parts in vocabulary.spelled()]
        self.step = lru_cache(_CACHED_STEPS)(self._step)

    def start(self) -> Match:
        return " ", 0

    def _step(self, state: Match, token: int) -> tuple[float, Match]:
        return self._read(state, self._texts[token])

    def end(self, state: Match) -> float:
        score, state = self._read(state, " ")
        return score - _loan(state)

    def _read(self, state: Match, characters: str) -> tuple[float, Match]:
        text, covered = state
        earned = 0
        for character in characters:
            if character == " " and text.endswith(" "):
                continue
            text += character
            covered <<= _letters(character)
            endings = [text[start:] for start in range(len(text)) if text[start] == " "]
            if whole := next((ending for ending in endings if ending in self.phrases), None):
                earned -= covered.bit_count()
                covered |= _bits(whole)
                earned += covered.bit_count()
            text = next(filter(self._starts_a_phrase, endings), "")
            covered &= _bits(text)
        return earned + _loan((text, covered)) - _loan(state), (text, covered)

    def _starts_a_phrase(self, text: str) -> bool:
        place = bisect_left(self._sorted, text)
        return place < len(self._sorted) and self._sorted[place].startswith(text)


@lru_cache(_CACHED_STEPS)
def _letters(text: str) -> int:
    return sum(HAN_LETTERS if is_han(character) else character != " " for character in text)


def _bits(text: str) -> int:
    return (1 << _letters(text)) - 1


def _loan(match: Match) -> float:
    text, covered = match
    return ADVANCE * (_letters(text) - covered.bit_count())


def read_hotwords(path: Path) -> list[tuple[int, str]]:
    """The numbered lines of a text file, without their comments."""
    if not path.exists() or path.is_dir():
        raise UserError(f"--hotwords {path} is not a file. Name a text file with a word or a phrase on each line.")
    lines = [(number, text) for number, line in read_lines(path) if (text := _COMMENT.sub("", line).strip())]
    if not lines:
        raise UserError(f"--hotwords {path} is empty, or has only comments. Write a word or a phrase on each line.")
    return lines


def load_hotwords(path: Path, vocabulary: Vocabulary) -> Hotwords:
    lines = read_hotwords(path)
    # Taken as one phrase, a list would never match.
    raise_problems(
        "These lines may be lists of hotwords. Put each hotword on its own line, or remove the punctuation:",
        [f"{path}:{number}: '{line}'" for number, line in lines if _is_list(line)],
    )
    writable = {part for parts in vocabulary.spelled() for part in parts}
    problems = []
    for number, line in lines:
        symbols = [symbol for unit in split_units(line) for symbol in ([unit] if is_whole(unit) else unit)]
        if not symbols:
            problems.append(f"{path}:{number}: '{line}' has no words")
        elif lacking := dict.fromkeys(symbol for symbol in symbols if symbol not in writable):
            problems.append(f"{path}:{number}: '{line}' needs {' '.join(lacking)}")
    raise_problems("The model's tokens cannot spell these hotwords. Respell them, or remove their lines:", problems)
    return Hotwords((line for _, line in lines), vocabulary)


def _is_list(line: str) -> bool:
    return sum(1 for part in _LIST_MARK.split(line) if split_units(part)) > 1
