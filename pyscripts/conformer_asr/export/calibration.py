"""Training audio for setting the ranges of quantized activations."""

from pathlib import Path

import numpy as np

from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import ModelCard
from conformer_asr.base.frames import receptive_field
from conformer_asr.base.jobs import spread_sample
from conformer_asr.data.datadir import read_signals
from conformer_asr.data.signals import group_by_recording, load_groups
from conformer_asr.features.fbank import Fbank


def calibration_features(data_dir: Path, card: ModelCard, count: int, max_frames: int) -> list[np.ndarray]:
    fbank = Fbank(card.fbank)
    groups = group_by_recording(spread_sample(list(read_signals(data_dir).items()), count))
    matrices = map(fbank.of_utterance, load_groups(groups))
    usable = [
        matrix[:max_frames].copy() for matrix in matrices if len(matrix) >= receptive_field(card.model.subsampling)
    ]
    if not usable:
        raise UserError(f"The utterances of {data_dir} are too short to calibrate on.")
    return usable
