"""Reverberation and added noise, in the waveform."""

import math
from collections.abc import Mapping

import numpy as np

from conformer_asr.base.augment_config import AugmentConfig
from conformer_asr.features.seeking import read_part
from conformer_asr.features.sounds import Sound, SoundFolder, mean_power

MAX_WHOLE_NOISE_SECONDS = 30  # of a longer file, only the part that is needed is read
_QUIET_SHARE = 1e-3  # of a file's power. Scaling up a part that is quieter would add only its hiss, or nothing
_DIRECT_SHARE = 0.5  # of the peak. A reflection may be stronger than the direct sound, which comes first
_LEAD_SAMPLES = 32  # kept before the direct sound, which is more than one sample wide
_TAIL_SHARE = 1e-5  # of a response's energy: its last 50 dB down are dropped


class Corruption:
    def __init__(self, config: AugmentConfig, folders: Mapping[str, SoundFolder]) -> None:
        """`folders` are those of the config, by key."""
        self._config = config
        self._noises, self._rooms = folders.get("noise_dir"), folders.get("rir_dir")

    def __call__(self, samples: np.ndarray, rate: int, random: np.random.Generator) -> np.ndarray:
        """As many samples, with the speech at the same place and level."""
        if not (self._noises or self._rooms) or not (power := mean_power(samples)):
            return samples
        if self._rooms and random.random() < self._config.rir_probability:
            response = self._rooms.whole(self._rooms.draw(random), rate, _trimmed_response)
            samples = _at_power(_convolved(samples, response), power)
        if self._noises and random.random() < self._config.noise_probability:
            noise = _draw_noise(self._noises, len(samples), rate, random)
            samples = samples + _at_power(noise, power / 10 ** (random.uniform(*self._config.snr) / 10))
        return samples


def _at_power(samples: np.ndarray, power: float) -> np.ndarray:
    return samples * np.float32(math.sqrt(power / (mean_power(samples) or math.inf)))


def _draw_noise(folder: SoundFolder, length: int, rate: int, random: np.random.Generator) -> np.ndarray:
    sound = folder.draw(random)
    needed = math.ceil(length * sound.rate / rate)
    last_start = sound.length - needed if needed < sound.length else sound.length - 1  # cropped, or else looped
    noise = _noise_from(folder, sound, int(random.integers(last_start + 1)), length, rate)
    if mean_power(noise) < _QUIET_SHARE * sound.power:
        start = min(max(0, sound.loudest - int(random.integers(needed))), last_start)
        noise = _noise_from(folder, sound, start, length, rate)
    return noise


def _noise_from(folder: SoundFolder, sound: Sound, start: int, length: int, rate: int) -> np.ndarray:
    """`length` samples at `rate`. `start` counts the file's own samples."""
    needed = math.ceil(length * sound.rate / rate)
    if sound.seekable and sound.length > max(needed, MAX_WHOLE_NOISE_SECONDS * sound.rate):
        return np.resize(read_part(folder.checked_path(sound), start, needed).resampled(rate), length)
    whole = folder.whole(sound, rate)
    first = whole[start * rate // sound.rate :][:length]
    return np.concatenate([first, np.resize(whole[: length - len(first)], length - len(first))])


def _trimmed_response(response: np.ndarray) -> np.ndarray:
    """With the direct sound at _LEAD_SAMPLES, and without the inaudible tail."""
    sizes = np.abs(response)
    direct = int(np.argmax(sizes >= _DIRECT_SHARE * sizes.max()))
    energy = np.cumsum(np.square(sizes, dtype=np.float64))
    end = int(np.searchsorted(energy, (1 - _TAIL_SHARE) * energy[-1])) + 1
    return np.pad(response[:end], (_LEAD_SAMPLES, 0))[direct:] / sizes.max()


def _convolved(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Times an arbitrary factor. numpy's FFT stays in single precision only when it normalises."""
    end = _LEAD_SAMPLES + len(samples)
    response = response[:end]
    size = _fast_size(len(samples) + len(response))
    spectrum = np.fft.rfft(samples, size, norm="ortho")
    spectrum *= np.fft.rfft(response, size, norm="ortho")
    return np.fft.irfft(spectrum, size, norm="ortho")[_LEAD_SAMPLES:end]


def _fast_size(least: int) -> int:
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15))
