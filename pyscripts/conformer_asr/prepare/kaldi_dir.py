"""A Kaldi data directory that the user brings."""

import os
from collections.abc import Mapping
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.jobs import spread_sample
from conformer_asr.data.datadir import read_clips
from conformer_asr.data.matrices import StoredMatrix
from conformer_asr.data.signals import Clip, Signal
from conformer_asr.data.tables import iter_table, read_table
from conformer_asr.prepare.entries import Entry, Source

KALDI_TABLES = ("wav.scp", "feats.scp", "segments", "reco2file_and_channel", "text", "utt2spk", "spk2utt", "ctm")
_SAMPLED_ENTRIES = 20


def read_kaldi_dir(table: Path, encoding: str | None, start_dir: str) -> Source:
    """`table` is the directory's wav.scp or feats.scp."""
    folder, source = table.parent, Source()
    problems = source.problems
    if not (folder / "text").exists():
        raise UserError(f"{folder} has no transcripts: its text file is missing.")
    signals: Mapping[str, Signal]
    if table.name == "feats.scp":
        signals = {key: StoredMatrix(place) for key, place in read_table(table, encoding, problems).items()}
    else:
        signals = read_clips(folder, problems, encoding)
    texts, speakers = read_table(folder / "text", encoding, problems), _speakers(folder, encoding, problems)
    base = _base_of_relative_paths(spread_sample(list(signals.values()), _SAMPLED_ENTRIES), folder, start_dir)
    recordings = set()
    for key, signal in signals.items():
        recording = signal.segment.recording if isinstance(signal, Clip) and signal.segment else key
        recordings.add(recording)
        if key not in texts:
            source.unpaired.append(f"{key} has audio but no transcript")
            continue
        # Kaldi's way to say that the speaker is unknown is to name the utterance.
        speaker = "" if speakers.get(key) == key else speakers.get(key, "")
        source.entries.append(Entry(str(table), _starting_in(signal, base), texts[key], key, speaker, recording))
    source.unpaired += [f"{key} has a transcript but no audio" for key in texts if key not in signals]
    if table.name == "wav.scp" and (folder / "segments").exists():
        source.excluded += [
            f"{key} has no segments" for _, key, _ in iter_table(table, encoding) if key not in recordings
        ]
    if table.name == "wav.scp" and (folder / "feats.scp").exists():
        source.hints.append(f"If the audio is gone, name {folder / 'feats.scp'} as the source, to use its features.")
    return source


def _speakers(folder: Path, encoding: str | None, problems: list[str]) -> dict[str, str]:
    if (folder / "utt2spk").exists():
        return read_table(folder / "utt2spk", encoding, problems)
    spk2utt = read_table(folder / "spk2utt", encoding, problems) if (folder / "spk2utt").exists() else {}
    return {key: speaker for speaker, keys in spk2utt.items() for key in keys.split()}


def _base_of_relative_paths(sample: list[Signal], folder: Path, start_dir: str) -> str:
    """They start in the folder that Kaldi was run in: here, or else at or above the data directory."""
    paths = [path for signal in sample for path in signal.files() if not os.path.isabs(path)]
    bases = [start_dir, *map(str, [folder, *folder.parents])]
    return max(bases, key=lambda base: sum(os.path.isfile(os.path.join(base, path)) for path in paths))


def _starting_in(signal: Signal, base: str) -> Signal:
    return signal._replace(wav=signal.wav.starting_in(base)) if isinstance(signal, Clip) else signal.starting_in(base)
