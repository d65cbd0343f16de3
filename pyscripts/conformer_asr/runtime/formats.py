"""The output formats. Each gives the lines for the results of one recording."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from conformer_asr.runtime.recordings import Result
from conformer_asr.runtime.subtitles import srt_lines, vtt_lines
from conformer_asr.score.align import word_units

NBEST = 10  # the alternatives in an n-best file, unless the user says


def text_lines(results: Sequence[Result]) -> Iterator[str]:
    return (f"{one.id}\t{one.transcript.text}" for one in results)


def nbest_lines(results: Sequence[Result]) -> Iterator[str]:
    for one in results:
        for rank, (text, score) in enumerate(one.transcript.nbest, 1):
            yield f"{one.id}\t{rank}\t{score:.3f}\t{text}"


def ctm_lines(results: Sequence[Result]) -> list[str]:
    """Of the words that are scored, so not of tags."""
    lines = []
    for one in results:
        for text, start, end, confidence in one.transcript.words or ():
            units = word_units(text)
            for place, unit in enumerate(units):
                length = (end - start) / len(units)
                times = f"{start + place * length:.3f} {length:.3f}"
                lines.append(f"{one.recording} {one.channel} {times} {unit} {confidence:.4f}")
    return sorted(lines, key=ctm_order)


def ctm_order(line: str) -> tuple[str, str, float]:
    """As sclite needs it."""
    recording, channel, start, _ = line.split(" ", 3)
    return recording, channel, float(start)


def json_lines(results: Sequence[Result]) -> list[str]:
    utterances = [
        {
            "id": key,
            "channel": channel,
            "start": round(start, 3),
            "end": round(end, 3),
            "text": text,
            "nbest": [{"text": one.text, "score": round(one.score, 3)} for one in nbest],
            "words": [word._asdict() for word in words or ()],
        }
        for key, _, channel, start, end, (text, nbest, words) in results
    ]
    line = json.dumps({"recording": results[0].recording, "utterances": utterances}, ensure_ascii=False)
    return [line.encode(errors="backslashreplace").decode()]  # a file's name need not be valid UTF-8


class Format(NamedTuple):
    lines: Callable[[Sequence[Result]], Iterable[str]]
    suffix: str
    timed: bool = True
    one_recording: bool = False  # whether a file can hold no more


FORMATS = {
    "text": Format(text_lines, ".txt", timed=False),
    "nbest": Format(nbest_lines, ".nbest", timed=False),
    "ctm": Format(ctm_lines, ".ctm"),
    "json": Format(json_lines, ".json"),
    "srt": Format(srt_lines, ".srt", one_recording=True),
    "vtt": Format(vtt_lines, ".vtt", one_recording=True),
}
