"""Groups examples of similar length."""

from array import array

import numpy as np

from conformer_asr.base.ragged import Ragged

_LENGTH_JITTER = 0.05  # mixes neighbours in length, so that batches differ between epochs


def plan_batches(frames: np.ndarray, max_frames: int, random: np.random.Generator | None = None) -> Ragged:
    """The numbers of each batch's examples.

    A batch has at most `max_frames`, padding included. With `random` the batches are varied and shuffled.
    """
    keys = frames * random.uniform(1 - _LENGTH_JITTER, 1 + _LENGTH_JITTER, len(frames)) if random else frames
    order = np.argsort(-keys, kind="stable")
    starts = array("q")
    longest = 0
    for place, length in enumerate(frames[order].data):
        longest = max(longest, length)
        if not starts or longest * (place - starts[-1] + 1) > max_frames:
            starts.append(place)
            longest = length
    bounds = np.append(starts, len(order))
    batches = Ragged(order, bounds[:-1], bounds[1:])
    return batches.select(random.permutation(len(batches))) if random else batches
