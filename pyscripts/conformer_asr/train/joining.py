"""Joins pairs of utterances with a pause, so that a model has seen pieces of several sentences."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.ragged import Ragged
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.features.fbank import ENERGY_FLOOR, Fbank
from conformer_asr.train.examples import Examples

PAUSE_SECONDS = (0.2, 0.6)
# Two encoder frames at the coarsest subsampling. So there is room for a blank between equal tokens, and a pair can
# be aligned whenever its parts can.
MIN_PAUSE_FRAMES = 16
_PAIRING_ROUNDS = 10
_SAMPLED_FRAMES, _QUIET_FRAMES = 100, 6
_DIGITAL_SILENCE = math.log(ENERGY_FLOOR) / 2  # a loudness far below that of any recorded sound
_ALONE = -1


class _Pairs(NamedTuple):
    firsts: np.ndarray
    seconds: np.ndarray
    pauses: np.ndarray  # in frames


@dataclass(frozen=True, kw_only=True)
class JoinedExamples(Examples):
    partners: np.ndarray  # the row that follows each of `rows`, or _ALONE
    pauses: np.ndarray
    fbank: Fbank

    def frames(self) -> np.ndarray:
        return super().frames() + np.where(self.partners == _ALONE, 0, self.pauses + self.index.frames[self.partners])

    def ids(self) -> list[str]:
        pairs = zip(super().ids(), self.partners, strict=True)
        return [key if partner == _ALONE else f"{key}+{self.index.key(partner)}" for key, partner in pairs]

    def features(self, random: np.random.Generator | None = None) -> list[np.ndarray]:
        matrices = super().features(random)
        for number in np.flatnonzero(self.partners != _ALONE):
            first, second = matrices[number], self.index.read(self.partners[number], random)
            pause, draws = self.pauses[number], random or np.random.default_rng(0)
            halves = self._quiet(first, pause // 2, draws), self._quiet(second, pause - pause // 2, draws)
            matrices[number] = np.concatenate([first, *halves, second])
        return matrices

    def select(self, numbers: np.ndarray) -> Self:
        return replace(super().select(numbers), partners=self.partners[numbers], pauses=self.pauses[numbers])

    def _quiet(self, features: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """Frames of the utterance's own background."""
        sample = features[:: math.ceil(len(features) / _SAMPLED_FRAMES)]
        loudness = self.fbank.loudness(sample)
        quietest = np.argsort(loudness, kind="stable")
        recorded = quietest[loudness[quietest] > _DIGITAL_SILENCE]
        chosen = (recorded if len(recorded) else quietest)[:_QUIET_FRAMES]
        return sample[chosen[random.integers(len(chosen), size=count)]]


def epoch_examples(examples: Examples, config: TrainConfig, fbank: FbankConfig, seed: int, epoch: int) -> Examples:
    """Each utterance once, alone or in a pair."""
    if not config.augment.join_share:
        return examples
    pairs = _draw_pairs(examples.frames(), config, fbank, seed, epoch)
    alone = np.delete(np.arange(len(examples)), np.concatenate([pairs.firsts, pairs.seconds]))
    return JoinedExamples(
        examples.index,
        examples.rows[np.concatenate([alone, pairs.firsts])],
        _joined_targets(examples.tokens, alone, pairs),
        _joined_targets(examples.pinyin, alone, pairs),
        examples.pinyin_size,
        partners=np.concatenate([np.full(len(alone), _ALONE), examples.rows[pairs.seconds]]),
        pauses=np.pad(pairs.pauses, (len(alone), 0)),
        fbank=Fbank(fbank),
    )


def longest_input(examples: Examples, config: TrainConfig, fbank: FbankConfig, seed: int, epochs: int) -> int:
    """The most frames that the model was given in one piece, in its first `epochs`."""
    frames = examples.frames()
    longest = frames.max()
    for epoch in range(1, epochs + 1) if config.augment.join_share else ():
        firsts, seconds, pauses = _draw_pairs(frames, config, fbank, seed, epoch)
        longest = (frames[firsts] + pauses + frames[seconds]).max(initial=longest)
    return int(longest)


def _draw_pairs(frames: np.ndarray, config: TrainConfig, fbank: FbankConfig, seed: int, epoch: int) -> _Pairs:
    """Pairs at random. Those that come out too long try other partners."""
    random = np.random.default_rng([seed, epoch, 0, 1])  # apart from the generators of the plan and of each batch
    cap = min(config.augment.join_max_seconds, config.max_utterance_seconds, config.batch_seconds)
    max_frames = int(cap * fbank.frames_per_second)
    low, high = (max(MIN_PAUSE_FRAMES, round(seconds * fbank.frames_per_second)) for seconds in PAUSE_SECONDS)
    wanted = round(config.augment.join_share * len(frames) / 2)
    free, rounds = np.flatnonzero(frames + low + frames.min() <= max_frames), []
    for _ in range(_PAIRING_ROUNDS):
        free, half = random.permutation(free), len(free) // 2
        firsts, seconds, pauses = free[:half], free[half : 2 * half], random.integers(low, high + 1, half)
        kept = np.flatnonzero(frames[firsts] + pauses + frames[seconds] <= max_frames)[:wanted]
        rounds.append([firsts[kept], seconds[kept], pauses[kept]])
        free, wanted = np.delete(free, np.concatenate([kept, half + kept])), wanted - len(kept)
        if not wanted:
            break
    return _Pairs(*np.concatenate(rounds, axis=1))


def _joined_targets(targets: Ragged, alone: np.ndarray, pairs: _Pairs) -> Ragged:
    if not targets.lengths().any():
        return targets.select(np.concatenate([alone, pairs.firsts]))
    parts = zip(targets.select(pairs.firsts), targets.select(pairs.seconds), strict=True)
    joined = Ragged.from_bytes((first.tobytes() + second.tobytes() for first, second in parts), targets.values.dtype)
    shift = len(targets.values)
    return Ragged(
        np.concatenate([targets.values, joined.values]),
        np.concatenate([targets.starts[alone], joined.starts + shift]),
        np.concatenate([targets.ends[alone], joined.ends + shift]),
    )
