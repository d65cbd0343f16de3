"""The settings of augmentation. docs/settings.md explains them."""

from pydantic import NonNegativeFloat, NonNegativeInt

from conformer_asr.base.settings import ProperFraction, Settings


class SpecAugmentConfig(Settings):
    frequency_masks: NonNegativeInt = 2
    frequency_width: NonNegativeInt = 20
    time_masks_per_second: NonNegativeFloat = 1.0
    time_width: NonNegativeInt = 20
    time_warp: ProperFraction = 0.0
    frequency_warp: NonNegativeFloat = 0.0
    equaliser: NonNegativeFloat = 0.0
