"""Kaldi data directories."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.base.outputs import content_digest, move_aside, read_json, write_json
from conformer_asr.data.tables import read_table, write_table
from conformer_asr.data.wav_scp import WavEntry

TABLES = ("wav.scp", "text", "utt2spk", "spk2utt", "utt2dur")
SYNTHETIC_MARK = "synthetic"  # an empty file; reports label the scores of a directory that has it
SPEEDS = (0.9, 1.0, 1.1)


class Utterance(NamedTuple):
    id: str
    speaker: str
    text: str
    wav: WavEntry
    seconds: float


def read_wav_scp(data_dir: Path) -> dict[str, WavEntry]:
    if (data_dir / "segments").exists():
        raise UserError(f"{data_dir} has a segments file, which is not supported. Give one recording per utterance.")
    entries = {key: WavEntry.parse(value) for key, value in sorted(read_table(data_dir / "wav.scp").items())}
    if not entries:
        raise UserError(f"{data_dir / 'wav.scp'} lists no audio.")
    return entries


def read_utterances(data_dir: Path) -> list[Utterance]:
    wavs = read_wav_scp(data_dir)
    tables = {name: read_table(data_dir / name) for name in ("utt2spk", "text", "utt2dur")}
    problems = []
    for name, table in tables.items():
        problems += [f"{key} is in wav.scp but not in {name}" for key in wavs if key not in table]
        problems += [f"{key} is in {name} but not in wav.scp" for key in table if key not in wavs]
    raise_problems(f"The tables of {data_dir} disagree. Give each utterance a line in all of them:", problems)
    durations = read_durations(data_dir)
    return [
        Utterance(key, tables["utt2spk"][key], tables["text"][key], wav, durations[key]) for key, wav in wavs.items()
    ]


def read_durations(data_dir: Path) -> dict[str, float]:
    try:
        return {key: float(value) for key, value in read_table(data_dir / "utt2dur").items()}
    except ValueError as error:
        raise UserError(f"{data_dir / 'utt2dur'}: {error}. Each line is an id and a number of seconds.") from None


def write_utterances(data_dir: Path, utterances: Sequence[Utterance]) -> None:
    """Replaces the tables one by one, so that features in the directory survive. Edited tables are backed up."""
    record = data_dir / ".written.json"
    written = read_json(record)
    for name in TABLES:
        if (data_dir / name).exists() and content_digest(data_dir / name) != written.get(name):
            move_aside(data_dir / name)
    by_speaker = defaultdict(list)
    for utterance in utterances:
        by_speaker[utterance.speaker].append(utterance.id)
    write_table(data_dir / "wav.scp", {utterance.id: utterance.wav for utterance in utterances})
    write_table(data_dir / "text", {utterance.id: utterance.text for utterance in utterances})
    write_table(data_dir / "utt2spk", {utterance.id: utterance.speaker for utterance in utterances})
    write_table(data_dir / "spk2utt", {speaker: " ".join(sorted(ids)) for speaker, ids in by_speaker.items()})
    write_table(data_dir / "utt2dur", {utterance.id: f"{utterance.seconds:.4f}" for utterance in utterances})
    write_json(record, {name: content_digest(data_dir / name) for name in TABLES})


def perturb_speed(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Each utterance at all three speeds, under Kaldi's prefixes."""
    if any(utterance.wav.speed != 1 for utterance in utterances):
        raise UserError("This data is speed-perturbed already. Name the original directory.")
    copies = []
    for speed in SPEEDS:
        prefix = "" if speed == 1 else f"sp{speed:g}-"
        copies += [
            Utterance(prefix + key, prefix + speaker, text, WavEntry(wav.source, speed), seconds / speed)
            for key, speaker, text, wav, seconds in utterances
        ]
    return copies
