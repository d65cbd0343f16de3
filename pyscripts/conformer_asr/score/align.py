"""Aligns a hypothesis with its reference, breaking ties as Kaldi's compute-wer does."""

from collections.abc import Sequence
from typing import NamedTuple

from conformer_asr.text.normalise import is_tag, split_units

KINDS = "CSID"
CORRECT, SUBSTITUTION, INSERTION, DELETION = "C", "S", "I", "D"
GAP = "***"


class Edit(NamedTuple):
    kind: str
    reference: str
    hypothesis: str


def word_units(text: str) -> list[str]:
    """Words, with each Chinese character counted as one. Tags are not scored."""
    return [unit for unit in split_units(text) if not is_tag(unit)]


def align(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Edit]:
    said, heard = iter(reference), iter(hypothesis)
    return [
        Edit(kind, GAP if kind == INSERTION else next(said), GAP if kind == DELETION else next(heard))
        for kind in edit_kinds(reference, hypothesis)
    ]


def edit_kinds(reference: Sequence[str], hypothesis: Sequence[str]) -> str:
    """A letter for each edit. Of equally cheap ones an insertion wins, then a deletion."""
    if reference == hypothesis:
        return CORRECT * len(reference)
    steps = _cheapest_steps(reference, hypothesis)
    kinds = []
    row, column = len(hypothesis) - 1, len(reference) - 1
    while row >= 0 and column >= 0:
        inserts, deletes = steps[row]
        if inserts >> column & 1:
            kinds.append(INSERTION)
            row -= 1
        elif deletes >> column & 1:
            kinds.append(DELETION)
            column -= 1
        else:
            kinds.append(CORRECT if reference[column] == hypothesis[row] else SUBSTITUTION)
            row, column = row - 1, column - 1
    return INSERTION * (row + 1) + DELETION * (column + 1) + "".join(reversed(kinds))


def _cheapest_steps(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[int, int]]:
    """For each unit of the hypothesis, the places in the reference that an insertion, or a deletion, reaches at
    least cost. They are the bits of two integers: Myers's algorithm, which fills a row of the table at once.
    """
    places: dict[str, int] = {}
    for column, unit in enumerate(reference):
        places[unit] = places.get(unit, 0) | 1 << column
    everywhere = (1 << len(reference)) - 1
    above_left, below_left = everywhere, 0  # the cells that cost 1 more, or 1 less, than the one to their left
    steps = []
    for unit in hypothesis:
        matches = places.get(unit, 0) | below_left
        as_diagonal = ((matches & above_left) + above_left) ^ above_left | matches
        rose, fell = below_left | ~(as_diagonal | above_left), above_left & as_diagonal  # since the last row
        left_rose = rose << 1 | 1
        above_left = (fell << 1 | ~(as_diagonal | left_rose)) & everywhere
        below_left = left_rose & as_diagonal & everywhere
        steps.append((rose, above_left))
    return steps
