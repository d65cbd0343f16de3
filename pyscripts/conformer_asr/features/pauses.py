"""Cuts audio that is too long for one pass at its pauses."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from conformer_asr.base.frames import frame_overlap, receptive_field
from conformer_asr.features.fbank import Fbank

_PAUSE_SECONDS = 0.44
_SURE_PAUSE_SECONDS = 0.56
_SHORT_PAUSE_SECONDS = 0.3
_SHORTEST_PIECE_SECONDS = 0.5
# These are shares of the way from the quietest up to speech, in log energy.
_PAUSE_LEVEL = 0.25
_SHORT_PAUSE_LEVEL = 0.1
_SPEECH_LEVEL = 0.35


class Stretch(NamedTuple):
    start: int  # in feature frames
    features: np.ndarray
    doubtful_end: bool = False  # it was cut at a pause that may well lie inside a sentence


def cut_at_pauses(blocks: Iterable[np.ndarray], fbank: Fbank, max_frames: int, subsampling: int) -> Iterator[Stretch]:
    """However the features are divided into blocks. Neighbours overlap, so that each encoder frame is in just one."""
    overlap, rate = frame_overlap(subsampling), fbank.config.frames_per_second
    start, features, energy = 0, np.zeros((0, fbank.config.dim), np.float32), np.zeros(0)

    def cut(pause: int, sure: bool) -> Stretch:
        nonlocal start, features
        end = max(1, pause // subsampling) * subsampling
        stretch = Stretch(start, features[: end + overlap], not sure)
        start, features = start + end, features[end:]
        return stretch

    for block in blocks:
        features = np.concatenate([features, block]) if len(features) else block
        while len(features) > max_frames:
            energy = fbank.loudness(features[: max_frames - overlap])
            yield cut(*first_pause(energy, rate))
    while start:  # the rest would fit, but may hold several sentences too
        # It need not have a pause at all, so earlier audio shows how quiet one is.
        pause, sure = first_pause(np.concatenate([fbank.loudness(features), energy]), rate)
        if pause > len(features) - _SHORTEST_PIECE_SECONDS * rate:
            break
        yield cut(pause, sure)
    if len(features) >= receptive_field(subsampling):
        yield Stretch(start, features)


def first_pause(energy: np.ndarray, frames_per_second: float) -> tuple[int, bool]:
    """The middle frame of the first stretch that is about as quiet as the quietest, and whether it is a sure pause.

    The first, because a model trained on single sentences does badly on a piece that holds several.
    """
    width, sure_width, earliest = (
        round(seconds * frames_per_second) for seconds in (_PAUSE_SECONDS, _SURE_PAUSE_SECONDS, _SHORTEST_PIECE_SECONDS)
    )
    silence = _level(float(np.percentile(energy, 3)), energy, _PAUSE_LEVEL)
    levels, tolerance = _means(energy[earliest:], width), _PAUSE_LEVEL
    if levels.min() > silence:  # the sentences follow closely, and so long a stretch cannot tell a gap from soft speech
        width = round(_SHORT_PAUSE_SECONDS * frames_per_second)
        levels, tolerance = _means(energy[earliest:], width), _SHORT_PAUSE_LEVEL
    quiet = levels <= _level(levels.min(), energy, tolerance)
    start = int(quiet.argmax())
    length = int(np.append(~quiet[start:], True).argmax())
    middle, reach = earliest + start + (length + width) // 2, 2 * sure_width // 3
    around = _means(energy[max(0, middle - reach) : middle + reach], sure_width)
    return middle, bool(around.min() <= silence)


def _means(energy: np.ndarray, width: int) -> np.ndarray:
    return np.convolve(energy, np.full(width, 1 / width), mode="valid")


def is_loud(energy: np.ndarray) -> np.ndarray:
    """Which frames stand out from the background."""
    return energy >= _level(energy.min(), energy, _SPEECH_LEVEL)


def _level(floor: float, energy: np.ndarray, share: float) -> float:
    return floor + share * max(0, float(np.percentile(energy, 90)) - floor)
