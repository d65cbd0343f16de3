"""Gives the segments of a recording from one pass over it, without holding all of it."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np


class Reel:
    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._blocks = iter(blocks)
        self._read = 0
        self._kept: list[tuple[int, np.ndarray]] = []  # with the place of each one's first sample

    def part(self, start: int, end: int, next_start: int) -> Iterator[np.ndarray]:
        """The samples from `start` to `end`, in blocks. No later part may start before `next_start`."""
        for place, block in chain(self._kept.copy(), self._further(next_start)):
            if len(inside := block[max(0, start - place) : max(0, end - place)]):
                yield inside
            if place + len(block) >= end:
                return

    def _further(self, next_start: int) -> Iterator[tuple[int, np.ndarray]]:
        self._kept = [(place, block) for place, block in self._kept if place + len(block) > next_start]
        for block in self._blocks:
            place, self._read = self._read, self._read + len(block)
            if self._read > next_start:
                self._kept.append((place, block))
            yield place, block
