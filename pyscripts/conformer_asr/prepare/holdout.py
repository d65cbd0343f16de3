"""Splits dev and test sets off the training data."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import digest
from conformer_asr.data.signals import Clip
from conformer_asr.prepare.entries import Entry

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT = 3000  # utterances, about five hours
_OVERSHOOT = 1.5
_SPEED_PREFIX = re.compile(r"^sp\d\.\d+-")


def original_name(name: str) -> str:
    """Without the prefix of Kaldi's speed perturbation."""
    return _SPEED_PREFIX.sub("", name)


def hold_out(entries: Sequence[Entry], names: Sequence[str]) -> tuple[dict[str, list[Entry]], bool]:
    """The sets `names` and "train", and whether they could be split by speaker.

    Only the names and numbers of utterances count, so mending a transcript or a recording moves nothing.
    """
    known = [entry for entry in entries if entry.speaker]
    by_speaker = len({_speaker(entry) for entry in known}) > len(names) and 2 * len(known) > len(entries)
    group_of: Callable[[Entry], str] = _speaker if by_speaker else _recording
    sizes = Counter(map(group_of, known if by_speaker else entries))
    if len(sizes) <= len(names):
        raise UserError(
            f"The training data has {len(sizes)} usable recordings, too few to split {' and '.join(names)} off. "
            f"Name other data with {' and '.join(f'--{name}' for name in names)}."
        )
    target = min(HELD_OUT_SHARE * len(entries), MAX_HELD_OUT)
    free = sorted(sizes, key=digest)
    owners: dict[str, str] = {}
    for position, name in enumerate(names):
        chosen: list[str] = []
        total = 0
        for group in free:
            if total >= target or len(free) - len(chosen) <= len(names) - position:
                break
            if total + sizes[group] <= _OVERSHOOT * target:
                chosen.append(group)
                total += sizes[group]
        owners |= dict.fromkeys(chosen or [min(free, key=sizes.__getitem__)], name)
        free = [group for group in free if group not in owners]
    sets: dict[str, list[Entry]] = {name: [] for name in ("train", *names)}
    for entry in entries:
        sets[owners.get(group_of(entry), "train")].append(entry)
    return sets, by_speaker


def _speaker(entry: Entry) -> str:
    return original_name(entry.speaker)


def _recording(entry: Entry) -> str:
    """Both sides of a call are one recording."""
    file = entry.signal.file_and_channel.partition(" ")[0] if isinstance(entry.signal, Clip) else ""
    return original_name(file or entry.recording)
