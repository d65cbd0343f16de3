"""The recordings that the arguments of `transcribe` name: files, folders and wav.scp tables."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from conformer_asr.base.errors import UserError
from conformer_asr.base.folders import walk_files
from conformer_asr.data.audio import AUDIO_SUFFIXES
from conformer_asr.data.datadir import read_clips, read_wav_scp
from conformer_asr.data.signals import Clip
from conformer_asr.data.wav_scp import WavEntry
from conformer_asr.runtime.formats import FORMATS

_TRANSCRIPT_SUFFIXES = tuple(one.suffix for one in FORMATS.values())
_SHOWN_SUFFIXES = 10


class Input(NamedTuple):
    """One recording."""

    name: str  # a relative path without a suffix, or an id; its output file is named after it
    place: str  # as the user knows it
    clips: list[tuple[str, Clip]]


class _File(WavEntry):
    """Never a command, whatever its name."""

    @property
    def is_pipe(self) -> bool:
        return False


def find_inputs(arguments: Sequence[str], problems: list[str]) -> list[Input]:
    """In the order given. What cannot be listed goes to `problems`."""
    found: list[Input | str] = []
    folders = set()
    for argument in arguments:
        try:
            if os.path.isdir(argument):
                found += _audio_files(argument)
                folders.add(os.path.abspath(argument))
            elif argument.lower().endswith(".scp"):
                found += _table_inputs(Path(argument), problems)
            else:
                found.append(argument)
        except UserError as error:
            problems.append(str(error))
        except OSError as error:
            problems.append(f"{error.filename}: {error.strerror}")
    folders |= {os.path.dirname(os.path.abspath(one)) for one in found if isinstance(one, str)}
    root = os.path.commonpath(folders or {"/"})
    return [_file_input(one, root) if isinstance(one, str) else one for one in found]


def _audio_files(folder: str) -> list[str]:
    files = list(walk_files(Path(folder)))
    if not (paths := [path for path in files if path.lower().endswith(AUDIO_SUFFIXES)]):
        raise UserError(f"{folder} has no {', '.join(AUDIO_SUFFIXES)} files. For a data directory, name its wav.scp.")
    if others := [path for path in files if not path.lower().endswith(AUDIO_SUFFIXES + _TRANSCRIPT_SUFFIXES)]:
        suffixes = ", ".join(sorted({Path(path).suffix.lower() or "none" for path in others})[:_SHOWN_SUFFIXES])
        print(
            f"Left out: {len(others)} files of {folder}, by their suffix ({suffixes}), such as {others[0]}. "
            "If any is audio, name it as an argument.",
            file=sys.stderr,
        )
    return paths


def _file_input(path: str, root: str) -> Input:
    name = os.path.splitext(os.path.abspath(path).removeprefix(root).lstrip("/"))[0]
    return Input(name, path, [(path, Clip(_File(path)))])


def _table_inputs(table: Path, problems: list[str]) -> Iterator[Input]:
    recordings: dict[str, list[tuple[str, Clip]]] = defaultdict(list)
    clips = read_clips(table.parent, problems) if table.name == "wav.scp" else read_wav_scp(table, problems)
    for key, clip in clips.items():
        recordings[clip.segment.recording if clip.segment else key].append((key, clip))
    if not recordings:
        raise UserError(f"{table} lists no audio, or the segments beside it are empty.")
    if any(clip.segment for clip in clips.values()) and (unused := read_wav_scp(table, []).keys() - recordings.keys()):
        print(f"Left out: {len(unused)} recordings of {table} without segments, such as {min(unused)}", file=sys.stderr)
    return (Input(name, f"{name} in {table}", clips) for name, clips in recordings.items())
