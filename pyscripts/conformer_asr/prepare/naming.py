"""Names the utterances, recordings and speakers that a source leaves unnamed, whatever the order of its lines."""

import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from conformer_asr.base.outputs import digest
from conformer_asr.data.datadir import channel_letter
from conformer_asr.data.signals import Clip
from conformer_asr.prepare.entries import Entry, Source

_ENOUGH_SPEAKERS = 3  # one for each set
_NOT_SPEAKERS = ("audio", "audios", "clips", "data", "flac", "mp3", "recordings", "wav", "wavs", "train", "dev", "test")


def name_entries(source: Source) -> None:
    files = _file_entries(source)
    paths = {clip.wav.source for _, clip in files}
    names = _recording_names(_relative_parts(paths, _common_folder(paths)))
    for entry, clip in files:
        entry.recording = entry.recording or names[clip.wav.source]
        entry.id = _key(entry.id) or _utterance_name(entry.recording, clip)
    first: dict[str, Entry] = {}
    for entry in source.entries:
        entry.speaker = _key(entry.speaker)
        if (other := first.setdefault(entry.id, entry)) is not entry:
            source.problems.append(f"{other.place} and {entry.place} are both utterance {entry.id}. Keep one")
    source.entries = [first[key] for key in sorted(first)]


def name_speakers(source: Source, root: str) -> list[str]:
    """After their folders, if the source names none. Returns those names. `root` is the source's own folder."""
    if any(entry.speaker for entry in source.entries):
        return []
    files = _file_entries(source)
    paths = {clip.wav.source for _, clip in files}
    common = _common_folder(paths)
    speakers = _speaker_folders(_relative_parts(paths, root if Path(common).is_relative_to(root) else common))
    names = sorted(set(speakers.values()))
    if len(names) == 1 and names[0].lower() in _NOT_SPEAKERS:
        return []
    for entry, clip in files:
        entry.speaker = speakers.get(clip.wav.source, "")
    return names


def _file_entries(source: Source) -> list[tuple[Entry, Clip]]:
    return [(one, one.signal) for one in source.entries if isinstance(one.signal, Clip) and not one.signal.wav.is_pipe]


def _common_folder(paths: Collection[str]) -> str:
    return os.path.commonpath({os.path.dirname(path) for path in paths} or {"/"})


def _key(name: str) -> str:
    """A table's key has no spaces."""
    return "_".join(name.encode(errors="replace").decode().split())


def _relative_parts(paths: Collection[str], root: str) -> dict[str, list[str]]:
    """The folders below `root`, and then the file's name without its suffix."""
    return {path: os.path.splitext(path)[0].removeprefix(root).strip("/").split("/") for path in paths}


def _recording_names(parts: dict[str, list[str]]) -> dict[str, str]:
    names = {path: _key(steps[-1]) for path, steps in parts.items()}
    if len(set(names.values())) < len(names):
        names = {path: _key("-".join(steps)) for path, steps in parts.items()}
    uses = Counter(names.values())
    return {
        path: name if name and uses[name] == 1 else f"{name}-{digest([parts[path], os.path.basename(path)])[:6]}"
        for path, name in names.items()
    }


def _utterance_name(recording: str, clip: Clip) -> str:
    side = [channel_letter(clip.wav.channel)] if isinstance(clip.wav.channel, int) else []
    times = [f"{round(100 * time):07d}" if time >= 0 else "end" for time in clip.segment[1:]] if clip.segment else []
    return "-".join([recording, *side, *times])


def _speaker_folders(parts: dict[str, list[str]]) -> dict[str, str]:
    """The highest level that has enough folders: a lower one may be a speaker's chapters or sessions."""
    folders: dict[str, tuple[str, ...]] = {}
    for depth in range(1, max(map(len, parts.values()), default=0)):
        folders = {path: tuple(steps[:-1][:depth]) for path, steps in parts.items() if len(steps) > 1}
        if len(set(folders.values())) >= _ENOUGH_SPEAKERS:
            break
    distinct = set(folders.values())
    last_names_differ = len({folder[-1] for folder in distinct}) == len(distinct)
    return {path: folder[-1] if last_names_differ else "-".join(folder) for path, folder in folders.items()}
