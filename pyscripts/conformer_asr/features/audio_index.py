"""Features on the fly."""

import json
from contextlib import ExitStack

import numpy as np

from conformer_asr.base.errors import UserError
from conformer_asr.features.clips import StoredClip
from conformer_asr.features.corruption import Corruption
from conformer_asr.features.fbank import Fbank
from conformer_asr.features.index import FeatureIndex
from conformer_asr.features.store import CLIPS_FILE, FeatureStore


class AudioIndex(FeatureIndex):
    """Computes each matrix from its audio. Paths and times stay on disk, so it is as small as an index of arks."""

    _TABLE = CLIPS_FILE
    _FIX = "For features on the fly, run steps/make_fbank.sh --arks false on it (stage 1)."

    def __init__(self, store: FeatureStore, files: ExitStack, corruption: Corruption, *, checked: bool = False) -> None:
        super().__init__(store, files, checked=checked)
        self._fbank = Fbank(store.config)
        self._corruption = corruption

    def read(self, row: int, random: np.random.Generator | None = None) -> np.ndarray:
        """Clean, unless there is `random` to draw the noise and the reverberation."""
        file = self._file_at(row)
        try:
            clip = StoredClip(*json.loads(file.readline()))
        except (TypeError, ValueError):
            raise self._damaged(f"{file.name} does not hold the clip of '{self.key(row)}'") from None
        try:
            audio = clip.read()
            if len(audio.samples) != clip.length:
                raise UserError(f"{clip.source} has become shorter since stage 1")
        except UserError as error:
            raise UserError(
                f"utterance {self.key(row)}: {error}. Features on the fly need the audio throughout training. "
                "Restore it and run ./run.sh without --stage (or steps/make_fbank.sh first), and training resumes."
            ) from None
        rate = self._fbank.config.sample_rate
        samples = audio.resampled(rate, clip.speed)
        return self._fbank(self._corruption(samples, rate, random) if random else samples)
