"""utils/fix_data_dir.sh"""

import filecmp
import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.base.outputs import atomic_path, move_aside, write_lines
from conformer_asr.data.datadir import unlink_features
from conformer_asr.data.tables import iter_table
from conformer_asr.tools.layout import UTTERANCE, key_kind, linked_tables
from conformer_asr.tools.reading import group_by_speaker, read_entries, tidy
from conformer_asr.tools.source import Source
from conformer_asr.tools.writing import built_lines, scratch_for, write_entries, write_spk2utt

DROPPED_FILE = "dropped.txt"


class Repair:
    """Writes the tables of `source` into `folder`, tidy, and with only the utterances that are in all of them."""

    def __init__(self, source: Source, folder: Path) -> None:
        self._source = source
        self.dropped: dict[tuple[str, str], str] = {}  # why each kind and id went
        self.kept = self._complete_utterances()
        if not self.kept:
            reasons = [f"{count} are {reason}" for reason, count in Counter(self.dropped.values()).items()]
            raise_problems("No utterance is in all the tables. Make their ids agree, or move a table away:", reasons)
        for name in source.names:
            self._rewrite(name, folder)
        write_entries(folder / "utt2spk", ((key, source.speaker_of[key]) for key in self.kept))
        write_spk2utt(folder, group_by_speaker(self.kept, source.speaker_of))

    def listing(self) -> Iterable[str]:
        return (f"{key} {kind} {reason}" for (kind, key), reason in sorted(self.dropped.items()))

    def summary(self, listed_in: Path) -> str:
        counts = Counter((kind, reason) for (kind, _), reason in self.dropped.items())
        lines = [f"  dropped {count} {kind}{'s' * (count > 1)} {reason}" for (kind, reason), count in counts.items()]
        ending = [f"They are listed in {listed_in}"] if lines else []
        return "\n".join([f"kept {len(self.kept)} utterances", *lines, *ending])

    def _complete_utterances(self) -> list[str]:
        source, kept, errors = self._source, self._source.utterances, []
        for name in sorted(source.names, key=lambda name: name != "segments"):  # it leads to the recordings
            try:
                present = set(read_entries(source.path / name))
            except UserError as error:
                errors.append(str(error))
                continue
            owner_of, reason = source.owners(name), f"not in {name}"
            lacking = {key for key in kept if (owner_of.get(key) if owner_of else key) not in present}
            self.dropped |= {(UTTERANCE, key): reason for key in lacking}
            kept = [key for key in kept if key not in lacking]
        if errors:
            raise UserError("\n".join(errors))
        return kept

    def _rewrite(self, name: str, folder: Path) -> None:
        source = self._source
        table = read_entries(source.path / name)
        write_entries(folder / name, ((key, tidy(name, table.pop(key))) for key in source.keys(name, self.kept)))
        kind = key_kind(name) if source.owners(name) else None
        for key in table:
            self.dropped.setdefault((kind or UTTERANCE, key), "with no utterance" if kind else "not in utt2spk")


def fix(data_dir: Path) -> None:
    backups = data_dir / ".backup"
    source = Source(data_dir)
    with scratch_for(backups) as folder:
        repair = Repair(source, folder)
        changed = [new for new in sorted(folder.iterdir()) if not _same(new, data_dir / new.name)]
        for new in changed:
            if (data_dir / new.name).exists():
                with atomic_path(_vacated(backups / new.name)) as copy:
                    shutil.copyfile(data_dir / new.name, copy)
        if repair.dropped:
            write_lines(_vacated(backups / DROPPED_FILE), repair.listing())
        for new in changed:
            write_lines(data_dir / new.name, built_lines(new))
    print(f"{data_dir}: {repair.summary(backups / DROPPED_FILE)}")
    if changed:
        print(f"Wrote {', '.join(new.name for new in changed)}. What they replace is in {backups}")
    if any([key for _, key, _ in iter_table(data_dir / name)] != repair.kept for name in linked_tables(data_dir)):
        unlink_features(data_dir)
        print(f"The features were of other utterances. Run steps/make_fbank.sh on {data_dir} again.")


def _same(new: Path, old: Path) -> bool:
    return old.exists() and filecmp.cmp(new, old, shallow=False)


def _vacated(path: Path) -> Path:
    if path.exists():
        move_aside(path)
    return path
