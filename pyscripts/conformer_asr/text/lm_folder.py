"""The folder that stage 3 writes, whether it estimates the LM or is given one."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import atomic_dir, refuse_foreign_dir, write_lines
from conformer_asr.text.lm_formats import ARPA_FILE, BINARY_FILE
from conformer_asr.text.ngram import NgramLM
from conformer_asr.text.normalise import split_units
from conformer_asr.text.tokenizer import Tokenizer
from conformer_asr.text.vocabulary import TOKENS_FILE, Vocabulary
from conformer_asr.text.word_lm import WordLM

REPORT_FILE = "perplexity.txt"


@contextmanager
def new_lm_folder(folder: Path, vocabulary: Vocabulary, dev_lines: Sequence[str]) -> Iterator[Path]:
    if not dev_lines:
        raise UserError("The dev set has no transcripts to measure the perplexity on.")
    refuse_foreign_dir(folder, [ARPA_FILE, BINARY_FILE, REPORT_FILE, TOKENS_FILE])
    with atomic_dir(folder) as partial:
        vocabulary.save(partial)
        yield partial


class Fit(NamedTuple):
    """Of an LM to the dev set."""

    unit: str
    perplexity: float  # with the end of each sentence counted as a unit
    unknown: float  # the share of units that the LM lacks


def measure(lm: NgramLM | WordLM, tokenizer: Tokenizer, lines: Sequence[str]) -> Fit:
    """Unknown words are left out of the perplexity, as is usual. Unknown tokens are not: the search writes <unk>."""
    if isinstance(lm, WordLM):
        all_scores = lm.unit_scores(map(split_units, lines))
        scores = [score for score in all_scores if score is not None]
        unit, units, unknown = "word", len(all_scores) - len(lines), len(all_scores) - len(scores)
    else:
        sentences = list(map(tokenizer.encode, lines))
        scores = lm.unit_scores(sentences)
        unit, units = "token", len(scores) - len(lines)
        unknown = sum(token in lm.missing for ids in sentences for token in ids)
    return Fit(unit, math.exp(-math.fsum(scores) / len(scores)), unknown / max(1, units))


def write_report(folder: Path, description: str, fit: Fit) -> None:
    report = [
        description,
        f"dev perplexity {fit.perplexity:.3f} per {'known word' if fit.unit == 'word' else fit.unit}",
        f"{fit.unknown:.2%} of dev {fit.unit}s are unknown to it",
    ]
    write_lines(folder / REPORT_FILE, report)
    print("; ".join(report))
