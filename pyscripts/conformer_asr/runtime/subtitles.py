"""Groups words into cues, and writes those as SRT or WebVTT."""

import html
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from conformer_asr.base.columns import columns_of
from conformer_asr.runtime.recordings import Result
from conformer_asr.runtime.transcript import Word
from conformer_asr.text.normalise import join_units

LINE_COLUMNS = 42  # a Chinese character takes two
LONGEST_SECONDS = 7.0
_SHORTEST_SECONDS = 1.0
_PAUSE_SECONDS = 0.5  # a pause of this length ends a cue
# SRT has no escapes, and players take <unk> for markup. An invisible word joiner after these stops that.
_SRT_MARKUP = re.compile(r"<|\{|--(?=>)")


class Cue(NamedTuple):
    start: float
    end: float
    channel: str  # empty if there is only one
    lines: list[str]


def srt_lines(results: Sequence[Result]) -> Iterator[str]:
    for number, cue in enumerate(cues_of(results), 1):
        text = _SRT_MARKUP.sub("\\g<0>\u2060", "\n".join(cue.lines))
        yield from (str(number), _times(cue, ","), f"{cue.channel}: {text}" if cue.channel else text, "")


def vtt_lines(results: Sequence[Result]) -> Iterator[str]:
    yield from ("WEBVTT", "")
    for cue in cues_of(results):
        text = html.escape("\n".join(cue.lines), quote=False)
        yield from (_times(cue, "."), f"<v {cue.channel}>{text}" if cue.channel else text, "")


def cues_of(results: Sequence[Result]) -> list[Cue]:
    channels: dict[str, list[list[Word]]] = defaultdict(list)
    for one in results:
        channels[one.channel] += (group for phrase in _phrases(one.transcript.words or []) for group in _fitted(phrase))
    last, cues = max(one.end for one in results), []
    for channel, groups in channels.items():
        groups.sort(key=lambda words: words[0].start)
        for words, limit in zip(groups, [*(words[0].start for words in groups[1:]), last], strict=False):
            end = max(words[-1].end, min(words[0].start + _SHORTEST_SECONDS, limit))
            cues.append(Cue(words[0].start, end, channel if len(channels) > 1 else "", _lines(words)))
    return sorted(cues)


def _phrases(words: list[Word]) -> list[list[Word]]:
    breaks = [place for place in range(len(words)) if _pause_before(words, place) >= _PAUSE_SECONDS]
    return [words[first:last] for first, last in pairwise([*breaks, len(words)])]


def _fitted(words: list[Word]) -> list[list[Word]]:
    """Splits at the longest pause near the middle, until each part fits."""
    fits = words[-1].end - words[0].start <= LONGEST_SECONDS and columns_of(_text(words)) <= 2 * LINE_COLUMNS
    if len(words) == 1 or (fits and max(map(columns_of, _lines(words))) <= LINE_COLUMNS):
        return [words]
    margin = max(1, len(words) // 4)
    places = range(margin, len(words) - margin + 1)
    cut = max(places, key=lambda place: (_pause_before(words, place), -abs(2 * place - len(words))))
    return _fitted(words[:cut]) + _fitted(words[cut:])


def _pause_before(words: list[Word], place: int) -> float:
    return round(words[place].start - words[place - 1].end, 3) if place else math.inf


def _lines(words: list[Word]) -> list[str]:
    """One, or two of about the same width."""
    if len(words) == 1 or columns_of(_text(words)) <= LINE_COLUMNS:
        return [_text(words)]
    pairs = ([_text(words[:cut]), _text(words[cut:])] for cut in range(1, len(words)))
    return min(pairs, key=lambda lines: max(map(columns_of, lines)))


def _text(words: list[Word]) -> str:
    return join_units(word.text for word in words)


def _times(cue: Cue, point: str) -> str:
    def clock(time: float) -> str:
        seconds, milliseconds = divmod(round(1000 * time), 1000)
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{milliseconds:03}"

    return f"{clock(cue.start)} --> {clock(cue.end)}"
