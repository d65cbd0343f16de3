"""Stage 3 with a ready LM: checks it against the model's tokens, and stores a copy."""

import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import write_lines
from conformer_asr.text.lm_folder import new_lm_folder, write_report
from conformer_asr.text.lm_formats import ARPA_FILE, BINARY_FILE, BINARY_MAGIC, Arpa, stored_name
from conformer_asr.text.ngram import IMPOSSIBLE, NgramLM, lm_file
from conformer_asr.text.tokenizer import Tokenizer
from conformer_asr.text.vocabulary import UNKNOWN


def import_lm(lang: Path, dev_lines: Sequence[str], source: Path, folder: Path, encoding: str = "utf-8") -> None:
    if not source.is_file():
        raise UserError(f"--lm {source} is not a file. Name an ARPA file or a kenlm binary.")
    if source.resolve().is_relative_to(folder.resolve()):
        raise UserError(f"--lm {source} is inside {folder}, which this step replaces. Copy it elsewhere first.")
    _refuse_other_gzip(source)
    tokenizer = Tokenizer(lang)
    with new_lm_folder(folder, tokenizer.vocabulary, dev_lines) as partial:
        if stored_name(source) == BINARY_FILE:
            shutil.copyfile(source, partial / BINARY_FILE)
        else:
            arpa = Arpa.open(source, encoding)
            if not {UNKNOWN, UNKNOWN.upper()} & arpa.unigrams.keys():  # or kenlm warns each time it opens the LM
                arpa.unigrams[UNKNOWN] = f"{IMPOSSIBLE}\t{UNKNOWN}"
            write_lines(partial / ARPA_FILE, arpa.lines())
        lm = NgramLM(lm_file(partial), tokenizer.vocabulary, source)
        dev = [tokenizer.encode(line) for line in dev_lines]
        missing = sum(token in lm.missing for ids in dev for token in ids) / max(1, sum(map(len, dev)))
        description = f"{lm.order}-gram LM from {source}, to which {missing:.2%} of dev tokens are unknown"
        write_report(partial, description, lm.perplexity(dev))


def _refuse_other_gzip(source: Path) -> None:
    """Or it would be read as text, and blamed on its encoding."""
    with source.open("rb") as file, suppress(zlib.error):
        head = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16).decompress(file.read(4096), len(BINARY_MAGIC))
        if head == BINARY_MAGIC or (head and source.suffix.lower() != ".gz"):
            raise UserError(f"--lm {source} is gzipped, but is not an ARPA file named *.gz. Unpack it with gunzip.")
