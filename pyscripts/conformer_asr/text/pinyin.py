"""Pronunciation units for the auxiliary loss on Chinese."""

from itertools import groupby

from pypinyin import Style, lazy_pinyin
from pypinyin.contrib.tone_convert import to_finals, to_initials

from conformer_asr.text.normalise import is_han, is_tag, split_units


def pinyin_units(text: str) -> list[str]:
    """Toneless initials and finals for Chinese characters; letters for other words."""
    units: list[str] = []
    for chinese, run in groupby(split_units(text), is_han):
        if not chinese:
            units += [letter for word in run if not is_tag(word) for letter in word]
            continue
        # A whole run at once, because a character's reading depends on its neighbours.
        for syllable in lazy_pinyin("".join(run), style=Style.NORMAL):
            parts = [to_initials(syllable, strict=True), to_finals(syllable, strict=True)]
            units += [part for part in parts if part] or [syllable]
    return units
