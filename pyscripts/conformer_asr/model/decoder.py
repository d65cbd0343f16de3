"""The Transformer decoder."""

import torch
from torch import Tensor, nn

from conformer_asr.base.model_config import ModelConfig
from conformer_asr.model.attention import CrossAttention, SelfAttention
from conformer_asr.model.layers import MASK_BIAS, Dropout, FeedForward, sinusoids


class DecoderBlock(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config)
        self.cross_attention = CrossAttention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, x: Tensor, causal_bias: Tensor, memory: Tensor, memory_bias: Tensor | None) -> Tensor:
        x = x + self.self_attention(x, causal_bias)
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
        # The encoder knows only relative positions, but the decoder must tell repeated words apart.
        memory = self._with_positions(memory)
        steps = torch.arange(tokens.shape[1], device=tokens.device)
        causal_bias = (steps > steps[:, None]).float() * MASK_BIAS
        for block in self.blocks:
            x = block(x, causal_bias, memory, memory_bias)
        return self.norm(x)

    def _with_positions(self, x: Tensor) -> Tensor:
        return x + sinusoids(torch.arange(x.shape[1], device=x.device), self.dim)
