"""The settings of the search that tuning tries, and the choice among them."""

from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from conformer_asr.base.config import DecodeConfig, SearchConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.model_config import ModelConfig

AXES = ("lm_weight", "length_bonus", "attention_weight", "neural_lm_weight")


class Grid:
    """An LM weight of 0 is always among the candidates, so an LM that hurts is switched off."""

    def __init__(self, config: DecodeConfig, model: ModelConfig, *, hotwords: bool, neural_lm: bool) -> None:
        method, attention_weights = _method_for(config, model)
        axes: list[list[float]] = [
            [0, *config.lm_weights],
            config.joint_length_bonuses if method == "joint" else config.length_bonuses,
            attention_weights,
            [0, *config.neural_lm_weights] if neural_lm else [0],
        ]
        if method == "greedy":
            if hotwords:
                raise UserError("Greedy search cannot use hotwords. Choose another --method, or pass --hotwords none.")
            axes = [[0]] * len(AXES)
        axes = [sorted(set(axis)) for axis in axes]
        fixed = {"method": method, "beam": config.beam, "hotword_weight": config.hotword_weight if hotwords else 0}
        self._shape = tuple(map(len, axes))
        self.points = [
            SearchConfig.model_validate(fixed | dict(zip(AXES, values, strict=True))) for values in product(*axes)
        ]

    def ranked(self, errors: np.ndarray) -> list[SearchConfig]:
        """The points, fewest errors first. Ties are common on a small dev set: the best neighbourhood wins them."""
        padded = np.pad(errors.reshape(self._shape), 1, mode="edge")
        neighbourhoods = sliding_window_view(padded, (3,) * len(AXES)).reshape(len(errors), -1).sum(axis=1)
        return [self.points[place] for place in np.lexsort((neighbourhoods, errors))]


def _method_for(config: DecodeConfig, model: ModelConfig) -> tuple[Any, list[float]]:
    """The method as SearchConfig names it, and its attention weights."""
    both = [weight for weight in config.attention_weights if weight]
    if config.method == "auto":
        if not model.ctc_head:
            return "attention", [1]
        return "ctc", config.attention_weights if model.decoder_layers else [0]
    if config.method in ("rescoring", "joint"):
        if not both:
            raise UserError(f"The method {config.method} needs a value above 0 among the attention_weights.")
        return "ctc" if config.method == "rescoring" else "joint", both
    return config.method, [1 if config.method == "attention" else 0]
