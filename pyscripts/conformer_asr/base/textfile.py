"""Reads users' text files, plain or gzipped."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

import webencodings

from conformer_asr.base.errors import UserError

MAX_LINE_LENGTH = 5_000_000  # characters; a day of speech has under two million
_BLOCK_BYTES = 1 << 20
_BLANKS = " \u00a0\u3000\ufeff"


def read_text(path: Path, encoding: str | None = None) -> str:
    """With every line ending as \\n. A byte-order mark overrides `encoding`, which is None where no option sets it."""
    return "".join(_blocks(path, encoding))


def iter_lines(
    path: Path, encoding: str | None = None, max_length: float = MAX_LINE_LENGTH, *, keep_tabs: bool = False
) -> Iterator[tuple[int, str]]:
    """The non-blank lines, stripped, with their numbers. Only a block of the file is in memory at a time."""
    number, unfinished = 0, ""
    blanks = _BLANKS if keep_tabs else _BLANKS + "\t"
    for block in _blocks(path, encoding):
        # Not str.splitlines, which also breaks at characters that may stand inside a transcript.
        lines = (unfinished + block).split("\n")
        if len(lines[0]) > max_length:
            raise UserError(f"{path}:{number + 1}: the line is longer than the limit of {max_length:,} characters.")
        unfinished = lines.pop() if block else ""
        for line in lines:
            number += 1
            if (line := line.strip(blanks)) and not line.isspace():
                yield number, line


def read_lines(path: Path, encoding: str | None = None) -> list[tuple[int, str]]:
    return list(iter_lines(path, encoding))


def _blocks(path: Path, encoding: str | None) -> Iterator[str]:
    """The text in pieces, of which only the last is empty."""
    try:
        decoder = webencodings.IncrementalDecoder(encoding or "utf-8", errors="strict")
    except LookupError:
        raise UserError(f"--encoding {encoding} is unknown. Examples: utf-8, gbk, big5, windows-1252.") from None
    line_endings = io.IncrementalNewlineDecoder(None, translate=True)
    line = 1
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = b"?"
            while content:
                content = file.read(_BLOCK_BYTES)
                text = line_endings.decode(decoder.decode(content, not content), not content)
                if "\0" in text:
                    raise UserError(f"{path}: holds NUL characters, so it is not plain text. Save it as UTF-8.")
                line += text.count("\n")
                if text:
                    yield text
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        option = ", or name its encoding: --encoding gbk, say" if encoding else ""
        raise UserError(f"{path}:{line}: not valid {encoding or 'utf-8'}. Save the file as UTF-8{option}.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path}: not a whole gzip file ({error}). Copy it again.") from None
    yield ""
