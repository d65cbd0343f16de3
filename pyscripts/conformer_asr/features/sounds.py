"""A user's folder of noises or of room impulse responses."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.base.folders import walk_files
from conformer_asr.base.outputs import content_digest, digest, read_json, stat_digest, write_json
from conformer_asr.data.audio import AUDIO_SUFFIXES, read_audio
from conformer_asr.features.seeking import EXACT_SUBTYPES, OGG_SUBTYPES, can_seek

CACHE_BYTES = 128 << 20
_SILENT_PEAK = 2**-15  # lossy codecs decode digital silence to tiny values


class Sound(NamedTuple):
    name: str  # within its folder
    content: str
    stamp: str
    rate: int
    length: int
    loudest: int  # the place of its peak
    power: float
    seekable: bool


def audio_files(folder: Path) -> list[str]:
    """At any depth, relative to the folder."""
    paths = walk_files(folder) if folder.is_dir() else ()
    return sorted(os.path.relpath(path, folder) for path in paths if path.lower().endswith(AUDIO_SUFFIXES))


class SoundFolder:
    def __init__(self, folder: Path, option: str, catalogue: Path | None = None) -> None:
        """Reads every file, unless the `catalogue` of an earlier call still describes them."""
        self._folder = folder
        self._cache: dict[tuple[str, int], np.ndarray] = {}
        self._cached_bytes = 0
        names = audio_files(folder)
        if not names:
            problem = f"holds no audio ({' '.join(AUDIO_SUFFIXES)})" if folder.is_dir() else "is not a folder"
            raise UserError(f"{option}: {folder} {problem}. Name a folder of audio files.")
        known = [Sound(*row) for row in read_json(catalogue).get("sounds", [])] if catalogue else []
        by_stamp = {(sound.name, sound.stamp): sound for sound in known}
        self.sounds, problems = [], []
        for name in names:
            stamp = self._stamp(name)
            try:
                self.sounds.append(by_stamp.get((name, stamp)) or self._measure(name, stamp))
            except UserError as error:
                problems.append(str(error))
        raise_problems(f"{option}: remove or replace these files:", problems)
        if catalogue and self.sounds != known:
            write_json(catalogue, {"sounds": self.sounds})

    def content_digest(self) -> str:
        return digest([sound.content for sound in self.sounds])

    def draw(self, random: np.random.Generator) -> Sound:
        return self.sounds[random.integers(len(self.sounds))]

    def checked_path(self, sound: Sound) -> str:
        if self._stamp(sound.name) != sound.stamp:
            raise UserError(
                f"{self._folder / sound.name} has changed or gone while it was in use. "
                "Restore it, and run the same command."
            )
        return str(self._folder / sound.name)

    def whole(self, sound: Sound, rate: int, prepare: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """Its samples at `rate`, after `prepare`. Draws are uniform, so a full cache would gain nothing by eviction."""
        if (samples := self._cache.get((sound.name, rate))) is None:
            audio = read_audio(self.checked_path(sound))
            resampled = audio.resampled(rate)
            samples = prepare(resampled if resampled.any() else audio.samples)  # a few samples may resample to none
            if self._cached_bytes + samples.nbytes <= CACHE_BYTES:
                self._cache[sound.name, rate] = samples
                self._cached_bytes += samples.nbytes
        return samples

    def _stamp(self, name: str) -> str:
        return stat_digest([os.path.abspath(self._folder / name)])

    def _measure(self, name: str, stamp: str) -> Sound:
        path = self._folder / name
        samples, rate = read_audio(str(path))
        if np.abs(samples).max(initial=0) < _SILENT_PEAK:
            raise UserError(f"{path}: the audio is silent")
        loudest, seekable = int(np.abs(samples).argmax()), can_seek(str(path), EXACT_SUBTYPES + OGG_SUBTYPES)
        return Sound(name, content_digest(path), stamp, rate, len(samples), loudest, mean_power(samples), seekable)


def mean_power(samples: np.ndarray) -> float:
    return float(np.square(samples).sum()) / max(1, len(samples))
