"""SpecAugment."""

import numpy as np

from conformer_asr.base.augment_config import SpecAugmentConfig
from conformer_asr.base.config import FbankConfig

_MAX_TIME_SHARE = 0.2  # one mask never hides more of an utterance than this
_USUAL_BINS = 80
_WARP_KNOT_SECONDS = 0.5
_FREQUENCY_KNOTS = 5
_EQUALISER_KNOTS = 6


class SpecAugment:
    def __init__(
        self, config: SpecAugmentConfig, mean: np.ndarray, fbank: FbankConfig, random: np.random.Generator
    ) -> None:
        self._config = config
        self._mean = mean
        self._frames_per_second = fbank.frames_per_second
        self._is_spectrum = fbank.is_spectrum
        self.random = random

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """A distorted copy, of the same shape."""
        frames, bins = features.shape
        config = self._config
        features = features.copy()
        if config.time_warp:
            # Each knot moves by less than half the distance to the next, so the warp never folds over.
            knots = max(3, round(frames / self._frames_per_second / _WARP_KNOT_SECONDS) + 1)
            features = _warp(features, self.random.uniform(-0.5, 0.5, knots) * config.time_warp * frames / (knots - 1))
        if config.frequency_warp and self._is_spectrum:
            features = _warp(features, self.random.uniform(-1, 1, _FREQUENCY_KNOTS) * config.frequency_warp, axis=1)
        if config.equaliser and self._is_spectrum:
            level = self.random.normal(0, config.equaliser)
            features += _through(level + self.random.normal(0, config.equaliser, _EQUALISER_KNOTS), bins)
        self._mask(features)
        return features

    def _mask(self, features: np.ndarray) -> None:
        """Sets random bands and spans to the global mean, which CMVN turns into zero."""
        frames, bins = features.shape
        width = self._config.frequency_width * min(bins, _USUAL_BINS) // _USUAL_BINS  # or 13 cepstra would all go
        for _ in range(self._config.frequency_masks):
            band = self._span(bins, min(width, bins))
            features[:, band] = self._mean[band]
        expected_masks = self._config.time_masks_per_second * frames / self._frames_per_second
        for _ in range(int(expected_masks + self.random.random())):
            features[self._span(frames, min(self._config.time_width, int(frames * _MAX_TIME_SHARE)))] = self._mean

    def _span(self, size: int, max_width: int) -> slice:
        width = self.random.integers(max_width + 1)
        start = self.random.integers(size - width + 1)
        return slice(start, start + width)


def _through(knots: np.ndarray, size: int) -> np.ndarray:
    """`size` points of the broken line through evenly spaced `knots`."""
    return np.interp(np.linspace(0, len(knots) - 1, size), np.arange(len(knots)), knots).astype(np.float32)


def _warp(features: np.ndarray, shifts: np.ndarray, axis: int = 0) -> np.ndarray:
    """Resamples along `axis`, moved by `shifts` at the inner knots. The two ends stay."""
    size = features.shape[axis]
    shifts[0] = shifts[-1] = 0
    places = (np.arange(size, dtype=np.float32) + _through(shifts, size)).clip(0, size - 1)
    below = np.minimum(places.astype(int), size - 2)
    shares = (places - below).astype(np.float32)
    lower, warped = features.take(below, axis), features.take(below + 1, axis)
    warped -= lower
    warped *= shares if axis else shares[:, None]
    warped += lower
    return warped
