"""Text with times, from subtitles and CTM files, and the cutting of long utterances by it."""

import html
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from conformer_asr.base.errors import UserError
from conformer_asr.base.textfile import iter_lines, read_text
from conformer_asr.data.signals import Clip, Segment
from conformer_asr.prepare.entries import Entry
from conformer_asr.text.normalise import is_tag, normalise, split_units

SUBTITLE_SUFFIXES = (".srt", ".vtt")
TIMED_SUFFIXES = (".ctm", *SUBTITLE_SUFFIXES)
PIECE_SECONDS = 20
_CLOCK = r"(?:\d+:)?\d+:\d+(?:[.,]\d+)?"
_CUE = re.compile(rf"(?:.*\n)??[ \t]*(?P<start>{_CLOCK})\s*-->\s*(?P<end>{_CLOCK}).*(?:\n(?P<text>(?s:.*)))?")
_NOT_CUES = ("WEBVTT", "NOTE", "STYLE", "REGION")
_MARKUP = re.compile(rf"</?(?:[biucv]|font|lang|ruby)(?:[ .][^<>]*)?>|<rt>.*?</rt>|<{_CLOCK}>|{{\\.*?}}", re.IGNORECASE)
_MARGIN_SECONDS = 0.25  # of the pause on each side of a piece


class Timed(NamedTuple):
    start: float
    end: float
    text: str
    channel: str = ""


def read_subtitles(path: Path, encoding: str | None) -> list[Timed]:
    """SRT or WebVTT. Only their own markup is dropped, since <noise> is a tag of the transcript."""
    cues = []
    for block in filter(str.strip, re.split(r"\n\s*\n", read_text(path, encoding))):
        if cue := _CUE.fullmatch(block.strip()):
            start, end = (_clock_seconds(cue[name]) for name in ("start", "end"))
            cues.append(Timed(start, end, html.unescape(_MARKUP.sub("", cue["text"] or ""))))
        if (block.count("-->") != 1) if cue else not block.strip().startswith(_NOT_CUES):
            raise UserError(
                f"{path}: {block.strip()[:40]!r} is not one cue with times like '00:01:02,500 --> 00:01:04,000'. "
                "Blank lines separate cues"
            )
    if not cues:
        raise UserError(f"{path}: there are no cues")
    return sorted(cues)


def _clock_seconds(time: str) -> float:
    return sum(float(part) * 60**place for place, part in enumerate(reversed(time.replace(",", ".").split(":"))))


def read_ctm(path: Path, encoding: str | None) -> dict[str, list[Timed]]:
    words = defaultdict(list)
    for number, line in iter_lines(path, encoding):
        if not line.startswith(";;"):
            try:
                key, channel, start, duration, word, *_ = line.split()
                words[key].append(Timed(float(start), float(start) + float(duration), word, channel))
            except ValueError:
                raise UserError(f"{path}:{number}: expected 'recording channel start duration word'") from None
    return words


class Cutter:
    def __init__(self) -> None:
        self.mismatched: set[str] = set()  # the ids for which times were found, but of other words
        self._read_ctm = cache(read_ctm)

    def pieces(self, entry: Entry) -> list[Entry]:
        """Empty unless some timed text has exactly the words of the transcript, tags aside."""
        clip = entry.signal
        if not isinstance(clip, Clip):
            return []
        if entry.measurement.mixes_different_channels:  # as the whole recording would have been
            clip = clip._replace(wav=clip.wav._replace(channel="mix"))
        start = clip.segment.start if clip.segment else 0
        end = start + entry.measurement.seconds
        for timed in self._candidates(entry, clip, start):
            inside = [one for one in timed if start <= (one.start + one.end) / 2 < end and one.text != "<eps>"]
            for channel in sorted({one.channel for one in inside}):
                words = sorted((one for one in inside if one.channel == channel), key=lambda one: one.start)
                if _spoken(" ".join(one.text for one in words)) == _spoken(entry.text):
                    return [
                        replace(
                            entry,
                            id=f"{entry.id}-{number:04d}",
                            text=piece.text,
                            normalised=normalise(piece.text),
                            signal=clip._replace(segment=Segment("", piece.start, piece.end)),
                        )
                        for number, piece in enumerate(cut_at_pauses(words, start, end), 1)
                    ]
                self.mismatched.add(entry.id)
        return []

    def _candidates(self, entry: Entry, clip: Clip, start: float) -> Iterator[list[Timed]]:
        encoding = entry.reading.encoding
        if entry.reading.ctm:
            words = self._read_ctm(entry.reading.ctm, encoding)
            yield words.get(clip.file_and_channel.partition(" ")[0] or entry.recording, [])
            yield [one._replace(start=start + one.start, end=start + one.end) for one in words.get(entry.id, [])]
        for path in filter(Path.is_file, timed_files(clip)):
            if path.suffix in SUBTITLE_SUFFIXES:
                yield read_subtitles(path, encoding)
            else:
                yield from self._read_ctm(path, encoding).values()


def _spoken(text: str) -> list[str]:
    return [unit for unit in split_units(text) if not is_tag(unit)]


def timed_files(clip: Clip) -> list[Path]:
    """Where times may lie beside a recording."""
    stem = os.path.splitext(clip.wav.source)[0]
    return [] if clip.wav.is_pipe else [Path(stem + suffix) for suffix in TIMED_SUFFIXES]


def cut_at_pauses(words: Sequence[Timed], start: float, end: float) -> list[Timed]:
    """Splits at the longest pause, again and again, until each piece is short or has no pause left."""
    reach = list(accumulate((word.end for word in words), max))  # words may overlap
    pauses = [words[0].start - start, *(b.start - a for a, b in zip(reach, words[1:], strict=False)), end - reach[-1]]
    pieces, spans = [], [(0, len(words))]
    while spans:
        first, last = spans.pop()
        middle = (first + last) / 2
        cut = max(range(first + 1, last), key=lambda at: (round(pauses[at], 2), -abs(at - middle)), default=None)
        if cut and round(pauses[cut], 2) >= 0 and reach[last - 1] - words[first].start > PIECE_SECONDS:
            spans += [(cut, last), (first, cut)]
            continue
        before, after = (min(_MARGIN_SECONDS, max(0, pauses[at] / 2)) for at in (first, last))
        text = " ".join(word.text for word in words[first:last])
        pieces.append(Timed(max(start, words[first].start - before), min(end, reach[last - 1] + after), text))
    return pieces
