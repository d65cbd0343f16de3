"""Audio in, for recipe and runtime alike: mono float32 samples between -1 and 1."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, Literal, NamedTuple

import numpy as np
import soundfile
import soxr

from conformer_asr.base.errors import UserError

AUDIO_SUFFIXES = (".wav", ".flac", ".opus", ".ogg", ".mp3", ".m4a", ".sph")
MAX_HOURS = 24  # a recording is held in memory whole
Channel = int | Literal["mix"] | None  # counted from 0. None mixes too, but nobody has asked for that

_HEADER_BYTES = 1024
_MP3_START = re.compile(rb"ID3|\xff[\xe2-\xff]")
_ZERO_LENGTH_WAV = re.compile(rb"RIFF.{4}WAVE.{0,200}?data\0{4}(?!LIST)", re.DOTALL)
_SPHERE_LENGTH = re.compile(rb"NIST_1A.*?sample_count -i (\d+)", re.DOTALL)
_SHORT_DATA = re.compile(r"^ *(?:data|SSND|Riff size|riff|Data Size) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
_UNKNOWN_WAV_LENGTH = 0x7FFF0000  # programs that write to a pipe state about this length, or more, or 0
UNKNOWN_FRAMES = 1 << 62
_CODEC_PADDING_SECONDS = 0.2
_BLOCK_FRAMES = 1 << 20
_SAME_SOUND_CORRELATION = 0.9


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


class Recording(NamedTuple):
    """One channel of a file, or their mix, and what the file's channels were like."""

    audio: Audio
    channels: int
    channels_differ: bool


def read_audio(path: str) -> Audio:
    return read_recording(path).audio


def read_recording(path: str, channel: Channel = None) -> Recording:
    """A mono file stands for any of its channels, since a pipe may have picked that channel already."""
    with _open(path) as file:
        return _decode(file, path, channel)


def decode_recording(content: bytes, name: str, channel: Channel = None) -> Recording:
    return _decode(io.BytesIO(content), name, channel)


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


def _decode(file: BinaryIO, name: str, channel: Channel) -> Recording:
    sound = _open_sound(file, name)
    if sound is None:
        return _decode_with_ffmpeg(file, name, channel)
    with sound:
        if sound.frames < UNKNOWN_FRAMES:
            _check_length(sound.frames / sound.samplerate, name)
        try:
            return _to_mono(_blocks(sound), sound.samplerate, name, channel)
        except soundfile.SoundFileError as error:
            raise UserError(f"{name}: the audio is truncated or damaged ({error})") from None


def read_block(sound: soundfile.SoundFile, frames: int) -> np.ndarray:
    """The next (frames, channels) samples."""
    # numpy converts 16-bit samples to the same floats as libsndfile, several times faster.
    dtype, scale = ("int16", 2**-15) if sound.subtype == "PCM_16" else ("float32", 1)
    return sound.read(frames, dtype=dtype, always_2d=True) * np.float32(scale)


def _blocks(sound: soundfile.SoundFile) -> Iterator[np.ndarray]:
    while len(block := read_block(sound, _BLOCK_FRAMES)):
        yield block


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
        if header.startswith(b"NIST_1A") and b"shorten" in header:
            raise UserError(f"{name}: compressed SPHERE. Read it through a pipe: sph2pipe -f wav FILE |") from None
        return None
    if _is_truncated(sound, header):
        sound.close()
        raise _truncated(name)
    return sound


def _is_truncated(sound: soundfile.SoundFile, header: bytes) -> bool:
    """libsndfile reads what is left of a cut file, and at most says so in its log."""
    log = sound.extra_info
    if short := _SHORT_DATA.search(log):
        return int(short[2]) + 1 < int(short[1]) < _UNKNOWN_WAV_LENGTH
    if stated := _SPHERE_LENGTH.match(header):
        return bool(sound.frames < int(stated[1]))
    return "end-of-stream" in log.lower()


def _decode_with_ffmpeg(file: BinaryIO, name: str, channel: Channel) -> Recording:
    import av  # slow to import, and needed only for MP3 and M4A

    # The format is named so that a playlist cannot make FFmpeg open other files or URLs.
    kind = "mp3" if _MP3_START.match(_header(file)) else "mp4"
    try:
        with av.open(file, "r", format=kind, metadata_errors="replace") as container:
            stream = container.streams.audio[0]
            # An MP3 file states its length only in the header that also gives it a start time.
            stated = (stream.duration or 0) * (stream.time_base or 0) if kind == "mp4" or stream.start_time else 0
            _check_length(float(stated), name)
            to_float = av.AudioResampler(format="fltp")
            frames = (converted for frame in container.decode(stream) for converted in to_float.resample(frame))
            recording = _to_mono((frame.to_ndarray().T for frame in frames), stream.rate, name, channel)
    except (av.FFmpegError, IndexError, OSError, ValueError):
        raise UserError(f"{name}: not readable as WAV, FLAC, Ogg, Opus, MP3, M4A or PCM SPHERE audio") from None
    if recording.audio.seconds < stated - _CODEC_PADDING_SECONDS:
        raise _truncated(name)
    return recording


def _to_mono(blocks: Iterable[np.ndarray], rate: int, name: str, channel: Channel) -> Recording:
    """`blocks` are (frames, channels)."""
    parts, frames, channels, products = [], 0, 1, np.zeros((1, 1))
    for block in blocks:
        frames, channels = frames + len(block), block.shape[1]
        _check_length(frames / rate, name)
        if channels == 1:
            parts.append(block[:, 0])
        elif not isinstance(channel, int):
            parts.append(block.mean(axis=1))
            products = products + block.T @ block
        elif channel < channels:
            parts.append(block[:, channel].copy())
        else:
            raise UserError(f"{name}: there is no channel {channel}. Its channels are 0 to {channels - 1}.")
    samples = parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0, np.float32), *parts])
    if not np.isfinite(samples).all():
        raise UserError(f"{name}: the audio holds NaN or infinite samples")
    norms = np.sqrt(products.diagonal())
    differ = (products < _SAME_SOUND_CORRELATION * np.outer(norms, norms)).any()
    return Recording(Audio(samples, rate), channels, bool(differ))


def _check_length(seconds: float, name: str) -> None:
    if seconds > MAX_HOURS * 3600:
        raise UserError(f"{name}: the recording is longer than the limit of {MAX_HOURS} hours. Split it.")


def _truncated(name: str) -> UserError:
    return UserError(f"{name}: the audio is truncated. Copy the file again.")
