"""Kaldi data directories."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.base.outputs import MISSING, content_digest, move_aside, read_json, write_json, write_lines
from conformer_asr.data.matrices import StoredMatrix
from conformer_asr.data.signals import TO_THE_END, Clip, Segment, Signal, signals_digest
from conformer_asr.data.tables import read_table
from conformer_asr.data.wav_scp import WavEntry

# Empty files. Reports label the scores of a directory that has one.
SYNTHETIC_MARK, SPEAKER_DEPENDENT_MARK = MARKS = ("synthetic", "speaker_dependent")
FEATURE_LINKS = ("feats.scp", "utt2num_frames", "cmvn.ark")  # into DATA_DIR/feats/
SIGNAL_TABLES = ("wav.scp", "segments", "reco2file_and_channel", "feats.scp")  # all that features follow from
_SIDES = {letter: number for number, letter in enumerate(ascii_uppercase)} | {"1": 0, "2": 1}


class Utterance(NamedTuple):
    id: str
    speaker: str
    text: str
    signal: Signal
    seconds: float


def channel_letter(channel: int) -> str:
    """As reco2file_and_channel and CTM files name it."""
    return ascii_uppercase[channel % len(ascii_uppercase)]


def has_features_only(data_dir: Path) -> bool:
    return not (data_dir / "wav.scp").exists() and (data_dir / "feats.scp").exists()


def marks_of(data_dir: Path) -> list[str]:
    return [mark for mark in MARKS if (data_dir / mark).exists()]


def feature_links(data_dir: Path) -> list[str]:
    """The links that steps/make_fbank.sh left, into a store that only it may change."""
    store = (data_dir / "feats").resolve()
    links = [data_dir / name for name in FEATURE_LINKS]
    return [link.name for link in links if link.is_symlink() and link.resolve().is_relative_to(store)]


def unlink_features(data_dir: Path) -> None:
    """The store itself stays, for steps/make_fbank.sh to judge."""
    for name in feature_links(data_dir):
        (data_dir / name).unlink()


def table_paths(data_dir: Path) -> list[Path]:
    """The tables that define a prepared directory, whether or not the needed ones are there."""
    names = ["feats.scp" if has_features_only(data_dir) else "wav.scp", "text", "utt2spk", "spk2utt", "utt2dur"]
    names += [name for name in ("segments", "reco2file_and_channel") if (data_dir / name).exists()]
    return [data_dir / name for name in names]


def read_signals(data_dir: Path) -> dict[str, Signal]:
    """In the order of their ids."""
    signals: Mapping[str, Signal]
    if has_features_only(data_dir):
        signals = {key: StoredMatrix(place) for key, place in read_table(data_dir / "feats.scp").items()}
    else:
        problems: list[str] = []
        signals = read_clips(data_dir, problems)
        raise_problems(f"{data_dir} has problems:", problems)
    if not signals:
        raise UserError(f"{table_paths(data_dir)[0]} lists no audio.")
    return {key: signals[key] for key in sorted(signals)}


def data_digest(data_dir: Path) -> str:
    """Changes when what the utterances sound like may have."""
    return signals_digest(read_signals(data_dir))


def read_wav_scp(path: Path, problems: list[str], encoding: str | None = None) -> dict[str, Clip]:
    return {key: Clip(WavEntry.parse(value)) for key, value in read_table(path, encoding, problems).items()}


def read_clips(data_dir: Path, problems: list[str], encoding: str | None = None) -> dict[str, Clip]:
    """Joins wav.scp, reco2file_and_channel and segments. An utterance that is at fault goes to `problems`."""
    clips = read_wav_scp(data_dir / "wav.scp", problems, encoding)
    sides = data_dir / "reco2file_and_channel"
    for key, value in read_table(sides, encoding, problems).items() if sides.exists() else ():
        fields = value.split()
        if len(fields) != 2 or fields[1].upper() not in _SIDES:
            problems.append(f"{sides}: '{key} {value}' is not 'recording file A' or 'recording file B'")
        elif key in clips:
            clips[key] = Clip(_on_channel(clips[key].wav, _SIDES[fields[1].upper()]), None, " ".join(fields))
    path = data_dir / "segments"
    if not path.exists():
        return clips
    segments = {}
    for key, value in read_table(path, encoding, problems).items():
        try:
            segment, channel = parse_segment(value)
            wav, _, file_and_channel = clips[segment.recording]
            segments[key] = Clip(_on_channel(wav, channel), segment, file_and_channel)
        except KeyError as error:
            problems.append(f"{path}: {key} is in recording {error}, which wav.scp lacks")
        except ValueError as error:
            problems.append(f"{path}: {key}: {error}")
    return segments


def parse_segment(value: str) -> tuple[Segment, int | None]:
    """A value of `segments`, and the channel that may end it."""
    try:
        recording, start, end, *rest = value.split()
        (channel,) = map(int, rest) if rest else (None,)
        segment = Segment(recording, float(start), float(end))
    except ValueError:
        raise ValueError(f"'{value}' is not 'recording start end', with times such as 1.25") from None
    check_times(segment.start, segment.end)
    if channel is not None and channel < 0:
        raise ValueError("channels are counted from 0")
    return segment, channel


def check_times(start: float, end: float) -> None:
    if not (0 <= start < math.inf and (start < end < math.inf or end == TO_THE_END)):
        raise ValueError(f"a segment cannot run from {start:g} to {end:g} s")


def read_durations(data_dir: Path) -> dict[str, float]:
    try:
        return {key: float(value) for key, value in read_table(data_dir / "utt2dur").items()}
    except ValueError as error:
        raise UserError(f"{data_dir / 'utt2dur'}: {error}. Each line is an id and a number of seconds.") from None


def write_utterances(data_dir: Path, utterances: Sequence[Utterance], marks: Iterable[str] = ()) -> None:
    """Either all have segments or none, and likewise audio and a file_and_channel."""
    ordered = sorted(utterances, key=lambda utterance: utterance.id)
    by_speaker = defaultdict(list)
    for utterance in ordered:
        by_speaker[utterance.speaker].append(utterance.id)
    tables: dict[str, Iterable[str]] = {
        "text": (f"{one.id} {one.text}".rstrip() for one in ordered),
        "utt2spk": (f"{one.id} {one.speaker}" for one in ordered),
        "spk2utt": (" ".join([speaker, *by_speaker[speaker]]) for speaker in sorted(by_speaker)),
        "utt2dur": (f"{one.id} {one.seconds:.4f}" for one in ordered),
    }
    replace_tables(data_dir, tables | dict(_signal_tables(ordered)) | dict.fromkeys(marks, ()))


def replace_tables(data_dir: Path, tables: Mapping[str, Iterable[str]]) -> None:
    """Replaces the tables one by one, so that features in the directory survive. Edited tables are backed up."""
    record = data_dir / ".written.json"
    written = read_json(record)
    links = feature_links(data_dir)
    before = _signal_digests(data_dir)
    for name in dict.fromkeys([*tables, *written, *SIGNAL_TABLES, *MARKS]):
        path = data_dir / name
        if name in links:
            continue
        if path.exists() and name not in MARKS and content_digest(path) != written.get(name):
            move_aside(path)
        elif name not in tables:
            path.unlink(missing_ok=True)
    for name, lines in tables.items():
        write_lines(data_dir / name, lines)
    write_json(record, {name: content_digest(data_dir / name) for name in tables})
    if _signal_digests(data_dir) != before:
        unlink_features(data_dir)
        if (data_dir / "cmvn.ark").exists():
            move_aside(data_dir / "cmvn.ark")


def _signal_digests(data_dir: Path) -> dict[str, str]:
    links = feature_links(data_dir)
    return {name: MISSING if name in links else content_digest(data_dir / name) for name in SIGNAL_TABLES}


def _on_channel(wav: WavEntry, channel: int | None) -> WavEntry:
    return wav._replace(channel=channel) if wav.channel is None else wav


def _signal_tables(ordered: Sequence[Utterance]) -> Iterator[tuple[str, Iterable[str]]]:
    clips = {one.id: one.signal for one in ordered if isinstance(one.signal, Clip)}
    if not clips:
        yield "feats.scp", (f"{one.id} {one.signal}" for one in ordered)
        return
    first = next(iter(clips.values()))
    recordings = {clip.segment.recording if clip.segment else key: clip for key, clip in clips.items()}
    yield "wav.scp", (f"{key} {recordings[key].wav}" for key in sorted(recordings))
    if first.file_and_channel:
        yield "reco2file_and_channel", (f"{key} {recordings[key].file_and_channel}" for key in sorted(recordings))
    if first.segment:
        segments = ((key, clip.segment) for key, clip in clips.items() if clip.segment)
        yield "segments", (f"{key} {name} {round(start, 6)} {round(end, 6)}" for key, (name, start, end) in segments)
