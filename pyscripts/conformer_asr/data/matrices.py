"""The values of a feats.scp that another program wrote: 'file:offset', perhaps with a range of rows and columns."""

import os
import re
import struct
from typing import NamedTuple, Self

import numpy as np

from conformer_asr.base.errors import UserError

_PLACE = re.compile(r"(.*?)(?::(\d+))?(?:\[(?:(\d+):(\d+)|:)?(?:,(?:(\d+):(\d+)|:))?\])?", re.DOTALL)


class StoredMatrix(NamedTuple):
    place: str

    def __str__(self) -> str:
        return self.place

    def files(self) -> list[str]:
        return [self._parts()[0]]

    def starting_in(self, folder: str) -> Self:
        return self._replace(place=os.path.join(folder, self.place))

    def read(self) -> np.ndarray:
        # Not kaldiio.load_mat, which runs commands and unpickles.
        from kaldiio.matio import read_ascii_mat, read_matrix_or_vector

        if self.place.endswith("|"):
            raise UserError(f"'{self.place}': commands in feats.scp are not run. Write the features with copy-feats.")
        path, offset, *ends = self._parts()
        try:
            with open(path, "rb") as file:
                file.seek(int(offset or 0))
                matrix = read_matrix_or_vector(file) if file.peek(1)[:1] == b"\0" else read_ascii_mat(file)
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}") from None
        except (AssertionError, ValueError, RuntimeError, IndexError, MemoryError, OverflowError, struct.error):
            matrix = np.zeros(0)
        if matrix.ndim != 2 or not np.isfinite(matrix).all():
            raise UserError(f"{self.place}: no whole, finite Kaldi matrix lies there. The ark is cut or has changed.")
        rows, columns = (
            slice(int(first), int(last) + 1) if first else slice(None) for first, last in (ends[:2], ends[2:])
        )
        return np.ascontiguousarray(matrix[rows, columns], np.float32)

    def _parts(self) -> tuple[str, ...]:
        match = _PLACE.fullmatch(self.place)
        assert match  # all but the path is optional
        return match.groups("")
