"""The settings of conf/neural_lm.yaml, which explains them."""

from typing import Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from conformer_asr.base.model_config import ModelConfig
from conformer_asr.base.settings import ProperFraction, Settings
from conformer_asr.base.train_config import OptimizerConfig

_USUAL_EPOCHS, _MOST_EPOCHS = 3, 20
_FEWEST_TOKENS, _MOST_TOKENS = 1_000_000, 50_000_000


class NeuralLmOptimizerConfig(OptimizerConfig):
    learning_rate: PositiveFloat = 8e-3


class NeuralLmConfig(Settings):
    dim: PositiveInt = 128
    heads: PositiveInt = 4
    ffn_dim: PositiveInt = 256
    layers: PositiveInt = 3
    dropout: ProperFraction = 0.0
    context: int = Field(256, ge=2)
    epochs: PositiveFloat | None = None
    batch_tokens: PositiveInt = 2048
    optimizer: NeuralLmOptimizerConfig = Field(default_factory=lambda: NeuralLmOptimizerConfig())

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.dim % (2 * self.heads):
            raise ValueError("dim must be a multiple of twice the number of heads")
        return self

    def block(self) -> ModelConfig:
        """The sizes, as the acoustic model's modules take them."""
        return ModelConfig(
            dim=self.dim, heads=self.heads, ffn_dim=self.ffn_dim, dropout=self.dropout, feed_forward="gated"
        )

    def epochs_for(self, tokens: int) -> float:
        """The passes over a text of that size. A small one needs more, and a huge one is only sampled."""
        budget = min(max(_USUAL_EPOCHS * tokens, _FEWEST_TOKENS), _MOST_EPOCHS * tokens, _MOST_TOKENS)
        return self.epochs or budget / tokens
