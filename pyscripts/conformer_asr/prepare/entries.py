"""What every kind of source is read into, on its way to a data directory."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from conformer_asr.data.signals import Clip, Segment, Signal
from conformer_asr.data.wav_scp import WavEntry

MAX_UNPAIRED_SHARE = 0.05
ONLY_SET = "."  # the name of a set that is written to the output folder itself


class Reading(NamedTuple):
    """How a source is read."""

    encoding: str = "utf-8"
    channel: str = ""  # a number, mix or each; for audio whose source does not say
    start_dir: str = "."  # where a wav.scp's relative paths are looked for first
    ctm: Path | None = None  # the times of its words


class Measurement(NamedTuple):
    seconds: float
    checksum: int
    rate: int = 0  # 0 for stored features
    feature_dim: int = 0
    channels: int = 1
    mixes_different_channels: bool = False
    peak: float = 1.0
    clipped_share: float = 0.0
    longest_silence: float = 0.0


@dataclass(slots=True)
class Entry:
    """An utterance. A name that the source does not give is empty until we choose one."""

    place: str  # where the source has it, for messages
    signal: Signal
    text: str
    id: str = ""
    speaker: str = ""
    recording: str = ""
    reading: Reading = field(default=Reading())
    measurement: Measurement = field(default=Measurement(0, 0))
    normalised: str = ""  # the text; set once the sources have been read


@dataclass
class Source:
    entries: list[Entry] = field(default_factory=list)
    unpaired: list[str] = field(default_factory=list)  # audio without text, and the reverse
    excluded: list[str] = field(default_factory=list)  # left out for other reasons
    problems: list[str] = field(default_factory=list)  # these stop the run
    hints: list[str] = field(default_factory=list)  # shown if there are problems

    def extend(self, other: "Source") -> None:
        for name, items in vars(other).items():
            getattr(self, name).extend(items)

    def check_pairing(self, title: object) -> None:
        count = len(self.unpaired)
        if not self.entries and not self.problems:
            self.problems += [f"{title}: no audio file has a transcript", *self.unpaired]
        elif count > MAX_UNPAIRED_SHARE * (len(self.entries) + count + len(self.problems)):
            self.problems.append(f"{title}: {count} utterances lack audio or text, more than {MAX_UNPAIRED_SHARE:.0%}")
            self.problems += self.unpaired


def file_clip(path: str, times: tuple[float, float] | None = None, channel: int | None = None) -> Clip:
    """Raises ValueError for a name that wav.scp would misread, or even run."""
    if path.endswith("|") or path != path.strip() or "\n" in path or "\r" in path or "\0" in path:
        raise ValueError(f"{path!r} cannot stand in wav.scp, because of a line break or its ending. Rename it")
    if path.encode(errors="replace").decode() != path:
        raise ValueError(f"the name {os.fsencode(path)!r} is not UTF-8. Rename it, with convmv for example")
    return Clip(WavEntry(path, channel=channel), Segment("", *times) if times else None)
