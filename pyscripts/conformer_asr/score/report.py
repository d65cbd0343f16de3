"""report.html: an experiment's results, training, tuning and errors, in one file."""

import csv
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path

from conformer_asr.base.experiment import Experiment
from conformer_asr.base.textfile import read_text
from conformer_asr.pages.charts import Point, line_chart, whisker
from conformer_asr.pages.page import note, table, write_page
from conformer_asr.score import analysis
from conformer_asr.score.clips import Players
from conformer_asr.score.decodings import DEFAULT, Scored
from conformer_asr.score.rates import percent, rate_name
from conformer_asr.score.table import INTERVAL, columns, describe_interval, notes

REPORT_FILE = "report.html"
_LOSSES = {"loss": "training", "dev_ctc": "dev CTC", "dev_attention": "dev attention"}
_STYLE = """
.columns { display: flex; flex-wrap: wrap; gap: 0 2.2em; align-items: start }
.columns > div { flex: 1 1 30em; min-width: 0 } .columns > table { flex: 1 1 14em; margin-bottom: 1em }
.columns > div > table { width: 100% } .columns > figure { width: 24.7em; margin: 0 }
nav { display: flex; flex-wrap: wrap; gap: .8em; margin: 1em 0 }
nav a { background: #eef4fb; border-radius: 8px; padding: .6em 1.1em; color: inherit; text-decoration: none }
nav strong { display: block; font-size: 1.6em; color: #1f66ad }
.results { overflow-x: auto; font-size: .92em } .results table { width: 100% } .results svg { max-width: none }
.results td { overflow-wrap: normal } .results td:nth-child(2) { white-space: nowrap }
.results td:last-child { color: #566373; font-size: .85em; line-height: 1.2; min-width: 13em; padding-right: 0 }
.remark { border-left: 4px solid #d19a1a; background: #fff8e6; padding: .4em .8em }
"""


def write_report(experiment: Experiment, results: Sequence[Scored], remarks: Sequence[str]) -> None:
    """`results` are in the table's order. The errors of each set's first one are analysed."""
    path = experiment.folder / REPORT_FILE
    players = Players(path)
    leading: dict[Path, Scored] = {}
    for result in results:
        leading.setdefault(result.decoding.data_dir, result)
    title = f"Results of {experiment.folder.as_posix()}"
    body = [f"<h1>{escape(title)}</h1><nav>", *map(_card, range(len(leading)), leading.values()), "</nav>"]
    body += [f"<p class=remark>{escape(remark)}</p>" for remark in remarks]
    body += _results(results) if results else [note("No decoding has a current score. Run stages 5 and 6.")]
    body += ["<h2>Training and tuning</h2><div class=columns>", *_curves(experiment), *_sweep(experiment), "</div>"]
    for number, result in enumerate(leading.values()):
        body += [f"<h2 id=set{number}>Errors on {escape(result.decoding.set_title)}</h2>"]
        body += analysis.analyse(result, players)
    write_page(path, title, body, _STYLE + analysis.STYLE)


def _card(number: int, result: Scored) -> str:
    decoding, score = result
    name = decoding.set_title + f", {decoding.name}" * (decoding.name != DEFAULT)
    return (
        f'<a href="#set{number}">{escape(name)}<strong>{percent(*score["wer"])}% {rate_name(score)}</strong>'
        f"<span class=note>{INTERVAL} {describe_interval(score)}</span></a>"
    )


def _results(results: Sequence[Scored]) -> Iterator[str]:
    rates = [100 * score["wer"][0] / score["wer"][1] for _, score in results]
    ends = [one.score.get("interval", [rate, rate]) for one, rate in zip(results, rates, strict=True)]
    top = max(high for _, high in ends) or 1
    drawn: list[str] = [
        whisker(low / top, rate / top, high / top) for rate, (low, high) in zip(rates, ends, strict=True)
    ]
    cells = columns(results) | {"Set": [one.decoding.set_name for one in results]}  # the cards carry their labels
    headed = list(cells.items())
    headed.insert(list(cells).index(INTERVAL) + 1, ("", drawn))
    header, values = zip(*headed, strict=True)
    numbers = [index for index, name in enumerate(header) if name not in ("Set", "Model", "Decoding", "Search")]
    yield "<div class=results>"
    yield from table(header, zip(*values, strict=True), numbers)
    yield f"</div>{note(' '.join(notes(results)))}"


def _curves(experiment: Experiment) -> Iterator[str]:
    points = []
    with suppress(FileNotFoundError):
        for line in (experiment.folder / "metrics.jsonl").read_bytes().splitlines():
            with suppress(ValueError):  # a run that was killed may leave half a line
                points.append(json.loads(line))
    losses = {
        name: curve
        for key, name in _LOSSES.items()
        if (curve := [(one["step"], one[key]) for one in points if 0 < one.get(key, 0) < math.inf])
    }
    errors = [(one["step"], 100 * one["dev_errors"]) for one in points if "dev_errors" in one]
    if losses:
        yield _figure("Loss per token", line_chart(losses, "step", logarithmic=True))
    else:
        yield _figure("Training curves", note("This experiment has no metrics.jsonl to draw them from."))
    if errors:
        yield _figure("Dev token errors, %", line_chart({"without search or LM": errors}, "step"))


def _sweep(experiment: Experiment) -> Iterator[str]:
    origins = experiment.current_origins()
    lines, chosen = {}, []
    for path in sorted(experiment.folder.glob("tuning*.tsv")):
        name = path.stem.partition("_")[2]
        named = Experiment(experiment.folder, name)
        if path == named.tuning and named.tuned_digest() in origins and (points := _best_by_lm_weight(path)):
            lines[f"decoding {name}" if name else "default decoding"] = points
            weight = f"{named.load_search().search.lm_weight:g}"
            chosen += [point for point in points if f"{point[0]:g}" == weight]
    if lines:
        caption = note("Each weight has its best other settings. The chosen one is ringed.")
        yield _figure("Dev errors by LM weight, %", line_chart(lines, "LM weight", ringed=chosen) + caption)
    else:
        yield _figure("Dev errors by LM weight", note("There is no current tuning.tsv to draw. Run stage 5."))


def _best_by_lm_weight(path: Path) -> list[Point]:
    records = csv.DictReader(read_text(path).splitlines(), delimiter="\t", restval="")
    try:
        rows = [(float(record["lm_weight"]), float(record["wer"])) for record in records]
    except (KeyError, ValueError):
        return []  # it has been edited, which is no reason to withhold the results
    return sorted(dict(sorted(rows, reverse=True)).items())  # the last of a weight's rows stays


def _figure(title: str, content: str) -> str:
    return f"<figure><h3>{title}</h3>{content}</figure>"
