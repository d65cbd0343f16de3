"""Reads tables in any order and spacing, and refuses what is ambiguous in them."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.data.tables import iter_table
from conformer_asr.tools.layout import FORMATS, holds_paths, table_names


def tidy(name: str, value: str) -> str:
    return value.rstrip() if holds_paths(name) else " ".join(value.split())


def read_entries(path: Path) -> dict[str, str]:
    """A line that is merely repeated counts once."""
    table: dict[str, str] = {}
    problems, repeated = [], set()
    form = FORMATS.get(path.name)
    for number, key, value in iter_table(path):
        if form and not form.accepts(value):
            value = tidy(path.name, value)
            if not form.accepts(value):
                problems.append(f"{path}:{number}: {form.complaint(key, value)}")
        if table.setdefault(key, value) != value:
            repeated.add(key)
    problems += [f"{path}:{number}: {text}" for number, text, differs in repeats(path, repeated) if differs]
    raise_problems(f"{path} has lines that only you can mend:", problems)
    return table


def repeats(path: Path, keys: Collection[str]) -> Iterator[tuple[int, str, bool]]:
    """For each later line of these keys: its number, a description, and whether its value differs from the first."""
    first: dict[str, tuple[int, str]] = {}
    for number, key, value in iter_table(path) if keys else ():
        if key in keys:
            value = tidy(path.name, value)
            first_number, first_value = first.setdefault(key, (number, value))
            if value != first_value:
                yield number, f"'{key}' has different values on lines {first_number} and {number}. Keep one.", True
            elif number != first_number:
                yield number, f"repeats line {first_number}.", False


def read_speakers(data_dir: Path) -> dict[str, str]:
    """Each utterance's speaker, in order: from utt2spk, or else spk2utt. Failing both, it is its own speaker."""
    names = table_names(data_dir)
    if "utt2spk" in names:
        speaker_of = read_entries(data_dir / "utt2spk")
    elif "spk2utt" in names:
        speaker_of = _invert(data_dir / "spk2utt")
    elif listing := [name for name in ("segments", "wav.scp", "feats.scp", "text") if name in names]:
        speaker_of = {key: key for _, key, _ in iter_table(data_dir / listing[0])}
    else:
        raise UserError(f"{data_dir} is not a data directory: it has no utt2spk, wav.scp, feats.scp or text.")
    if not speaker_of:
        raise UserError(f"{data_dir} lists no utterances. Fill its utt2spk, or delete that file if it is empty.")
    return {key: sys.intern(speaker_of[key]) for key in sorted(speaker_of)}


def _invert(spk2utt: Path) -> dict[str, str]:
    speaker_of: dict[str, str] = {}
    problems = [
        f"{spk2utt}:{number}: '{key}' belongs to both '{speaker_of[key]}' and '{speaker}'"
        for number, speaker, keys in iter_table(spk2utt)
        for key in keys.split()
        if speaker_of.setdefault(key, speaker) != speaker
    ]
    raise_problems("Give each utterance one speaker:", problems)
    return speaker_of


def read_recordings(data_dir: Path) -> dict[str, str] | None:
    """Each utterance's recording, or None where each is a recording of its own."""
    if not (data_dir / "segments").is_file():
        return None
    return {key: sys.intern(value.split()[0]) for key, value in read_entries(data_dir / "segments").items()}


def group_by_speaker(utterances: Iterable[str], speaker_of: Mapping[str, str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key in utterances:
        groups[speaker_of[key]].append(key)
    return dict(sorted(groups.items()))
