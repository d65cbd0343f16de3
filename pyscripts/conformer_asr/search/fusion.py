"""All that a beam search adds to the network's scores: the weighted LM, the hotwords and the length bonus."""

from collections.abc import Callable
from typing import Any, Protocol

from conformer_asr.base.config import SearchConfig
from conformer_asr.text.hotwords import Hotwords
from conformer_asr.text.word_lm import WordLM

BOOSTED_LETTERS = 2  # about how many letters of a hotword a token spells


class LanguageModel(Protocol):
    """Scores are natural logarithms. States are the model's own, and hashable: equal ones have the same future."""

    @property
    def step(self) -> Callable[[Any, int], tuple[float, Any]]: ...

    def start(self) -> Any: ...

    def end(self, state: Any) -> float: ...


class Fusion:
    """Its scores are weighted already."""

    def __init__(
        self, config: SearchConfig, lm: LanguageModel | None = None, hotwords: LanguageModel | None = None
    ) -> None:
        self._lm_weight, self._hotword_weight = config.lm_weight, config.hotword_weight
        self._lm = lm if config.lm_weight else None
        self._hotwords = hotwords if config.hotword_weight else None
        if isinstance(self._lm, WordLM) and isinstance(self._hotwords, Hotwords):
            self._lm = self._lm.knowing(self._hotwords.phrases)
        # What a token can gain, so that a search does not prune it before it has been scored.
        self.bonus = config.length_bonus
        self.boost = BOOSTED_LETTERS * config.hotword_weight if self._hotwords else 0.0

    def start(self) -> Any:
        return self._lm.start() if self._lm else None, self._hotwords.start() if self._hotwords else None

    def step(self, state: Any, token: int) -> tuple[float, Any]:
        context, match = state
        total = self.bonus
        if self._lm:
            score, context = self._lm.step(context, token)
            total += self._lm_weight * score
        if self._hotwords:
            score, match = self._hotwords.step(match, token)
            total += self._hotword_weight * score
        return total, (context, match)

    def end(self, state: Any) -> float:
        context, match = state
        total = self._lm_weight * self._lm.end(context) if self._lm else 0.0
        return total + (self._hotword_weight * self._hotwords.end(match) if self._hotwords else 0.0)
