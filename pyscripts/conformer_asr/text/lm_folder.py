"""The folder that stage 3 writes, whether it estimates the LM or is given one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import atomic_dir, refuse_foreign_dir, write_lines
from conformer_asr.text.lm_formats import ARPA_FILE, BINARY_FILE
from conformer_asr.text.vocabulary import TOKENS_FILE, Vocabulary

REPORT_FILE = "perplexity.txt"


@contextmanager
def new_lm_folder(folder: Path, vocabulary: Vocabulary, dev_lines: Sequence[str]) -> Iterator[Path]:
    if not dev_lines:
        raise UserError("The dev set has no transcripts to measure the perplexity on.")
    refuse_foreign_dir(folder, [ARPA_FILE, BINARY_FILE, REPORT_FILE, TOKENS_FILE])
    with atomic_dir(folder) as partial:
        vocabulary.save(partial)
        yield partial


def write_report(folder: Path, description: str, perplexity: float) -> None:
    report = [description, f"dev perplexity {perplexity:.3f} per token"]
    write_lines(folder / REPORT_FILE, report)
    print("; ".join(report))
