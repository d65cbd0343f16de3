"""Audio in, for recipe and runtime alike: mono float32 samples between -1 and 1."""

import io
import re
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import numpy as np
import soundfile
import soxr

from conformer_asr.base.errors import UserError

_HEADER_BYTES = 1024
_MP3_START = re.compile(rb"ID3|\xff[\xe2-\xff]")
_ZERO_LENGTH_WAV = re.compile(rb"RIFF.{4}WAVE.{0,200}?data\0{4}(?!LIST)", re.DOTALL)
_SPHERE_LENGTH = re.compile(rb"NIST_1A.*?sample_count -i (\d+)", re.DOTALL)
_SHORT_WAV_DATA = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
_UNKNOWN_WAV_LENGTH = 0x7FFF0000  # programs that write to a pipe state about this length, or more, or 0
_CODEC_PADDING_SECONDS = 0.2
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
    return _decode(io.BytesIO(content), name)


def probe_seconds(path: str) -> float:
    """The duration, after checking that the file's end is there and readable."""
    with _open(path) as file:
        if (sound := _open_sound(file, path)) is not None:
            with sound, suppress(soundfile.SoundFileError):  # the full decoder then names the fault
                tail = min(sound.frames, 256)
                sound.seek(sound.frames - tail)
                if len(sound.read(tail)) == tail:
                    return float(sound.frames / sound.samplerate)
    return read_audio(path).seconds


def encode_wav(samples: np.ndarray, rate: int) -> bytes:
    buffer = io.BytesIO()
    soundfile.write(buffer, np.clip(samples, -1, 1), rate, format="WAV", subtype="PCM_16")
    return buffer.getvalue()


def _open(path: str) -> BinaryIO:
    try:
        file = open(path, "rb")  # noqa: SIM115 (the caller closes it)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    if file.seekable():
        return file
    with file:
        return io.BytesIO(file.read())


def _decode(file: BinaryIO, name: str) -> Audio:
    sound = _open_sound(file, name)
    if sound is None:
        return _decode_with_ffmpeg(file, name)
    blocks = []
    with sound:
        try:
            while len(block := sound.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)):
                blocks.append(block[:, 0] if sound.channels == 1 else block.mean(axis=1))
        except soundfile.SoundFileError as error:
            raise UserError(f"{name}: the audio is truncated or damaged ({error})") from None
        return _joined(blocks, sound.samplerate, name)


def _header(file: BinaryIO) -> bytes:
    file.seek(0)
    header = file.read(_HEADER_BYTES)
    file.seek(0)
    return header


def _open_sound(file: BinaryIO, name: str) -> soundfile.SoundFile | None:
    """None if it is not for libsndfile."""
    header = _header(file)
    if not header:
        raise UserError(f"{name}: the file is empty")
    if _MP3_START.match(header):  # libsndfile guesses the length of some MP3 files, and silently stops there
        return None
    if match := _ZERO_LENGTH_WAV.match(header):  # it means "to the end", but libsndfile takes it literally
        content = bytearray(file.read())
        content[match.end() - 4 : match.end()] = b"\xff" * 4
        file = io.BytesIO(content)
    try:
        sound = soundfile.SoundFile(file)
    except soundfile.SoundFileError:
        return None
    if _is_truncated(sound, header):
        sound.close()
        raise _truncated(name)
    return sound


def _is_truncated(sound: soundfile.SoundFile, header: bytes) -> bool:
    """libsndfile reads what is left of a cut file, and at most says so in its log."""
    log = sound.extra_info
    if short := _SHORT_WAV_DATA.search(log):
        return int(short[2]) + 1 < int(short[1]) < _UNKNOWN_WAV_LENGTH
    if stated := _SPHERE_LENGTH.match(header):
        return bool(sound.frames < int(stated[1]))
    return "end-of-stream" in log.lower()


def _decode_with_ffmpeg(file: BinaryIO, name: str) -> Audio:
    import av  # slow to import, and needed only for MP3 and M4A

    # The format is named so that a playlist cannot make FFmpeg open other files or URLs.
    kind = "mp3" if _MP3_START.match(_header(file)) else "mp4"
    try:
        with av.open(file, "r", format=kind, metadata_errors="replace") as container:
            stream = container.streams.audio[0]
            to_float = av.AudioResampler(format="fltp")
            frames = (converted for frame in container.decode(stream) for converted in to_float.resample(frame))
            audio = _joined([frame.to_ndarray().mean(axis=0) for frame in frames], stream.rate, name)
            # An MP3 file states its length only in the header that also gives it a start time.
            stated = (stream.duration or 0) * (stream.time_base or 0) if kind == "mp4" or stream.start_time else 0
    except (av.FFmpegError, IndexError, OSError, ValueError):
        raise UserError(f"{name}: not readable as WAV, FLAC, Ogg, Opus, MP3, M4A or PCM SPHERE audio") from None
    if audio.seconds < stated - _CODEC_PADDING_SECONDS:
        raise _truncated(name)
    return audio


def _joined(blocks: list[np.ndarray], rate: int, name: str) -> Audio:
    samples = np.concatenate(blocks) if blocks else np.zeros(0, np.float32)
    if not np.isfinite(samples).all():
        raise UserError(f"{name}: the audio holds NaN or infinite samples")
    return Audio(samples, rate)


def _truncated(name: str) -> UserError:
    return UserError(f"{name}: the audio is truncated. Copy the file again.")
