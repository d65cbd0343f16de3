"""Queries an n-gram LM over tokens through kenlm, in natural logarithms."""

import math
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import write_lines
from conformer_asr.text.lm_formats import ARPA_FILE, BINARY_FILE, IMPOSSIBLE, Arpa, listed_words, stored_name
from conformer_asr.text.lm_match import find_mismatch
from conformer_asr.text.vocabulary import TOKENS_FILE, UNKNOWN, Vocabulary

LN_10 = math.log(10)
_CACHED_STEPS = 1 << 17
_FLOOR = 2 * IMPOSSIBLE  # for files that write zero as -inf, which no offset could lift
_KENLM_CLUTTER = re.compile(r".* threw \w+(?: because `.*?')?\.\s*|(?: Byte: \d+)?\)$", re.DOTALL)

State = Any  # kenlm's, which is imported only when an LM is opened


def lm_file(folder: Path) -> Path:
    """The LM of a folder that stage 3 writes."""
    return folder / (BINARY_FILE if (folder / BINARY_FILE).exists() else ARPA_FILE)


def load_kenlm(path: Path, source: Path) -> Any:
    """Errors name `source`, of which `path` may be a copy."""
    import kenlm

    config = kenlm.Config()
    config.show_progress = False
    config.arpa_complain = kenlm.ARPALoadComplain.NONE
    try:
        if stored_name(path) == BINARY_FILE:
            return kenlm.Model(os.fsencode(path), config)
        with suppress(OSError, UnicodeDecodeError):  # its complaint quotes the file
            return kenlm.Model(os.fsencode(path), config)
        # kenlm reads only its own layout, and gzip only if it was compiled with zlib.
        with tempfile.TemporaryDirectory() as folder:
            write_lines(Path(folder, ARPA_FILE), Arpa.open(path).with_unknown().lines())
            return kenlm.Model(os.fsencode(Path(folder, ARPA_FILE)), config)
    except (OSError, UnicodeDecodeError) as error:
        reason = _KENLM_CLUTTER.sub("", str(error))
        raise UserError(f"{source} is not an LM that kenlm reads ({reason}). Copy or build it again.") from None


def sentence_start(model: Any) -> State:
    import kenlm

    model.BeginSentenceWrite(state := kenlm.State())
    return state


def follow(model: Any, state: State, word: str) -> tuple[float, State]:
    """The word's log-probability in kenlm's `model`, and the state after it."""
    following = type(state)()
    score = model.BaseScore(state, word, following)
    return (score if score > _FLOOR else _FLOOR) * LN_10, following


def unigram_log10(model: Any, word: str) -> float:
    return max(model.score(word, bos=False, eos=False), _FLOOR)


class NgramLM:
    def __init__(self, path: Path, vocabulary: Vocabulary, source: Path | None = None) -> None:
        """Errors name `source`, if `path` is a copy of it."""
        source = source or path
        words = listed_words(path)
        self._model = load_kenlm(path, source)
        if not words:
            raise UserError(f"{source} does not list its words, so they cannot be checked. Build it without -v.")
        self._tokens = vocabulary.tokens
        mismatch = find_mismatch(words, self._has_bigram, vocabulary)
        if path.with_name(TOKENS_FILE).exists() and Vocabulary.load(path.parent).tokens != vocabulary.tokens:
            mismatch = mismatch or f"the {TOKENS_FILE} beside it is not the model's"
        if mismatch:
            raise UserError(
                f"{source} was built for other tokens, not for words or for the model's: {mismatch}. "
                "Build the LM from its text, with --lm-text in place of --lm (steps/train_lm.sh and the model's lang)."
            )
        self.order: int = self._model.order
        self.missing = {index for index, token in enumerate(self._tokens) if token not in words or token == UNKNOWN}
        self._missing_offset = self._offset_to_rarest(words.intersection(self._tokens))
        self.step = lru_cache(_CACHED_STEPS)(self._step)

    def _has_bigram(self, first: str, second: str) -> bool:
        _, (_, matched_length, _) = self._model.full_scores(f"{first} {second}", bos=False, eos=False)
        return bool(matched_length == 2)

    def _offset_to_rarest(self, tokens: set[str]) -> float:
        """An LM without <unk> would forbid each token that it lacks. This lifts those to the rarest that it has."""
        unknown, *scores = (unigram_log10(self._model, token) for token in (UNKNOWN, *tokens))
        rarest = min((score for score in scores if score > IMPOSSIBLE), default=unknown)
        return (rarest - unknown) * LN_10 if unknown <= IMPOSSIBLE else 0

    def start(self) -> State:
        return sentence_start(self._model)

    def _step(self, state: State, token: int) -> tuple[float, State]:
        score, following = follow(self._model, state, self._tokens[token])
        if token in self.missing:
            score += self._missing_offset
        return score, following

    def end(self, state: State) -> float:
        return follow(self._model, state, "</s>")[0]

    def unit_scores(self, sentences: Iterable[Sequence[int]]) -> list[float]:
        """Of each token and each sentence's end."""
        scores = []
        for sentence in sentences:
            state = self.start()
            for token in sentence:
                score, state = self.step(state, token)
                scores.append(score)
            scores.append(self.end(state))
        return scores
