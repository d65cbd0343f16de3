"""Estimates an interpolated modified Kneser-Ney n-gram model (Chen and Goodman, 1998), and writes it as ARPA."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from conformer_asr.base.outputs import atomic_path
from conformer_asr.text.vocabulary import UNKNOWN

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)  # for text too small or too regular to estimate them from
_NEVER = 1e-99  # ARPA's probability of <s>


@dataclass
class Ngrams:
    """All n-grams of one order. `contexts` and `suffixes` index the order below."""

    contexts: np.ndarray  # the n-gram without its last word
    suffixes: np.ndarray  # the n-gram without its first word
    words: np.ndarray  # its last word
    counts: np.ndarray


def write_arpa(sentences: Iterable[Sequence[int]], words: Sequence[str], order: int, path: Path) -> list[int]:
    """`sentences` hold indices into `words`, which include <unk>. Returns the number of n-grams of each order."""
    names = [*words, "<s>", "</s>"]
    start, end = len(words), len(words) + 1
    stream = array("i")
    for sentence in sentences:
        stream.extend((start, *sentence, end))
    # As with lmplz, a word that never occurs is left out, and so is scored as <unk>.
    listed = np.bincount(stream, minlength=len(names)) > 0
    listed[names.index(UNKNOWN)] = True
    names = list(compress(names, listed))
    orders = _count((np.cumsum(listed, dtype=np.int32) - 1)[np.asarray(stream)], len(names), order)
    probabilities, backoffs = _interpolate(orders)
    probabilities[0][names.index("<s>")] = _NEVER
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(_arpa_lines(orders, probabilities, backoffs, names))
    return [len(ngrams.words) for ngrams in orders]


def _count(stream: np.ndarray, size: int, order: int) -> list[Ngrams]:
    """Counts for the top order; below it, the number of different words that precede each n-gram."""
    start, end = size - 2, size - 1
    empty_context = np.zeros(size, np.int64)
    orders = [Ngrams(empty_context, empty_context, np.arange(size), np.bincount(stream, minlength=size))]
    positions = np.arange(len(stream))
    ngram_at = stream.astype(np.int64)  # which n-gram of the current order starts at each position
    for length in range(2, order + 1):
        positions = positions[stream[positions + length - 2] != end]
        if not len(positions):
            break
        keys = ngram_at[positions] * size + stream[positions + length - 1]
        unique, first, inverse, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        ngrams = Ngrams(unique // size, ngram_at[positions[first] + 1], unique % size, counts)
        lower = orders[-1]
        predecessors = np.bincount(ngrams.suffixes, minlength=len(lower.words))
        # Nothing precedes an n-gram that opens a sentence, so it keeps its count.
        lower.counts = np.where(predecessors > 0, predecessors, lower.counts)
        orders.append(ngrams)
        ngram_at[positions] = inverse
    orders[0].counts[start] = 0
    return orders


def _discounts(counts: np.ndarray) -> np.ndarray:
    """What is taken from a count of 0, 1, 2, and 3 or more."""
    seen = np.bincount(np.minimum(counts, 5), minlength=6)
    if seen[1:4].all():
        ratio = seen[1] / (seen[1] + 2 * seen[2])
        estimated = [k - (k + 1) * ratio * seen[k + 1] / seen[k] for k in (1, 2, 3)]
        if min(estimated) > 0:
            return np.array([0, *estimated])
    return np.array([0, *FALLBACK_DISCOUNTS])


def _interpolate(orders: list[Ngrams]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The probability of each n-gram, and its back-off weight as a context, for all orders but the top one."""
    lower = np.array([1 / (len(orders[0].words) - 1)])  # uniform over all words but <s>
    probabilities, backoffs = [], []
    for ngrams in orders:
        taken = _discounts(ngrams.counts)[np.minimum(ngrams.counts, 3)]
        totals = np.bincount(ngrams.contexts, ngrams.counts, len(lower))
        freed = np.bincount(ngrams.contexts, taken, len(lower))
        backoff = np.divide(freed, totals, out=np.ones(len(lower)), where=totals > 0)
        lower = (ngrams.counts - taken) / totals[ngrams.contexts] + backoff[ngrams.contexts] * lower[ngrams.suffixes]
        probabilities.append(lower)
        backoffs.append(backoff)
    return probabilities, backoffs[1:]


def _arpa_lines(
    orders: list[Ngrams], probabilities: list[np.ndarray], backoffs: list[np.ndarray], names: list[str]
) -> Iterator[str]:
    yield "\\data\\\n"
    yield from (f"ngram {length}={len(ngrams.words)}\n" for length, ngrams in enumerate(orders, 1))
    texts = names
    for index, ngrams in enumerate(orders):
        yield f"\n\\{index + 1}-grams:\n"
        if index:
            pairs = zip(ngrams.contexts.tolist(), ngrams.words.tolist(), strict=True)
            texts = [f"{texts[context]} {names[word]}" for context, word in pairs]
        logs = np.minimum(np.log10(probabilities[index]), 0).tolist()
        if index < len(backoffs):
            rows = zip(logs, texts, np.log10(backoffs[index]).tolist(), strict=True)
            yield from (f"{log:.6f}\t{text}\t{backoff:.6f}\n" for log, text, backoff in rows)
        else:
            yield from (f"{log:.6f}\t{text}\n" for log, text in zip(logs, texts, strict=True))
    yield "\n\\end\\\n"
