"""Groups examples of similar length, and turns each group into padded tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from conformer_asr.features.archive import read_matrix
from conformer_asr.train.augment import SpecAugment
from conformer_asr.train.examples import Example

_LENGTH_JITTER = 0.05  # mixes neighbours in length, so that batches differ between epochs


class Targets(NamedTuple):
    ids: Tensor  # (batch, longest), padded with 0
    lengths: Tensor


class Batch(NamedTuple):
    features: Tensor
    lengths: Tensor
    tokens: Targets
    pinyin: Targets


def plan_batches(
    examples: Sequence[Example], max_frames: int, random: np.random.Generator | None = None
) -> list[list[Example]]:
    """Batches of at most `max_frames`, padding included. With `random` they are varied and shuffled."""
    keys = np.array([example.place.frames for example in examples], float)
    if random:
        keys *= random.uniform(1 - _LENGTH_JITTER, 1 + _LENGTH_JITTER, len(keys))
    batches: list[list[Example]] = []
    longest = 0
    for index in np.argsort(-keys, kind="stable"):
        example = examples[index]
        longest = max(longest, example.place.frames)
        if not batches or longest * (len(batches[-1]) + 1) > max_frames:
            batches.append([])
            longest = example.place.frames
        batches[-1].append(example)
    return [batches[index] for index in random.permutation(len(batches))] if random else batches


def load_batch(examples: Sequence[Example], device: torch.device, augment: SpecAugment | None = None) -> Batch:
    matrices = [read_matrix(example.place) for example in examples]
    features = np.zeros((len(matrices), max(map(len, matrices)), matrices[0].shape[1]), np.float32)
    for row, matrix in zip(features, matrices, strict=True):
        row[: len(matrix)] = augment(matrix) if augment else matrix
    return Batch(
        torch.from_numpy(features).to(device),
        torch.tensor([len(matrix) for matrix in matrices], device=device),
        pad_targets([example.tokens for example in examples], device),
        pad_targets([example.pinyin for example in examples], device),
    )


def pad_targets(sequences: Sequence[Sequence[int]], device: torch.device) -> Targets:
    ids = np.zeros((len(sequences), max(map(len, sequences))), np.int64)
    for row, sequence in zip(ids, sequences, strict=True):
        row[: len(sequence)] = sequence
    return Targets(torch.from_numpy(ids).to(device), torch.tensor(list(map(len, sequences)), device=device))
