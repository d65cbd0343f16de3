"""Feeds an encoder whose input length is fixed, as on an NPU."""

from collections.abc import Callable, Sequence

import numpy as np

from conformer_asr.base.frames import encoder_frames
from conformer_asr.runtime.recognizer import Encoded, EncoderFunction, first_utterance


def window_inputs(features: np.ndarray, window: int, subsampling: int) -> list[np.ndarray]:
    """(1, window, bins) features, and the (1, encoder frames, 1) mask of the real ones."""
    # Repeating real frames keeps the padding's activations inside the calibrated ranges.
    padded = np.pad(features, ((0, window - len(features)), (0, 0)), mode="wrap")
    valid = np.arange(encoder_frames(window, subsampling)) < encoder_frames(len(features), subsampling)
    return [padded[None], valid.astype(np.float32)[None, :, None]]


def static_encoder(
    run: Callable[[list[np.ndarray]], Sequence[np.ndarray]], window: int, subsampling: int
) -> EncoderFunction:
    def encode(features: np.ndarray) -> Encoded:
        outputs = run(window_inputs(features, window, subsampling))
        return first_utterance(outputs, encoder_frames(len(features), subsampling))

    return encode
