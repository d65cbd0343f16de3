"""The data report: one HTML file that needs no other, and a list of all its findings."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path

import numpy as np

from conformer_asr.base.outputs import write_lines
from conformer_asr.data.signals import Clip
from conformer_asr.pages.charts import histogram
from conformer_asr.pages.page import shortened, table, write_page
from conformer_asr.prepare import pictures
from conformer_asr.prepare.entries import ONLY_SET, Entry, Source
from conformer_asr.prepare.findings import Case, Finding, find_all, odd_characters

REPORT_FILE, FINDINGS_FILE = "data_report.html", "findings.txt"
_SHOWN_CASES, _PICTURED_CASES, _SHOWN_CHARACTERS, _SHOWN_TEXT = 15, 3, 60, 200


def write_report(sets: Mapping[str, Source], folder: Path, max_seconds: float) -> list[str]:
    """Returns a line for each kind of finding that has cases."""
    entries = {name: source.entries for name, source in sets.items()}
    findings = find_all(entries, max_seconds)
    found = [finding for finding in findings if finding.cases]
    write_lines(
        folder / FINDINGS_FILE,
        (f"{one.title}: {_name(case)} {case.detail}".strip() for one in found for case in one.cases),
    )
    # One axis for all sets, which an outlier does not stretch.
    top = 1 + int(max(np.quantile(_seconds(members), 0.99) for members in entries.values()))
    page = [
        f"<h1>Data report: {escape(str(folder))}</h1>",
        *table(
            ["Set", "Utterances", "Hours", "Speakers", "Seconds: least, median, most", "Sample rates", "Excluded"],
            (_overview(name, source) for name, source in sets.items()),
        ),
        "<h2>Durations</h2>",
        *(f"<figure>{escape(name)}<br>{histogram(_seconds(entries[name]), top, 's')}</figure>" for name in sets),
        f"<h2>Findings</h2><p>None of these stops the run. {FINDINGS_FILE} lists every case.</p>",
        *table(["Check", "Utterances"], ([finding.title, len(finding.cases)] for finding in findings)),
        *(line for finding in found for line in _section(finding)),
        *_characters([entry for members in entries.values() for entry in members]),
    ]
    write_page(folder / REPORT_FILE, "Data report", page)
    return [f"{finding.title}: {len(finding.cases)} utterances" for finding in found]


def _name(case: Case) -> str:
    return case.entry.id if case.set_name == ONLY_SET else f"{case.set_name} {case.entry.id}"


def _seconds(entries: Sequence[Entry]) -> np.ndarray:
    return np.array([entry.measurement.seconds for entry in entries])


def _overview(name: str, source: Source) -> list[object]:
    seconds = _seconds(source.entries)
    rates = Counter(entry.measurement.rate for entry in source.entries)
    return [
        name,
        len(seconds),
        f"{seconds.sum() / 3600:.2f}",
        len({entry.speaker for entry in source.entries} - {""}) or "unknown",
        ", ".join(f"{value:.2f}" for value in np.quantile(seconds, [0, 0.5, 1])),
        ", ".join(f"{f'{rate} Hz' if rate else 'features only'} ({count})" for rate, count in rates.most_common()),
        len(source.unpaired) + len(source.excluded),
    ]


def _section(finding: Finding) -> Iterator[str]:
    yield f"<h3>{escape(finding.title)}</h3><p>{escape(finding.meaning)}</p>"
    rows = ([case.set_name, case.entry.id, case.detail, _short(case.entry)] for case in finding.cases[:_SHOWN_CASES])
    yield from table(["Set", "Utterance", "", "Transcript"], rows)
    if finding.pictured:
        yield from map(_figure, finding.cases[:_PICTURED_CASES])


def _figure(case: Case) -> str:
    clip = case.entry.signal
    if not isinstance(clip, Clip):
        return ""
    audio = clip.cut_from(clip.wav.read())
    caption = escape(f"{case.entry.id}: {audio.seconds:.1f} s, {case.detail}")
    return f"<figure>{caption}{pictures.waveform(audio)}{pictures.spectrogram(audio)}</figure>"


def _characters(entries: Sequence[Entry]) -> Iterator[str]:
    odd = odd_characters(entries)
    digits = sum(one.uses for one in odd if one.character.isdecimal())
    odd = [one for one in odd if not "0" <= one.character <= "9"]
    yield f"<h2>Odd characters</h2><p>The transcripts hold {digits} digits, and {len(odd)} other kinds of character"
    yield "beside English letters, Chinese characters and common punctuation. Spell out any symbol that is spoken.</p>"
    rows = [
        [
            one.character,
            one.name,
            one.uses,
            "kept" if one.kept else "dropped",
            f"{one.example.id}: {_short(one.example)}",
        ]
        for one in odd[:_SHOWN_CHARACTERS]
    ]
    yield from table(["Character", "Name", "Uses", "On its own", "Example"], rows) if rows else ()


def _short(entry: Entry) -> str:
    return shortened(entry.text, _SHOWN_TEXT)
