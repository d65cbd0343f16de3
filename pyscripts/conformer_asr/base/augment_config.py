"""The settings of augmentation. docs/augmentation.md explains them."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, field_validator

from conformer_asr.base.settings import Fraction, ProperFraction, Settings

MAX_SNR = 100  # in dB, of either sign


class SpecAugmentConfig(Settings):
    frequency_masks: NonNegativeInt = 2
    frequency_width: NonNegativeInt = 20
    time_masks_per_second: NonNegativeFloat = 1.0
    time_width: NonNegativeInt = 20
    time_warp: ProperFraction = 0.0
    frequency_warp: NonNegativeFloat = 0.0
    equaliser: NonNegativeFloat = 0.0


class AugmentConfig(Settings):
    speed_perturbation: bool = True
    on_the_fly: bool = False
    join_share: Fraction = 0.0
    join_max_seconds: PositiveFloat = 20
    noise_dir: str | None = Field(default=None, min_length=1)
    noise_probability: Fraction = 0.5
    snr: tuple[float, float] = (5.0, 20.0)
    rir_dir: str | None = Field(default=None, min_length=1)
    rir_probability: Fraction = 0.3

    @field_validator("snr", mode="before")
    @classmethod
    def _is_pair(cls, snr: Any) -> Any:
        if not isinstance(snr, list | tuple) or len(snr) != 2:
            raise ValueError("give the lowest and the highest ratio in dB, such as [5, 20]")
        return snr

    @field_validator("snr")
    @classmethod
    def _rises(cls, snr: tuple[float, float]) -> tuple[float, float]:
        if not -MAX_SNR <= snr[0] <= snr[1] <= MAX_SNR:
            raise ValueError(f"give the lower ratio first, and both within {MAX_SNR} dB of 0")
        return snr

    @property
    def uses_arks(self) -> bool:
        return not (self.on_the_fly or self.folders())

    def folders(self) -> dict[str, Path]:
        """The folders of sounds, by key. A relative path starts at the recipe's folder."""
        root = Path(os.environ.get("CONFORMER_ASR_ROOT", ""))
        named = {"noise_dir": self.noise_dir, "rir_dir": self.rir_dir}
        return {key: root / os.path.expanduser(folder) for key, folder in named.items() if folder}
