"""Queries an n-gram LM over tokens through kenlm, in natural logarithms."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import dropwhile, islice, takewhile
from pathlib import Path

import kenlm

from conformer_asr.base.errors import UserError
from conformer_asr.text.vocabulary import TOKENS_FILE, Vocabulary

LM_FILE = "lm.arpa"
_LN_10 = math.log(10)
_CACHED_STEPS = 1 << 17


class NgramLM:
    def __init__(self, path: Path, vocabulary: Vocabulary) -> None:
        _refuse_other_tokens(path, vocabulary)
        config = kenlm.Config()
        config.show_progress = False
        config.arpa_complain = kenlm.ARPALoadComplain.NONE
        try:
            self._model = kenlm.Model(str(path), config)
        except OSError as error:
            raise UserError(f"{path} is not a readable ARPA file: {error}") from None
        self._tokens = vocabulary.tokens
        self.step = lru_cache(_CACHED_STEPS)(self._step)

    def start(self) -> kenlm.State:
        state = kenlm.State()
        self._model.BeginSentenceWrite(state)
        return state

    def _step(self, state: kenlm.State, token: int) -> tuple[float, kenlm.State]:
        following = kenlm.State()
        return self._model.BaseScore(state, self._tokens[token], following) * _LN_10, following

    def end(self, state: kenlm.State) -> float:
        return self._model.BaseScore(state, "</s>", kenlm.State()) * _LN_10

    def perplexity(self, sentences: Iterable[Sequence[int]]) -> float:
        """Per token, with the end of each sentence counted as one."""
        scores = []
        for sentence in sentences:
            state = self.start()
            for token in sentence:
                score, state = self.step(state, token)
                scores.append(score)
            scores.append(self.end(state))
        return math.exp(-math.fsum(scores) / len(scores))


def _refuse_other_tokens(path: Path, vocabulary: Vocabulary) -> None:
    """Its unigrams must be tokens. That cannot expose a smaller BPE of the same text, but its tokens.txt does."""
    with path.open("rb") as file:
        section = islice(dropwhile(lambda line: not line.startswith(b"\\1-grams:"), file), 1, None)
        rows = map(bytes.split, takewhile(lambda line: not line.startswith(b"\\"), section))
        words = {row[1].decode(errors="replace") for row in rows if len(row) > 1}
    if not words:
        raise UserError(f"{path} is not an ARPA file.")
    built_for = Vocabulary.load(path.parent) if path.with_name(TOKENS_FILE).exists() else vocabulary
    if built_for.tokens != vocabulary.tokens or words - {*vocabulary.tokens, "<s>", "</s>"}:
        raise UserError(
            f"{path} was built for words or for other tokens. Build it with steps/train_lm.sh and the model's lang."
        )
