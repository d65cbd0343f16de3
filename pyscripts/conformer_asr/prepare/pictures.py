"""The pictures of the data report, as HTML that needs no other file."""

import io

import numpy as np
from PIL import Image

from conformer_asr.base.config import FbankConfig
from conformer_asr.data.audio import Audio
from conformer_asr.features.fbank import Fbank
from conformer_asr.pages.page import data_url

_WIDTH, _HEIGHT = 600, 80
_SPECTROGRAM_RANGE = 16  # in natural-log energy, about 70 dB


def waveform(audio: Audio) -> str:
    """The lowest and the highest sample of each column, at full scale."""
    starts = np.arange(_WIDTH) * len(audio.samples) // _WIDTH
    low, high = (extreme.reduceat(audio.samples, starts) for extreme in (np.minimum, np.maximum))
    levels = np.linspace(1, -1, _HEIGHT)[:, None]
    inked = (low - 1 / _HEIGHT <= levels) & (levels <= high + 1 / _HEIGHT)
    return _image(np.where(inked, 40, 245), "waveform")


def spectrogram(audio: Audio) -> str:
    features = Fbank(FbankConfig()).of_audio(audio)
    if not len(features):
        return ""
    darkness = np.clip(1 + (features - features.max()) / _SPECTROGRAM_RANGE, 0, 1) * (features.max() > features.min())
    return _image(255 - 255 * darkness.T[::-1], "spectrogram")


def _image(greys: np.ndarray, title: str) -> str:
    buffer = io.BytesIO()
    Image.fromarray(greys.astype(np.uint8)).resize((_WIDTH, _HEIGHT)).save(buffer, "PNG")
    return f'<img alt="{title}" src="{data_url("image/png", buffer.getvalue())}">'
