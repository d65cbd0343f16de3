"""utils/combine_data.sh"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.base.outputs import write_lines
from conformer_asr.base.textfile import iter_lines
from conformer_asr.data.datadir import marks_of
from conformer_asr.data.tables import iter_table, write_table
from conformer_asr.data.wav_scp import WavEntry
from conformer_asr.tools.fix import DROPPED_FILE, Repair
from conformer_asr.tools.layout import key_kind, linked_tables, table_names
from conformer_asr.tools.reading import group_by_speaker, read_entries, read_speakers, tidy
from conformer_asr.tools.source import Source
from conformer_asr.tools.writing import new_tables, write_marks, write_spk2utt

_IMPLIED = ("utt2spk", "segments", "utt2uniq")  # a source that lacks one of these still has its values


def combine(destination: Path, sources: Sequence[Path], extra_files: Sequence[str], *, skip_fix: bool) -> None:
    names = _shared_names(sources, extra_files)
    with new_tables(destination, sources) as folder:
        for name in names:
            (_merge_table if key_kind(name) else _merge_lines)(name, sources, folder)
        if skip_fix:
            speaker_of = read_speakers(folder)
            write_spk2utt(folder, group_by_speaker(speaker_of, speaker_of))
            summary = f"{len(speaker_of)} utterances"
        else:
            repair = Repair(Source(folder), folder)
            summary = repair.summary(destination / DROPPED_FILE)
            if repair.dropped:
                write_lines(folder / DROPPED_FILE, repair.listing())
        write_marks(folder, [mark for source in sources for mark in marks_of(source)])
    print(f"{destination}: {summary}")
    if any(map(linked_tables, sources)):
        print(f"Computed features stay with their directories. Run steps/make_fbank.sh on {destination}.")


def _shared_names(sources: Sequence[Path], extra_files: Sequence[str]) -> list[str]:
    held = {source: set(table_names(source)) for source in sources}
    for name in extra_files:
        if Path(name).name != name or not any((source / name).is_file() for source in sources):
            raise UserError(f"--extra-files: no source has a file called '{name}'. Give names without a folder.")
        for source in sources:
            if not key_kind(name) and (source / name).is_file():
                held[source].add(name)
    shared = ["utt2spk"]
    for name in sorted(set().union(*held.values()) - {"utt2spk", "spk2utt"}):
        lacking = [str(source) for source in sources if name not in held[source]]
        if not lacking or name in _IMPLIED:
            shared.append(name)
            continue
        if name == "reco2file_and_channel":
            for source in sources:
                if {name, "wav.scp"} <= held[source] and _chooses_channels(source):
                    raise UserError(
                        f"{source / name} chooses channels, which would be mixed. Give {lacking[0]} one too."
                    )
        print(f"Left out {name}, which is not in {', '.join(lacking)}")
    audio = {"wav.scp", "feats.scp"}
    if not audio & set(shared) and any(audio & names for names in held.values()):
        raise UserError("The result would have no audio or features. Give all sources a wav.scp, or all a feats.scp.")
    return shared


def _chooses_channels(source: Path) -> bool:
    """A pipe chooses its own channel, and the first may be a file's only one."""
    files = {key for _, key, value in iter_table(source / "wav.scp") if not WavEntry.parse(value).is_pipe}
    sides = read_entries(source / "reco2file_and_channel")
    return any(key in files and value.split()[1] not in ("A", "1") for key, value in sides.items())


def _merge_table(name: str, sources: Sequence[Path], folder: Path) -> None:
    """An id may be in several sources only with one value."""
    merged: dict[str, str] = {}
    conflicts = set()
    for source in sources:
        for key, value in _entries(source, name).items():
            if (first := merged.setdefault(key, value)) != value and tidy(name, first) != tidy(name, value):
                conflicts.add(key)
    if not conflicts:
        write_table(folder / name, merged)
    elif name == "cmvn.scp":
        print("Left out cmvn.scp, as the sources have different statistics for one speaker")
    else:
        places = _places(name, sources, conflicts)
        problems = [f"'{key}' is in {' and '.join(places[key])}" for key in sorted(conflicts)]
        raise_problems(f"The sources give one id different values in {name}. Rename it in one of them:", problems)


def _places(name: str, sources: Sequence[Path], keys: set[str]) -> dict[str, list[str]]:
    places: dict[str, list[str]] = {key: [] for key in keys}
    for source in sources:
        if (source / name).is_file():
            found = {key: f"{source / name}:{number}" for number, key, _ in iter_table(source / name) if key in keys}
        else:
            found = dict.fromkeys(_entries(source, name).keys() & keys, str(source))
        for key, place in found.items():
            places[key].append(place)
    return places


def _entries(source: Path, name: str) -> Mapping[str, str]:
    if name == "utt2spk":
        return read_speakers(source)
    if (source / name).is_file():
        return read_entries(source / name)
    return {key: f"{key} 0 -1" if name == "segments" else key for key in read_speakers(source)}


def _merge_lines(name: str, sources: Sequence[Path], folder: Path) -> None:
    """An extra file, such as a CTM, may have many lines for a key. They keep their order."""
    lines = [line for source in sources for _, line in iter_lines(source / name)]
    write_lines(folder / name, sorted(lines, key=lambda line: line.split(None, 1)[0]))
