"""Manifests: JSON, JSON Lines, CSV and TSV, under the field names that toolkits and people use."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from conformer_asr.base.errors import UserError
from conformer_asr.base.textfile import iter_lines, read_text
from conformer_asr.data.audio import AUDIO_SUFFIXES
from conformer_asr.data.datadir import check_times
from conformer_asr.data.signals import TO_THE_END
from conformer_asr.prepare.entries import Entry, Source, file_clip
from conformer_asr.prepare.spreadsheet import Spreadsheet

# In order of preference. Case, spaces and punctuation in a name do not count.
FIELD_NAMES = {
    "audio": "audio_path audio_filepath audio_file wav wav_path wav_filename audio path file_path file_name file "
    "音频 路径 文件名",
    "text": "text txt sentence transcript transcription 文本",
    "id": "utt_id utterance_id utt key id",
    "speaker": "speaker speaker_id spk spk_id client_id 说话人",
    "start": "offset start start_time begin begin_time",
    "end": "end end_time stop",
    "duration": "duration",
    "channel": "channel",
}
_CHANNELS = {"a": 0, "b": 1, "left": 0, "right": 1, "l": 0, "r": 1}
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d*[.,]?\d+(?:e-?\d+)?)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_SECONDS_UNIT = re.compile(r"[ _(]+(s|secs?|seconds)\)?$")
_OTHER_START = re.compile(r"(start|begin|offset)(time)?(ms|msec|millis|milliseconds|samples?|frames?)$")
_MAX_JSON_PROBLEMS = 100
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")

Row = dict[str, Any]  # by the keys of FIELD_NAMES


def read_manifest(path: Path, encoding: str | None) -> Source:
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise UserError(f"{path} is a workbook. Save its sheet as CSV (UTF-8), and name that file.")
    if path.suffix.lower() in AUDIO_SUFFIXES:
        raise UserError(f"{path} is one recording. Name its folder, a manifest or a Kaldi data directory.")
    source = Source()
    decimal_commas = False
    if {".json", ".jsonl"} & {suffix.lower() for suffix in path.suffixes} or _first_line(path, encoding).startswith(
        "{"
    ):
        rows = _json_rows(path, encoding, source.problems)
    else:
        sheet = Spreadsheet(path, encoding, _audio_column, lambda name: _names_audio(path, name))
        if not sheet.header:
            raise UserError(f"{path} has no header line that names {_needed_fields()}.")
        columns = _columns(tuple(sheet.header))
        rows = ((f"{path}:{number}", _row(columns, cells)) for number, cells in sheet.rows(source.problems))
        decimal_commas = sheet.delimiter == ";"
    for place, row in rows:
        try:
            if not row.get("audio"):
                source.unpaired.append(f"{place} has a transcript but no audio")
            elif row.get("text") is None:
                source.unpaired.append(f"{place} has audio but no transcript")
            else:
                source.entries.append(_entry(path, place, row, decimal_commas))
        except ValueError as error:
            source.problems.append(f"{place}: {error}")
    return source


def _first_line(path: Path, encoding: str | None) -> str:
    return next((line for _, line in iter_lines(path, encoding)), "")


def _needed_fields() -> str:
    audio, text = (", ".join(FIELD_NAMES[field].split()[:5]) for field in ("audio", "text"))
    return f"the audio (such as {audio}) and the transcript ({text})"


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", _SECONDS_UNIT.sub("", name.strip().casefold()))


@lru_cache(64)
def _columns(names: tuple[str, ...]) -> dict[str, int]:
    plain = list(map(_plain, names))
    columns = {}
    for field, known in FIELD_NAMES.items():
        if name := next((name for name in map(_plain, known.split()) if name in plain), None):
            if plain.count(name) > 1:
                raise UserError(f"Two columns of the manifest are called '{names[plain.index(name)]}'. Keep one.")
            columns[field] = plain.index(name)
    if "audio" in columns and "start" not in columns and (odd := list(filter(_OTHER_START.match, plain))):
        raise UserError(
            f"The manifest's '{names[plain.index(odd[0])]}' looks like a time. Give start and end, in seconds."
        )
    return columns


def _audio_column(cells: Sequence[str]) -> int | None:
    columns = _columns(tuple(cells))
    return columns.get("audio") if "text" in columns else None


def _row(columns: dict[str, int], values: Sequence[Any]) -> Row:
    return {field: values[column] for field, column in columns.items() if column < len(values)}


def _json_rows(path: Path, encoding: str | None, problems: list[str]) -> Iterator[tuple[str, Row]]:
    # Numbers stay as they are written, since one may be a transcript or an id.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
    text = read_text(path, encoding)
    position, line, count, known = 0, 1, 0, False
    separators = re.compile(r"[\s,\[\]\ufeff]*")  # an array is read like JSON Lines, so that each entry has a line
    while (gap := separators.match(text, position)) and gap.end() < len(text):
        line += gap[0].count("\n")
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            problems.append(f"{path}:{line}: not valid JSON: {error.msg}, at line {error.lineno}, column {error.colno}")
            if (position := text.find("\n{", gap.end())) < 0 or len(problems) > _MAX_JSON_PROBLEMS:
                return
            line += text.count("\n", gap.end(), position)  # the next entry that starts a line
            continue
        count += 1
        place = f"{path}:{line}" if "\n" in gap[0] or count == 1 else f"{path}:{line}, entry {count}"
        line += text.count("\n", gap.end(), position)
        if isinstance(value, dict):
            columns = _columns(tuple(value))
            known |= "audio" in columns and "text" in columns
            yield place, _row(columns, list(value.values()))
        else:
            problems.append(f"{place}: expected an object, in braces")
    if text.lstrip().startswith("[") and not text.rstrip().endswith("]"):
        raise UserError(f"{path}: the JSON array has no end, so the file is cut. Copy it again.")
    if not known and not problems:
        raise UserError(f"{path} has no entry that names {_needed_fields()}.")


def _entry(manifest: Path, place: str, row: Row, decimal_commas: bool) -> Entry:
    row = {field: value for field, value in row.items() if value is not None}
    if odd := [field for field, value in row.items() if not isinstance(value, str)]:
        raise ValueError(f"the {odd[0]} must be text or a number, not {json.dumps(row[odd[0]])[:40]}")
    times = None
    # A duration alone is only a claim about the file. After a start, it says where the segment ends.
    if row.get("start") or row.get("end"):
        if not row.get("start") or (row.get("end") == "" and not row.get("duration")):
            raise ValueError("it has only one of its start and its end. An end of -1 means the end of the recording")
        start = _seconds(row["start"], decimal_commas)
        end = _seconds(row["end"], decimal_commas) if row.get("end") else TO_THE_END
        if row.get("duration") and not row.get("end"):
            end = start + _seconds(row["duration"], decimal_commas)
        check_times(start, end)
        times = start, end
    clip = file_clip(_audio_path(manifest, row["audio"].strip()), times, _channel(row.get("channel", "")))
    return Entry(place, clip, row["text"], row.get("id", ""), row.get("speaker", ""))


def _audio_path(manifest: Path, name: str) -> str:
    path = os.path.join(manifest.parent, name)
    if not os.path.exists(path):
        # Windows writes backslashes, and Common Voice keeps its audio in clips/.
        others = (os.path.join(manifest.parent, other) for other in (name.replace("\\", "/"), f"clips/{name}"))
        path = next(filter(os.path.exists, others), path)
    return (
        os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        if ".." in path
        else os.path.normpath(path)
    )


def _names_audio(manifest: Path, name: str) -> bool:
    return name.lower().endswith(AUDIO_SUFFIXES) or os.path.isfile(os.path.join(manifest.parent, name))


def _seconds(text: str, decimal_commas: bool) -> float:
    if re.fullmatch(r"-1([.,]0*)?", text):
        return TO_THE_END
    match = _TIME.fullmatch(text.strip())
    if not match or (_MAYBE_THOUSANDS.fullmatch(text) and not decimal_commas):
        raise ValueError(f"'{text}' is not a clear time. Write seconds as 62.5 or 1:02.5")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds


def _channel(text: str) -> int | None:
    text = text.strip().lower()
    if re.fullmatch(r"\d+(\.0)?", text):  # pandas writes a column with gaps as floats
        return int(float(text))
    if text and text not in _CHANNELS:
        raise ValueError(f"channel '{text}' is not a number from 0, A, B, left or right")
    return _CHANNELS.get(text)
