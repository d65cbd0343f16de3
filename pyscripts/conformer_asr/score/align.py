"""Aligns a hypothesis with its reference, breaking ties as Kaldi's compute-wer does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from conformer_asr.text.normalise import is_tag, split_units

CORRECT, SUBSTITUTION, INSERTION, DELETION = "CSID"
GAP = "***"
_DIAGONAL, _DELETE, _INSERT = range(3)


class Edit(NamedTuple):
    kind: str
    reference: str
    hypothesis: str


def word_units(text: str) -> list[str]:
    """Words, with each Chinese character counted as one. Tags are not scored."""
    return [unit for unit in split_units(text) if not is_tag(unit)]


def character_units(text: str) -> list[str]:
    return list("".join(word_units(text)))


def align(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Edit]:
    if reference == hypothesis:
        return [Edit(CORRECT, unit, unit) for unit in reference]
    moves = _best_moves(reference, hypothesis)
    edits = []
    row, column = len(hypothesis), len(reference)
    while row or column:
        move = moves.item(row, column)
        row -= move != _DELETE
        column -= move != _INSERT
        if move == _DELETE:
            edits.append(Edit(DELETION, reference[column], GAP))
        elif move == _INSERT:
            edits.append(Edit(INSERTION, GAP, hypothesis[row]))
        else:
            kind = CORRECT if reference[column] == hypothesis[row] else SUBSTITUTION
            edits.append(Edit(kind, reference[column], hypothesis[row]))
    return edits[::-1]


def _best_moves(reference: Sequence[str], hypothesis: Sequence[str]) -> np.ndarray:
    """Of equally cheap moves an insertion wins, then a deletion. That decides how errors split into kinds."""
    ids = {unit: index for index, unit in enumerate(reference)}
    reference_ids = np.array([ids[unit] for unit in reference])
    columns = np.arange(len(reference) + 1)
    moves = np.full((len(hypothesis) + 1, len(columns)), _DIAGONAL, np.uint8)
    moves[0] = _DELETE
    costs = columns
    for row, unit in zip(moves[1:], hypothesis, strict=True):
        inserted = costs + 1
        cheapest = inserted.copy()
        np.minimum(inserted[1:], costs[:-1] + (reference_ids != ids.get(unit, -1)), out=cheapest[1:])
        costs = np.minimum.accumulate(cheapest - columns) + columns  # allows any run of deletions
        row[1:][costs[1:] == costs[:-1] + 1] = _DELETE
        row[costs == inserted] = _INSERT
    return moves
