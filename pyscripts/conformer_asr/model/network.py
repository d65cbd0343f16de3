"""The whole network, and the two graphs that decoding and export run."""

from torch import Tensor, nn

from conformer_asr.base.frames import encoder_frames
from conformer_asr.base.model_config import ModelConfig
from conformer_asr.model.decoder import Decoder
from conformer_asr.model.encoder import ConvolutionModule, Encoder
from conformer_asr.model.layers import valid_frames


class Network(nn.Module):
    def __init__(self, config: ModelConfig, num_bins: int, vocabulary_size: int) -> None:
        super().__init__()
        self.encoder = Encoder(config, num_bins)
        self.ctc = nn.Linear(config.dim, vocabulary_size)
        self.decoder = Decoder(config, vocabulary_size)

    def fold_batch_norm(self) -> None:
        for module in list(self.modules()):
            if isinstance(module, ConvolutionModule):
                module.fold_batch_norm()


class EncoderGraph(nn.Module):
    """From padded features and their lengths to CTC logits and the decoder's memory."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.encoder = network.encoder
        self.ctc = network.ctc

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        memory, _ = self.encoder(features, valid_frames(encoder_frames(lengths), encoder_frames(features.shape[1])))
        return self.ctc(memory), memory


class RescoringGraph(nn.Module):
    """From token sequences and one utterance's memory to the log-probability of each token after the first."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.decoder = network.decoder

    def forward(self, tokens: Tensor, memory: Tensor) -> Tensor:
        log_probs = self.decoder(tokens[:, :-1], memory).log_softmax(dim=-1)
        return log_probs.gather(2, tokens[:, 1:, None])[:, :, 0]
