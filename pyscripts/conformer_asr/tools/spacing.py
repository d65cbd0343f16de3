"""Finds the marks of editors and Windows that our reader forgives, but Kaldi's programs take for part of a field."""

import codecs
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from conformer_asr.tools.layout import holds_paths

_BLOCK_BYTES = 1 << 20
_PLAIN_BYTES = bytes(range(32, 127)) + b"\t\n"
_INDENTED_OR_BLANK = re.compile(rb"\n[ \t\n]")
_ODD_SPACE = r"[^\S \t\n\r]"
_FAULTS: dict[str, Callable[[str], object]] = {
    "has a carriage return, as Windows writes": re.compile("\r").search,
    "has a byte-order mark": re.compile("\ufeff").match,
    "is blank": re.compile(r"\s*").fullmatch,
    "begins with a space": re.compile(r"\s").match,
    "has no line break at its end": lambda line: not line.endswith("\n"),
}
_IN_ANY_PLACE = re.compile(_ODD_SPACE).search
_AROUND_A_PATH = re.compile(rf"\S+[ \t]*{_ODD_SPACE}|.*{_ODD_SPACE}\s*$").match


def spacing_faults(path: Path) -> Iterator[tuple[int, str]]:
    odd_space = _AROUND_A_PATH if holds_paths(path.name) else _IN_ANY_PLACE
    faults = _FAULTS | {"has an unusual space, such as U+00A0 or U+3000": odd_space}
    with path.open("rb") as file:
        if file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            yield 1, "is in UTF-16, not UTF-8"
            return
        first = 1
        while block := file.read(_BLOCK_BYTES) + file.readline():
            if not _is_plain(block):
                for number, raw in enumerate(block.splitlines(keepends=True), first):
                    line = raw.decode(errors="replace")
                    yield from ((number, fault) for fault, is_in in faults.items() if is_in(line))
            first += block.count(b"\n")


def _is_plain(block: bytes) -> bool:
    """Spares most blocks the look at each line."""
    odd = block.translate(None, _PLAIN_BYTES).decode(errors="replace")
    return odd.isprintable() and block.endswith(b"\n") and not _INDENTED_OR_BLANK.search(b"\n" + block)
