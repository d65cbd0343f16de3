"""Scores tokens with an n-gram LM over words.

A word's score is known only at its end. Until then its letters are charged the unigram probability of all words that
start with them, so that partial and whole words compete fairly. Chinese has no spaces, so a state holds every reading
of the text as the LM's words, and a score is the sum over them.
"""

import copy
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, Self

from conformer_asr.text.lm_formats import IMPOSSIBLE
from conformer_asr.text.ngram import LN_10, State, follow, sentence_start, unigram_log10
from conformer_asr.text.normalise import normalise, split_units
from conformer_asr.text.spelling import SpellingModel, is_whole
from conformer_asr.text.vocabulary import UNKNOWN, Vocabulary

# Unigram probabilities. The LM's own for <unk> is that of one word, of all, or 0, depending on the toolkit.
UNKNOWN_SHARE = 0.02  # of all words that the LM lacks
ADDED_SHARE = 1e-5  # of each hotword that it lacks
_CACHED = 1 << 16
_LAST_CHARACTER = "\U0010ffff"

# The words so far, the letters since then, and the log of this reading's share without the look-ahead of those letters.
Reading = tuple[State, str, float]
Readings = tuple[Reading, ...]


class _Entry(NamedTuple):
    spelling: str  # normalised units, with spaces between
    word: str  # as the LM has it
    offset: float  # added to the LM's score
    unigram: float


def spelling_of(word: str) -> str:
    return word.upper() if word.isascii() and word.isalpha() else " ".join(split_units(word))


class WordLM:
    def __init__(self, model: Any, words: Iterable[str], vocabulary: Vocabulary) -> None:
        """`model` is kenlm's."""
        self._model = model
        self.order: int = model.order
        self._spelled = vocabulary.spelled()
        self._unknown_unigram = unigram_log10(model, UNKNOWN) * LN_10
        scored = ((spelling_of(word), word, unigram_log10(model, word)) for word in words)
        self._index(
            _Entry(spelling, word, 0.0, 10**score)
            for spelling, word, score in scored
            if spelling not in ("", UNKNOWN) and score > IMPOSSIBLE
        )
        self._spelling = SpellingModel(self._spellings, sum(map(is_whole, vocabulary.tokens)))

    def _index(self, entries: Iterable[_Entry]) -> None:
        """In sorted order, the words with one prefix are neighbours: a prefix tree that takes no time to build."""
        self._entries = sorted(entries)
        self._spellings = [entry.spelling for entry in self._entries]
        self._mass_before = [0.0, *accumulate(entry.unigram for entry in self._entries)]
        self._ahead = lru_cache(_CACHED)(self._look_ahead)
        self._words = lru_cache(_CACHED)(self._words_spelled)
        self._space = lru_cache(_CACHED)(self._end_unit)
        self.knowing = lru_cache(1)(self._knowing)

    def _knowing(self, phrases: frozenset[str]) -> Self:
        """This LM, with those words of `phrases` that it lacks added as rare ones."""
        added = {spelling_of(word) for phrase in phrases for word in normalise(phrase).split()}
        offset = math.log(ADDED_SHARE) - self._unknown_unigram
        new = [_Entry(spelling, UNKNOWN, offset, ADDED_SHARE) for spelling in added if not self._listed(spelling)]
        lm = copy.copy(self)
        lm._index(self._entries + new)
        return lm

    def start(self) -> Readings:
        return ((sentence_start(self._model), "", 0.0),)

    def step(self, state: Readings, token: int) -> tuple[float, Readings]:
        total = 0.0
        for part in self._spelled[token]:
            score, state = self._space(state) if part == " " else self._add_letters(state, part)
            total += score
        return total, state

    def end(self, state: Readings) -> float:
        score, state = self._space(state)
        return score + _log_sum(
            [share + follow(self._model, context, "</s>")[0] for context, letters, share in state if not letters]
        )

    def _add_letters(self, state: Readings, letters: str) -> tuple[float, Readings]:
        if len(state) > 1:
            return self._rescaled([(context, before + letters, share) for context, before, share in state])
        ((context, before, share),) = state
        ahead = self._ahead(letters := before + letters)
        return share + ahead, ((context, letters, -ahead),)

    def _end_unit(self, state: Readings) -> tuple[float, Readings]:
        if not state[0][1]:
            return 0.0, state  # a second space, since the readings that a space has ended come first
        ended: dict[State, float] = {}
        unfinished = []
        for context, letters, share in state:
            words, goes_on = self._words(letters)
            for word, offset in words:
                score, following = follow(self._model, context, word)
                score += share + offset
                ended[following] = _log_sum([ended[following], score]) if following in ended else score
            if goes_on:
                unfinished.append((context, letters + " ", share))
        if len(ended) == 1 and not unfinished:
            ((context, score),) = ended.items()
            return score, ((context, "", 0.0),)
        return self._rescaled([(context, "", score) for context, score in ended.items()] + unfinished)

    def _rescaled(self, readings: list[Reading]) -> tuple[float, Readings]:
        total = _log_sum([share + self._ahead(letters) for _, letters, share in readings])
        return total, tuple(
            (context, letters, share - total)
            for context, letters, share in readings
            if self._ahead(letters) > -math.inf
        )

    def _listed(self, spelling: str) -> list[_Entry]:
        first = bisect_left(self._spellings, spelling)
        return self._entries[first : bisect_right(self._spellings, spelling, first)]

    def _mass(self, prefix: str) -> float:
        first = bisect_left(self._spellings, prefix)
        return (
            self._mass_before[bisect_left(self._spellings, prefix + _LAST_CHARACTER, first)] - self._mass_before[first]
        )

    def _look_ahead(self, letters: str) -> float:
        if not letters:
            return 0.0
        if mass := self._mass(letters):
            return math.log(mass)
        return -math.inf if " " in letters else math.log(UNKNOWN_SHARE) + self._spelling.score(letters)

    def _words_spelled(self, letters: str) -> tuple[list[tuple[str, float]], bool]:
        """The LM's words for these letters, with their offsets, and whether they also start one of more units."""
        words = [(entry.word, entry.offset) for entry in self._listed(letters)]
        if not words and " " not in letters:
            words = [(UNKNOWN, math.log(UNKNOWN_SHARE) - self._unknown_unigram + self._spelling.score(letters + " "))]
        return words, self._mass(letters + " ") > 0

    def unit_scores(self, sentences: Iterable[Sequence[str]]) -> list[float | None]:
        """Of each unit and each sentence's end; None for a unit that is in none of the LM's words."""
        known = {unit for spelling in self._spellings for unit in spelling.split()}
        scores: list[float | None] = []
        for units in sentences:
            state = self.start()
            for unit in units:
                letters, state = self._add_letters(state, unit)
                ending, state = self._space(state)
                scores.append(letters + ending if unit in known else None)
            scores.append(self.end(state))
        return scores


def _log_sum(scores: list[float]) -> float:
    if len(scores) == 1:
        return scores[0]
    top = max(scores)
    return top + math.log(sum(math.exp(score - top) for score in scores))
