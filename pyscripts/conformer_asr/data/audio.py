"""Audio in, for recipe and runtime alike: mono float32 samples between -1 and 1."""

import io
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Literal, NamedTuple

import numpy as np
import soundfile
import soxr

from conformer_asr.base.errors import UserError

AUDIO_SUFFIXES = (".wav", ".flac", ".opus", ".ogg", ".mp3", ".m4a", ".sph")
MAX_HOURS = 24  # preparation and training hold a recording in memory whole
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
_SPOOLED_BYTES = 1 << 24
_SAME_SOUND_CORRELATION = 0.9
_LOUDEST_FLOAT = 16  # decoders and filters overshoot 1, but not by this much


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


class AudioStream:
    """An open recording. Iterating gives one channel or the mix, a block at a time, and can be done once."""

    def __init__(
        self, name: str, channel: Channel, rate: int, stated_seconds: float, blocks: Iterable[np.ndarray]
    ) -> None:
        """`blocks` are (frames, channels). `stated_seconds` is 0 if the file does not say."""
        _check_length(stated_seconds, name)
        self.rate, self.stated_seconds = rate, stated_seconds
        self.frames, self.channels, self.reading_seconds = 0, 1, 0.0  # of what has been read
        self._name, self._channel, self._blocks = name, channel, iter(blocks)
        self._products = np.zeros((1, 1))

    def __iter__(self) -> Iterator[np.ndarray]:
        started = time.perf_counter()
        for samples in map(self._to_mono, self._blocks):
            self.reading_seconds += time.perf_counter() - started
            yield samples
            started = time.perf_counter()

    @property
    def seconds(self) -> float:
        return self.frames / self.rate

    @property
    def channels_differ(self) -> bool:
        norms = np.sqrt(self._products.diagonal())
        return bool((self._products < _SAME_SOUND_CORRELATION * np.outer(norms, norms)).any())

    def whole(self) -> Recording:
        parts = list(self)
        samples = parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0, np.float32), *parts])
        return Recording(Audio(samples, self.rate), self.channels, self.channels_differ)

    def _to_mono(self, block: np.ndarray) -> np.ndarray:
        """A mono file stands for any of its channels, since a pipe may have picked that channel already."""
        name, channel = self._name, self._channel
        self.frames, self.channels = self.frames + len(block), block.shape[1]
        _check_length(self.seconds, name)
        if self.channels == 1:
            samples = block[:, 0]
        elif not isinstance(channel, int):
            samples = block.mean(axis=1)
            self._products = self._products + block.T @ block
        elif channel < self.channels:
            samples = block[:, channel].copy()
        else:
            raise UserError(f"{name}: there is no channel {channel}. Its channels are 0 to {self.channels - 1}.")
        if not np.isfinite(samples).all():
            raise UserError(f"{name}: the audio holds NaN or infinite samples")
        return samples


def read_audio(path: str) -> Audio:
    return read_recording(path).audio


def read_recording(path: str, channel: Channel = None) -> Recording:
    with ExitStack() as files:
        return open_audio(path, channel, files).whole()


def decode_recording(content: bytes, name: str, channel: Channel = None) -> Recording:
    with ExitStack() as files:
        return stream_of_file(io.BytesIO(content), name, channel, files).whole()


def open_audio(path: str, channel: Channel, files: ExitStack) -> AudioStream:
    """It can be read until `files` closes."""
    try:
        file: IO[bytes] = files.enter_context(open(path, "rb"))  # noqa: SIM115
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    return stream_of_file(file if file.seekable() else _copied(file, files), path, channel, files)


def stream_of_file(file: IO[bytes], name: str, channel: Channel, files: ExitStack) -> AudioStream:
    sound = _open_sound(file, name, files)
    if sound is None:
        return _open_with_ffmpeg(file, name, channel, files)
    stated = sound.frames / sound.samplerate if sound.frames < UNKNOWN_FRAMES else 0
    return AudioStream(name, channel, sound.samplerate, stated, _blocks(sound, name))


def stream_of_samples(samples: np.ndarray, rate: int, channel: Channel = None) -> AudioStream:
    """Of (frames,) or (frames, channels) samples: floats between -1 and 1, or 16- or 32-bit integers."""
    if samples.dtype.kind != "f" and samples.dtype not in (np.int16, np.int32):
        raise UserError(f"The samples are of type {samples.dtype}. Give floats between -1 and 1, int16 or int32.")
    if samples.ndim == 1:
        samples = samples[:, None]
    if samples.ndim != 2 or not samples.shape[1] or 0 < len(samples) < samples.shape[1]:
        raise UserError(f"The samples have shape {samples.shape}. Give (frames,) or (frames, channels).")
    scale = np.float32(1 if samples.dtype.kind == "f" else -1 / np.iinfo(samples.dtype).min)
    if max(samples.max(initial=0), -float(samples.min(initial=0))) * scale > _LOUDEST_FLOAT:
        raise UserError("The samples go far beyond -1 and 1. If they are at int16 scale, divide them by 32768.")
    starts = range(0, len(samples), _BLOCK_FRAMES)
    blocks = (samples[start : start + _BLOCK_FRAMES].astype(np.float32) * scale for start in starts)
    return AudioStream("the samples", channel, rate, len(samples) / rate, blocks)


def spooled_file(files: ExitStack) -> IO[bytes]:
    """In memory while it is small."""
    return files.enter_context(tempfile.SpooledTemporaryFile(_SPOOLED_BYTES))


def resampled_blocks(blocks: Iterable[np.ndarray], rate: float, new_rate: int) -> Iterator[np.ndarray]:
    """Together, they are what Audio.resampled gives."""
    if rate == new_rate:
        yield from blocks
    else:
        resampler = soxr.ResampleStream(rate, new_rate, 1)
        yield from map(resampler.resample_chunk, blocks)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def encode_wav(samples: np.ndarray, rate: int) -> bytes:
    buffer = io.BytesIO()
    soundfile.write(buffer, np.clip(samples, -1, 1), rate, format="WAV", subtype="PCM_16")
    return buffer.getvalue()


def _copied(file: IO[bytes], files: ExitStack) -> IO[bytes]:
    copy = spooled_file(files)
    shutil.copyfileobj(file, copy)
    return copy


def read_block(sound: soundfile.SoundFile, frames: int) -> np.ndarray:
    """The next (frames, channels) samples."""
    # numpy converts 16-bit samples to the same floats as libsndfile, several times faster.
    dtype, scale = ("int16", 2**-15) if sound.subtype == "PCM_16" else ("float32", 1)
    return sound.read(frames, dtype=dtype, always_2d=True) * np.float32(scale)


def _blocks(sound: soundfile.SoundFile, name: str) -> Iterator[np.ndarray]:
    try:
        while len(block := read_block(sound, _BLOCK_FRAMES)):
            yield block
    except soundfile.SoundFileError as error:
        raise UserError(f"{name}: the audio is truncated or damaged ({error})") from None


def _header(file: IO[bytes]) -> bytes:
    file.seek(0)
    header = file.read(_HEADER_BYTES)
    file.seek(0)
    return header


def _open_sound(file: IO[bytes], name: str, files: ExitStack) -> soundfile.SoundFile | None:
    """None if it is not for libsndfile."""
    header = _header(file)
    if not header:
        raise UserError(f"{name}: the file is empty")
    if _MP3_START.match(header):  # libsndfile guesses the length of some MP3 files, and silently stops there
        return None
    if match := _ZERO_LENGTH_WAV.match(header):  # it means "to the end", but libsndfile takes it literally
        file = _copied(file, files)
        file.seek(match.end() - 4)
        file.write(b"\xff" * 4)
        file.seek(0)
    try:
        sound = files.enter_context(soundfile.SoundFile(file, "r"))
    except soundfile.SoundFileError:
        if header.startswith(b"NIST_1A") and b"shorten" in header:
            raise UserError(f"{name}: compressed SPHERE. Read it through a pipe: sph2pipe -f wav FILE |") from None
        return None
    if _is_truncated(sound, header):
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


def _open_with_ffmpeg(file: IO[bytes], name: str, channel: Channel, files: ExitStack) -> AudioStream:
    import av  # slow to import, and needed only for MP3 and M4A

    @contextmanager
    def named_errors() -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, IndexError, OSError, ValueError):
            raise UserError(f"{name}: not readable as WAV, FLAC, Ogg, Opus, MP3, M4A or PCM SPHERE audio") from None

    def blocks() -> Iterator[np.ndarray]:
        to_float = av.AudioResampler(format="fltp")
        with named_errors():
            for frame in container.decode(track):
                yield from (converted.to_ndarray().T for converted in to_float.resample(frame))
        if stream.seconds < stated - _CODEC_PADDING_SECONDS:
            raise _truncated(name)

    # The format is named so that a playlist cannot make FFmpeg open other files or URLs.
    kind = "mp3" if _MP3_START.match(_header(file)) else "mp4"
    with named_errors():
        container = files.enter_context(av.open(file, "r", format=kind, metadata_errors="replace"))
        track = container.streams.audio[0]
        if not track.rate:
            raise ValueError
    # An MP3 file states its length only in the header that also gives it a start time.
    stated = float((track.duration or 0) * (track.time_base or 0)) if kind == "mp4" or track.start_time else 0
    stream = AudioStream(name, channel, track.rate, stated, blocks())
    return stream


def _check_length(seconds: float, name: str) -> None:
    if seconds > MAX_HOURS * 3600:
        raise UserError(f"{name}: the recording is longer than the limit of {MAX_HOURS} hours. Split it.")


def _truncated(name: str) -> UserError:
    return UserError(f"{name}: the audio is truncated. Copy the file again.")
