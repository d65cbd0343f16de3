"""Cuts audio that is too long for one pass at its pauses."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from conformer_asr.base.frames import frame_overlap, receptive_field
from conformer_asr.features.fbank import Fbank

_PAUSE_SECONDS = 0.44
_SHORTEST_PIECE_SECONDS = 0.5
# These are shares of the way from the quietest up to speech, in log energy.
_PAUSE_LEVEL = 0.25
_SURE_PAUSE_LEVEL = 0.12
_SPEECH_LEVEL = 0.35


class Stretch(NamedTuple):
    start: int  # in feature frames
    features: np.ndarray
    doubtful_end: bool = False  # it was cut at a pause that may well lie inside a sentence


def cut_at_pauses(blocks: Iterable[np.ndarray], fbank: Fbank, max_frames: int, subsampling: int) -> Iterator[Stretch]:
    """However the features are divided into blocks. Neighbours overlap, so that each encoder frame is in just one."""
    overlap = frame_overlap(subsampling)
    start, features = 0, np.zeros((0, fbank.config.dim), np.float32)
    for block in blocks:
        features = np.concatenate([features, block]) if len(features) else block
        while len(features) > max_frames:
            end, sure = first_pause(fbank.loudness(features[: max_frames - overlap]), fbank.config.frames_per_second)
            end = max(1, end // subsampling) * subsampling
            yield Stretch(start, features[: end + overlap], not sure)
            start, features = start + end, features[end:]
    if len(features) >= receptive_field(subsampling):
        yield Stretch(start, features)


def first_pause(energy: np.ndarray, frames_per_second: float) -> tuple[int, bool]:
    """The middle frame of the first stretch that is about as quiet as the quietest, and whether it is a sure pause.

    The first, because a model trained on single sentences does badly on a piece that holds several.
    """
    width, earliest = (round(seconds * frames_per_second) for seconds in (_PAUSE_SECONDS, _SHORTEST_PIECE_SECONDS))
    levels = np.convolve(energy[earliest:], np.full(width, 1 / width), mode="valid")
    quiet = levels <= _level(levels.min(), energy, _PAUSE_LEVEL)
    start = int(quiet.argmax())
    length = int(np.append(~quiet[start:], True).argmax())
    sure = levels[start : start + length].min() <= _level(np.percentile(energy, 3), energy, _SURE_PAUSE_LEVEL)
    return earliest + start + (length + width) // 2, bool(sure)


def is_loud(energy: np.ndarray) -> np.ndarray:
    """Which frames stand out from the background."""
    return energy >= _level(energy.min(), energy, _SPEECH_LEVEL)


def _level(floor: float, energy: np.ndarray, share: float) -> float:
    return floor + share * max(0, float(np.percentile(energy, 90)) - floor)
