"""Counts of errors, and the files of wer_details/, which hold them as Kaldi's scoring scripts do.

Reports read these files back, so that nothing is aligned twice.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from conformer_asr.score.align import CORRECT, DELETION, INSERTION, KINDS, SUBSTITUTION, Edit

DETAILS_DIR = "wer_details"
KIND_NAMES = {CORRECT: "correct", SUBSTITUTION: "substitution", INSERTION: "insertion", DELETION: "deletion"}
_WIDEST_WORD = 16
Group = TypeVar("Group", bound=Hashable)


class Tally(NamedTuple):
    correct: int
    substitutions: int
    insertions: int
    deletions: int
    sentences: int
    wrong_sentences: int

    @classmethod
    def of_utterance(cls, counts: Iterable[int]) -> Self:
        correct, substitutions, insertions, deletions = counts
        return cls(correct, substitutions, insertions, deletions, 1, int(substitutions + insertions + deletions > 0))

    @classmethod
    def of_kinds(cls, kinds: Sequence[str]) -> Self:
        return cls.of_utterance(map(kinds.count, KINDS))

    @classmethod
    def total(cls, tallies: Collection[Self]) -> Self:
        return cls._make(sum(tally[field] for tally in tallies) for field in range(len(cls._fields)))

    @property
    def errors(self) -> int:
        return self.substitutions + self.insertions + self.deletions

    @property
    def units(self) -> int:
        return self.correct + self.substitutions + self.deletions


def grouped(tallies: Mapping[str, Tally], group_of: Callable[[str], Group]) -> dict[Group, Tally]:
    groups = defaultdict(list)
    for key, tally in tallies.items():
        groups[group_of(key)].append(tally)
    return {group: Tally.total(members) for group, members in groups.items()}


def per_utt_lines(key: str, edits: Sequence[Edit], tally: Tally) -> Iterator[str]:
    widths = [max(len(edit.reference), len(edit.hypothesis)) for edit in edits]
    for label, field in (("ref", 1), ("hyp", 2), ("op ", 0)):
        # An odd space goes on the left.
        cells = (
            (edit[field] + " " * ((width - len(edit[field])) // 2)).rjust(width)
            for edit, width in zip(edits, widths, strict=True)
        )
        yield f"{key} {label}  {'  '.join(cells)}\n"
    yield f"{key} #csid {' '.join(map(str, tally[:4]))}\n"


def per_spk_lines(speakers: Mapping[str, Tally]) -> Iterator[str]:
    def row(speaker: str, label: str, cells: Iterable[object]) -> str:
        return f"{speaker:15} {label:3} " + " ".join(f"{cell:>10}" for cell in cells)

    yield row("SPEAKER", "id", ["#SENT", "#WORD", "Corr", "Sub", "Ins", "Del", "Err", "S.Err"])
    for speaker, tally in [*sorted(speakers.items()), ("SUM", Tally.total(speakers.values()))]:
        counts = [*tally[:4], tally.errors]
        yield row(speaker, "raw", [tally.sentences, tally.units, *counts, tally.wrong_sentences])
        if tally.units:
            rates = [*(100 * count / tally.units for count in counts), 100 * tally.wrong_sentences / tally.sentences]
            yield row(speaker, "sys", [tally.sentences, tally.units, *(f"{rate:.2f}" for rate in rates)])


def ops_lines(operations: Counter[Edit]) -> Iterator[str]:
    width = min(_WIDEST_WORD, max(len(unit) for edit in operations for unit in edit[1:]))
    digits = len(str(max(operations.values())))
    for edit, count in sorted(operations.items(), key=lambda item: (item[0].kind, -item[1], item[0])):
        yield f"{KIND_NAMES[edit.kind]:14}{edit.reference:>{width}}    {edit.hypothesis:>{width}}    {count:{digits}}"


def has_details(folder: Path) -> bool:
    return all((folder / DETAILS_DIR / name).exists() for name in ("per_utt", "ops"))


def read_tallies(folder: Path) -> dict[str, Tally]:
    with (folder / DETAILS_DIR / "per_utt").open("rb") as file:
        rows = map(bytes.split, islice(file, 3, None, 4))
        return {key.decode(): Tally.of_utterance(map(int, counts)) for key, _, *counts in rows}


def read_alignments(folder: Path, keys: Collection[str]) -> dict[str, list[Edit]]:
    wanted, alignments = {key.encode() for key in keys}, {}
    with (folder / DETAILS_DIR / "per_utt").open("rb") as file:
        for lines in zip(file, file, file, file, strict=False):
            if (key := lines[3].partition(b" ")[0]) in wanted:
                reference, hypothesis, kinds = (line.decode().split()[2:] for line in lines[:3])
                alignments[key.decode()] = list(map(Edit, kinds, reference, hypothesis))
    return alignments


def read_operations(folder: Path) -> Counter[Edit]:
    with (folder / DETAILS_DIR / "ops").open(encoding="utf-8") as file:
        rows = map(str.split, file)
        return Counter({Edit(name[0].upper(), said, heard): int(count) for name, said, heard, count in rows})
