"""Log mel filterbank features, as Kaldi's compute-fbank-feats gives them without dither."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.data.audio import Audio

PREEMPHASIS = 0.97
LOWEST_HERTZ = 20
INT16_SCALE = 32768
ENERGY_FLOOR = np.finfo(np.float32).eps
_BLOCK_FRAMES = 128  # the work arrays of one block stay in the CPU's cache


class Fbank:
    def __init__(self, config: FbankConfig) -> None:
        self.config = config
        self._length = config.sample_rate * config.frame_length_ms // 1000
        self._shift = config.sample_rate * config.frame_shift_ms // 1000
        self._fft_size = 1 << (self._length - 1).bit_length()
        povey = np.hanning(self._length) ** 0.85
        # numpy's FFT stays in single precision only when it normalises, so the window undoes that scale.
        self._window = (povey * INT16_SCALE * self._fft_size).astype(np.float32)
        self._dc_weights = np.full(self._length, (1 - PREEMPHASIS) / self._length, np.float32)
        self._filters = _mel_filters(config, self._fft_size)

    def of_audio(self, audio: Audio, speed: float = 1.0) -> np.ndarray:
        return self(audio.resampled(self.config.sample_rate, speed))

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """(frames, bins) features of float32 samples between -1 and 1, at the configured rate."""
        count = max(0, (len(samples) - self._length) // self._shift + 1)
        features = np.empty((count, self.config.num_bins), np.float32)
        if not count:
            return features
        # Pre-emphasis is applied once, not to each overlapping frame. That changes only the first sample
        # of a frame, where the window is zero.
        emphasised = samples.copy()
        emphasised[1:] -= PREEMPHASIS * samples[:-1]
        frames = sliding_window_view(emphasised, self._length)[:: self._shift]
        offsets = np.einsum("ij,j->i", sliding_window_view(samples, self._length)[:: self._shift], self._dc_weights)

        padded = np.zeros((min(count, _BLOCK_FRAMES), self._fft_size), np.float32)
        for start in range(0, count, _BLOCK_FRAMES):
            rows = slice(start, start + _BLOCK_FRAMES)
            block = padded[: len(frames[rows])]
            np.multiply(frames[rows] - offsets[rows, None], self._window, out=block[:, : self._length])
            parts = np.fft.rfft(block, norm="forward").view(np.float32)
            np.square(parts, out=parts)
            np.matmul(parts[:, 0::2] + parts[:, 1::2], self._filters, out=features[rows])
        return np.log(np.maximum(features, ENERGY_FLOOR, out=features), out=features)


def is_silence(features: np.ndarray) -> bool:
    """True for digital silence, whose features all lie at the floor."""
    return bool((features < np.log(ENERGY_FLOOR) + 1e-3).all())


def _mel(hertz: np.ndarray | float) -> np.ndarray:
    return 1127 * np.log1p(np.asarray(hertz) / 700)


def _mel_filters(config: FbankConfig, fft_size: int) -> np.ndarray:
    edges, step = np.linspace(_mel(LOWEST_HERTZ), _mel(config.sample_rate / 2), config.num_bins + 2, retstep=True)
    bins = _mel(np.fft.rfftfreq(fft_size, 1 / config.sample_rate))
    filters = np.maximum(0, 1 - np.abs(bins[:, None] - edges[1:-1]) / step)
    if not filters.any(axis=0).all():
        raise UserError(f"num_bins {config.num_bins} leaves some filters empty at {config.sample_rate} Hz. Use fewer.")
    return filters.astype(np.float32)
