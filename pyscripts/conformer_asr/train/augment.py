"""SpecAugment."""

import numpy as np

from conformer_asr.base.config import SpecAugmentConfig

_MAX_TIME_SHARE = 0.2  # one mask never hides more of an utterance than this


class SpecAugment:
    def __init__(
        self, config: SpecAugmentConfig, mean: np.ndarray, frames_per_second: float, random: np.random.Generator
    ) -> None:
        self._config = config
        self._mean = mean
        self._frames_per_second = frames_per_second
        self._random = random

    def mask(self, features: np.ndarray) -> None:
        """Sets random bands and spans to the global mean, which CMVN turns into zero."""
        frames, bins = features.shape
        for _ in range(self._config.frequency_masks):
            band = self._span(bins, min(self._config.frequency_width, bins))
            features[:, band] = self._mean[band]
        expected_masks = self._config.time_masks_per_second * frames / self._frames_per_second
        for _ in range(int(expected_masks + self._random.random())):
            features[self._span(frames, min(self._config.time_width, int(frames * _MAX_TIME_SHARE)))] = self._mean

    def _span(self, size: int, max_width: int) -> slice:
        width = self._random.integers(max_width + 1)
        start = self._random.integers(size - width + 1)
        return slice(start, start + width)
