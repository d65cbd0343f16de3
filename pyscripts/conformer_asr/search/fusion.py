"""All that a beam search adds to the network's scores: the weighted LM and the length bonus."""

from collections.abc import Callable
from typing import Any, Protocol

from conformer_asr.base.config import SearchConfig


class LanguageModel(Protocol):
    """Scores are natural logarithms; states are the model's own."""

    @property
    def step(self) -> Callable[[Any, int], tuple[float, Any]]: ...

    def start(self) -> Any: ...

    def end(self, state: Any) -> float: ...


class Fusion:
    """Its scores are weighted already."""

    def __init__(
        self, config: SearchConfig, lm: LanguageModel | None = None, hotwords: LanguageModel | None = None
    ) -> None:
        self._config = config
        self._lm = lm if config.lm_weight else None

    def start(self) -> Any:
        return self._lm.start() if self._lm else None

    def step(self, state: Any, token: int) -> tuple[float, Any]:
        score, following = self._lm.step(state, token) if self._lm else (0.0, None)
        return self._config.lm_weight * score + self._config.length_bonus, following

    def end(self, state: Any) -> float:
        return self._config.lm_weight * self._lm.end(state) if self._lm else 0.0
