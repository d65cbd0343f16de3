"""utils/perturb_data_dir_speed.sh and its 3-way form"""

import heapq
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.data.datadir import marks_of
from conformer_asr.data.wav_scp import WavEntry
from conformer_asr.tools.reading import group_by_speaker
from conformer_asr.tools.source import Source
from conformer_asr.tools.writing import new_tables, write_entries, write_marks

_THREE_WAY = {"sp0.9-": 0.9, "": 1.0, "sp1.1-": 1.1}  # the speed of each prefix
_OF_FEATURES = ("feats.scp", "utt2num_frames", "vad.scp", "cmvn.scp")


def three_way(data_dir: Path, destination: Path) -> None:
    source = Source(data_dir)
    if "feats.scp" in source.names and "wav.scp" not in source.names:
        with new_tables(destination, [data_dir]) as folder:
            source.write_parts({folder: source.utterances}, source.names)
        print(f"{data_dir} has features but no audio, so {destination} is a copy without speed perturbation.")
    else:
        _perturb(source, _THREE_WAY, destination)


def at_factor(factor: str, data_dir: Path, destination: Path) -> None:
    if not re.fullmatch(r"[0-9](\.[0-9]{1,5})?", factor) or not 0.5 <= float(factor) <= 2:
        raise UserError(f"FACTOR is a number from 0.5 to 2 with up to five decimals, such as 0.9, not '{factor}'.")
    _perturb(Source(data_dir), {f"sp{factor}-": float(factor)}, destination)


def _perturb(source: Source, speeds: Mapping[str, float], destination: Path) -> None:
    if "wav.scp" not in source.names:
        raise UserError(f"{source.path} has no wav.scp, and only audio can change speed. Name a directory with audio.")
    names = {"utt2spk", "spk2utt", "utt2uniq", *source.names}.difference(_OF_FEATURES)
    with new_tables(destination, [source.path]) as folder:
        for name in sorted(names, reverse=True):  # wav.scp first, which is the likeliest to be refused
            write_entries(folder / name, _copies(source, name, speeds))
        write_marks(folder, marks_of(source.path))
    print(f"{destination}: {len(source.utterances) * len(speeds)} utterances")


def _copies(source: Source, name: str, speeds: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    table, keys = _original(source, name), source.keys(name, source.utterances)
    if name == "wav.scp":
        perturbed = next((key for key in keys if WavEntry.parse(table[key]).speed != 1), None)
        if perturbed:
            raise _perturbed_already(source, perturbed)
    previous = None
    for key, value in heapq.merge(*(_copy(name, table, keys, prefix, speed) for prefix, speed in speeds.items())):
        if key == previous:
            raise _perturbed_already(source, key)
        previous = key
        yield key, value


def _perturbed_already(source: Source, key: str) -> UserError:
    return UserError(f"{source.path} is speed-perturbed already, as '{key}' shows. Name the original directory.")


def _original(source: Source, name: str) -> Mapping[str, str]:
    if name in source.names:
        return source.read(name)
    if name == "spk2utt":
        groups = group_by_speaker(source.utterances, source.speaker_of)
        return {speaker: " ".join(keys) for speaker, keys in groups.items()}
    return source.speaker_of if name == "utt2spk" else {key: key for key in source.utterances}


def _copy(
    name: str, table: Mapping[str, str], keys: Sequence[str], prefix: str, speed: float
) -> Iterator[tuple[str, str]]:
    changes: dict[str, Callable[[str], str]] = {
        "wav.scp": lambda value: str(WavEntry.parse(value)._replace(speed=speed)),
        "segments": lambda value: _segment(value, prefix, speed),
        "utt2spk": lambda speaker: prefix + speaker,
        "spk2utt": lambda utterances: prefix + utterances.replace(" ", " " + prefix),
        "utt2dur": lambda seconds: f"{float(seconds) / speed:.4f}",
        "reco2dur": lambda seconds: _time(seconds, speed),
    }
    change = changes.get(name, str)
    return ((prefix + key, change(table[key])) for key in keys)


def _segment(value: str, prefix: str, speed: float) -> str:
    recording, start, end, *channel = value.split()
    return " ".join([prefix + recording, _time(start, speed), _time(end, speed), *channel])


def _time(seconds: str, speed: float) -> str:
    """To a microsecond, a twentieth of a sample at 48 kHz. An end of -1 stays."""
    return seconds if speed == 1 or float(seconds) < 0 else f"{float(seconds) / speed:.6f}"
