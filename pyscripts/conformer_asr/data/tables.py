"""Kaldi tables: one 'key value' line per entry, with unique keys in C order."""

from collections.abc import Mapping
from pathlib import Path

from conformer_asr.base.errors import raise_problems
from conformer_asr.base.outputs import write_lines
from conformer_asr.base.textfile import read_lines


def read_table(path: Path, encoding: str | None = None) -> dict[str, str]:
    table: dict[str, str] = {}
    first_lines: dict[str, int] = {}
    duplicates = []
    for number, line in read_lines(path, encoding):
        key, *value = line.split(maxsplit=1)
        if first_lines.setdefault(key, number) != number:
            duplicates.append(f"'{key}' is on lines {first_lines[key]} and {number}")
        table[key] = "".join(value)
    raise_problems(f"{path} repeats keys. Keep one line for each:", duplicates)
    return table


def write_table(path: Path, table: Mapping[str, object]) -> None:
    # Code point order is the byte order of UTF-8, which is what LC_ALL=C sort gives.
    write_lines(path, (f"{key} {table[key]}".rstrip() for key in sorted(table)))
