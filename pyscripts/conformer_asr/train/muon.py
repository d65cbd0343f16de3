"""Muon: momentum whose singular values are evened out, for matrices of one shape at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from conformer_asr.base.train_config import OptimizerConfig

# Newton-Schulz: each step maps a singular value s to a s + b s^3 + c s^5, which drives it to about 1.
_A, _B, _C = 3.4445, -4.7750, 2.0315
_STEPS = 5
_ADAM_UPDATE_SIZE = 0.2  # Muon's updates are scaled to this RMS, so that one learning rate serves both


def orthogonalise(matrices: Tensor) -> Tensor:
    """Brings the singular values of (count, rows, columns) matrices near 1.

    The iteration runs on the small Gram matrix, and the wide one is multiplied only once, at the end.
    """
    tall = matrices.shape[1] > matrices.shape[2]
    wide = matrices.mT if tall else matrices
    gram = wide @ wide.mT
    squared_norm = gram.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None, None] + 1e-20
    gram /= squared_norm
    transform = None
    for step in range(1, _STEPS + 1):
        factor = torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C)
        factor.diagonal(dim1=1, dim2=2).add_(_A)
        transform = factor * squared_norm.rsqrt() if transform is None else factor @ transform
        if step < _STEPS:
            gram = factor @ gram @ factor
    assert transform is not None
    return matrices @ transform.mT if tall else transform @ matrices


class Muon:
    def __init__(self, weights: Sequence[Tensor], config: OptimizerConfig) -> None:
        self._weights, self._config = list(weights), config
        self.momentum = torch.zeros_like(torch.stack(self._weights))

    def step(self, learning_rate: float) -> None:
        config = self._config
        gradients = torch.stack([weight.grad for weight in self._weights if weight.grad is not None])
        self.momentum.lerp_(gradients, 1 - config.momentum)
        updates = orthogonalise(gradients.lerp_(self.momentum, config.momentum))
        size = learning_rate * _ADAM_UPDATE_SIZE * max(updates.shape[1:]) ** 0.5
        torch._foreach_mul_(self._weights, 1 - learning_rate * config.weight_decay)
        torch._foreach_add_(self._weights, updates.unbind(), alpha=-size)
