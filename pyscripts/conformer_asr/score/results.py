"""RESULTS.md: one row for each scored decoding of an experiment that is still current."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from conformer_asr.base.experiment import Experiment
from conformer_asr.base.outputs import content_digest, read_json, write_lines
from conformer_asr.data.datadir import SPEAKER_DEPENDENT_MARK, SYNTHETIC_MARK, data_digest, marks_of, table_paths
from conformer_asr.score.rates import SCORE_FILE

DECODE_FILE = "decode.json"
_COLUMNS = ("Set", "Model", "WER %", "CER %", "Size MB", "RTF", "Search")
_SYSTEM_ORDER = ("PyTorch", "ONNX float", "ONNX int8")
_REMARKS = {
    SYNTHETIC_MARK: "The speech is synthetic: these scores check the recipe, and say nothing of real voices.",
    SPEAKER_DEPENDENT_MARK: "A speaker-dependent set may share speakers with train. New voices will score worse.",
}
_NOTES = (
    "- WER counts each Chinese character as a word. CER leaves spaces out. The search was tuned on dev.",
    "- Size is that of the encoder, CTC head and decoder, without the LM.",
    "- RTF is the time for features, networks and search on one CPU thread, over the length of the audio.",
)


class Results(NamedTuple):
    table: list[str]
    remarks: list[str]


def write_results(experiment: Experiment) -> Results:
    tuned = experiment.tuned_digest()
    audio: dict[Path, str] = {}
    rows, outdated, marked = [], [], set()
    for folder in sorted(experiment.folder.glob("decode_*")):
        decoding, score = read_json(folder / DECODE_FILE), read_json(folder / SCORE_FILE)
        if not decoding:
            continue
        data_dir = (folder / decoding["data"]).resolve()
        if data_dir not in audio:
            audio[data_dir] = data_digest(data_dir) if table_paths(data_dir)[0].exists() else ""
        recorded = [decoding["origin"], decoding["audio"], score.get("reference"), score.get("hypothesis")]
        if recorded != [tuned, audio[data_dir], content_digest(data_dir / "text"), content_digest(folder / "text")]:
            outdated.append(_escape(folder.name))
            continue
        marks = marks_of(data_dir)
        marked.update(marks)
        rows.append(_row(data_dir.name + "".join(f" ({mark.replace('_', '-')})" for mark in marks), decoding, score))

    rows.sort(key=lambda row: (row[0], _SYSTEM_ORDER.index(row[1]) if row[1] in _SYSTEM_ORDER else len(_SYSTEM_ORDER)))
    remarks = [remark for mark, remark in _REMARKS.items() if mark in marked]
    if outdated:
        remarks.append(f"Left out, because their model, search or data has changed since: {', '.join(outdated)}.")
    table = _markdown_table(rows)
    title = f"# Results of {_escape(experiment.folder.as_posix())}"
    write_lines(experiment.results, [title, "", *table, "", *(f"- {remark}" for remark in remarks), *_NOTES])
    return Results(table, remarks)


def _row(name: str, decoding: dict[str, Any], score: dict[str, Any]) -> list[str]:
    rates = [f"{100 * errors / units:.2f}" for errors, units in (score["wer"], score["cer"])]
    speed = "-" if decoding["rtf"] is None else f"{decoding['rtf']:.4f}"
    return [_escape(name), decoding["system"], *rates, f"{decoding['bytes'] / 1e6:.2f}", speed, decoding["search"]]


def _markdown_table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(_COLUMNS, *rows, strict=True)]
    lines = [list(_COLUMNS), ["-" * width for width in widths], *rows]
    return [f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in lines]


def _escape(text: str) -> str:
    return re.sub(r"[\\`*<>\[\]|&]", r"\\\g<0>", text)
