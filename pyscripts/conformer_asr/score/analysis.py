"""The part of report.html that says where one decoding's errors are."""

import heapq
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path

import numpy as np

from conformer_asr.base.errors import UserError
from conformer_asr.data.datadir import read_durations
from conformer_asr.data.tables import read_table
from conformer_asr.pages.charts import bar, histogram
from conformer_asr.pages.page import note, shortened, table
from conformer_asr.score import details
from conformer_asr.score.align import CORRECT, DELETION, INSERTION, SUBSTITUTION, Edit
from conformer_asr.score.clips import LONGEST_SECONDS, Players
from conformer_asr.score.decodings import Scored
from conformer_asr.score.details import KIND_NAMES, Tally
from conformer_asr.score.rates import has_chinese, percent, rate_name

_SPEAKERS, _CONFUSIONS, _UTTERANCES, _EDITS, _CHARACTERS = 15, 10, 12, 200, 80  # the most that are shown
_DURATION_EDGES = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 60)
STYLE = """
.utterance { border: 1px solid #dde3ea; border-radius: 8px; padding: .5em .9em; margin: .6em 0 }
.utterance header { display: flex; flex-wrap: wrap; align-items: center; gap: .2em 1em; overflow-wrap: anywhere }
.utterance header > :last-child { margin-left: auto } audio { height: 32px; max-width: 100% }
.edits { display: flex; flex-wrap: wrap; align-items: start; gap: .4em .15em; margin: .3em 0 }
.edits > span { display: grid; text-align: center; padding: 0 .2em; border: 1px solid transparent; border-radius: 4px;
  overflow-wrap: anywhere }
.edits b { font-weight: 600 } .edits small { font-size: .68em; color: #3d4855 } .edits:lang(zh) { font-size: 1.15em }
.edits .S { background: #fff0c7; border-color: #d19a1a } .edits .D { background: #fde0de; border: 1px dashed #c9453a }
.edits .I { background: #dcecfd; border: 1px dotted #1f66ad }
"""


def analyse(result: Scored, players: Players) -> Iterator[str]:
    decoding, score = result
    if not details.has_details(decoding.folder):
        yield note(f"{decoding.folder / details.DETAILS_DIR} is missing. Run steps/score.sh again.")
        return
    tallies = details.read_tallies(decoding.folder)
    total, rate = Tally.total(tallies.values()), rate_name(score)
    speakers, durations = _facts(decoding.data_dir)
    yield note(
        f"{decoding.folder.name}: {total.errors:,} errors in {total.units:,} words"
        f"{' and Chinese characters' * has_chinese(score)}: {total.substitutions:,} substituted, "
        f"{total.deletions:,} deleted and {total.insertions:,} inserted. "
        f"{total.wrong_sentences:,} of {total.sentences:,} utterances have an error."
    )
    yield "<div class=columns><div><h3>By speaker</h3>"
    yield from _by_speaker(tallies, speakers, total, rate)
    yield "</div><div><h3>By duration</h3>"
    yield from _by_duration(tallies, durations, rate)
    yield "</div></div>"
    if not total.errors:
        return
    yield f"<div lang={'zh' if has_chinese(score) else 'en'}>"  # decides the shapes of Chinese characters
    yield from _confusions(details.read_operations(decoding.folder))

    wrong = (key for key, tally in tallies.items() if tally.wrong_sentences)
    worst = heapq.nsmallest(_UTTERANCES, wrong, key=lambda key: (-tallies[key].errors, tallies[key].units))
    alignments, audio = details.read_alignments(decoding.folder, worst), players.of(decoding, worst)
    yield "<h3>Worst utterances</h3>"
    yield note("Those with the most errors. The reference is on top, and what was recognised is under it, in bold.")
    for key in worst:
        facts = [f"{tallies[key].errors:,} wrong of {tallies[key].units:,}"]
        if speakers.get(key, key) != key:
            facts.append(f"speaker {_short(speakers[key])}")
        if seconds := durations.get(key):
            facts.append(f"{seconds:.1f} s" + f", of which {LONGEST_SECONDS} play" * (seconds > LONGEST_SECONDS))
        yield f"<div class=utterance><header><strong>{escape(key)}</strong>"
        yield f"<span class=note>{escape(' · '.join(facts))}</span>{audio[key]}</header>"
        yield f"{_alignment(alignments[key])}</div>"
    yield "</div>"


def _facts(data_dir: Path) -> tuple[dict[str, str], dict[str, float]]:
    """Speakers and durations. Decoding needs neither, so a set may lack them."""
    speakers, durations = {}, {}
    with suppress(FileNotFoundError, UserError):
        speakers = read_table(data_dir / "utt2spk")
    with suppress(FileNotFoundError, UserError):
        durations = {key: seconds for key, seconds in read_durations(data_dir).items() if 0 <= seconds < math.inf}
    return speakers, durations


def _by_speaker(tallies: Mapping[str, Tally], speakers: Mapping[str, str], total: Tally, rate: str) -> Iterator[str]:
    if all(speakers.get(key, key) == key for key in tallies):
        yield note("The set has no utt2spk that names its speakers.")
        return
    groups = details.grouped(tallies, lambda key: speakers.get(key) or "unknown")
    # By rate alone, speakers of a few words would fill the list.
    shown = heapq.nlargest(
        _SPEAKERS, groups, lambda name: groups[name].errors * total.units - total.errors * groups[name].units
    )
    yield from _rates(
        "Speaker", rate, sorted(((name, groups[name]) for name in shown), key=lambda row: -_share(row[1]))
    )
    if len(groups) > len(shown):
        yield note(
            f"The {len(shown)} of {len(groups):,} with the most errors beyond the set's rate. per_spk lists all."
        )
        rates = np.array([100 * _share(tally) for tally in groups.values()])
        top = 4 * (1 + int(np.quantile(rates, 0.99) / 4))
        yield f"<figure><span class=note>All speakers, by {rate}</span><br>{histogram(rates, top, '%')}</figure>"


def _by_duration(tallies: Mapping[str, Tally], durations: Mapping[str, float], rate: str) -> Iterator[str]:
    if not durations:
        yield note("The set has no readable utt2dur.")
        return
    edges = _DURATION_EDGES
    names = ["unknown", *map("{} to {} s".format, edges, edges[1:]), f"{edges[-1]} s or more"]
    groups = details.grouped(tallies, lambda key: bisect_right(edges, durations.get(key, -1)))
    yield from _rates("Duration", rate, [(names[index], groups[index]) for index in sorted(groups)])


def _rates(heading: str, rate: str, groups: Sequence[tuple[str, Tally]]) -> Iterator[str]:
    top = max(_share(tally) for _, tally in groups) or 1
    rows = (
        [
            _short(name),
            f"{one.sentences:,}",
            f"{one.units:,}",
            f"{one.errors:,}",
            percent(one.errors, one.units),
            bar(_share(one) / top),
        ]
        for name, one in groups
    )
    return table(
        [heading, "Utterances", "Words" if rate == "WER" else "Units", "Errors", f"{rate} %", ""], rows, range(1, 5)
    )


def _share(tally: Tally) -> float:
    return tally.errors / tally.units if tally.units else 0


def _confusions(operations: Counter[Edit]) -> Iterator[str]:
    said = Counter[str]()
    for edit, count in operations.items():
        said[edit.reference] += count
    yield "<h3>Top confusions</h3><div class=columns>"
    for kind, heading in ((SUBSTITUTION, "Substituted"), (DELETION, "Deleted"), (INSERTION, "Inserted")):
        rows = []
        for edit, count in Counter(
            {edit: count for edit, count in operations.items() if edit.kind == kind}
        ).most_common(_CONFUSIONS):
            words = {SUBSTITUTION: edit[1:], DELETION: [edit.reference], INSERTION: [edit.hypothesis]}[kind]
            times = f"{count:,}" if kind == INSERTION else f"{count:,} of {said[edit.reference]:,}"
            rows.append([" → ".join(map(_short, words)), times])
        yield from table([heading, "Times"], rows or [["none", ""]], [1])
    yield "</div>"


def _alignment(edits: Sequence[Edit]) -> str:
    def cell(edit: Edit) -> str:
        said, heard = (escape(_short(unit)) for unit in edit[1:])
        if edit.kind == CORRECT:
            return f"<span>{said}</span>"
        return f"<span class={edit.kind}>{said}<b>{heard}</b><small>{KIND_NAMES[edit.kind][:3]}</small></span>"

    rest = note(f"{len(edits) - _EDITS:,} more are in wer_details/per_utt.") if len(edits) > _EDITS else ""
    return f"<div class=edits>{' '.join(map(cell, edits[:_EDITS]))}</div>{rest}"


def _short(text: str) -> str:
    return shortened(text, _CHARACTERS)
