"""The whole network, and the graphs that decoding and export run."""

from itertools import chain

from torch import Tensor, nn

from conformer_asr.base.model_config import ModelConfig
from conformer_asr.model.decoder import Decoder
from conformer_asr.model.encoder import ConvolutionModule, Encoder


class Network(nn.Module):
    def __init__(self, config: ModelConfig, num_bins: int, vocabulary_size: int) -> None:
        super().__init__()
        self.encoder = Encoder(config, num_bins)
        self.ctc = nn.Linear(config.dim, vocabulary_size) if config.ctc_head else None
        self.decoder = Decoder(config, vocabulary_size) if config.decoder_layers else None

    def fold_batch_norm(self) -> None:
        for module in list(self.modules()):
            if isinstance(module, ConvolutionModule):
                module.fold_batch_norm()


class EncoderGraph(nn.Module):
    """From padded features and their lengths to CTC logits, if there is a CTC head, and the decoder's memory."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.encoder = network.encoder
        self.ctc = network.ctc
        self.output_names = ["logits", "memory"] if network.ctc else ["memory"]

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        _, valid = self.encoder.real_frames(features, lengths)
        return self.outputs(self.encoder(features, valid)[0])

    def outputs(self, memory: Tensor) -> tuple[Tensor, ...]:
        return (self.ctc(memory), memory) if self.ctc else (memory,)


class DecoderGraph(nn.Module):
    """Works on one utterance's memory."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        assert network.decoder
        self.decoder = network.decoder


class RescoringGraph(DecoderGraph):
    """Gives the log-probability of each token after the first."""

    def forward(self, tokens: Tensor, memory: Tensor) -> Tensor:
        log_probs = self.decoder(tokens[:, :-1], memory).log_softmax(dim=-1)
        return log_probs.gather(2, tokens[:, 1:, None])[:, :, 0]


class NextTokenGraph(DecoderGraph):
    """Gives the log-probabilities of all tokens that may follow each sequence."""

    def forward(self, tokens: Tensor, memory: Tensor) -> Tensor:
        return self.decoder.output(self.decoder.states(tokens, memory)[:, -1:])[:, 0].log_softmax(dim=-1)


class MemoryGraph(DecoderGraph):
    """Gives the keys and the values of the memory, for each block in turn."""

    def forward(self, memory: Tensor) -> tuple[Tensor, ...]:
        return tuple(chain(*self.decoder.project(memory)))


class StepGraph(DecoderGraph):
    """A NextTokenGraph that takes only each sequence's last token, and the keys and values of the earlier ones."""

    def forward(self, tokens: Tensor, *memory_and_past: Tensor) -> tuple[Tensor, ...]:
        pairs, blocks = list(zip(memory_and_past[::2], memory_and_past[1::2], strict=True)), len(self.decoder.blocks)
        logits, present = self.decoder.step(tokens, pairs[:blocks], pairs[blocks:])
        return logits[:, 0].log_softmax(dim=-1), *chain(*present)
