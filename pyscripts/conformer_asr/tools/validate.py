"""utils/validate_data_dir.sh"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from conformer_asr.base.errors import UserError
from conformer_asr.data.tables import iter_table
from conformer_asr.tools.layout import FORMATS, RECORDING, SPEAKER, UTTERANCE, key_kind, linked_tables, table_names
from conformer_asr.tools.reading import group_by_speaker, repeats, tidy
from conformer_asr.tools.spacing import spacing_faults

_SHOWN_OF_A_KIND = 5
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]")


class _Ids(NamedTuple):
    table: str  # the one that says which exist
    lines: Mapping[str, int]


class _Problems:
    """The first few of each kind in each file, so that a flood of one kind hides no other."""

    def __init__(self, data_dir: Path) -> None:
        self.data_dir = data_dir
        self.counts: Counter[tuple[bool, str, str]] = Counter()
        self._shown: dict[tuple[bool, str, str], list[str]] = defaultdict(list)

    def add(self, name: str, number: int | None, text: str, kind: str = "", *, mendable: bool = True) -> None:
        group = (mendable, name, kind or text)
        self.counts[group] += 1
        if self.counts[group] <= _SHOWN_OF_A_KIND:
            self._shown[group].append(f"{self.data_dir / name}:{number}: {text}" if number else text)

    def __str__(self) -> str:
        lines = [f"{self.data_dir} has {self.counts.total()} problem{'s' * (self.counts.total() > 1)}."]
        for mendable, heading in ((False, "Mend these yourself:"), (True, "utils/fix_data_dir.sh mends these:")):
            groups = [group for group in self.counts if group[0] == mendable]
            lines += [heading] * bool(groups)
            for group in groups:
                lines += [f"  {line}" for line in self._shown[group]]
                if self.counts[group] > _SHOWN_OF_A_KIND:
                    lines.append(f"  ... and {self.counts[group] - _SHOWN_OF_A_KIND} more of this kind")
        return "\n".join(lines)


class _Checker:
    def __init__(self, data_dir: Path, *, non_print: bool) -> None:
        self.data_dir = data_dir
        self.problems = _Problems(data_dir)
        self.speaker_of: dict[str, str] = {}
        self._non_print = non_print
        self._ids: dict[str, _Ids] = {}
        self._groups: dict[str, list[str]] = {}

    def check(self, names: Collection[str]) -> None:
        """The first table that can be read says which utterances exist, and segments which recordings."""
        for name in sorted(names, key=lambda name: (name != "utt2spk", name != "segments", name)):
            kind = key_kind(name) or UTTERANCE
            if kind == RECORDING and "segments" not in names:
                kind = UTTERANCE
            try:
                lines = self._scan(name)
            except UserError as error:
                self.problems.add(name, None, str(error), mendable=False)
                continue
            if not lines:
                self.problems.add(name, None, f"{self.data_dir / name} is empty. Fill or delete it.", mendable=False)
            elif kind in self._ids:
                self._compare(name, lines, self._ids[kind])
            elif kind == UTTERANCE:
                self._ids[kind] = _Ids(name, lines)
            del lines  # before the next table is read

    def _scan(self, name: str) -> dict[str, int]:
        """Checks a table by itself, and returns the line of each key."""
        path, add, form = self.data_dir / name, self.problems.add, FORMATS.get(name)
        owners: dict[str, int] = {}
        visit = self._visitor(name, owners)
        lines: dict[str, int] = {}
        previous, repeated = "", set()
        for number, key, value in iter_table(path):
            if key < previous:
                add(name, number, f"'{key}' is out of order, after '{previous}'.", "order")
            previous = key
            if lines.setdefault(key, number) != number:
                repeated.add(key)
            if form and not form.accepts(value) and not form.accepts(tidy(name, value)):
                add(name, number, form.complaint(key, value), "format", mendable=False)
            if visit and value:
                visit(number, key, value)
        for number, text, differs in repeats(path, repeated):
            add(name, number, text, "repeat", mendable=not differs or name == "spk2utt")
        for number, fault in spacing_faults(path):
            add(name, number, f"{fault}.")
        if owners:
            self._ids[SPEAKER if name == "utt2spk" else RECORDING] = _Ids(name, owners)
        if name == "utt2spk":
            self._groups = group_by_speaker(sorted(self.speaker_of), self.speaker_of)
        return lines

    def _visitor(self, name: str, owners: dict[str, int]) -> Callable[[int, str, str], None] | None:
        """What else to do with each line of this table. `owners` gathers the speakers or recordings that it names."""

        def utt2spk(number: int, key: str, value: str) -> None:
            self.speaker_of[key] = speaker = sys.intern(value.rstrip())
            owners.setdefault(speaker, number)

        def segments(number: int, _: str, value: str) -> None:
            owners.setdefault(value.split(None, 1)[0], number)

        def spk2utt(number: int, key: str, value: str) -> None:
            if key in self._groups and value.split() != self._groups[key]:
                self.problems.add(name, number, f"'{key}' does not have its utterances of utt2spk, in order.", "list")

        def text(number: int, key: str, value: str) -> None:
            if not self._non_print and not value.isprintable() and (found := _CONTROL.search(value)):
                message = f"'{key}' has the control character U+{ord(found[0]):04X}. Remove it, or pass --non-print."
                self.problems.add(name, number, message, "control", mendable=False)

        return {visit.__name__: visit for visit in (utt2spk, segments, spk2utt, text)}.get(name)

    def _compare(self, name: str, lines: Mapping[str, int], known: _Ids) -> None:
        strangers = [key for key in lines if key not in known.lines]
        if len(strangers) == len(lines) and name != "spk2utt" and name not in linked_tables(self.data_dir):
            text = f"no id here is in {known.table}, which has '{next(iter(known.lines))}'. Make them agree."
            self.problems.add(name, lines[strangers[0]], text, mendable=False)
            return
        for key in strangers:
            self.problems.add(name, lines[key], f"'{key}' is not in {known.table}.", "stranger")
        if len(lines) - len(strangers) < len(known.lines):
            for key, number in known.lines.items():
                if key not in lines:
                    self.problems.add(known.table, number, f"'{key}' is not in {name}.", f"not in {name}")


def validate(data_dir: Path, waived: Collection[str], *, speaker_order: bool, non_print: bool) -> None:
    """`waived` are the tables that may be missing without remark."""
    names = table_names(data_dir) + linked_tables(data_dir)
    checker = _Checker(data_dir, non_print=non_print)
    problems = checker.problems
    missing = {"utt2spk", "spk2utt", "text", "wav.scp", "feats.scp"} - {*names, *waived}
    if "feats.scp" in missing:
        print(f"Note: {data_dir} has no feats.scp yet. steps/make_fbank.sh writes it.")
    if "wav.scp" in missing and "feats.scp" in names:
        print(f"Note: {data_dir} has features but no wav.scp.")
        missing.remove("wav.scp")
    for name in sorted(missing & {"text", "wav.scp"}):
        text = f"{data_dir / name} is missing. Write it, or pass --no-{name.removesuffix('.scp')}."
        problems.add(name, None, text, mendable=False)
    for name in sorted(missing & {"utt2spk", "spk2utt"}):
        problems.add(name, None, f"{data_dir / name} is missing.")
    checker.check(names)
    if problems.counts:
        raise UserError(str(problems))
    speakers = checker.speaker_of.values()
    if speaker_order and any(later < earlier for earlier, later in pairwise(speakers)):
        print("Note: speakers sort otherwise than their utterances. This recipe does not mind, but Kaldi's scripts do.")
    print(f"{data_dir} is valid: {len(speakers)} utterances, {len(set(speakers))} speakers")
