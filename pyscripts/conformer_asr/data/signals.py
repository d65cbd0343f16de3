"""What an utterance sounds like: a clip of a recording, or features whose audio is gone."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import long_digest, stat_digest
from conformer_asr.data.audio import Audio, Recording
from conformer_asr.data.matrices import StoredMatrix
from conformer_asr.data.wav_scp import WavEntry

TO_THE_END = -1.0
MAX_OVERRUN_SECONDS = 0.5


class Segment(NamedTuple):
    recording: str
    start: float
    end: float


class Clip(NamedTuple):
    wav: WavEntry
    segment: Segment | None = None
    file_and_channel: str = ""  # its recording's value in reco2file_and_channel

    def files(self) -> list[str]:
        return self.wav.files()

    def cut_from(self, recording: Recording) -> Audio:
        samples, rate = audio = recording.audio
        self.check(audio.seconds, recording.channels_differ)
        return Audio(samples[slice(*self.bounds(rate))], rate)

    def bounds(self, rate: int) -> tuple[int, int]:
        """In samples of the source. The end may lie beyond its last."""
        _, start, end = self.segment or ("", 0, TO_THE_END)
        first, last = (round(time * self.wav.speed * rate) for time in (start, end))
        return first, sys.maxsize if end == TO_THE_END else last

    def check(self, source_seconds: float, channels_differ: bool) -> None:
        if (segment := self.segment) is None:
            return
        if channels_differ and self.wav.channel is None:
            raise UserError(
                f"{self.wav.source} has segments, and its channels differ, as in a call. Say which each is on, in "
                "reco2file_and_channel or a manifest's channel column, or give --channel 0, 1, mix or each."
            )
        length = source_seconds / self.wav.speed  # the times are those of the perturbed recording
        if segment.start >= length > 0 or segment.end > length + MAX_OVERRUN_SECONDS + 1e-6:
            raise UserError(
                f"the segment from {segment.start:g} to {segment.end:g} s runs past the end of {self.wav.source}, "
                f"at {length:.2f} s. Correct its times, which are in seconds."
            )


Signal = Clip | StoredMatrix
Group = list[tuple[str, Signal]]


class Loaded(NamedTuple):
    id: str
    signal: Signal
    content: Audio | np.ndarray  # audio at its original speed, or features

    @property
    def speed(self) -> float:
        return self.signal.wav.speed if isinstance(self.signal, Clip) else 1.0

    def seconds(self, config: FbankConfig) -> float:
        if isinstance(self.content, Audio):
            return self.content.seconds / self.speed
        return len(self.content) / config.frames_per_second


def group_by_recording(signals: Iterable[tuple[str, Signal]]) -> list[Group]:
    """All segments and speeds of a recording's channel form one group, so that it is decoded once."""
    groups: dict[object, Group] = defaultdict(list)
    for key, signal in signals:
        groups[(signal.wav.source, signal.wav.channel) if isinstance(signal, Clip) else key].append((key, signal))
    return list(groups.values())


def load_groups(groups: Iterable[Group]) -> Iterator[Loaded]:
    for group in groups:
        recording = None
        for key, signal in group:
            try:
                if isinstance(signal, StoredMatrix):
                    yield Loaded(key, signal, signal.read())
                else:
                    recording = recording or signal.wav.read()
                    yield Loaded(key, signal, signal.cut_from(recording))
            except UserError as error:
                raise UserError(f"utterance {key}: {error}") from None


def clip_details(clip: Clip) -> list[object]:
    """What, beside its file and its speed, decides the samples of a clip."""
    return [*([] if clip.wav.channel is None else [clip.wav.channel]), *(clip.segment[1:] if clip.segment else [])]


def signals_digest(signals: Mapping[str, Signal]) -> str:
    """Changes when an entry does, or a file that one reads. `signals` is in the order of its ids."""
    entries = (
        (key, [*one.wav[:2], *clip_details(one)] if isinstance(one, Clip) else one) for key, one in signals.items()
    )
    files = dict.fromkeys(path for signal in signals.values() for path in signal.files())
    return long_digest(entries, stat_digest(files))
