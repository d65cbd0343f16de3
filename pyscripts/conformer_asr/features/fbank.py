"""Log mel filterbanks, MFCC and deltas, as Kaldi's programs give them without dither."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.data.audio import Audio, resampled_blocks
from conformer_asr.data.signals import Loaded

PREEMPHASIS = 0.97
INT16_SCALE = 32768
ENERGY_FLOOR = np.finfo(np.float32).eps
CEPSTRAL_LIFTER = 22
_DELTA_TAPS = np.arange(-2, 3) / 10
_BLOCK_FRAMES = 256  # the work arrays of one block stay in the CPU's cache
_STREAMED_FRAMES = 16 * _BLOCK_FRAMES
_FILTERS_PER_BAND = 16


class Fbank:
    def __init__(self, config: FbankConfig) -> None:
        self.config = config
        self._length = config.sample_rate * config.frame_length_ms // 1000
        self._shift = config.sample_rate * config.frame_shift_ms // 1000
        self._fft_size = 1 << (self._length - 1).bit_length()
        povey = np.pad(np.hanning(self._length) ** 0.85, (0, self._fft_size - self._length))
        # numpy's FFT stays in single precision only when it normalises, so the window undoes that scale.
        self._windows = np.tile((povey * INT16_SCALE * self._fft_size).astype(np.float32), (_BLOCK_FRAMES, 1))
        self._bands = [] if config.type == "imported" else _bands(_mel_filters(config, self._fft_size))
        self._silence = self(np.zeros(self._length, np.float32))[0] if self._bands else np.nan

    def of_utterance(self, utterance: Loaded) -> np.ndarray:
        key, _, content = utterance
        if isinstance(content, Audio):
            return self.of_audio(content, utterance.speed)
        if not len(content):
            return np.zeros((0, self.config.dim), np.float32)
        if content.shape[1] == self.config.dim:
            return content
        if content.shape[1] != self.config.static_dim:
            raise UserError(
                f"utterance {key}: its stored features have {content.shape[1]} values a frame, and the settings "
                f"give {self.config.dim}. Name the settings that made them with --fbank-config."
            )
        return add_deltas(content, self.config.deltas)

    def of_audio(self, audio: Audio, speed: float = 1.0) -> np.ndarray:
        self.check_takes_audio()
        return self(audio.resampled(self.config.sample_rate, speed))

    def of_blocks(self, blocks: Iterable[np.ndarray], rate: float) -> Iterator[np.ndarray]:
        """Together, they are the features of all the samples, of which only a minute or so is held at a time."""
        self.check_takes_audio()
        margin = self.config.deltas * (len(_DELTA_TAPS) // 2)  # the frames on each side that deltas look at
        needed = (_STREAMED_FRAMES + 2 * margin - 1) * self._shift + self._length
        held, count, given = [np.zeros(0, np.float32)], 0, 0
        for block in resampled_blocks(blocks, rate, self.config.sample_rate):
            held.append(block)
            count += len(block)
            if count >= needed:
                samples = np.concatenate(held)
                while len(samples) >= needed:
                    yield self(samples[:needed])[given : _STREAMED_FRAMES + margin]
                    samples, given = samples[_STREAMED_FRAMES * self._shift :], margin
                held, count = [samples], len(samples)
        yield self(np.concatenate(held))[given:]

    def check_takes_audio(self) -> None:
        if self.config.type == "imported":
            raise UserError(
                "This model is for imported features of unknown settings, so it cannot take audio. "
                "Train with the --fbank-config that describes those features, or from the audio."
            )

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """(frames, dim) features of float32 samples between -1 and 1, at the configured rate."""
        if len(samples) < self._length:
            return np.zeros((0, self.config.dim), np.float32)
        frames = self._frames(samples)
        means = np.einsum("ij->i", frames)[:, None] / np.float32(self._length)
        features = self._log_mel(samples, means)
        if self.config.type == "mfcc":
            features = features @ _cepstral_matrix(self.config)
            for start in range(0, len(frames), _BLOCK_FRAMES) if self.config.use_energy else ():
                rows = slice(start, start + _BLOCK_FRAMES)
                features[rows, 0] = _floored_log(np.square(frames[rows] - means[rows]).sum(axis=1) * INT16_SCALE**2)
        return add_deltas(features, self.config.deltas)

    def is_silence(self, features: np.ndarray) -> bool:
        """True for digital silence."""
        return bool((np.abs(features - self._silence) < 1e-3).all())

    def loudness(self, features: np.ndarray) -> np.ndarray:
        """Rises with the log energy of each frame. Imported features are taken for either kind that we know."""
        if self.config.type == "mfcc":
            return features[:, 0]
        bins = features[:, : self.config.static_dim]
        peaks = bins.max(axis=1)
        return peaks + np.log(np.exp(bins - peaks[:, None]).sum(axis=1))  # np.logaddexp is several times slower

    def _frames(self, samples: np.ndarray) -> np.ndarray:
        count, step = (len(samples) - self._length) // self._shift + 1, samples.strides[0]
        return as_strided(samples, (count, self._length), (self._shift * step, step), writeable=False)

    def _log_mel(self, samples: np.ndarray, means: np.ndarray) -> np.ndarray:
        # Pre-emphasis is applied once, not to each overlapping frame. That changes only the first sample
        # of a frame, where the window is zero.
        emphasised = np.empty_like(samples)
        np.multiply(samples[:-1], -PREEMPHASIS, out=emphasised[1:])
        emphasised[0] = 0
        emphasised += samples
        frames, offsets = self._frames(emphasised), (1 - PREEMPHASIS) * means
        energies = np.empty((len(frames), self.config.num_bins), np.float32)
        padded = np.zeros((min(len(frames), _BLOCK_FRAMES), self._fft_size), np.float32)
        for start in range(0, len(frames), _BLOCK_FRAMES):
            rows = slice(start, start + _BLOCK_FRAMES)
            block = padded[: len(frames) - start]
            np.subtract(frames[rows], offsets[rows], out=block[:, : self._length])
            block *= self._windows[: len(block)]
            parts = np.fft.rfft(block, norm="forward").view(np.float32).ravel()
            np.square(parts, out=parts)
            power = (parts[0::2] + parts[1::2]).reshape(len(block), -1)
            for bins, filters, weights in self._bands:
                np.matmul(power[:, bins], weights, out=energies[rows, filters])
        return _floored_log(energies)


def add_deltas(features: np.ndarray, order: int) -> np.ndarray:
    """As Kaldi's add-deltas: the edge frames repeat, and each order filters the static features."""
    parts, taps = [features], np.ones(1)
    for _ in range(order):
        taps = np.convolve(taps, _DELTA_TAPS).astype(np.float32)
        padded = np.pad(features, ((len(taps) // 2,) * 2, (0, 0)), mode="edge")
        parts.append(np.sum([tap * padded[shift : shift + len(features)] for shift, tap in enumerate(taps)], axis=0))
    return np.hstack(parts) if order else features


def _floored_log(energies: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(energies, ENERGY_FLOOR, out=energies), out=energies)


def _mel(hertz: np.ndarray | float) -> np.ndarray:
    return 1127 * np.log1p(np.asarray(hertz) / 700)


def _mel_filters(config: FbankConfig, fft_size: int) -> np.ndarray:
    edges, step = np.linspace(_mel(config.low_freq), _mel(config.highest_hertz), config.num_bins + 2, retstep=True)
    bins = _mel(np.fft.rfftfreq(fft_size, 1 / config.sample_rate))
    filters = np.maximum(0, 1 - np.abs(bins[:, None] - edges[1:-1]) / step)
    if not filters.any(axis=0).all():
        raise UserError(f"num_bins {config.num_bins} leaves some filters empty at {config.sample_rate} Hz. Use fewer.")
    return filters.astype(np.float32)


def _bands(filters: np.ndarray) -> list[tuple[slice, slice, np.ndarray]]:
    """The filter matrix is nearly all zeros. These are its blocks that are not, and where each lies."""
    bands = []
    for first in range(0, filters.shape[1], _FILTERS_PER_BAND):
        columns = slice(first, first + _FILTERS_PER_BAND)
        used = np.flatnonzero(filters[:, columns].any(axis=1))
        rows = slice(used[0], used[-1] + 1)
        bands.append((rows, columns, filters[rows, columns].copy()))
    return bands


def _cepstral_matrix(config: FbankConfig) -> np.ndarray:
    """An orthonormal DCT, then Kaldi's lifter."""
    bins, ceps = np.arange(config.num_bins)[:, None], np.arange(config.num_ceps)
    dct = np.cos(np.pi / config.num_bins * (bins + 0.5) * ceps) * np.sqrt(np.where(ceps, 2, 1) / config.num_bins)
    return (dct * (1 + CEPSTRAL_LIFTER / 2 * np.sin(np.pi * ceps / CEPSTRAL_LIFTER))).astype(np.float32)
