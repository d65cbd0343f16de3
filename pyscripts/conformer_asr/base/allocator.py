"""Tunes the C library's allocator for work that frees and takes large arrays in a loop."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for them


def keep_freed_memory() -> None:
    """By default glibc returns it to the system, and each page then faults again when the next array takes it."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 32 << 20)  # the most that it accepts
        mallopt(_TRIM_THRESHOLD, 1 << 30)
