"""Estimates the LM with KenLM's lmplz, which sorts on disk."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import write_lines
from conformer_asr.text.lm_formats import Arpa
from conformer_asr.text.lm_memory import available_memory
from conformer_asr.text.vocabulary import BLANK, UNKNOWN

MAX_SORT_MEMORY = 4 << 30
_STAND_IN = BLANK  # for <unk>, which lmplz refuses to count; no text has this token
_SHOWN_LOG_LINES = 5


def write_arpa_with_lmplz(
    program: str, sentences: Iterable[Sequence[int]], words: Sequence[str], prune: Sequence[int], path: Path
) -> None:
    """`prune` has a count for each order. `words` may grow as the sentences are read."""
    if not (executable := shutil.which(program)):
        raise UserError(
            f"--lmplz {program} is not a program on PATH, nor the path of one. docs/lm.md says how to get it."
        )
    names = ([_STAND_IN if words[index] == UNKNOWN else words[index] for index in ids] for ids in sentences)
    with tempfile.TemporaryDirectory(dir=path.parent) as work:
        output, log = Path(work, "arpa"), Path(work, "log")
        command = [executable, "--order", str(len(prune)), "--prune", *map(str, prune), "--discount_fallback"]
        command += ["--memory", f"{min(available_memory() // 2, MAX_SORT_MEMORY)}b", "--temp_prefix", f"{work}/"]
        command += ["--vocab_estimate", str(len(words) + 3), "--arpa", str(output)]
        status = _feed(command, (" ".join(sentence) + "\n" for sentence in names), log)
        if status or not output.exists():
            ending = log.read_text(errors="replace").splitlines()[-_SHOWN_LOG_LINES:]
            heading = (
                f"--lmplz {program} wrote no LM (exit status {status}). "
                f"Check that it is KenLM's lmplz, and that {path.parent.parent} has space."
            )
            raise UserError("\n  ".join([heading, *ending]))
        arpa = Arpa.open(output)
        if _STAND_IN in arpa.unigrams:
            del arpa.unigrams[UNKNOWN]
        write_lines(path, (line.replace(_STAND_IN, UNKNOWN) for line in arpa.lines()))


def _feed(command: list[str], lines: Iterable[str], log: Path) -> int:
    with log.open("wb") as file:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file, stderr=file, encoding="utf-8")
    assert process.stdin
    try:
        with suppress(BrokenPipeError), process.stdin:  # if it stops reading, its status and log say why
            process.stdin.writelines(lines)
        return process.wait()
    finally:
        process.kill()
        process.wait()
