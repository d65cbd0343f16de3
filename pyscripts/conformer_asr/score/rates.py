"""Stage 6: error rates, and their details, in Kaldi's formats."""

import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.base.outputs import (
    atomic_dir,
    content_digest,
    read_json,
    refuse_foreign_dir,
    remove,
    write_json,
    write_lines,
)
from conformer_asr.data.datadir import SPEAKER_DEPENDENT_MARK, SYNTHETIC_MARK, marks_of
from conformer_asr.data.tables import read_table
from conformer_asr.score import details
from conformer_asr.score.align import CORRECT, INSERTION, Edit, align, edit_kinds, word_units
from conformer_asr.score.bootstrap import interval, resampled_rates
from conformer_asr.score.details import DETAILS_DIR, Tally
from conformer_asr.text.normalise import is_han

SCORE_FILE = "score.json"
LANGUAGES = ("chinese", "english")  # all that is not a Chinese character counts as English
_LABELS = {SYNTHETIC_MARK: "(synthetic speech)", SPEAKER_DEPENDENT_MARK: "(speaker-dependent)"}

Score = dict[str, Any]  # the content of SCORE_FILE, where a rate is [errors, units]


def clear_scores(folder: Path) -> None:
    files = [folder / name for name in (SCORE_FILE, "wer", "cer")]
    for path in filter(Path.is_dir, files):
        refuse_foreign_dir(path, ())
    refuse_foreign_dir(folder / DETAILS_DIR, ("per_utt", "per_spk", "ops", "wer_bootci"))
    for path in [*files, folder / DETAILS_DIR]:
        remove(path)


def score_files(reference_path: Path, hypothesis_path: Path, folder: Path, encoding: str = "utf-8") -> None:
    clear_scores(folder)  # so that a failure leaves no earlier score standing
    references, hypotheses = read_table(reference_path, encoding), read_table(hypothesis_path, encoding)
    if not any(map(word_units, references.values())):
        raise UserError(f"{reference_path} has no words to score. Each line is an utterance id and its transcript.")
    missing = sorted(references.keys() - hypotheses.keys())
    if extra := sorted(hypotheses.keys() - references.keys()):
        print(f"Not scored: {len(extra)} hypotheses that have no reference, such as {extra[0]}", file=sys.stderr)
    utt2spk = reference_path.with_name("utt2spk")
    speakers = read_table(utt2spk, encoding) if utt2spk.exists() else {}

    with atomic_dir(folder / DETAILS_DIR) as partial:
        words, characters, operations = _align_all(references, hypotheses, partial / "per_utt")
        by_speaker = details.grouped(words, lambda key: speakers.get(key) or key)
        write_lines(partial / "per_spk", details.per_spk_lines(by_speaker))
        write_lines(partial / "ops", details.ops_lines(operations))
        score = _summary(words, operations)
        low, high = score["interval"]
        line = f"Set1: %WER {percent(*score['wer'])} 95% Conf Interval [ {low:.2f}, {high:.2f} ]"
        write_lines(partial / "wer_bootci", [line])
    label = [_LABELS[mark] for mark in marks_of(reference_path.parent)]
    wer_lines = _compute_wer_lines(Tally.total(words.values()), len(missing))
    write_lines(folder / "wer", wer_lines + label)
    write_lines(folder / "cer", _compute_wer_lines(characters, len(missing)) + label)
    print(wer_lines[0], folder / "wer", *label)
    if all(score[name][1] for name in LANGUAGES):
        parts = (
            f"{name.title()} {percent(*score[name])} [ {score[name][0]} / {score[name][1]} ]" for name in LANGUAGES
        )
        print(f"  That is the mixed error rate: {', '.join(parts)}")
    raise_problems(f"{hypothesis_path} lacks {len(missing)} utterances, which were scored as deletions:", missing)
    inputs = {"reference": content_digest(reference_path), "hypothesis": content_digest(hypothesis_path)}
    write_json(folder / SCORE_FILE, inputs | score | {"cer": [characters.errors, characters.units]})


def read_score(folder: Path) -> Score:
    """Earlier releases recorded only "wer" and "cer". The rest follows from their details."""
    score = read_json(folder / SCORE_FILE)
    if "interval" not in score and details.has_details(folder):
        return _summary(details.read_tallies(folder), details.read_operations(folder)) | score
    return score


def has_chinese(score: Score) -> bool:
    return bool(score.get("chinese", [0, 0])[1])


def rate_name(score: Score) -> str:
    return "MER" if has_chinese(score) else "WER"


def percent(errors: int, units: int) -> str:
    return f"{100 * errors / units:.2f}" if units else "-"


def _align_all(
    references: Mapping[str, str], hypotheses: Mapping[str, str], per_utt: Path
) -> tuple[dict[str, Tally], Tally, Counter[Edit]]:
    """Each utterance's word errors, all character errors, and each edit's count. Alignments go straight to the file."""
    words, characters, operations = {}, [], Counter[Edit]()
    with per_utt.open("w", encoding="utf-8") as file:
        for key in sorted(references):
            reference, hypothesis = word_units(references[key]), word_units(hypotheses.get(key, ""))
            edits = align(reference, hypothesis)
            operations.update(edits)
            words[key] = Tally.of_kinds([edit.kind for edit in edits])
            characters.append(Tally.of_kinds(edit_kinds("".join(reference), "".join(hypothesis))))
            file.writelines(details.per_utt_lines(key, edits, words[key]))
    return words, Tally.total(characters), operations


def _summary(utterances: Mapping[str, Tally], operations: Counter[Edit]) -> Score:
    total = Tally.total(utterances.values())
    errors, units = np.array([(tally.errors, tally.units) for tally in utterances.values()]).T
    languages = {name: [0, 0] for name in LANGUAGES}
    for edit, count in operations.items():
        rate = languages[
            "chinese" if is_han(edit.hypothesis if edit.kind == INSERTION else edit.reference) else "english"
        ]
        rate[0] += count * (edit.kind != CORRECT)
        rate[1] += count * (edit.kind != INSERTION)
    return {
        "wer": [total.errors, total.units],
        "interval": [round(max(0.0, end), 2) for end in interval(resampled_rates(errors, units))],
        "ser": [total.wrong_sentences, total.sentences],
    } | languages


def _compute_wer_lines(tally: Tally, missing: int) -> list[str]:
    return [
        f"%WER {percent(tally.errors, tally.units)} [ {tally.errors} / {tally.units}, {tally.insertions} ins, "
        f"{tally.deletions} del, {tally.substitutions} sub ]{' [PARTIAL]' if missing else ''}",
        f"%SER {percent(tally.wrong_sentences, tally.sentences)} [ {tally.wrong_sentences} / {tally.sentences} ]",
        f"Scored {tally.sentences} sentences, {missing} not present in hyp.",
    ]
