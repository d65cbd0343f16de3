"""A data directory from which others are derived. Its ids are in memory, and its tables are read on demand."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from conformer_asr.base.errors import raise_problems
from conformer_asr.data.datadir import marks_of
from conformer_asr.tools.layout import RECORDING, SPEAKER, UTTERANCE, key_kind, table_names
from conformer_asr.tools.reading import group_by_speaker, read_entries, read_recordings, read_speakers
from conformer_asr.tools.writing import write_entries, write_marks, write_spk2utt


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.names = [name for name in table_names(path) if name not in ("utt2spk", "spk2utt")]
        self.speaker_of = read_speakers(path)
        self.utterances = list(self.speaker_of)
        self.recording_of = read_recordings(path)

    def owners(self, name: str) -> Mapping[str, str] | None:
        """Each utterance's key in table `name`, or None if that is its own id."""
        return {SPEAKER: self.speaker_of, RECORDING: self.recording_of}.get(key_kind(name) or UTTERANCE)

    def keys(self, name: str, utterances: Sequence[str]) -> Sequence[str]:
        """The keys that table `name` needs for these utterances, in order if they are."""
        owner_of = self.owners(name)
        if owner_of is None:
            return utterances
        return sorted({owner_of[key] for key in utterances if key in owner_of})

    def read(self, name: str) -> dict[str, str]:
        """Refuses a table that disagrees with the utterances, as some of them would be lost unseen."""
        table = read_entries(self.path / name)
        needed = self.keys(name, self.utterances)
        if list(table) == needed:  # the usual case, and much quicker than looking each key up
            return table
        problems = [f"'{key}' is missing from {name}" for key in needed if key not in table]
        if needed is self.utterances and (problems or len(table) > len(needed)):
            problems += [f"'{key}' is in {name} but not in utt2spk" for key in table if key not in self.speaker_of]
        raise_problems(f"The tables of {self.path} disagree. Complete them, or run utils/fix_data_dir.sh:", problems)
        return table

    def write_parts(self, parts: Mapping[Path, Sequence[str]], names: Collection[str]) -> None:
        """Gives each folder the tables of its utterances, which are in order. Each table is read once."""
        for name in names:
            table = self.read(name)
            for folder, utterances in parts.items():
                write_entries(folder / name, _entries(table, self.keys(name, utterances)))
            table.clear()  # before the next is read
        for folder, utterances in parts.items():
            write_entries(folder / "utt2spk", _entries(self.speaker_of, utterances))
            write_spk2utt(folder, group_by_speaker(utterances, self.speaker_of))
            write_marks(folder, marks_of(self.path))


def _entries(table: Mapping[str, str], keys: Sequence[str]) -> Iterator[tuple[str, str]]:
    return zip(keys, map(table.__getitem__, keys), strict=True)
