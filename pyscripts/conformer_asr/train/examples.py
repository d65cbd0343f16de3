"""Pairs features with their targets, and sets aside what cannot be trained on."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Self

import numpy as np

from conformer_asr.base.errors import raise_problems
from conformer_asr.base.frames import encoder_frames
from conformer_asr.base.ragged import Ragged
from conformer_asr.data.tables import iter_table, read_table
from conformer_asr.features.index import FeatureIndex
from conformer_asr.text.tokenizer import Tokenizer
from conformer_asr.train.targets import is_mostly_chinese, pinyin_targets, token_targets

MIN_ENCODER_FRAMES = 2  # BatchNorm needs two values, and an utterance may be alone in its batch
_PERTURBED_ID = re.compile(r"sp(?!1\.0+-)\d\.\d+-")


@dataclass(frozen=True)
class Examples:
    """Utterances, numbered from 0. They are columns of arrays, as there may be millions."""

    index: FeatureIndex
    rows: np.ndarray  # in the index
    tokens: Ragged
    pinyin: Ragged
    pinyin_size: int = 0

    def __len__(self) -> int:
        return len(self.rows)

    def frames(self) -> np.ndarray:
        return self.index.frames[self.rows]

    def ids(self) -> list[str]:
        return [self.index.key(row) for row in self.rows]

    def features(self, random: np.random.Generator | None = None) -> list[np.ndarray]:
        """With `random`, an index that has noise and reverberation adds them."""
        return [self.index.read(row, random) for row in self.rows]

    def select(self, numbers: np.ndarray) -> Self:
        tokens, pinyin = self.tokens.select(numbers), self.pinyin.select(numbers)
        return replace(self, rows=self.rows[numbers], tokens=tokens, pinyin=pinyin)


def load_examples(index: FeatureIndex, text: Path, tokenizer: Tokenizer, *, allow_pinyin: bool = False) -> Examples:
    transcripts = _in_order_of(index, text)
    tokens = token_targets(transcripts, tokenizer)
    if allow_pinyin and is_mostly_chinese(transcripts, tokenizer.vocabulary):
        return Examples(index, np.arange(len(index)), tokens, *pinyin_targets(transcripts))
    return Examples(index, np.arange(len(index)), tokens, Ragged(tokens.values, tokens.starts, tokens.starts))


@dataclass(frozen=True)
class _TableValues:
    """Streams the file anew for each pass."""

    path: Path

    def __iter__(self) -> Iterator[str]:
        return (value for _, _, value in iter_table(self.path))


def _in_order_of(index: FeatureIndex, text: Path) -> Iterable[str]:
    if all(ours == theirs for ours, theirs in zip_longest(index, (key for _, key, _ in iter_table(text)))):
        return _TableValues(text)
    texts = read_table(text)  # only an unsorted table is held in memory
    unpaired = sorted(texts.keys() ^ set(index))
    raise_problems(f"In {text.parent}, these utterances have a line in text or have features, but not both:", unpaired)
    return [texts[key] for key in index]


def at_original_speed(examples: Examples) -> Examples:
    """Without the copies that speed perturbation made."""
    original = np.fromiter((not _PERTURBED_ID.match(key) for key in examples.index), bool)
    return examples.select(np.flatnonzero(original[examples.rows]))


def split_usable(examples: Examples, max_frames: int, subsampling: int) -> tuple[Examples, list[str]]:
    """The examples that CTC can align and memory can hold, and a line about each of the others."""
    frames = examples.frames()
    available = np.maximum(0, encoder_frames(frames, subsampling))
    needed = np.maximum(_ctc_frames(examples.tokens, available), _ctc_frames(examples.pinyin, available))
    needed = np.maximum(needed, MIN_ENCODER_FRAMES)
    usable = (frames <= max_frames) & (needed <= available)
    numbers = np.flatnonzero(~usable)
    excluded = [
        f"{key} is longer than max_utterance_seconds"
        if frames[number] > max_frames
        else f"{key} needs {needed[number]} encoder frames for its transcript and has {available[number]}"
        for number, key in zip(numbers, examples.select(numbers).ids(), strict=True)
    ]
    return examples.select(np.flatnonzero(usable)), excluded


def _ctc_frames(targets: Ragged, available: np.ndarray) -> np.ndarray:
    """A frame for each target, and one between equal neighbours. Those are counted only where they might not fit."""
    needed = targets.lengths()
    for number in map(int, np.flatnonzero(2 * needed > available)):
        row = targets[number]
        needed[number] += np.count_nonzero(row[1:] == row[:-1])
    return needed
