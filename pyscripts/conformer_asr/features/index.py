"""Finds and reads the feature matrices of a data directory by row number, in about 50 bytes of memory for each."""

import errno
import resource
import struct
from array import array
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from itertools import pairwise, zip_longest
from typing import BinaryIO

import numpy as np
from kaldiio.matio import read_matrix_or_vector

from conformer_asr.base.errors import UserError
from conformer_asr.data.tables import iter_table
from conformer_asr.features.store import FeatureStore

_NO_LINE = (0, "", "")


class FeatureIndex:
    """The rows are those of feats.scp.

    The arks stay open until `files` closes, so a long training run is not harmed if another run replaces them.
    `checked` says that another process is checking the store, which looks at every audio file.
    """

    _TABLE = "feats.scp"
    _FIX = "Run steps/make_fbank.sh on it (stage 1)."

    def __init__(self, store: FeatureStore, files: ExitStack, *, checked: bool = False) -> None:
        if not checked and not store.is_current():
            raise UserError(f"{store.data_dir} has no current features. {self._FIX}")
        self._store = store
        self._keys, self._key_bounds = bytearray(), array("q", [0])
        self._ark_numbers, self._offsets, frames = array("i"), array("q"), array("i")
        arks: dict[str, int] = {}
        places, counts = iter_table(store.folder / self._TABLE), iter_table(store.folder / "utt2num_frames")
        for (_, key, place), (_, counted_key, count) in zip_longest(places, counts, fillvalue=_NO_LINE):
            if key != counted_key:
                raise self._damaged(f"{self._TABLE} and utt2num_frames differ at '{key or counted_key}'")
            ark, _, offset = place.rpartition(":")
            self._keys += key.encode()
            self._key_bounds.append(len(self._keys))
            self._ark_numbers.append(arks.setdefault(ark, len(arks)))
            self._offsets.append(int(offset))
            frames.append(int(count))
        self.frames = np.asarray(frames)
        self._arks = _open_all(arks, files)

    def __len__(self) -> int:
        return len(self.frames)

    def key(self, row: int) -> str:
        return self._keys[self._key_bounds[row] : self._key_bounds[row + 1]].decode()

    def __iter__(self) -> Iterator[str]:
        return (self._keys[start:end].decode() for start, end in pairwise(self._key_bounds))

    def read(self, row: int, random: np.random.Generator | None = None) -> np.ndarray:
        """The (frames, dim) matrix, which may be read-only. Only an index of audio has a use for `random`."""
        ark = self._file_at(row)
        try:
            matrix = read_matrix_or_vector(ark)
        except (AssertionError, ValueError, struct.error):  # kaldiio's ways to refuse
            matrix = None
        if matrix is None or len(matrix) != self.frames[row]:
            raise self._damaged(f"{ark.name} does not hold the matrix of '{self.key(row)}'")
        return matrix.astype(np.float32, copy=False)

    def _file_at(self, row: int) -> BinaryIO:
        ark = self._arks[self._ark_numbers[row]]
        ark.seek(self._offsets[row])
        return ark

    def _damaged(self, problem: str) -> UserError:
        store = self._store
        return UserError(f"{store.data_dir} has damaged features: {problem}. Delete {store.folder}. {self._FIX}")


def _open_all(paths: Collection[str], files: ExitStack) -> list[BinaryIO]:
    # There is an ark for each job, and the usual soft limit is 256 or 1024 files.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY:
        wanted = soft + len(paths)
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard)
        )
    try:
        return [files.enter_context(open(path, "rb")) for path in paths]
    except OSError as error:
        if error.errno != errno.EMFILE:
            raise
        raise UserError(
            f"Cannot keep {len(paths)} arks open, as this system allows {hard} open files. "
            "Raise that limit (ulimit -Hn), or make the features again with a smaller --nj."
        ) from None
