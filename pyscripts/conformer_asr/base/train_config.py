"""The settings of the presets in conf/train/. docs/settings.md explains them."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from conformer_asr.base.augment_config import AugmentConfig, SpecAugmentConfig
from conformer_asr.base.model_config import LossConfig, ModelConfig
from conformer_asr.base.settings import Fraction, ProperFraction, Settings


class OptimizerConfig(Settings):
    learning_rate: PositiveFloat = 4e-3
    momentum: ProperFraction = 0.95
    weight_decay: NonNegativeFloat = 0.05
    warmup_fraction: Fraction = 0.08
    decay_fraction: Fraction = 0.7
    clip_norm: PositiveFloat = 5.0


class TrainConfig(Settings):
    added_keys = ("augment",)

    model: ModelConfig = Field(default_factory=lambda: ModelConfig())
    loss: LossConfig = Field(default_factory=lambda: LossConfig())
    optimizer: OptimizerConfig = Field(default_factory=lambda: OptimizerConfig())
    spec_augment: SpecAugmentConfig = Field(default_factory=lambda: SpecAugmentConfig())
    augment: AugmentConfig = AugmentConfig()
    epochs: PositiveInt = 20
    average_epochs: PositiveInt = 3
    batch_seconds: PositiveFloat = 30
    max_utterance_seconds: PositiveFloat = 40
    precision: Literal["auto", "fp32", "bf16"] = "auto"
