"""Audio in, for recipe and runtime alike: mono float32 samples between -1 and 1."""

import io
import os
import re
from typing import BinaryIO, NamedTuple

import numpy as np
import soundfile
import soxr

from conformer_asr.base.errors import UserError

# What a program that cannot seek back writes as the length of a WAV file.
_UNKNOWN_LENGTHS = (0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF)
_SHORT_WAV_DATA = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
_BLOCK_FRAMES = 1 << 20


class Audio(NamedTuple):
    samples: np.ndarray
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    def resampled(self, rate: int, speed: float = 1.0) -> np.ndarray:
        """The samples at `rate`, played `speed` times as fast, which changes tempo and pitch together."""
        if self.rate * speed == rate or not len(self.samples):
            return self.samples
        return soxr.resample(self.samples, self.rate * speed, rate)


def read_audio(path: str) -> Audio:
    with _open(path) as file:
        return _decode(file, path)


def decode_audio(content: bytes, name: str) -> Audio:
    """Decodes what a pipe wrote."""
    header = re.match(rb"RIFF.{4}WAVE.{0,200}?data\0{4}", content, re.DOTALL)
    if header:  # a stated length of 0 means "to the end", but libsndfile takes it literally
        content = content[: header.end() - 4] + b"\xff" * 4 + content[header.end() :]
    return _decode(io.BytesIO(content), name)


def probe_seconds(path: str) -> float:
    """The duration, after checking that the file's end is there and readable."""
    with _open(path) as file:
        try:
            with soundfile.SoundFile(file) as sound:
                _refuse_truncated(sound, path)
                tail = min(sound.frames, 256)
                sound.seek(sound.frames - tail)
                if len(sound.read(tail)) == tail:
                    return float(sound.frames / sound.samplerate)
        except soundfile.SoundFileError:
            pass  # the full decoder either reads it or names the fault
    return read_audio(path).seconds


def encode_wav(samples: np.ndarray, rate: int) -> bytes:
    buffer = io.BytesIO()
    soundfile.write(buffer, np.clip(samples, -1, 1), rate, format="WAV", subtype="PCM_16")
    return buffer.getvalue()


def _open(path: str) -> BinaryIO:
    try:
        if os.path.isfile(path) and os.path.getsize(path) == 0:
            raise UserError(f"{path}: the file is empty")
        return open(path, "rb")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def _decode(file: BinaryIO, name: str) -> Audio:
    try:
        sound = soundfile.SoundFile(file)
    except soundfile.SoundFileError:
        file.seek(0)
        return _decode_mp4(file, name)
    with sound:
        _refuse_truncated(sound, name)
        blocks = []
        try:
            while len(block := sound.read(min(_BLOCK_FRAMES, sound.frames), dtype="float32", always_2d=True)):
                blocks.append(block[:, 0] if sound.channels == 1 else block.mean(axis=1))
        except soundfile.SoundFileError as error:
            raise UserError(f"{name}: the audio is truncated or damaged ({error})") from None
        return _joined(blocks, sound.samplerate, name)


def _decode_mp4(file: BinaryIO, name: str) -> Audio:
    import av  # slow to import, and needed only for M4A

    try:
        # The format is named so that a playlist cannot make FFmpeg open other files or URLs.
        with av.open(file, "r", format="mp4") as container:
            stream = container.streams.audio[0]
            to_float = av.AudioResampler(format="fltp")
            frames = (converted for frame in container.decode(stream) for converted in to_float.resample(frame))
            return _joined([frame.to_ndarray().mean(axis=0) for frame in frames], stream.rate, name)
    except (av.FFmpegError, IndexError, OSError):
        raise UserError(f"{name}: not readable as WAV, FLAC, Ogg, Opus, MP3, M4A or PCM SPHERE audio") from None


def _joined(blocks: list[np.ndarray], rate: int, name: str) -> Audio:
    samples = np.concatenate(blocks) if blocks else np.zeros(0, np.float32)
    if not np.isfinite(samples).all():
        raise UserError(f"{name}: the audio holds NaN or infinite samples")
    return Audio(samples, rate)


def _refuse_truncated(sound: soundfile.SoundFile, name: str) -> None:
    """libsndfile reads what is left of a cut WAV or Ogg file, and says so only in its log."""
    log = sound.extra_info
    short = _SHORT_WAV_DATA.search(log)
    cut_wav = short and int(short[1]) not in _UNKNOWN_LENGTHS and int(short[1]) > int(short[2]) + 1
    if cut_wav or "end-of-stream" in log.lower():
        raise UserError(f"{name}: the audio is truncated. Copy the file again.")
