"""Millions of short sequences, without a Python object for each."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike


@dataclass(frozen=True)
class Ragged:
    values: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def from_bytes(cls, rows: Iterable[bytes], dtype: DTypeLike) -> Self:
        content, sizes = bytearray(), array("q", [0])
        for row in rows:
            content += row
            sizes.append(len(content))
        bounds = np.asarray(sizes) // np.dtype(dtype).itemsize
        return cls(np.frombuffer(content, dtype), bounds[:-1], bounds[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.starts[row] : self.ends[row]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[row] for row in range(len(self)))

    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    def select(self, rows: np.ndarray | slice) -> Self:
        """Shares the values."""
        return type(self)(self.values, self.starts[rows], self.ends[rows])
