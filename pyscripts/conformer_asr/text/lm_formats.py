"""The two formats of an LM file: ARPA text, and kenlm's binary."""

import mmap
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, dropwhile
from pathlib import Path
from typing import Self

from conformer_asr.base.errors import UserError
from conformer_asr.base.textfile import iter_lines
from conformer_asr.text.vocabulary import UNKNOWN

ARPA_FILE, BINARY_FILE = "lm.arpa", "lm.bin"
BINARY_MAGIC = b"mmap lm http://kheafield.com/code"
IMPOSSIBLE = -99  # ARPA's log10 of zero
_COUNT = re.compile(r"ngram\s+\d+\s*=\s*(\d+)").fullmatch
_FIELDS = re.compile(r"[^ \t]+").findall  # other kinds of space may be words


def check_lm_file(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"--lm {path} is not a file. Name an ARPA file or a kenlm binary.")
    # Other gzip files would be read as text, and blamed on their encoding.
    with path.open("rb") as file, suppress(zlib.error):
        head = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16).decompress(file.read(4096), len(BINARY_MAGIC))
        if head == BINARY_MAGIC or (head and path.suffix.lower() != ".gz"):
            raise UserError(f"--lm {path} is gzipped, but is not an ARPA file named *.gz. Unpack it with gunzip.")


def stored_name(path: Path) -> str:
    """What this LM is called in an LM folder or a bundle."""
    with path.open("rb") as file:
        return BINARY_FILE if file.read(len(BINARY_MAGIC)) == BINARY_MAGIC else ARPA_FILE


@dataclass
class Arpa:
    """An ARPA file, read as far as the end of its unigrams."""

    path: Path
    sizes: list[int]  # the number of n-grams of each order
    unigrams: dict[str, str]  # the line of each word
    rest: Iterable[tuple[int, str]]  # the numbered lines that follow

    @classmethod
    def open(cls, path: Path, encoding: str | None = None) -> Self:
        lines = dropwhile(lambda row: row[1] != "\\data\\", iter_lines(path, encoding))
        if not next(lines, None):
            raise UserError(f"{path} is neither an ARPA file, which has a line '\\data\\', nor a kenlm binary.")
        sizes: list[int] = []
        unigrams: dict[str, str] = {}
        for number, line in lines:
            if count := _COUNT(line):
                sizes.append(int(count[1]))
            elif line == "\\1-grams:" and sizes:
                break
            else:
                raise UserError(f"{path}:{number}: expected a count, such as 'ngram 1=500'. Build the LM again.")
        for number, line in lines:
            if line.startswith("\\"):
                if len(unigrams) != sizes[0]:
                    raise UserError(
                        f"{path} has {len(unigrams)} different unigrams, but says {sizes[0]}. Build the LM again."
                    )
                return cls(path, sizes, unigrams, chain([(number, line)], lines))
            line = _with_tabs(line, 1, path, number)
            unigrams[line.split("\t")[1]] = line
        raise _cut_short(path)

    def with_unknown(self) -> Self:
        """Without <unk>, kenlm warns each time it opens the LM."""
        if not {UNKNOWN, UNKNOWN.upper()} & self.unigrams.keys():
            self.unigrams[UNKNOWN] = f"{IMPOSSIBLE}\t{UNKNOWN}"
        return self

    def lines(self) -> Iterator[str]:
        """The whole file, in the strict layout that kenlm reads."""
        yield "\\data\\"
        yield from (f"ngram {order}={size}" for order, size in enumerate([len(self.unigrams), *self.sizes[1:]], 1))
        yield from ("", "\\1-grams:", *self.unigrams.values())
        order = 1
        for number, line in self.rest:
            if not line.startswith("\\"):
                yield _with_tabs(line, order, self.path, number)
                continue
            yield from ("", line)
            if line == "\\end\\":
                return
            order += 1
        raise _cut_short(self.path)


def _with_tabs(line: str, order: int, path: Path, number: int) -> str:
    score, *fields = _FIELDS(line)
    if len(fields) - order not in (0, 1):
        raise UserError(f"{path}:{number}: not a {order}-gram with its scores. Copy or build the LM again.")
    return "\t".join([score, " ".join(fields[:order]), *fields[order:]])


def _cut_short(path: Path) -> UserError:
    return UserError(f"{path} is cut short: it has no line '\\end\\'. Copy or build the LM again.")


def listed_words(path: Path) -> set[str]:
    """The LM's words. Empty for a binary that was built without them."""
    if stored_name(path) == ARPA_FILE:
        return set(Arpa.open(path).unigrams)
    # A binary ends with its words, from <unk> on, each closed by a NUL.
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = content.rfind(f"{UNKNOWN}\0".encode())
        return set(content[start:-1].decode(errors="replace").split("\0")) if start >= 0 else set()
