"""The Conformer encoder.

Only attention and the depthwise convolution look across frames, and all that they know of other frames comes
from a FrameContext. A chunk mask, a cache or another position encoding changes that object, not the blocks.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.utils.checkpoint import checkpoint

from conformer_asr.base.frames import encoder_frames
from conformer_asr.base.model_config import ModelConfig
from conformer_asr.model.attention import (
    Positions,
    RelativeSelfAttention,
    RotaryPositions,
    SelfAttention,
    distance_bias,
    distance_table,
)
from conformer_asr.model.depthwise import convolve_frames
from conformer_asr.model.layers import MASK_BIAS, Dropout, FeedForward, padding_bias, valid_frames


class RealRows(NamedTuple):
    """Numbers the frames of a batch, all in one row, with and without the padding."""

    among_all: Tensor  # the place of each real frame
    among_real: Tensor  # the place of each frame, or for padding that of the last real one

    @classmethod
    def of(cls, valid: Tensor) -> Self:
        is_real = valid.flatten() > 0
        return cls(is_real.nonzero()[:, 0], is_real.cumsum(0) - 1)


class FrameContext(NamedTuple):
    valid: Tensor  # (batch, frames, 1)
    attention_bias: Tensor  # broadcasts to (batch, heads, queries, keys)
    positions: Positions
    real_rows: RealRows | None  # in training


class Frontend(nn.Module):
    """CMVN, then one to three halvings. Its convolutions are not padded, so no real frame ever sees padding."""

    mean: Tensor
    scale: Tensor

    def __init__(self, config: ModelConfig, num_bins: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(num_bins))
        self.register_buffer("scale", torch.ones(num_bins))
        channels, bins = config.frontend_channels, num_bins
        self._halvings = ("first", "second", "third")[: config.subsampling.bit_length() - 1]
        for name in self._halvings:
            kernel = (3, min(3, bins))  # 13 cepstra leave only two bins for the third
            bins = (bins - kernel[1]) // 2 + 1
            if name != "first" and config.frontend == "separable":
                depthwise = nn.Conv2d(channels, channels, kernel, stride=2, groups=channels)
                self.add_module(name, nn.Sequential(depthwise, nn.Conv2d(channels, channels, 1)))
            else:
                self.add_module(name, nn.Conv2d(1 if name == "first" else channels, channels, kernel, stride=2))
        self.project = nn.Linear(channels * bins, config.dim)
        self.norm = nn.LayerNorm(config.dim)
        self.dropout = Dropout(config.dropout)

    def forward(self, features: Tensor) -> Tensor:
        # A view with the strides of channels-last memory, which selects the fast kernels.
        x = ((features - self.mean) * self.scale)[:, :, :, None].permute(0, 3, 1, 2)
        for name in self._halvings:
            x = functional.relu(getattr(self, name)(x), inplace=True)
        return self.dropout(self.norm(self.project(x.permute(0, 2, 3, 1).flatten(2))))


class ConvolutionModule(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.dim)
        self.expand = nn.Linear(config.dim, 2 * config.dim)
        kernel, padding = (1, config.kernel_size), (0, config.kernel_size // 2)
        self.depthwise = nn.Conv2d(config.dim, config.dim, kernel, padding=padding, groups=config.dim, bias=False)
        self.batch_norm = nn.BatchNorm1d(config.dim) if config.convolution_norm == "batch" else None
        self.layer_norm = nn.LayerNorm(config.dim) if config.convolution_norm == "layer" else None
        self.contract = nn.Linear(config.dim, config.dim)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, context: FrameContext) -> Tensor:
        x = functional.glu(self.expand(self.norm(x)))
        x = x * context.valid.to(x.dtype)
        x = convolve_frames(self.depthwise, x)
        if self.batch_norm:
            x = _normalise_real_frames(self.batch_norm, x, context.real_rows)
        if self.layer_norm:
            x = self.layer_norm(x)
        return self.dropout(self.contract(functional.silu(x)))

    def fold_batch_norm(self) -> None:
        if norm := self.batch_norm:
            assert norm.running_mean is not None and norm.running_var is not None
            self.depthwise.weight, self.depthwise.bias = fuse_conv_bn_weights(
                self.depthwise.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            self.batch_norm = None


def _normalise_real_frames(norm: nn.BatchNorm1d, x: Tensor, real: RealRows | None) -> Tensor:
    """Padding stays out of the statistics."""
    rows = x.flatten(0, 1).float()
    if real is None:
        return norm(rows).view(x.shape)
    return norm(rows.index_select(0, real.among_all)).index_select(0, real.among_real).view(x.shape)


class ConformerBlock(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.first_feed_forward = FeedForward(config)
        attention = SelfAttention if config.positions == "rope" else RelativeSelfAttention
        self.attention = attention(config) if config.attention else None
        self.convolution = ConvolutionModule(config) if config.convolution else None
        self.second_feed_forward = FeedForward(config)
        self.norm = nn.LayerNorm(config.dim)

    def forward(self, x: Tensor, context: FrameContext) -> Tensor:
        x = torch.add(x, self.first_feed_forward(x), alpha=0.5)
        if self.attention:
            x = x + self.attention(x, context.attention_bias, context.positions)
        if self.convolution:
            x = x + self.convolution(x, context)
        return self.norm(torch.add(x, self.second_feed_forward(x), alpha=0.5))


@contextmanager
def _keeping_buffers(module: nn.Module) -> Iterator[None]:
    saved = [buffer.clone() for buffer in module.buffers()]
    try:
        yield
    finally:
        for buffer, value in zip(module.buffers(), saved, strict=True):
            buffer.copy_(value)


def _checkpointed(block: nn.Module, x: Tensor, context: FrameContext) -> Tensor:
    """The backward pass runs the block again, with the same dropout. BatchNorm must not count that run."""
    return checkpoint(
        block, x, context, use_reentrant=False, context_fn=lambda: (nullcontext(), _keeping_buffers(block))
    )


class Encoder(nn.Module):
    def __init__(self, config: ModelConfig, num_bins: int) -> None:
        super().__init__()
        self.config = config
        self.frontend = Frontend(config, num_bins)
        self.blocks = nn.ModuleList(ConformerBlock(config) for _ in range(config.encoder_layers))
        self.checkpointing = False  # trades a second forward pass for the memory of the blocks' activations

    def real_frames(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """How many encoder frames of each utterance are real, and the mask that `forward` takes."""
        counts = encoder_frames(lengths, self.config.subsampling)
        return counts, valid_frames(counts, encoder_frames(features.shape[1], self.config.subsampling))

    def forward(self, features: Tensor, valid: Tensor, mask_bias: float = MASK_BIAS) -> tuple[Tensor, Tensor]:
        """The outputs of the last and of the middle block. `valid` marks the real encoder frames."""
        x = middle = self.frontend(features)
        context = self._context(x.shape[1], valid, mask_bias)
        for number, block in enumerate(self.blocks, 1):
            x = _checkpointed(block, x, context) if self.checkpointing and self.training else block(x, context)
            if number == (len(self.blocks) + 1) // 2:
                middle = x
        return x, middle

    def _context(self, frames: int, valid: Tensor, mask_bias: float) -> FrameContext:
        config = self.config
        bias = padding_bias(valid, mask_bias)
        if config.attention_decay:
            bias = bias + distance_bias(frames, config.heads, config.attention_decay, valid.device)
        real_rows = RealRows.of(valid) if self.training else None
        if config.positions == "transformer_xl":
            return FrameContext(valid, bias, distance_table(frames, config.dim, valid.device), real_rows)
        return FrameContext(valid, bias, RotaryPositions(frames, config.dim // config.heads, valid.device), real_rows)
