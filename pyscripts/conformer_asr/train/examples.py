"""Pairs features with their targets, and sets aside what cannot be trained on."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

from conformer_asr.base.errors import raise_problems
from conformer_asr.base.frames import encoder_frames
from conformer_asr.data.tables import read_table
from conformer_asr.features.store import FeatureStore, MatrixPlace
from conformer_asr.text.normalise import is_han, split_units
from conformer_asr.text.tokenizer import Tokenizer

MIN_ENCODER_FRAMES = 2  # BatchNorm needs two values, and an utterance may be alone in its batch


class Example(NamedTuple):
    id: str
    place: MatrixPlace
    tokens: Sequence[int]
    pinyin: Sequence[int]


class PinyinTargets:
    """Numbers the pronunciation units of the training text from 1, leaving 0 for the blank."""

    def __init__(self, transcripts: set[str]) -> None:
        from conformer_asr.text.pinyin import pinyin_units  # its dictionaries are slow to load

        spelled = {text: pinyin_units(text) for text in transcripts}
        inventory = sorted({unit for units in spelled.values() for unit in units})
        ids = {unit: index for index, unit in enumerate(inventory, 1)}
        self.size = len(inventory) + 1
        self.by_text = {text: [ids[unit] for unit in units] for text, units in spelled.items()}


def is_mostly_chinese(transcripts: set[str]) -> bool:
    return sum(1 if is_han(unit) else -1 for text in transcripts for unit in split_units(text)) > 0


def load_examples(
    store: FeatureStore, files: ExitStack, tokenizer: Tokenizer, pinyin: PinyinTargets | None = None
) -> list[Example]:
    places = store.open_places(files)
    texts = read_table(store.data_dir / "text")
    unpaired = sorted(places.keys() ^ texts.keys())
    raise_problems(f"In {store.data_dir}, these utterances are in only one of text and wav.scp:", unpaired)
    tokens = {text: tokenizer.encode(text) for text in set(texts.values())}
    return [
        Example(key, place, tokens[texts[key]], pinyin.by_text[texts[key]] if pinyin else ())
        for key, place in places.items()
    ]


def split_usable(examples: list[Example], max_frames: int) -> tuple[list[Example], list[str]]:
    """The examples that CTC can align and memory can hold, and a line about each of the others."""
    usable, excluded = [], []
    for example in examples:
        available = max(0, encoder_frames(example.place.frames))
        needed = max(MIN_ENCODER_FRAMES, _ctc_frames(example.tokens), _ctc_frames(example.pinyin))
        if example.place.frames > max_frames:
            excluded.append(f"{example.id} is longer than max_utterance_seconds")
        elif needed > available:
            excluded.append(f"{example.id} needs {needed} encoder frames for its transcript and has {available}")
        else:
            usable.append(example)
    return usable, excluded


def _ctc_frames(targets: Sequence[int]) -> int:
    return len(targets) + sum(first == second for first, second in pairwise(targets))
