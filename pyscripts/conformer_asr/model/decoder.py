"""The Transformer decoder."""

from typing import cast

import torch
from torch import Tensor, nn

from conformer_asr.base.model_config import ModelConfig
from conformer_asr.model.attention import CrossAttention, KeysAndValues, SelfAttention
from conformer_asr.model.layers import MASK_BIAS, Dropout, FeedForward, sinusoids


class DecoderBlock(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config)
        self.cross_attention = CrossAttention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, x: Tensor, causal_bias: Tensor, memory: KeysAndValues, memory_bias: Tensor | None) -> Tensor:
        return self._listen(x + self.self_attention(x, causal_bias), memory, memory_bias)

    def step(self, x: Tensor, memory: KeysAndValues, past: KeysAndValues) -> tuple[Tensor, KeysAndValues]:
        attended, present = self.self_attention.step(x, past)
        return self._listen(x + attended, memory, None), present

    def _listen(self, x: Tensor, memory: KeysAndValues, memory_bias: Tensor | None) -> Tensor:
        x = x + self.cross_attention(x, memory, memory_bias)
        return x + self.feed_forward(x)


class Decoder(nn.Module):
    def __init__(self, config: ModelConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.dim = config.dim
        self.embedding = nn.Embedding(vocabulary_size, config.dim)
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(DecoderBlock(config) for _ in range(config.decoder_layers))
        self.norm = nn.LayerNorm(config.dim)
        self.output = nn.Linear(config.dim, vocabulary_size)

    def forward(self, tokens: Tensor, memory: Tensor, memory_bias: Tensor | None = None) -> Tensor:
        """Logits of the token after each of `tokens`. The memory's batch is that of `tokens`, or 1 for all of them."""
        return self.output(self.states(tokens, memory, memory_bias))

    def states(self, tokens: Tensor, memory: Tensor, memory_bias: Tensor | None = None) -> Tensor:
        x = self.dropout(self._with_positions(self.embedding(tokens)))
        steps = torch.arange(tokens.shape[1], device=tokens.device)
        causal_bias = (steps > steps[:, None]).float() * MASK_BIAS
        for block, projected in zip(self.blocks, self.project(memory), strict=True):
            x = block(x, causal_bias, projected, memory_bias)
        return self.norm(x)

    def project(self, memory: Tensor) -> list[KeysAndValues]:
        """The memory as each block attends to it."""
        # The encoder knows only relative positions, but the decoder must tell repeated words apart.
        memory = self._with_positions(memory)
        return [cast(DecoderBlock, block).cross_attention.project(memory) for block in self.blocks]

    def step(
        self, tokens: Tensor, memory: list[KeysAndValues], past: list[KeysAndValues]
    ) -> tuple[Tensor, list[KeysAndValues]]:
        """The logits that follow (count, 1) `tokens`, and `past` with those tokens added."""
        x = self._with_positions(self.embedding(tokens), start=past[0][0].shape[2])
        present = []
        for block, projected, earlier in zip(self.blocks, memory, past, strict=True):
            x, extended = cast(DecoderBlock, block).step(x, projected, earlier)
            present.append(extended)
        return self.output(self.norm(x)), present

    def _with_positions(self, x: Tensor, start: int = 0) -> Tensor:
        return x + sinusoids(torch.arange(start, start + x.shape[1], device=x.device), self.dim)
