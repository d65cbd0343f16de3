"""Transcribes the utterances of a recording, in bounded memory. The recipe and `transcribe` both come here."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from conformer_asr.base.errors import UserError
from conformer_asr.data.audio import AudioStream
from conformer_asr.data.datadir import channel_letter
from conformer_asr.data.reel import Reel
from conformer_asr.data.signals import Clip
from conformer_asr.runtime.recognizer import Recognizer
from conformer_asr.runtime.transcript import Transcript


class Result(NamedTuple):
    id: str
    recording: str  # this and the channel are as a CTM file names them
    channel: str
    start: float
    end: float
    transcript: Transcript


class Pass(NamedTuple):
    """What one reading of a recording gave."""

    results: list[Result]  # in order of time
    channels: int
    busy_seconds: float  # for all but reading the audio


def transcribe_clips(
    recognizer: Recognizer,
    clips: Sequence[tuple[str, Clip]],
    nbest: int,
    words: bool,
    progress: Callable[[float], None] = lambda share: None,
) -> Pass:
    """All of the `clips` are of one channel of one recording. `progress` hears what share of it has been read."""
    key, wav = clips[0][0], clips[0][1].wav
    try:
        with ExitStack() as files:
            stream = wav.open(files)
            started, transcripts = time.perf_counter(), []
            reel = Reel(_reported(stream, progress))
            clips = sorted(clips, key=lambda one: one[1].bounds(stream.rate))
            next_starts = [*(clip.bounds(stream.rate)[0] for _, clip in clips[1:]), sys.maxsize]
            for (_, clip), next_start in zip(clips, next_starts, strict=True):
                samples = reel.part(*clip.bounds(stream.rate), next_start)
                features = recognizer.fbank.of_blocks(samples, stream.rate * clip.wav.speed)
                transcripts.append(recognizer.transcript(features, nbest, words, _start(clip)))
            for _ in stream:  # only its end shows whether it is whole
                pass
            busy_seconds = time.perf_counter() - started - stream.reading_seconds
        results = []
        for (key, clip), transcript in zip(clips, transcripts, strict=True):
            clip.check(stream.seconds, stream.channels_differ)
            end = min(clip.bounds(stream.rate)[1], stream.frames) / stream.rate / clip.wav.speed
            results.append(Result(key, *ctm_names(key, clip), _start(clip), end, transcript))
    except UserError as error:
        raise error if key == wav.source else UserError(f"utterance {key}: {error}") from None
    return Pass(results, stream.channels, busy_seconds)


def ctm_names(key: str, clip: Clip) -> tuple[str, str]:
    """Of the recording and the channel."""
    if clip.file_and_channel:
        recording, _, channel = clip.file_and_channel.partition(" ")
        return recording, channel
    number = clip.wav.channel if isinstance(clip.wav.channel, int) else 0
    return clip.segment.recording if clip.segment else key, channel_letter(number)


def _start(clip: Clip) -> float:
    return clip.segment.start if clip.segment else 0.0


def _reported(stream: AudioStream, progress: Callable[[float], None]) -> Iterator[np.ndarray]:
    for block in stream:
        yield block
        if stream.stated_seconds:
            progress(min(1, stream.seconds / stream.stated_seconds))
