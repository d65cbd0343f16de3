"""The settings of the network and its loss. docs/settings.md explains them."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from conformer_asr.base.settings import ProperFraction, Settings


class ModelConfig(Settings):
    dim: PositiveInt = 144
    heads: PositiveInt = 4
    ffn_dim: PositiveInt = 576
    encoder_layers: PositiveInt = 6
    decoder_layers: PositiveInt = 2
    kernel_size: PositiveInt = 15
    attention_decay: NonNegativeFloat = 0.0
    frontend_channels: PositiveInt = 32
    dropout: ProperFraction = 0.1

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.dim % (2 * self.heads):
            raise ValueError("dim must be a multiple of twice the number of heads")
        if self.kernel_size % 2 == 0:
            raise ValueError("kernel_size must be odd")
        return self


class LossConfig(Settings):
    ctc_weight: float = Field(default=0.7, gt=0, lt=1)
    label_smoothing: ProperFraction = 0.1
    intermediate_weight: ProperFraction = 0.3
    pinyin_weight: ProperFraction = 0.5
