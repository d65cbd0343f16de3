"""Which files of a data directory are tables, what their keys name, and what their values look like."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from conformer_asr.base.errors import UserError
from conformer_asr.data.datadir import feature_links

UTTERANCE, RECORDING, SPEAKER = "utterance", "recording", "speaker"

_NAMES = {
    # utt2reco and reco2utt only restate segments, and would contradict it once ids change.
    UTTERANCE: r"text|segments|feats\.scp|vad\.scp|utt2(?!reco$)\w+",
    RECORDING: r"wav\.scp|reco2(?!utt$)\w+",
    SPEAKER: r"cmvn\.scp|spk2\w+",
}
_SECONDS = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?"
_SEGMENT = re.compile(rf"\S+ ({_SECONDS}) ({_SECONDS}|-1(?:\.0*)?)(?: \S+)?")


class Format(NamedTuple):
    accepts: Callable[[str], object]
    description: str

    def complaint(self, key: str, value: str) -> str:
        return f"'{key}' has '{value[:80]}'. Write {self.description}."


def _is_segment(value: str) -> bool:
    match = _SEGMENT.fullmatch(value)
    return match is not None and not 0 <= float(match[2]) <= float(match[1])


_DURATION = Format(re.compile(_SECONDS).fullmatch, "a number of seconds, such as 3.25")
_ARCHIVED = Format(bool, "a place in an archive, such as feats.ark:12")
FORMATS = {
    "utt2spk": Format(re.compile(r"\S+").fullmatch, "one speaker, with no space in the name"),
    "segments": Format(_is_segment, "'recording start end [channel]', in seconds, with the end after the start or -1"),
    "wav.scp": Format(re.compile("[^~]").match, "a path, with no ~ for the home folder, or 'command |'"),
    "utt2dur": _DURATION,
    "reco2dur": _DURATION,
    "utt2num_frames": Format(re.compile("[0-9]+").fullmatch, "a whole number"),
    "reco2file_and_channel": Format(re.compile(r"\S+ \S+").fullmatch, "a file's name and a channel, such as A"),
    "spk2gender": Format(re.compile("[mf]").fullmatch, "m or f"),
    "feats.scp": _ARCHIVED,
    "vad.scp": _ARCHIVED,
    "cmvn.scp": _ARCHIVED,
}


def key_kind(name: str) -> str | None:
    """What the keys of a table name, or None if the file is no table."""
    return next((kind for kind, pattern in _NAMES.items() if re.fullmatch(pattern, name)), None)


def holds_paths(name: str) -> bool:
    """Whether the spaces inside a value must stay as they are."""
    return name.endswith(".scp")


def table_names(data_dir: Path) -> list[str]:
    """Without the links to computed features."""
    if not data_dir.is_dir():
        raise UserError(f"{data_dir} is not a directory. Name one that holds tables such as wav.scp and text.")
    names = {path.name for path in data_dir.iterdir() if key_kind(path.name) and path.is_file()}
    return sorted(names - set(feature_links(data_dir)))


def linked_tables(data_dir: Path) -> list[str]:
    return [name for name in feature_links(data_dir) if key_kind(name) and (data_dir / name).is_file()]
