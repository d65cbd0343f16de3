"""Stage 3: an n-gram LM over a model's tokens, or over words."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from conformer_asr.base.config import MAX_LM_ORDER, MIN_LM_ORDER
from conformer_asr.base.errors import UserError
from conformer_asr.base.textfile import iter_lines
from conformer_asr.text import lm_memory
from conformer_asr.text.kneser_ney import write_arpa
from conformer_asr.text.lm import open_lm
from conformer_asr.text.lm_folder import measure, new_lm_folder, write_report
from conformer_asr.text.lm_formats import ARPA_FILE, Arpa
from conformer_asr.text.lm_prune import parse_prune
from conformer_asr.text.lmplz import write_arpa_with_lmplz
from conformer_asr.text.normalise import split_units
from conformer_asr.text.tokenizer import Tokenizer
from conformer_asr.text.vocabulary import SPECIAL_TOKENS, UNKNOWN_ID


class _WordNumbers:
    """Numbers words as they come. Each Chinese character is one, since normalised text has no spaces between them."""

    def __init__(self) -> None:
        self.words = list(SPECIAL_TOKENS)
        self._ids = dict.fromkeys(SPECIAL_TOKENS, UNKNOWN_ID)

    def encode(self, text: str) -> list[int]:
        return [self._ids.get(word) or self._add(word) for word in split_units(text)]

    def _add(self, word: str) -> int:
        self._ids[word] = len(self.words)
        self.words.append(word)
        return self._ids[word]


def train_lm(
    lang: Path,
    transcripts: Sequence[str],
    dev_lines: Sequence[str],
    order: int,
    folder: Path,
    *,
    unit: str = "token",
    texts: Sequence[Path] = (),
    encoding: str = "utf-8",
    prune: str = "",
    lmplz: str = "",
) -> None:
    if not MIN_LM_ORDER <= order <= MAX_LM_ORDER:
        raise UserError(f"The LM's order must be from {MIN_LM_ORDER} to {MAX_LM_ORDER}, which kenlm can load.")
    if unit not in ("token", "word"):
        raise UserError(f"--lm-unit is token or word, not '{unit}'.")
    thresholds = parse_prune(prune, order)
    tokenizer = Tokenizer(lang)
    vocabulary = tokenizer.vocabulary
    numbers = _WordNumbers()
    encode, names = (numbers.encode, numbers.words) if unit == "word" else (tokenizer.encode, vocabulary.tokens)
    lines = chain(transcripts, *(open_lm_text(path, encoding) for path in texts))
    available = lm_memory.available_memory()
    if not lmplz:
        samples = [lm_memory.sample_file(path, encoding) for path in texts if path.is_file()]
        needed = lm_memory.estimate_memory([lm_memory.sample_transcripts(transcripts), *samples], encode, order)
        if needed > available:
            raise lm_memory.too_large(needed, available)
    # A pipe has no size, and the start of a file can mislead.
    max_tokens = math.inf if lmplz else available / lm_memory.BYTES_PER_TOKEN
    total = unknown = 0

    def sentences() -> Iterator[list[int]]:
        nonlocal total, unknown
        for ids in filter(None, map(encode, lines)):
            total += len(ids)
            unknown += ids.count(UNKNOWN_ID)
            if total > max_tokens:
                raise MemoryError
            yield ids
        if not total:
            raise UserError("The LM text has no words.")

    with new_lm_folder(folder, vocabulary, dev_lines) as partial:
        path = partial / ARPA_FILE
        if lmplz:
            write_arpa_with_lmplz(lmplz, sentences(), names, thresholds, path)
        else:
            try:
                write_arpa(sentences(), names, order, path, thresholds)
            except MemoryError:
                raise lm_memory.outgrew(available) from None
        sizes = Arpa.open(path).sizes
        description = (
            f"{len(sizes)}-gram LM, {sum(sizes)} n-grams, from {total} {unit}s of which {unknown / total:.2%} unknown"
        )
        try:
            lm = open_lm(path, vocabulary)
        except UserError:
            if unit == "token":
                raise
            raise UserError(
                "Nearly all words of the LM text have under three letters, or letters that the model lacks, so their "
                "LM could not be told from one for other tokens. Use --lm-unit token."
            ) from None
        write_report(partial, description, measure(lm, tokenizer, dev_lines))


def open_lm_text(path: Path, encoding: str) -> Iterator[str]:
    """Checks the start of the file now, rather than after hours on the files before it."""
    lines = iter_lines(path, encoding)
    if not (first := next(lines, None)):
        raise UserError(f"--lm-text {path} is empty.")
    if path.is_file():  # opened again in its turn, so that hundreds of files are not open together
        return (line for later in [path] for _, line in iter_lines(later, encoding))
    return (line for _, line in chain([first], lines))
