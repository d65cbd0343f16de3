"""Kaldi tables: one 'key value' line per entry, with unique keys in C order."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from conformer_asr.base.errors import raise_problems
from conformer_asr.base.outputs import write_lines
from conformer_asr.base.textfile import MAX_LINE_LENGTH, iter_lines


def iter_table(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str, str]]:
    """The line number, key and value of each entry, in the file's order."""
    max_length = math.inf if path.name == "spk2utt" else MAX_LINE_LENGTH  # one speaker may have a whole corpus
    for number, line in iter_lines(path, encoding, max_length):
        fields = line.split(None, 1)
        yield number, fields[0], fields[1] if len(fields) > 1 else ""


def read_table(path: Path, encoding: str | None = None, problems: list[str] | None = None) -> dict[str, str]:
    """A repeated key is an error, or is added to `problems` if there is such a list."""
    table: dict[str, str] = {}
    repeated = set()
    for _, key, value in iter_table(path, encoding):
        if key in table:
            repeated.add(key)
        table[key] = value
    if repeated and problems is not None:
        problems += [f"{path}: {repeat}. Keep one" for repeat in describe_repeats(path, repeated, encoding)]
    elif repeated:
        raise_problems(f"{path} repeats keys. Keep one line for each:", describe_repeats(path, repeated, encoding))
    return table


def describe_repeats(path: Path, keys: set[str], encoding: str | None = None) -> list[str]:
    lines = defaultdict(list)
    for number, key, _ in iter_table(path, encoding):
        if key in keys:
            lines[key].append(str(number))
    return [f"'{key}' is on lines {' and '.join(numbers)}" for key, numbers in lines.items()]


def write_table(path: Path, table: Mapping[str, object]) -> None:
    # Code point order is the byte order of UTF-8, which is what LC_ALL=C sort gives.
    write_lines(path, (f"{key} {table[key]}".rstrip() for key in sorted(table)))
