"""Stage 0: from sources that have been read to validated data directories."""

from collections.abc import Callable, Sequence
from itertools import filterfalse
from pathlib import Path

from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.base.outputs import write_lines
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.data.datadir import SPEAKER_DEPENDENT_MARK, write_utterances
from conformer_asr.data.signals import Clip
from conformer_asr.prepare.entries import ONLY_SET, Entry, Source
from conformer_asr.prepare.facts import write_facts
from conformer_asr.prepare.holdout import hold_out, original_name
from conformer_asr.prepare.measure import measure_entries
from conformer_asr.prepare.report import REPORT_FILE, write_report
from conformer_asr.prepare.tables import as_utterances
from conformer_asr.prepare.timed_text import Cutter
from conformer_asr.text.normalise import normalise

MAX_SECONDS = TrainConfig.model_fields["max_utterance_seconds"].default
PROBLEMS_FILE, EXCLUDED_FILE, TOO_LONG_FILE = "problems.txt", "excluded.txt", "too_long.txt"


class Preparation:
    """Each step adds to `problems`, and nothing is written while there are any."""

    def __init__(self, sets: dict[str, Source], folder: Path, threads: int) -> None:
        self.sets, self.folder, self.threads = sets, folder, threads
        self.problems = [problem for source in sets.values() for problem in source.problems]
        self.marks: dict[str, list[str]] = {name: [] for name in sets}
        self._cutter = Cutter()
        for source in sets.values():
            for entry in source.entries:
                entry.normalised = normalise(entry.text)

    def drop_perturbed_copies(self, name: str) -> None:
        """Stage 1 makes its own for training, unless there is no audio."""
        ids = {entry.id.removeprefix("sp1.0-") for entry in self.sets[name].entries}

        def is_copy(entry: Entry) -> bool:
            original = original_name(entry.id)
            return original != entry.id.removeprefix("sp1.0-") and original in ids

        why = "is a speed-perturbed copy"
        self._exclude(name, lambda entry: is_copy(entry) and (name != "train" or isinstance(entry.signal, Clip)), why)

    def drop_untranscribed(self, name: str) -> None:
        """In the user's training data, a blank transcript is one that nobody has typed yet."""
        self._exclude(name, lambda entry: not entry.normalised, "has an empty transcript")
        if not self.sets[name].entries:
            self.problems.append(f"All the transcripts of {name} are empty")

    def measure(self) -> None:
        for source in self.sets.values():
            source.entries = measure_entries(source.entries, self.threads, self.problems)
        self._raise_problems()

    def hold_out(self, names: Sequence[str]) -> None:
        train = self.sets["train"]
        parts, by_speaker = hold_out(train.entries, names)
        train.entries = parts.pop("train")
        all_known = by_speaker and all(entry.speaker for entry in train.entries)
        for name, entries in parts.items():
            self.sets[name] = Source(entries)
            self.marks[name] = [] if all_known else [SPEAKER_DEPENDENT_MARK]
        note = "" if all_known else " As not all speakers are known, scores will be speaker-dependent."
        print(f"Split {' and '.join(names)} off the training data by {'speaker' if by_speaker else 'recording'}.{note}")

    def cut_long(self) -> None:
        for name in self._trained_sets():
            source = self.sets[name]
            pieces = {}
            for entry in filter(_is_too_long, source.entries):
                try:
                    pieces[entry.id] = self._cutter.pieces(entry)
                except UserError as error:
                    self.problems += [] if str(error) in self.problems[-1:] else [str(error)]
            if cut := [piece for parts in pieces.values() for piece in parts]:
                source.entries = [entry for entry in source.entries if not pieces.get(entry.id)]
                source.entries += measure_entries(cut, self.threads, self.problems)
                print(f"{self.folder / name}: cut {sum(map(bool, pieces.values()))} long utterances into {len(cut)}")

    def write(self) -> None:
        self.sets = dict(sorted(self.sets.items(), key=lambda item: (item[0] != "train", item[0] != "dev")))
        utterances = {name: as_utterances(source.entries, self.problems) for name, source in self.sets.items()}
        for name, members in utterances.items():
            if len({one.id for one in members}) < len(members):
                self.problems.append(f"{name}: an id made for a channel or a piece is in use already. Rename that one")
        self._raise_problems()
        heard = {entry.speaker for entry in self.sets.get("train", Source()).entries} - {""}
        for name, source in self.sets.items():
            if name != "train" and any(entry.speaker in heard for entry in source.entries):
                self.marks[name].append(SPEAKER_DEPENDENT_MARK)
            members = utterances.pop(name)
            write_utterances(self.folder / name, members, self.marks[name])
            hours = sum(one.seconds for one in members) / 3600
            speakers = len({entry.speaker for entry in source.entries} - {""}) or "unknown"
            notes = "".join(self._list_exceptions(name, source))
            print(f"{self.folder / name}: {len(members)} utterances, {speakers} speakers, {hours:.2f} h{notes}")
        if "train" in self.sets:
            write_facts(self.sets, self.folder)
        for line in write_report(self.sets, self.folder, MAX_SECONDS):
            print(f"  {line}")
        print(f"Data report: {self.folder / REPORT_FILE}")

    def _trained_sets(self) -> list[str]:
        return [name for name in self.sets if name in ("train", "dev", ONLY_SET)]

    def _list_exceptions(self, name: str, source: Source) -> list[str]:
        mismatch = dict.fromkeys(self._cutter.mismatched, " (its timed text has other words than its transcript)")
        too_long = [
            f"{one.id} {one.measurement.seconds:.2f}{mismatch.get(one.id, '')}"
            for one in filter(_is_too_long, source.entries)
        ]
        listings = {
            EXCLUDED_FILE: ("excluded", source.unpaired + source.excluded),
            TOO_LONG_FILE: (f"too long to train on (over {MAX_SECONDS} s)", too_long * (name in self._trained_sets())),
        }
        notes = []
        for file, (what, lines) in listings.items():
            write_lines(self.folder / name / file, sorted(lines))
            notes += [f"; {len(lines)} {what}, listed in {self.folder / name / file}"] if lines else []
        return notes

    def _exclude(self, name: str, condition: Callable[[Entry], bool], reason: str) -> None:
        source = self.sets[name]
        source.excluded += [f"{entry.id} {reason}" for entry in source.entries if condition(entry)]
        source.entries = list(filterfalse(condition, source.entries))

    def _raise_problems(self) -> None:
        listing = self.folder / PROBLEMS_FILE
        listing.unlink(missing_ok=True)
        if self.problems:
            write_lines(listing, self.problems)
        hints = "".join(f"{hint} " for source in self.sets.values() for hint in source.hints)
        raise_problems(
            f"The data has problems, all listed in {listing}. {hints}Mend them and run again:", self.problems
        )


def _is_too_long(entry: Entry) -> bool:
    return bool(entry.measurement.seconds > MAX_SECONDS)
