"""Lets several searches of one recording share the encoder's work."""

import numpy as np

from conformer_asr.runtime.recognizer import Encoded, EncoderFunction

_MOST_BYTES = 100_000_000  # the rest of a very long recording is encoded again for each search


class EncoderMemo:
    def __init__(self, encoder: EncoderFunction) -> None:
        self._encoder = encoder
        self.clear()

    def clear(self) -> None:
        self._outputs: dict[bytes, Encoded] = {}
        self._bytes = 0

    def __call__(self, features: np.ndarray) -> Encoded:
        key = features.tobytes()
        if known := self._outputs.get(key):
            return known
        outputs = self._encoder(features)
        if self._bytes < _MOST_BYTES:
            self._outputs[key] = outputs
            self._bytes += len(key) + sum(one.nbytes for one in outputs if one is not None)
        return outputs
