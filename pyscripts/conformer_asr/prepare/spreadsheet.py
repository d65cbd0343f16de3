"""The rows of a CSV or TSV manifest, as programs write it and as spreadsheets save it."""

import csv
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from conformer_asr.base.textfile import MAX_LINE_LENGTH, iter_lines

_DELIMITERS = "\t;,|"
_MAX_TITLE_LINES = 50
_MAX_LINES_OF_A_ROW = 500


class Spreadsheet:
    """The header is the first line in which `audio_column` finds the column of the audio."""

    def __init__(
        self,
        path: Path,
        encoding: str | None,
        audio_column: Callable[[Sequence[str]], int | None],
        names_audio: Callable[[str], bool],
    ) -> None:
        csv.field_size_limit(MAX_LINE_LENGTH)
        self._path, self._names_audio = path, names_audio
        self._lines = list(iter_lines(path, encoding, keep_tabs=True))
        self.header: list[str] = []
        for index, (_, line) in enumerate(self._lines[:_MAX_TITLE_LINES]):
            for self.delimiter in _DELIMITERS:
                cells = self._split(line)
                if (column := audio_column(cells)) is not None:
                    self.header, self._audio_column, self._first_row = cells, column, index + 1
                    return

    def rows(self, problems: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Line numbers and cells. A short row is left short."""
        width = len(_without_empty_end(self.header))
        index = self._first_row
        while index < len(self._lines):
            number = self._lines[index][0]
            cells, used = self._row_at(index)
            index += used
            if any(cells[width:]):
                problems.append(
                    f"{self._path}:{number}: more cells than the header has. "
                    f"Put double quotes around a cell that holds {self.delimiter!r}"
                )
            elif any(cells) and cells != self.header:
                yield number, cells[:width]

    def _row_at(self, index: int) -> tuple[list[str], int]:
        """The cells of a row, and how many lines it takes. A stray quote is text, and swallows nothing."""
        text = self._lines[index][1]
        literal = self._split(text, quoting=csv.QUOTE_NONE)
        if '"' not in text:
            return literal, 1
        quoted = self._split_strictly(text)
        if quoted is None:
            rows = int(self._is_row(text))
            for used, (_, line) in enumerate(self._lines[index + 1 : index + _MAX_LINES_OF_A_ROW], 2):
                text += f"\n{line}"
                if (rows := rows + self._is_row(line)) > 1:
                    break
                if '"' in line and (cells := self._split_strictly(text)):
                    return cells, used
        readings = [quoted or self._split(self._lines[index][1]), list(map(_unquoted, literal))]
        # Tabs never stand in a transcript, so a TSV line that has its number of them is split at each.
        if quoted is None or self.delimiter == "\t":
            readings.reverse()
        return next((cells for cells in readings if len(cells) == len(self.header)), quoted or readings[-1]), 1

    def _is_row(self, line: str) -> bool:
        column = slice(self._audio_column, self._audio_column + 1)
        readings = (self._split(line), self._split(line, quoting=csv.QUOTE_NONE))
        return any(self._names_audio(cell.strip('"')) for cells in readings for cell in cells[column])

    def _split(self, text: str, *, quoting: int = csv.QUOTE_MINIMAL, strict: bool = False) -> list[str]:
        rows = csv.reader([text], delimiter=self.delimiter, quoting=quoting, strict=strict, skipinitialspace=True)  # type: ignore[arg-type]
        return [cell.strip() for cell in next(rows)]

    def _split_strictly(self, text: str) -> list[str] | None:
        try:
            return self._split(text, strict=True)
        except csv.Error:
            return None


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _without_empty_end(cells: list[str]) -> list[str]:
    return cells[: max(index for index, cell in enumerate(cells, 1) if cell)]
