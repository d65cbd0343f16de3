"""Queries an n-gram LM over tokens through kenlm, in natural logarithms."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import kenlm

from conformer_asr.base.errors import UserError
from conformer_asr.text.vocabulary import SPECIAL_TOKENS, Vocabulary

LM_FILE = "lm.arpa"
_LN_10 = math.log(10)
_CACHED_STEPS = 1 << 17


class NgramLM:
    def __init__(self, path: Path, vocabulary: Vocabulary) -> None:
        config = kenlm.Config()
        config.show_progress = False
        config.arpa_complain = kenlm.ARPALoadComplain.NONE
        try:
            self._model = kenlm.Model(str(path), config)
        except OSError as error:
            raise UserError(f"{path} is not a readable ARPA or kenlm file: {error}") from None
        self._tokens = vocabulary.tokens
        absent = [token for token in self._tokens if token not in SPECIAL_TOKENS and token not in self._model]
        if absent:
            raise UserError(
                f"{path} lacks {len(absent)} of the model's tokens, such as {' '.join(absent[:5])}, so it was "
                "built for words or for other tokens. Build it with steps/train_lm.sh and the model's lang folder."
            )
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
