"""utils/subset_data_dir.sh"""

import math
import random
from collections.abc import Callable, Iterable
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.jobs import spread_sample
from conformer_asr.data.tables import iter_table
from conformer_asr.tools.layout import linked_tables
from conformer_asr.tools.reading import group_by_speaker
from conformer_asr.tools.source import Source
from conformer_asr.tools.writing import new_tables


def by_count(rule: str, data_dir: Path, count: int, destination: Path) -> None:
    source = Source(data_dir)
    if rule != "per_spk" and count > len(source.utterances):
        raise UserError(f"{data_dir} has only {len(source.utterances)} utterances. Ask for at most that, not {count}.")
    _write(source, _RULES[rule](source, count), destination)


def by_list(id_list: Path, data_dir: Path, destination: Path, *, of_speakers: bool) -> None:
    source = Source(data_dir)
    listed = {key: number for number, key, _ in iter_table(id_list)}
    known = set(source.speaker_of.values() if of_speakers else source.utterances)
    unknown = [
        f"{id_list}:{number}: '{key}' is not in {data_dir}" for key, number in listed.items() if key not in known
    ]
    if len(unknown) == len(listed):
        kind = "speaker" if of_speakers else "utterance"
        raise UserError(f"{id_list} names no {kind} of {data_dir}. Begin each line with the id of one.")
    if unknown:
        print(f"Passed over {len(unknown)} of the {len(listed)} listed ids. The first is {unknown[0]}")
    chosen = [key for key, speaker in source.speaker_of.items() if (speaker if of_speakers else key) in listed]
    _write(source, chosen, destination)


def _write(source: Source, chosen: Iterable[str], destination: Path) -> None:
    utterances = sorted(chosen)
    with new_tables(destination, [source.path]) as folder:
        source.write_parts({folder: utterances}, source.names)
    print(f"{destination}: {len(utterances)} of the {len(source.utterances)} utterances of {source.path}")
    if linked_tables(source.path):
        print(f"Computed features stay with {source.path}. Run steps/make_fbank.sh on {destination}.")


def _speakers(source: Source) -> list[list[str]]:
    return list(group_by_speaker(source.utterances, source.speaker_of).values())


def _whole_speakers(source: Source, count: int) -> list[str]:
    speakers = _speakers(source)
    random.Random(0).shuffle(speakers)
    chosen: list[str] = []
    while len(chosen) < count:
        chosen += speakers.pop()
    return chosen


def _shortest(source: Source, count: int) -> list[str]:
    lengths = _lengths(source)
    return sorted(source.utterances, key=lengths.__getitem__)[:count]


def _lengths(source: Source) -> dict[str, float]:
    for name in ("utt2dur", "utt2num_frames"):
        if name in source.names + linked_tables(source.path):
            return {key: float(value) for key, value in source.read(name).items()}
    if "segments" in source.names:
        lengths = {key: _segment_length(value) for key, value in source.read("segments").items()}
        if math.inf not in lengths.values():
            return lengths
    raise UserError(
        f"--shortest needs utt2dur, utt2num_frames or the ends of all segments, and {source.path} has none of them. "
        "Run steps/make_fbank.sh on it first."
    )


def _segment_length(segment: str) -> float:
    start, end = map(float, segment.split()[1:3])
    return math.inf if end < 0 else end - start


_RULES: dict[str, Callable[[Source, int], list[str]]] = {
    "spread": lambda source, count: spread_sample(source.utterances, count),
    "first": lambda source, count: source.utterances[:count],
    "last": lambda source, count: source.utterances[-count:],
    "per_spk": lambda source, count: [key for keys in _speakers(source) for key in spread_sample(keys, count)],
    "speakers": _whole_speakers,
    "shortest": _shortest,
}
