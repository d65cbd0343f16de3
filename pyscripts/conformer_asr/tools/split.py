"""utils/split_data.sh"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.jobs import job_share
from conformer_asr.base.outputs import locked
from conformer_asr.tools.layout import linked_tables
from conformer_asr.tools.reading import group_by_speaker
from conformer_asr.tools.source import Source
from conformer_asr.tools.writing import install, scratch_for


def split(data_dir: Path, count: int, *, per_utterance: bool) -> None:
    """Always writes the parts anew: file times cannot tell whether they are current."""
    source = Source(data_dir)
    if count > len(source.utterances):
        raise UserError(f"{data_dir} has only {len(source.utterances)} utterances. Ask for at most that many parts.")
    if per_utterance:
        parts = [job_share(source.utterances, number, count) for number in range(1, count + 1)]
    else:
        parts = _by_speaker(source, count)
    destination = data_dir / f"split{count}{'utt' if per_utterance else ''}"
    with locked(data_dir / ".split.lock", wait=True), scratch_for(destination) as scratch:
        folders = {scratch / str(number): part for number, part in enumerate(parts, 1)}
        for folder in folders:
            folder.mkdir()
        source.write_parts(folders, source.names + linked_tables(data_dir))
        for folder in folders:
            install(folder, destination / folder.name)
    print(f"{destination}: {count} parts of {min(map(len, parts))} to {max(map(len, parts))} utterances")


def _by_speaker(source: Source, count: int) -> list[Sequence[str]]:
    """Runs of neighbouring speakers, as in Kaldi, so that the parts' outputs join in sorted order."""
    speakers = list(group_by_speaker(source.utterances, source.speaker_of).values())
    if count > len(speakers):
        raise UserError(f"{source.path} has only {len(speakers)} speakers. Ask for fewer parts, or use --per-utt.")
    before = [0, *accumulate(map(len, speakers))]
    cuts = [0]
    for remaining in range(count, 0, -1):
        ideal = before[cuts[-1]] + (before[-1] - before[cuts[-1]]) / remaining
        cut = bisect_left(before, ideal)
        if ideal - before[cut - 1] < before[cut] - ideal:
            cut -= 1
        cuts.append(min(max(cut, cuts[-1] + 1), len(speakers) - remaining + 1))  # no part is empty
    return [sorted(chain.from_iterable(speakers[start:end])) for start, end in pairwise(cuts)]
