"""Reads users' text files."""

import re
from pathlib import Path

import webencodings

from conformer_asr.base.errors import UserError

# Not str.splitlines, which also breaks at characters that may stand inside a transcript.
_LINE_BREAK = re.compile(r"\r\n|\r|\n")


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """A byte-order mark overrides `encoding`."""
    try:
        text: str = webencodings.decode(path.read_bytes(), encoding, errors="strict")[0]
    except LookupError:
        raise UserError(f"--encoding {encoding} is unknown. Examples: utf-8, gbk, big5, windows-1252.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}:{line}: not valid {encoding}. Save the file as UTF-8, or name its encoding: --encoding gbk, say."
        ) from None
    if "\0" in text:
        raise UserError(f"{path}: holds NUL characters, so it is not {encoding} text. Save it as UTF-8.")
    return text


def read_lines(path: Path, encoding: str = "utf-8") -> list[tuple[int, str]]:
    """The non-blank lines, stripped, with their numbers."""
    stripped = (line.strip(" \t\u00a0\u3000\ufeff") for line in _LINE_BREAK.split(read_text(path, encoding)))
    return [(number, line) for number, line in enumerate(stripped, 1) if line and not line.isspace()]
