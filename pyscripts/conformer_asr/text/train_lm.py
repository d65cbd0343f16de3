"""Stage 3: an n-gram LM over a model's tokens."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from conformer_asr.base.config import MAX_LM_ORDER, MIN_LM_ORDER
from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import atomic_dir, refuse_foreign_dir, write_lines
from conformer_asr.text.kneser_ney import write_arpa
from conformer_asr.text.ngram import LM_FILE, NgramLM
from conformer_asr.text.tokenizer import Tokenizer
from conformer_asr.text.vocabulary import TOKENS_FILE, UNKNOWN_ID

REPORT_FILE = "perplexity.txt"


def train_lm(lang: Path, lines: Iterable[str], dev_lines: Sequence[str], order: int, folder: Path) -> None:
    if not MIN_LM_ORDER <= order <= MAX_LM_ORDER:
        raise UserError(f"The LM's order must be from {MIN_LM_ORDER} to {MAX_LM_ORDER}, which kenlm can load.")
    if not dev_lines:
        raise UserError("The dev set has no transcripts to measure the perplexity on.")
    refuse_foreign_dir(folder, [LM_FILE, REPORT_FILE, TOKENS_FILE])
    tokenizer = Tokenizer(lang)
    total = unknown = 0

    def sentences() -> Iterator[list[int]]:
        nonlocal total, unknown
        for ids in filter(None, map(tokenizer.encode, lines)):
            total += len(ids)
            unknown += ids.count(UNKNOWN_ID)
            yield ids
        if not total:
            raise UserError("The LM text has no words.")

    with atomic_dir(folder) as partial:
        tokenizer.vocabulary.save(partial)
        sizes = write_arpa(sentences(), tokenizer.vocabulary.tokens, order, partial / LM_FILE)
        perplexity = NgramLM(partial / LM_FILE, tokenizer.vocabulary).perplexity(map(tokenizer.encode, dev_lines))
        report = [
            f"{len(sizes)}-gram LM, {sum(sizes)} n-grams, from {total} tokens of which {unknown / total:.2%} unknown",
            f"dev perplexity {perplexity:.3f} per token",
        ]
        write_lines(partial / REPORT_FILE, report)
    print("; ".join(report))
