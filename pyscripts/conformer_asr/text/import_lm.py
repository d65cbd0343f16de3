"""Stage 3 with a ready LM: checks it, and stores a copy."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import write_lines
from conformer_asr.text.lm import open_lm
from conformer_asr.text.lm_folder import measure, new_lm_folder, write_report
from conformer_asr.text.lm_formats import ARPA_FILE, BINARY_FILE, Arpa, check_lm_file, stored_name
from conformer_asr.text.ngram import lm_file
from conformer_asr.text.tokenizer import Tokenizer

MAX_UNKNOWN_WORDS = 0.8  # of dev


def import_lm(lang: Path, dev_lines: Sequence[str], source: Path, folder: Path, encoding: str = "utf-8") -> None:
    check_lm_file(source)
    if source.resolve().is_relative_to(folder.resolve()):
        raise UserError(f"--lm {source} is inside {folder}, which this step replaces. Copy it elsewhere first.")
    tokenizer = Tokenizer(lang)
    with new_lm_folder(folder, tokenizer.vocabulary, dev_lines) as partial:
        if stored_name(source) == BINARY_FILE:
            shutil.copyfile(source, partial / BINARY_FILE)
        else:
            write_lines(partial / ARPA_FILE, Arpa.open(source, encoding).with_unknown().lines())
        lm = open_lm(lm_file(partial), tokenizer.vocabulary, source)
        fit = measure(lm, tokenizer, dev_lines)
        if fit.unit == "word" and fit.unknown > MAX_UNKNOWN_WORDS:
            raise UserError(
                f"{source} lacks {fit.unknown:.0%} of the dev set's words, so it is for another language or for other "
                "tokens, such as syllables. Name an LM over words, or pass text as --lm-text."
            )
        write_report(partial, f"{lm.order}-gram LM over {fit.unit}s, from {source}", fit)
