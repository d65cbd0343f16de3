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
_CHUNK = 1 << 16  # rows worked on at a time, where all at once would multiply the memory


@dataclass
class Ngrams:
    """All n-grams of one order. `contexts` and `suffixes` index the order below."""

    contexts: np.ndarray  # the n-gram without its last word
    suffixes: np.ndarray  # the n-gram without its first word
    words: np.ndarray  # its last word
    counts: np.ndarray
    kept: np.ndarray  # false if it is pruned


def write_arpa(
    sentences: Iterable[Sequence[int]], words: Sequence[str], order: int, path: Path, prune: Sequence[int] = ()
) -> None:
    """`sentences` hold indices into `words`, which include <unk>, and may grow as the sentences are read.

    `prune` has a count for each order, and never falls. An n-gram that occurs no more often than that is left out.
    """
    stream, names = _join(sentences, words)
    orders = _count(stream, len(names), prune or [0] * order)
    del stream
    orders[0].kept[[names.index(name) for name in (UNKNOWN, "<s>", "</s>")]] = True
    probabilities, backoffs = _interpolate(orders)
    probabilities[0][names.index("<s>")] = _NEVER
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(_arpa_text(orders, probabilities, backoffs, np.array(names, object)))


def _chunks(length: int) -> Iterator[slice]:
    return (slice(first, min(first + _CHUNK, length)) for first in range(0, length, _CHUNK))


def _join(sentences: Iterable[Sequence[int]], words: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """The sentences end to end, each between <s> and </s>, and the names of the words in them."""
    joined = array("i")
    for sentence in sentences:
        joined.extend((-2, *sentence, -1))
    names = [*words, "<s>", "</s>"]
    stream = np.asarray(joined)
    stream %= len(names)
    # As with lmplz, a word that never occurs is left out, and so is scored as <unk>.
    listed = np.bincount(stream, minlength=len(names)) > 0
    listed[names.index(UNKNOWN)] = True
    return (np.cumsum(listed) - 1).astype(np.min_scalar_type(len(names)))[stream], list(compress(names, listed))


def _count(stream: np.ndarray, size: int, prune: Sequence[int]) -> list[Ngrams]:
    """Counts for the top order; below it, the number of different words that precede each n-gram."""
    start, end = size - 2, size - 1
    index_type = np.int32 if len(stream) < 2**31 else np.int64
    empty_context, counts = np.zeros(size, index_type), np.bincount(stream, minlength=size)
    orders = [Ngrams(empty_context, empty_context, np.arange(size), counts, counts > prune[0])]
    keys = np.arange(size)  # context * size + word, in rising order
    # Which n-gram of the current order starts at each position; -1 for none.
    ngram_at: np.ndarray = stream.astype(index_type)
    for context_length, threshold in enumerate(prune[1:], 1):
        next_words = stream[context_length:]
        ngram_at = ngram_at[:-1]
        ngram_at[stream[context_length - 1 : -1] == end] = -1
        lower, lower_keys = orders[-1], keys
        keys, counts = _tally(_keys(ngram_at, next_words, size))
        if not len(keys):
            break
        contexts: np.ndarray = (keys // size).astype(index_type)
        words = (keys % size).astype(stream.dtype)
        suffixes = np.searchsorted(lower_keys, _keys(lower.suffixes[contexts], words, size)).astype(index_type)
        orders.append(Ngrams(contexts, suffixes, words, counts.astype(index_type), counts > threshold))
        predecessors = np.bincount(suffixes, minlength=len(lower.words))
        # Nothing precedes an n-gram that opens a sentence, so it keeps its count.
        np.copyto(lower.counts, predecessors, where=predecessors > 0)
        if len(orders) < len(prune):
            for rows in _chunks(len(ngram_at)):
                # Keys are found much faster in sorted order.
                wanted, places = np.unique(_keys(ngram_at[rows], next_words[rows], size), return_inverse=True)
                ngram_at[rows] = np.where(wanted < 0, -1, np.searchsorted(keys, wanted))[places]
    orders[0].counts[start] = 0
    return orders


def _keys(contexts: np.ndarray, words: np.ndarray, size: int) -> np.ndarray:
    keys = contexts.astype(np.int64)
    keys *= size
    keys += words
    return keys


def _tally(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different keys that are not negative, with their counts. Unlike np.unique, it sorts in place."""
    keys.sort()
    keys = keys[np.searchsorted(keys, 0) :]
    is_last = np.ones(len(keys), bool)
    np.not_equal(keys[:-1], keys[1:], out=is_last[:-1])
    return keys[is_last], np.diff(np.flatnonzero(is_last), prepend=-1)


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
    lower = np.array([1 / (orders[0].kept.sum() - 1)])  # uniform over all words but <s>
    probabilities, backoffs = [], []
    for ngrams in orders:
        # A pruned n-gram gives its whole count to the order below.
        taken = np.where(ngrams.kept, _discounts(ngrams.counts)[np.minimum(ngrams.counts, 3)], ngrams.counts)
        totals = np.bincount(ngrams.contexts, ngrams.counts, len(lower))
        freed = np.bincount(ngrams.contexts, taken, len(lower))
        backoff = np.divide(freed, totals, out=np.ones(len(lower)), where=totals > 0)
        lower = (ngrams.counts - taken) / totals[ngrams.contexts] + backoff[ngrams.contexts] * lower[ngrams.suffixes]
        probabilities.append(lower)
        backoffs.append(backoff)
    return probabilities, backoffs[1:]


def _arpa_text(
    orders: list[Ngrams], probabilities: list[np.ndarray], backoffs: list[np.ndarray], names: np.ndarray
) -> Iterator[str]:
    yield "\\data\\\n"
    yield from (f"ngram {length}={ngrams.kept.sum()}\n" for length, ngrams in enumerate(orders, 1))
    for index, ngrams in enumerate(orders):
        yield f"\n\\{index + 1}-grams:\n"
        for chunk in _chunks(len(ngrams.kept)):
            rows = chunk.start + np.flatnonzero(ngrams.kept[chunk])
            columns = [np.minimum(np.log10(probabilities[index][rows]), 0).tolist()]
            columns += [names[words].tolist() for words in _spell(orders[: index + 1], rows)]
            line = "%.6f\t" + " ".join(["%s"] * (index + 1))
            if index < len(backoffs):
                columns.append(np.log10(backoffs[index][rows]).tolist())
                line += "\t%.6f"
            yield "".join(map(f"{line}\n".__mod__, zip(*columns, strict=True)))
    yield "\n\\end\\\n"


def _spell(orders: list[Ngrams], rows: np.ndarray) -> list[np.ndarray]:
    """The first, second and later words of some n-grams of the last of `orders`."""
    return [*_spell(orders[:-1], orders[-1].contexts[rows]), orders[-1].words[rows]] if orders else []
