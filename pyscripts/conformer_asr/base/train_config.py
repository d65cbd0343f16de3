"""The settings of the presets in conf/train/. docs/training.md explains them."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from conformer_asr.base.augment_config import AugmentConfig, SpecAugmentConfig
from conformer_asr.base.model_config import NetworkConfig
from conformer_asr.base.settings import Fraction, ProperFraction, Settings

_ADAM_WEIGHT_DECAY = 1e-6


class OptimizerConfig(Settings):
    added_keys: ClassVar[tuple[str, ...]] = ("name", "betas", "schedule", "cycles")

    name: Literal["muon", "adamw", "adam"] = "muon"
    betas: tuple[ProperFraction, ProperFraction] = (0.9, 0.98)
    schedule: Literal["linear", "noam", "cosine"] = "linear"
    cycles: PositiveInt = 1
    learning_rate: PositiveFloat = 4e-3
    momentum: ProperFraction = 0.95
    weight_decay: NonNegativeFloat = 0.05
    warmup_fraction: Fraction = 0.08
    decay_fraction: Fraction = 0.7
    clip_norm: PositiveFloat = 5.0

    @model_validator(mode="before")
    @classmethod
    def _decay_suits_adam(cls, values: Any) -> Any:
        """Adam adds the decay to the gradient, where the others' default would swamp it."""
        is_adam = isinstance(values, dict) and values.get("name") == "adam"
        return {"weight_decay": _ADAM_WEIGHT_DECAY, **values} if is_adam else values

    @model_validator(mode="after")
    def _schedule_is_possible(self) -> Self:
        if self.schedule == "noam" and not self.warmup_fraction:
            raise ValueError("the noam schedule decays from the end of the warm-up, so warmup_fraction must be above 0")
        if self.cycles > 1 and self.schedule != "cosine":
            raise ValueError("cycles needs schedule: cosine")
        return self


class TrainConfig(NetworkConfig):
    added_keys: ClassVar[tuple[str, ...]] = ("minutes", "accumulate_batches", "gradient_checkpointing", "augment")

    optimizer: OptimizerConfig = Field(default_factory=lambda: OptimizerConfig())
    spec_augment: SpecAugmentConfig = Field(default_factory=lambda: SpecAugmentConfig())
    augment: AugmentConfig = AugmentConfig()
    epochs: PositiveInt = 20
    minutes: PositiveFloat | None = None  # in place of epochs
    average_epochs: PositiveInt = 3
    batch_seconds: PositiveFloat = 30
    max_utterance_seconds: PositiveFloat = 40
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    accumulate_batches: PositiveInt = 1
    gradient_checkpointing: bool = False
