"""Turns a group of examples into padded tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from conformer_asr.train.augment import SpecAugment
from conformer_asr.train.examples import Examples


class Targets(NamedTuple):
    ids: Tensor  # (batch, longest), padded with 0
    lengths: Tensor


class Batch(NamedTuple):
    features: Tensor
    lengths: Tensor
    tokens: Targets
    pinyin: Targets


def load_batch(examples: Examples, device: torch.device, augment: SpecAugment | None = None) -> Batch:
    """All augmentation of the batch draws from the generator of `augment`."""
    matrices = examples.features(augment.random if augment else None)
    features = np.zeros((len(matrices), max(map(len, matrices)), matrices[0].shape[1]), np.float32)
    for row, matrix in zip(features, matrices, strict=True):
        row[: len(matrix)] = augment(matrix) if augment else matrix
    return Batch(
        torch.from_numpy(features).to(device),
        torch.tensor([len(matrix) for matrix in matrices], device=device),
        pad_targets(list(examples.tokens), device),
        pad_targets(list(examples.pinyin), device),
    )


def pad_targets(sequences: Sequence[Sequence[int] | np.ndarray], device: torch.device) -> Targets:
    ids = np.zeros((len(sequences), max(map(len, sequences))), np.int64)
    for row, sequence in zip(ids, sequences, strict=True):
        row[: len(sequence)] = sequence
    return Targets(torch.from_numpy(ids).to(device), torch.tensor(list(map(len, sequences)), device=device))
