"""Parts that the encoder and the decoder share."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from conformer_asr.base.model_config import ModelConfig

MASK_BIAS = -1e4  # exp() of it is exactly 0, and it fits in half precision
_POOL_SIZE = 1 << 22


@cache
def _dropout_pool(probability: float, dtype: torch.dtype) -> Tensor:
    kept = torch.rand(_POOL_SIZE, generator=torch.Generator().manual_seed(0)) >= probability
    return (kept / (1 - probability)).to(dtype)


class Dropout(nn.Module):
    """On a CPU, drawing a mask costs as much as the layer before it, so masks are random slices of one pool."""

    def __init__(self, probability: float) -> None:
        super().__init__()
        self.probability = probability

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.probability:
            return x
        if not x.is_cpu or x.numel() > _POOL_SIZE // 2:
            return functional.dropout(x, self.probability)
        start = int(torch.randint(_POOL_SIZE - x.numel(), ()))
        return x * _dropout_pool(self.probability, x.dtype)[start : start + x.numel()].view(x.shape)


class FeedForward(nn.Module):
    """Swish between two linear layers. The gated kind is SwiGLU, with a learnt scale on each output channel."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        gated = config.feed_forward == "gated"
        self.norm = nn.LayerNorm(config.dim)
        self.expand = nn.Linear(config.dim, config.ffn_dim * (2 if gated else 1))
        self.contract = nn.Linear(config.ffn_dim, config.dim)
        self.scale = nn.Parameter(torch.ones(config.dim)) if gated else None
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = self.expand(self.norm(x))
        if self.scale is None:
            return self.dropout(self.contract(functional.silu(x)))
        gate, value = x.split(self.contract.in_features, dim=-1)
        return self.dropout(self.contract(functional.silu(gate) * value) * self.scale.to(x.dtype))


def valid_frames(lengths: Tensor, frames: int) -> Tensor:
    """(batch, frames, 1): 1 at real frames and 0 at padding."""
    return (torch.arange(frames, device=lengths.device) < lengths[:, None]).float()[:, :, None]


def padding_bias(valid: Tensor, mask_bias: float = MASK_BIAS) -> Tensor:
    """(batch, 1, 1, frames): what attention adds to the scores of padded keys."""
    return ((1 - valid) * mask_bias).transpose(1, 2)[:, None]


def position_angles(positions: Tensor, dim: int) -> Tensor:
    """(positions, dim / 2) angles, for sinusoidal and rotary positions."""
    rates = 10000 ** (-torch.arange(0, dim, 2, device=positions.device) / dim)
    return positions.float()[:, None] * rates


def sinusoids(positions: Tensor, dim: int) -> Tensor:
    angles = position_angles(positions, dim)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)
