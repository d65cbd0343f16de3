"""The one normalisation for transcripts, LM text and both sides of scoring. docs/stages.md states its rules."""

import unicodedata
from collections.abc import Iterable

import regex

NORMALISATION = "nfkc-upper-1"  # recorded in bundles

_HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_TAG = r"<[^\s<>\[\]]+>|\[[^\s<>\[\]]+\]"
_LETTER = rf"(?:(?![{_HAN}])[\p{{L}}\p{{N}}]\p{{M}}*)"
# An apostrophe between letters, and a point or colon between digits, belong to the word.
_WORD = rf"{_LETTER}+(?:(?:'|(?<=\d)[.:](?=\d)){_LETTER}+)*"
_UNIT = regex.compile(rf"{_TAG}|[{_HAN}]|{_WORD}")
_IS_HAN = regex.compile(f"[{_HAN}]").fullmatch
_IS_TAG = regex.compile(_TAG).fullmatch
_SPACE_INSIDE_CHINESE = regex.compile(f"(?<=[{_HAN}]) (?=[{_HAN}])")
_APOSTROPHES_AND_INVISIBLES = regex.compile("([\u2018\u2019\u02bc])|[\u00ad\u200b-\u200d\u2060\ufeff]")
_SENTENCE_MARKS = ("<s>", "</s>")


def is_han(unit: str) -> bool:
    return _IS_HAN(unit) is not None


def is_tag(unit: str) -> bool:
    return _IS_TAG(unit) is not None


def split_units(text: str) -> list[str]:
    """The normalised words, Chinese characters and tags of `text`."""
    text = _APOSTROPHES_AND_INVISIBLES.sub(lambda match: "'" if match[1] else "", unicodedata.normalize("NFKC", text))
    units = _UNIT.findall(unicodedata.normalize("NFC", text.upper()))
    if "<" in text or "[" in text:
        units = [unit.lower() if is_tag(unit) else unit for unit in units if unit.lower() not in _SENTENCE_MARKS]
    return units


def join_units(units: Iterable[str]) -> str:
    return _SPACE_INSIDE_CHINESE.sub("", " ".join(units))


def normalise(text: str) -> str:
    return join_units(split_units(text))
