"""The Conformer encoder.

Only attention and the depthwise convolution look across frames, and all that they know of other frames comes
from a FrameContext. A chunk mask, a cache or another position encoding changes that object, not the blocks.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

from conformer_asr.base.frames import encoder_frames
from conformer_asr.base.model_config import ModelConfig
from conformer_asr.model.attention import Positions, RotaryPositions, SelfAttention, distance_bias
from conformer_asr.model.layers import MASK_BIAS, Dropout, FeedForward, padding_bias


class FrameContext(NamedTuple):
    valid: Tensor  # (batch, frames, 1)
    attention_bias: Tensor  # broadcasts to (batch, heads, queries, keys)
    positions: Positions


class Frontend(nn.Module):
    """CMVN, then 4x subsampling. Its convolutions are not padded, so no real frame ever sees padding."""

    mean: Tensor
    scale: Tensor

    def __init__(self, config: ModelConfig, num_bins: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(num_bins))
        self.register_buffer("scale", torch.ones(num_bins))
        channels = config.frontend_channels
        self.first = nn.Conv2d(1, channels, 3, stride=2)
        self.second = nn.Conv2d(channels, channels, 3, stride=2)
        self.project = nn.Linear(channels * encoder_frames(num_bins), config.dim)
        self.norm = nn.LayerNorm(config.dim)
        self.dropout = Dropout(config.dropout)

    def forward(self, features: Tensor) -> Tensor:
        # A view with the strides of channels-last memory, which selects the fast kernels.
        x = ((features - self.mean) * self.scale)[:, :, :, None].permute(0, 3, 1, 2)
        x = functional.relu(self.second(functional.relu(self.first(x), inplace=True)), inplace=True)
        return self.dropout(self.norm(self.project(x.permute(0, 2, 3, 1).flatten(2))))


class ConvolutionModule(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.dim)
        self.expand = nn.Linear(config.dim, 2 * config.dim)
        # Two-dimensional, so that it reads (batch, frames, channels) memory in place.
        kernel, padding = (1, config.kernel_size), (0, config.kernel_size // 2)
        self.depthwise = nn.Conv2d(config.dim, config.dim, kernel, padding=padding, groups=config.dim, bias=False)
        self.batch_norm: nn.BatchNorm1d | None = nn.BatchNorm1d(config.dim)
        self.contract = nn.Linear(config.dim, config.dim)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, context: FrameContext) -> Tensor:
        x = functional.glu(self.expand(self.norm(x)))
        x = x * context.valid.to(x.dtype)
        x = self.depthwise(x[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(1)
        if self.batch_norm:
            x = _normalise_real_frames(self.batch_norm, x, context.valid)
        return self.dropout(self.contract(functional.silu(x)))

    def fold_batch_norm(self) -> None:
        if norm := self.batch_norm:
            assert norm.running_mean is not None and norm.running_var is not None
            self.depthwise.weight, self.depthwise.bias = fuse_conv_bn_weights(
                self.depthwise.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            self.batch_norm = None


def _normalise_real_frames(norm: nn.BatchNorm1d, x: Tensor, valid: Tensor) -> Tensor:
    """Padding stays out of the statistics."""
    rows = x.flatten(0, 1).float()
    if not norm.training:
        return norm(rows).view(x.shape)
    real = valid.flatten().nonzero()[:, 0]
    return torch.zeros_like(rows).index_copy_(0, real, norm(rows.index_select(0, real))).view(x.shape)


class ConformerBlock(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.first_feed_forward = FeedForward(config)
        self.attention = SelfAttention(config)
        self.convolution = ConvolutionModule(config)
        self.second_feed_forward = FeedForward(config)
        self.norm = nn.LayerNorm(config.dim)

    def forward(self, x: Tensor, context: FrameContext) -> Tensor:
        x = torch.add(x, self.first_feed_forward(x), alpha=0.5)
        x = x + self.attention(x, context.attention_bias, context.positions)
        x = x + self.convolution(x, context)
        return self.norm(torch.add(x, self.second_feed_forward(x), alpha=0.5))


class Encoder(nn.Module):
    def __init__(self, config: ModelConfig, num_bins: int) -> None:
        super().__init__()
        self.config = config
        self.frontend = Frontend(config, num_bins)
        self.blocks = nn.ModuleList(ConformerBlock(config) for _ in range(config.encoder_layers))

    def forward(self, features: Tensor, valid: Tensor, mask_bias: float = MASK_BIAS) -> tuple[Tensor, Tensor]:
        """The outputs of the last and of the middle block. `valid` marks the real encoder frames."""
        x = middle = self.frontend(features)
        context = self._context(x.shape[1], valid, mask_bias)
        for number, block in enumerate(self.blocks, 1):
            x = block(x, context)
            if number == (len(self.blocks) + 1) // 2:
                middle = x
        return x, middle

    def _context(self, frames: int, valid: Tensor, mask_bias: float) -> FrameContext:
        config = self.config
        bias = padding_bias(valid, mask_bias)
        if config.attention_decay:
            bias = bias + distance_bias(frames, config.heads, config.attention_decay, valid.device)
        return FrameContext(valid, bias, RotaryPositions(frames, config.dim // config.heads, valid.device))
