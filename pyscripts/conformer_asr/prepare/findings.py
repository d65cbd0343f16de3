"""What looks wrong in a corpus, though it does not stop the run."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from conformer_asr.prepare.entries import Entry
from conformer_asr.text.normalise import is_han, split_units

MIN_SECONDS = 0.15
LONG_SILENCE_SECONDS = 3
CLIPPED_SHARE = 0.001
SPEED_FACTOR = 3  # from the median characters per second
_SHORTEST_WORD = 3  # a spelled letter or a Chinese character takes about as long to say as three letters
_ORDINARY = set(
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz '\".,;:?!-()\t\n\r’‘“”—–…，。、；：？！（）《》\u00a0\u3000"
)


class Case(NamedTuple):
    set_name: str
    entry: Entry
    detail: str
    badness: float = 0


class Finding(NamedTuple):
    title: str
    meaning: str
    cases: list[Case]  # the worst first
    pictured: bool = False


class OddCharacter(NamedTuple):
    character: str
    name: str
    uses: int
    example: Entry
    kept: bool


def find_all(sets: Mapping[str, Sequence[Entry]], max_seconds: float) -> list[Finding]:
    everything = [(name, entry) for name, entries in sets.items() for entry in entries]

    def where(measure: Callable[[Entry], float], limit: float, detail: str) -> list[Case]:
        cases = (
            Case(name, one, detail.format(value), value) for name, one in everything if (value := measure(one)) > limit
        )
        return sorted(cases, key=lambda case: -case.badness)

    return [
        _odd_speeds(everything),
        Finding(
            "Long silences",
            f"Over {LONG_SILENCE_SECONDS} s at 30 dB or more below the speech.",
            where(lambda one: one.measurement.longest_silence, LONG_SILENCE_SECONDS, "{:.1f} s of silence"),
            pictured=True,
        ),
        Finding(
            "Clipping",
            f"Over {CLIPPED_SHARE:.1%} of the samples are at full scale.",
            where(lambda one: one.measurement.clipped_share, CLIPPED_SHARE, "{:.1%} clipped"),
            pictured=True,
        ),
        Finding(
            "No sound",
            f"Digital silence, or at most {MIN_SECONDS} s of audio.",
            where(lambda one: not one.measurement.peak or one.measurement.seconds <= MIN_SECONDS, 0, ""),
        ),
        Finding(
            "Long utterances",
            f"Over {max_seconds} s. Training leaves them out, unless you give segments, subtitles or a CTM file.",
            where(lambda one: one.measurement.seconds, max_seconds, "{:.0f} s"),
        ),
        Finding(
            "Different channels mixed",
            "If each channel has its own speaker, choose one with --channel.",
            where(lambda one: one.measurement.mixes_different_channels, 0, ""),
        ),
        Finding(
            "Digits",
            "They are left as written, so the model must learn how each number is said. Spell them out if you can.",
            where(lambda one: sum(map(str.isdecimal, one.text)), 0, "{} digits"),
        ),
        Finding(
            "Repeated audio",
            "The very same samples under several ids. If they are parts of one recording, give their times.",
            [case for name, entries in sets.items() for case in _repeats(name, entries)],
        ),
        *_overlaps(sets),
    ]


def odd_characters(entries: Sequence[Entry]) -> list[OddCharacter]:
    """All but English letters, Chinese characters and common punctuation, as the source has them. Commonest first."""
    counts: Counter[str] = Counter()
    examples: dict[str, Entry] = {}
    for entry in entries:
        for character in set(entry.text) - _ORDINARY:
            counts[character] += entry.text.count(character)
            examples.setdefault(character, entry)
    return [
        OddCharacter(one, unicodedata.name(one, f"U+{ord(one):04X}"), uses, examples[one], bool(split_units(one)))
        for one, uses in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        if not is_han(one)
    ]


def _odd_speeds(everything: Sequence[tuple[str, Entry]]) -> Finding:
    timed = [(name, entry) for name, entry in everything if entry.measurement.seconds > MIN_SECONDS]
    speeds = np.array([_spoken_length(entry.normalised) / entry.measurement.seconds for _, entry in timed])
    median = np.median(speeds[speeds > 0]) if speeds.any() else 1
    distances = np.abs(np.log(np.where(speeds > 0, speeds, median) / median))
    worst = [index for index in np.argsort(-distances, kind="stable") if distances[index] > np.log(SPEED_FACTOR)]
    return Finding(
        "Suspicious characters per second",
        f"{SPEED_FACTOR} times above or below the median of {median:.1f}, with each word or Chinese character "
        f"counted as {_SHORTEST_WORD} or more. The transcript may be incomplete, or belong to other audio.",
        [Case(timed[index][0], timed[index][1], f"{speeds[index]:.1f} characters a second") for index in worst],
        pictured=True,
    )


def _spoken_length(text: str) -> int:
    units = text.split() if text.isascii() else split_units(text)
    return sum(max(_SHORTEST_WORD, len(unit)) for unit in units if unit[0] not in "<[")


def _repeats(name: str, entries: Sequence[Entry]) -> Iterator[Case]:
    firsts: dict[Hashable, Entry] = {}
    for entry in entries:
        if (sound := _sound(entry)) and (first := firsts.setdefault(sound, entry)) is not entry:
            yield Case(name, entry, f"as {first.id}")


def _overlaps(sets: Mapping[str, Sequence[Entry]]) -> Iterator[Finding]:
    kinds: dict[str, tuple[str, Callable[[Entry], Hashable]]] = {
        "Speakers": ("Scores on them are speaker-dependent.", lambda one: one.speaker),
        "Audio": ("The very same samples, so scores on them mean nothing.", _sound),
        "Sentences": (
            "Natural for commands. Otherwise, the LM and the decoder may know them by heart.",
            lambda one: one.normalised,
        ),
    }
    for kind, (meaning, key_of) in kinds.items() if "train" in sets else ():
        held_out = defaultdict(list)
        for name, entries in sets.items():
            for entry in entries if name != "train" else ():
                held_out[key_of(entry)].append((name, entry))
        cases = [
            Case(name, entry, f"as {twin.id} in train")
            for twin in sets["train"]
            if (key := key_of(twin))
            for name, entry in held_out.pop(key, ())
        ]
        yield Finding(f"{kind} shared with train", meaning, cases)


def _sound(entry: Entry) -> Hashable:
    seconds, checksum, *_ = entry.measurement
    return (seconds, checksum) if seconds and entry.measurement.peak else None
