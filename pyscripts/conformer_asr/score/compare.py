"""Compares two decodings of the same utterances, and says whether their difference is real."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.outputs import read_json
from conformer_asr.score.bootstrap import chance_of_gap, interval, resampled_rates
from conformer_asr.score.decodings import DECODE_FILE, DEFAULT, Checker, Decoding, Scored, decodings_of
from conformer_asr.score.details import DETAILS_DIR, has_details, read_tallies
from conformer_asr.score.rates import percent, rate_name, read_score
from conformer_asr.score.table import describe_interval, remarks

_LEVEL = 0.05


def compare_folders(a: Path, b: Path) -> list[str]:
    notes = []
    if Experiment(a).card.exists() and Experiment(b).card.exists():
        first, second = (
            {one.set_name: one for one in decodings_of(Experiment(exp)) if one.name == DEFAULT} for exp in (a, b)
        )
        pairs = [(first[name], second[name]) for name in first if name in second]
        if not pairs:
            raise UserError(
                f"{a} and {b} have no default decoding of a common set. Run stage 5, or name two decode folders."
            )
        if alone := sorted(first.keys() ^ second.keys()):
            notes.append(f"Not compared, because only one has decoded it: {', '.join(alone)}.")
        notes.append("This judges these two models. Training again with another --seed can differ by more.")
    else:
        pairs = [(_open(a), _open(b))]
    checker = Checker()
    scored = [(_current(one, checker), _current(other, checker)) for one, other in pairs]
    lines = [line for pair in scored for line in (*_compare(*pair), "")]
    return lines + remarks([one for pair in scored for one in pair]) + notes


def _open(folder: Path) -> Decoding:
    if not (folder / DECODE_FILE).is_file():
        raise UserError(
            f"{folder} is not a decode folder. Name two experiments, such as exp/CORPUS/TAG, "
            "or two decode folders, such as exp/CORPUS/TAG/decode_test."
        )
    return Decoding(folder, read_json(folder / DECODE_FILE))


def _current(decoding: Decoding, checker: Checker) -> Scored:
    folder = decoding.folder
    experiment = Experiment(Path(os.path.abspath(folder)).parent)
    if fault := checker.fault(decoding, experiment.current_origins() if experiment.card.exists() else None):
        raise UserError(
            f"{folder} is out of date: {fault}. Rerun its experiment's ./run.sh, or decode and score it again."
        )
    if not has_details(folder):
        raise UserError(f"{folder / DETAILS_DIR} is missing. Run steps/score.sh again.")
    return Scored(decoding, read_score(folder))


def _compare(a: Scored, b: Scored) -> Iterator[str]:
    if a.score["reference"] != b.score["reference"]:
        raise UserError(
            f"{a.decoding.folder} and {b.decoding.folder} were scored against different references: "
            f"{a.decoding.data_dir / 'text'} and {b.decoding.data_dir / 'text'}. Decode the same set with both."
        )
    first, second = read_tallies(a.decoding.folder), read_tallies(b.decoding.folder)
    differences = np.array([second[key].errors - tally.errors for key, tally in first.items()])
    units = np.array([tally.units for tally in first.values()])
    change, chance = 100 * differences.sum() / units.sum(), chance_of_gap(differences)
    low, high = interval(resampled_rates(differences, units))

    yield f"{a.decoding.set_title}: {len(units)} utterances"
    for letter, (decoding, score) in (("A", a), ("B", b)):
        rate = f"{rate_name(score)} {percent(*score['wer'])}%"
        yield f"  {letter}: {rate} ({describe_interval(score)})  {decoding.folder}"
    relative = f", {differences.sum() / a.score['wer'][0]:+.1%} relative" if a.score["wer"][0] else ""
    yield f"  B - A: {change:+.2f} points (95% interval {low:+.2f} to {high:+.2f}){relative}"
    better, worse, same = (np.count_nonzero(np.sign(differences) == sign) for sign in (-1, 1, 0))
    yield f"  B has fewer errors in {better} utterances, more in {worse}, and as many in {same}."
    odds = "p < 0.001" if chance < 0.001 else f"p = {chance:.3f}"
    if not change:
        yield "  Neither is better: they make the same number of errors."
    elif chance < _LEVEL:
        yield f"  {'B' if change < 0 else 'A'} is better, and the difference is real ({odds})."
    else:
        yield f"  The difference could be chance ({odds}): this set does not show that either is better."
