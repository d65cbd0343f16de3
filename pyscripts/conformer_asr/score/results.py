"""RESULTS.md, and the table of all experiments: a row for each scored decoding that is still current."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from conformer_asr.base.columns import columns_of
from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.outputs import write_lines
from conformer_asr.score import table
from conformer_asr.score.decodings import Checker, Scored, left_out
from conformer_asr.score.report import write_report

_MARKDOWN = re.compile(r"[\\`*<>\[\]|&~$]|(?<![^\W_])_|_(?![^\W_])")  # an underscore inside a word means nothing


class Results(NamedTuple):
    table: list[str]
    remarks: list[str]


def write_results(experiment: Experiment) -> Results:
    """Writes RESULTS.md and report.html."""
    current, faults = Checker().sift(experiment)
    remarks = table.remarks(current) + left_out((folder.name, fault) for folder, fault in faults.items())
    lines = _markdown_table(table.columns(current))
    title = f"# Results of {_escape(experiment.folder.as_posix())}"
    write_lines(experiment.results, [title, "", *lines, "", *_bullets(remarks + table.notes(current))])
    write_report(experiment, current, remarks)
    return Results(lines, remarks)


def all_results(folders: Sequence[Path]) -> list[str]:
    seen: set[Path] = set()
    experiments: list[Experiment] = []
    for folder in folders:
        if not any(_experiments(folder, set())):
            raise UserError(f"{folder} holds no trained experiment. Name a folder such as exp or exp/CORPUS.")
        experiments += _experiments(folder, seen)
    checker, results, faults = Checker(), list[Scored](), list[tuple[str, str]]()
    for experiment in experiments:
        try:
            current, stale = checker.sift(experiment)
        except (UserError, OSError) as error:
            faults.append((str(experiment.folder), f"of an error ({error})"))
            continue
        results += current
        faults += [(str(folder), fault) for folder, fault in stale.items()]
        if not current and not stale:
            faults.append((str(experiment.folder), "nothing has been decoded"))
    results.sort(key=lambda one: one.decoding.data_dir)  # so that rows which can be compared stand together
    columns = {"Experiment": [str(one.decoding.folder.parent) for one in results]} | table.columns(results)
    return [*_markdown_table(columns), "", *_bullets(table.remarks(results) + left_out(faults) + table.notes(results))]


def _experiments(folder: Path, seen: set[Path]) -> Iterator[Experiment]:
    if not folder.is_dir() or folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    if (experiment := Experiment(folder)).card.exists():
        yield experiment
    else:
        for child in sorted(folder.glob("[!.]*"), key=lambda path: (path.is_symlink(), path)):
            yield from _experiments(child, seen)


def _markdown_table(columns: Mapping[str, Sequence[str]]) -> list[str]:
    padded = []
    for heading, cells in columns.items():
        texts = [heading, *map(_escape, cells)]
        width = max(map(columns_of, texts))
        texts.insert(1, "-" * width)
        padded.append([text + " " * (width - columns_of(text)) for text in texts])
    return [f"| {' | '.join(row)} |" for row in zip(*padded, strict=True)]


def _bullets(sentences: Iterable[str]) -> list[str]:
    return [f"- {_escape(sentence)}" for sentence in sentences]


def _escape(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.splitlines()))
