"""A causal Transformer LM over the acoustic model's tokens."""

import torch
from torch import Tensor, nn

from conformer_asr.base.neural_lm_config import NeuralLmConfig
from conformer_asr.model.attention import RotaryPositions, SelfAttention, distance_bias
from conformer_asr.model.layers import MASK_BIAS, FeedForward

# A cost for distance keeps sentences that are longer than any in the text from being scored wildly.
_ATTENTION_DECAY = 0.5
_EMBEDDING_SIZE = 0.2  # at PyTorch's 1, a short run would hardly move the embeddings


class NeuralLm(nn.Module):
    def __init__(self, config: NeuralLmConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(vocabulary_size, config.dim)
        self.attentions = nn.ModuleList(SelfAttention(config.block()) for _ in range(config.layers))
        self.feed_forwards = nn.ModuleList(FeedForward(config.block()) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.dim)
        self.output = nn.Linear(config.dim, vocabulary_size)
        nn.init.normal_(self.embedding.weight, std=_EMBEDDING_SIZE)

    def output_layers(self) -> list[nn.Linear]:
        return [self.output]

    def forward(self, tokens: Tensor) -> Tensor:
        """From (batch, length) tokens to the log-probability of each after the first."""
        x = self.embedding(tokens[:, :-1])
        length, heads = x.shape[1], self.config.heads
        steps = torch.arange(length, device=x.device)
        bias = distance_bias(length, heads, _ATTENTION_DECAY, x.device) + (steps > steps[:, None]).float() * MASK_BIAS
        positions = RotaryPositions(length, self.config.dim // heads, x.device)
        for attention, feed_forward in zip(self.attentions, self.feed_forwards, strict=True):
            x = x + attention(x, bias[None], positions)
            x = x + feed_forward(x)
        log_probs = self.output(self.norm(x)).float().log_softmax(dim=-1)
        return log_probs.gather(2, tokens[:, 1:, None])[:, :, 0]
