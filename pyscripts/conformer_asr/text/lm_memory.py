"""Foresees whether the built-in estimator fits in memory, from file sizes and a sample of the text."""

import math
import os
import re
import resource
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import webencodings

from conformer_asr.base.errors import UserError

# Rounded up from the peaks in docs/lm.md.
BYTES_AT_START = 100 << 20
BYTES_PER_TOKEN = 16
BYTES_PER_NGRAM = 64
_SAMPLE_BYTES = 1 << 18
_SAMPLE_TRANSCRIPTS = 2000
_ADVICE = "Pass --lmplz lmplz to estimate it on disk (docs/lm.md says how to get lmplz), or use less --lm-text."


@dataclass
class Sample:
    lines: Sequence[str]
    scale: float  # how many times larger the whole text is


def sample_transcripts(transcripts: Sequence[str]) -> Sample:
    lines = transcripts[:: 1 + len(transcripts) // _SAMPLE_TRANSCRIPTS]
    return Sample(lines, len(transcripts) / max(1, len(lines)))


def sample_file(path: Path, encoding: str) -> Sample:
    """The start of a text file, plain or gzipped."""
    with path.open("rb") as file:
        head = file.read(_SAMPLE_BYTES)
    used = len(head)
    if path.suffix.lower() == ".gz":
        inflater = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
        head = inflater.decompress(head, _SAMPLE_BYTES)
        used -= len(inflater.unused_data or inflater.unconsumed_tail)
    return Sample(webencodings.decode(head, encoding)[0].splitlines(), path.stat().st_size / used)


def estimate_memory(samples: Sequence[Sample], encode: Callable[[str], list[int]], order: int) -> float:
    """The estimator's peak in bytes. It errs on the high side, more so the larger the text."""
    ngrams = 0.0
    streams = [[index for ids in map(encode, sample.lines) if ids for index in (-1, *ids, -2)] for sample in samples]
    sizes = [len(stream) * sample.scale for stream, sample in zip(streams, samples, strict=True)]
    tokens = sum(sizes)
    for stream, size in zip(streams, sizes, strict=True):
        if len(stream) < 2 * order:
            continue
        for length in range(1, order + 1):
            seen = list(zip(*(stream[shift:] for shift in range(length)), strict=False))
            different = len(set(seen))
            # Heaps' law: the number of different n-grams is a power of the text's length.
            power = min(1, math.log2(different / len(set(seen[: len(seen) // 2]))))
            ngrams += size / tokens * different * (tokens / len(stream)) ** power
    return BYTES_AT_START + BYTES_PER_TOKEN * tokens + BYTES_PER_NGRAM * ngrams


def too_large(needed: float, available: int) -> UserError:
    return UserError(
        f"The LM text is too large for memory: it needs about {needed / 1e9:.1f} GB, "
        f"and {available / 1e9:.1f} GB is available. {_ADVICE}"
    )


def outgrew(available: int) -> UserError:
    return UserError(f"The LM text is too large for the {available / 1e9:.1f} GB of memory available. {_ADVICE}")


def available_memory(root: Path = Path("/")) -> int:
    """The least of the free memory, `ulimit -v`, and the limits of a container or a queue's job."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    limits += [int(free) << 10 for free in re.findall(r"MemAvailable: *(\d+)", _read(root / "proc/meminfo"))]
    for controller, group in re.findall(r"^\d+:(memory|):/(.*)", _read(root / "proc/self/cgroup"), re.MULTILINE):
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for level in (Path(group), *Path(group).parents):
            limits += map(int, re.findall(r"\d+", _read(root / "sys/fs/cgroup" / controller / level / name)))
    return min(limit for limit in limits if limit > 0)


def _read(path: Path) -> str:
    return path.read_text() if os.access(path, os.R_OK) else ""
