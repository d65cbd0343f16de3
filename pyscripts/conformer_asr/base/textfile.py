"""Reads users' text files."""

import re
from pathlib import Path

import webencodings

from conformer_asr.base.errors import UserError

# Not str.splitlines, which also breaks at characters that may stand inside a transcript.
_LINE_BREAK = re.compile(r"\r\n|\r|\n")


def read_text(path: Path, encoding: str | None = None) -> str:
    """A byte-order mark overrides `encoding`, which is None where no option sets it."""
    try:
        text: str = webencodings.decode(path.read_bytes(), encoding or "utf-8", errors="strict")[0]
    except LookupError:
        raise UserError(f"--encoding {encoding} is unknown. Examples: utf-8, gbk, big5, windows-1252.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        option = ", or name its encoding: --encoding gbk, say" if encoding else ""
        raise UserError(f"{path}:{line}: not valid {encoding or 'utf-8'}. Save the file as UTF-8{option}.") from None
    if "\0" in text:
        raise UserError(f"{path}: holds NUL characters, so it is not plain text. Save it as UTF-8.")
    return text


def read_lines(path: Path, encoding: str | None = None) -> list[tuple[int, str]]:
    """The non-blank lines, stripped, with their numbers."""
    stripped = (line.strip(" \t\u00a0\u3000\ufeff") for line in _LINE_BREAK.split(read_text(path, encoding)))
    return [(number, line) for number, line in enumerate(stripped, 1) if line and not line.isspace()]
