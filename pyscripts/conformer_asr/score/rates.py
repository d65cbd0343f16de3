"""Stage 6: error rates, and their details, in Kaldi's formats."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Self

from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.base.outputs import atomic_dir, content_digest, remove, write_json, write_lines
from conformer_asr.data.datadir import SPEAKER_DEPENDENT_MARK, SYNTHETIC_MARK, marks_of
from conformer_asr.data.tables import read_table
from conformer_asr.score.align import CORRECT, Edit, align, character_units, word_units

SCORE_FILE = "score.json"
_LABELS = {SYNTHETIC_MARK: "(synthetic speech)", SPEAKER_DEPENDENT_MARK: "(speaker-dependent)"}
_KINDS = {"C": "correct", "S": "substitution", "I": "insertion", "D": "deletion"}


class Tally(NamedTuple):
    correct: int
    substitutions: int
    insertions: int
    deletions: int
    sentences: int
    wrong_sentences: int

    @classmethod
    def of(cls, alignments: Iterable[list[Edit]]) -> Self:
        kinds = ["".join(edit.kind for edit in edits) for edits in alignments]
        correct, substitutions, insertions, deletions = map("".join(kinds).count, _KINDS)
        wrong = sum(bool(sentence.strip(CORRECT)) for sentence in kinds)
        return cls(correct, substitutions, insertions, deletions, len(kinds), wrong)

    @property
    def errors(self) -> int:
        return self.substitutions + self.insertions + self.deletions

    @property
    def units(self) -> int:
        return self.correct + self.substitutions + self.deletions

    def compute_wer_lines(self, missing: int) -> list[str]:
        return [
            f"%WER {100 * self.errors / self.units:.2f} [ {self.errors} / {self.units}, {self.insertions} ins, "
            f"{self.deletions} del, {self.substitutions} sub ]{' [PARTIAL]' if missing else ''}",
            f"%SER {100 * self.wrong_sentences / self.sentences:.2f} [ {self.wrong_sentences} / {self.sentences} ]",
            f"Scored {self.sentences} sentences, {missing} not present in hyp.",
        ]


def clear_scores(folder: Path) -> None:
    for name in (SCORE_FILE, "wer", "cer", "wer_details"):
        remove(folder / name)


def score_files(reference_path: Path, hypothesis_path: Path, folder: Path, encoding: str = "utf-8") -> None:
    clear_scores(folder)  # so that a failure leaves no earlier score standing
    references, hypotheses = read_table(reference_path, encoding), read_table(hypothesis_path, encoding)
    missing = sorted(references.keys() - hypotheses.keys())
    if extra := sorted(hypotheses.keys() - references.keys()):
        print(f"Not scored: {len(extra)} hypotheses that have no reference, such as {extra[0]}", file=sys.stderr)

    def alignments(units: Callable[[str], list[str]]) -> dict[str, list[Edit]]:
        return {key: align(units(references[key]), units(hypotheses.get(key, ""))) for key in sorted(references)}

    words = alignments(word_units)
    tallies = {"wer": Tally.of(words.values()), "cer": Tally.of(alignments(character_units).values())}
    if not tallies["wer"].units:
        raise UserError(f"{reference_path} has no words to score. Each line is an utterance id and its transcript.")
    utt2spk = reference_path.with_name("utt2spk")
    with atomic_dir(folder / "wer_details") as details:
        write_lines(details / "per_utt", _per_utterance(words))
        write_lines(details / "per_spk", _per_speaker(words, read_table(utt2spk, encoding) if utt2spk.exists() else {}))
        write_lines(details / "ops", _operations(words.values()))
    label = [_LABELS[mark] for mark in marks_of(reference_path.parent)]
    for name, tally in tallies.items():
        write_lines(folder / name, tally.compute_wer_lines(len(missing)) + label)
    print(tallies["wer"].compute_wer_lines(len(missing))[0], folder / "wer", *label)
    raise_problems(f"{hypothesis_path} lacks {len(missing)} utterances, which were scored as deletions:", missing)
    inputs = {"reference": content_digest(reference_path), "hypothesis": content_digest(hypothesis_path)}
    write_json(folder / SCORE_FILE, inputs | {name: [tally.errors, tally.units] for name, tally in tallies.items()})


def _per_utterance(alignments: Mapping[str, list[Edit]]) -> Iterator[str]:
    for key, edits in alignments.items():
        widths = [max(len(edit.reference), len(edit.hypothesis)) for edit in edits]
        for label, field in (("ref", 1), ("hyp", 2), ("op ", 0)):
            cells = (edit[field].center(width) for edit, width in zip(edits, widths, strict=True))
            yield f"{key} {label}  {'  '.join(cells)}".rstrip()
        yield f"{key} #csid {' '.join(map(str, Tally.of([edits])[:4]))}"


def _per_speaker(alignments: Mapping[str, list[Edit]], speakers: Mapping[str, str]) -> Iterator[str]:
    groups = defaultdict(list)
    for key, edits in alignments.items():
        groups[speakers.get(key, key)].append(edits)
    width = max(len("SPEAKER"), *map(len, groups))

    def row(speaker: str, label: str, cells: Iterable[object]) -> str:
        return f"{speaker:{width}} {label:3} " + " ".join(f"{cell:>8}" for cell in cells)

    yield row("SPEAKER", "id", ["#SENT", "#WORD", "Corr", "Sub", "Ins", "Del", "Err", "S.Err"])
    for speaker, group in [*sorted(groups.items()), ("SUM", list(alignments.values()))]:
        tally = Tally.of(group)
        counts = [*tally[:4], tally.errors]
        shares = [*(count / max(1, tally.units) for count in counts), tally.wrong_sentences / tally.sentences]
        yield row(speaker, "raw", [tally.sentences, tally.units, *counts, tally.wrong_sentences])
        yield row(speaker, "sys", [tally.sentences, tally.units, *(f"{100 * share:.2f}" for share in shares)])


def _operations(alignments: Iterable[list[Edit]]) -> Iterator[str]:
    counts = Counter(edit for edits in alignments for edit in edits)
    for edit, count in sorted(counts.items(), key=lambda item: (item[0].kind, -item[1], item[0])):
        yield f"{_KINDS[edit.kind]:12} {edit.reference:20} {edit.hypothesis:20} {count}"
