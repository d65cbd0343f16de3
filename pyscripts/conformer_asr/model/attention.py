"""Multi-head attention, with rotary or Transformer-XL positions."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from conformer_asr.base.model_config import ModelConfig
from conformer_asr.model.layers import Dropout, position_angles, sinusoids

_MAX_DISTANCE_COST = 12  # keeps the range of the scores narrow enough for int8


class RotaryPositions:
    """Rotates queries and keys so that their product depends only on the distance between them."""

    def __init__(self, frames: int, head_dim: int, device: torch.device) -> None:
        angles = position_angles(torch.arange(frames, device=device), head_dim)
        self._half = head_dim // 2
        self._cos = torch.cat([angles.cos(), angles.cos()], dim=-1)
        self._sin = torch.cat([-angles.sin(), angles.sin()], dim=-1)

    def __call__(self, x: Tensor) -> Tensor:
        """x is (batch, heads, frames, head_dim)."""
        first, second = x.split(self._half, dim=-1)
        return x * self._cos.to(x.dtype) + torch.cat([second, first], dim=-1) * self._sin.to(x.dtype)


Positions = RotaryPositions | Tensor  # the tensor is a distance_table
KeysAndValues = tuple[Tensor, Tensor]  # each (batch, heads, positions, head_dim)


def distance_table(frames: int, dim: int, device: torch.device) -> Tensor:
    """(1, 2 * frames, dim): sinusoids of the distances from frames - 1 downwards. The last row is only padding."""
    return sinusoids(frames - 1 - torch.arange(2 * frames, device=device), dim)[None]


def _by_key(scores: Tensor) -> Tensor:
    """From (batch, heads, queries, the table's distances) to (batch, heads, queries, keys).

    Reading rows that are one shorter shifts each by one more than the last. A gather would swell an NPU's model.
    """
    batch, heads, frames, _ = scores.shape
    shifted = scores.flatten(2)[:, :, frames - 1 : -1].reshape(batch, heads, frames, -1)
    return shifted[:, :, :, :frames]


def distance_bias(frames: int, heads: int, decay: float, device: torch.device) -> Tensor:
    """(heads, frames, frames): a cost per frame of distance, halved from each head to the next.

    With little data, unbiased attention learns the training sentences by heart instead of the sounds.
    """
    steps = torch.arange(frames, device=device).float()
    slopes = -decay * 0.5 ** torch.arange(heads, device=device).float()
    return (slopes[:, None, None] * (steps - steps[:, None]).abs()).clamp(min=-_MAX_DISTANCE_COST)


class Attention(nn.Module):
    """What follows the projections, in self- and cross-attention alike."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.dim = config.dim
        self.norm = nn.LayerNorm(config.dim)
        self.output = nn.Linear(config.dim, config.dim)
        self.dropout = Dropout(config.dropout)

    def split_heads(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], -1, self.heads, self.dim // self.heads).transpose(1, 2)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
        mask = None if bias is None else bias.to(query.dtype)
        mixed = functional.scaled_dot_product_attention(query, key, value, attn_mask=mask)
        return self.dropout(self.output(mixed.transpose(1, 2).reshape(query.shape[0], -1, self.dim)))


class SelfAttention(Attention):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.query_key_value = nn.Linear(config.dim, 3 * config.dim)

    def project(self, x: Tensor) -> list[Tensor]:
        return [self.split_heads(part) for part in self.query_key_value(self.norm(x)).split(self.dim, dim=-1)]

    def forward(self, x: Tensor, bias: Tensor, positions: Positions | None = None) -> Tensor:
        query, key, value = self.project(x)
        if isinstance(positions, RotaryPositions):
            query, key = positions(query), positions(key)
        return self.attend(query, key, value, bias)

    def step(self, x: Tensor, past: KeysAndValues) -> tuple[Tensor, KeysAndValues]:
        """For one new position, which sees itself and all earlier ones."""
        query, key, value = self.project(x)
        key, value = torch.cat([past[0], key], dim=2), torch.cat([past[1], value], dim=2)
        return self.attend(query, key, value, None), (key, value)


class RelativeSelfAttention(SelfAttention):
    """Transformer-XL's: (query + u) . key + (query + v) . W sinusoids(distance). The second term goes in as a bias."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.position = nn.Linear(config.dim, config.dim, bias=False)
        # u and v. They are flat, like other biases, so that weight decay leaves them alone.
        self.content_bias = nn.Parameter(torch.zeros(config.dim))
        self.position_bias = nn.Parameter(torch.zeros(config.dim))

    def forward(self, x: Tensor, bias: Tensor, positions: Positions | None = None) -> Tensor:
        query, key, value = self.project(x)
        u, v = (flat.view(self.heads, 1, -1).to(query.dtype) for flat in (self.content_bias, self.position_bias))
        distances = self.split_heads(self.position(positions)) * (self.dim // self.heads) ** -0.5
        scores = _by_key((query + v) @ distances.transpose(2, 3))
        return self.attend(query + u, key, value, scores + bias.to(scores.dtype))


class CrossAttention(Attention):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.query = nn.Linear(config.dim, config.dim)
        self.key_value = nn.Linear(config.dim, 2 * config.dim)

    def project(self, memory: Tensor) -> KeysAndValues:
        key, value = map(self.split_heads, self.key_value(memory).split(self.dim, dim=-1))
        return key, value

    def forward(self, x: Tensor, memory: KeysAndValues, bias: Tensor | None) -> Tensor:
        """Hypotheses that share one memory become one long query, so that the memory is never copied."""
        query = self.split_heads(self.query(self.norm(x)).reshape(memory[0].shape[0], -1, self.dim))
        return self.attend(query, *memory, bias).reshape(x.shape)
