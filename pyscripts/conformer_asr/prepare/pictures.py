"""The pictures of the data report, as HTML that needs no other file."""

import base64
import io

import numpy as np
from PIL import Image

from conformer_asr.base.config import FbankConfig
from conformer_asr.data.audio import Audio
from conformer_asr.features.fbank import Fbank

_WIDTH, _HEIGHT = 600, 80
_SPECTROGRAM_RANGE = 16  # in natural-log energy, about 70 dB
_HISTOGRAM_BINS = 40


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


def histogram(seconds: np.ndarray, top: int) -> str:
    """Of durations. The last bar also holds those above `top`."""
    counts, edges = np.histogram(np.minimum(seconds, top), _HISTOGRAM_BINS, (0, top))
    width = _WIDTH / _HISTOGRAM_BINS
    parts = [
        f'<rect x="{index * width:g}" y="{_HEIGHT - height:.1f}" width="{width - 1:g}" height="{height:.1f}">'
        f"<title>from {edges[index]:.2f} s: {count}</title></rect>"
        for index, (count, height) in enumerate(zip(counts, _HEIGHT * counts / counts.max(), strict=True))
    ]
    parts += [
        f'<text x="{share * _WIDTH:g}" y="{_HEIGHT + 14}" text-anchor="middle">{share * top:g} s</text>'
        for share in (0, 0.25, 0.5, 0.75, 1)
    ]
    return f'<svg role="img" viewBox="-20 0 {_WIDTH + 40} {_HEIGHT + 20}" width="{_WIDTH + 40}">{"".join(parts)}</svg>'


def _image(greys: np.ndarray, title: str) -> str:
    buffer = io.BytesIO()
    Image.fromarray(greys.astype(np.uint8)).resize((_WIDTH, _HEIGHT)).save(buffer, "PNG")
    return f'<img alt="{title}" src="data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}">'
