"""The joint CTC-attention loss, with an auxiliary CTC loss on the middle of the encoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from conformer_asr.base.frames import encoder_frames
from conformer_asr.base.model_config import LossConfig
from conformer_asr.model.layers import padding_bias, valid_frames
from conformer_asr.model.network import Network
from conformer_asr.text.vocabulary import BLANK_ID, BOUNDARY_ID
from conformer_asr.train.batches import Batch, Targets

_IGNORED = -100


class Losses(NamedTuple):
    """Each is a sum over the batch."""

    total: Tensor
    ctc: Tensor
    attention: Tensor
    ctc_logits: Tensor


class JointLoss(nn.Module):
    """Holds the network and the pinyin head, which only training needs."""

    def __init__(self, network: Network, config: LossConfig, pinyin_size: int = 0) -> None:
        super().__init__()
        self.network = network
        self.config = config
        self.pinyin_head = nn.Linear(network.ctc.in_features, pinyin_size) if pinyin_size else None

    def forward(self, batch: Batch) -> Losses:
        lengths = encoder_frames(batch.lengths)
        valid = valid_frames(lengths, encoder_frames(batch.features.shape[1]))
        memory, middle = self.network.encoder(batch.features, valid)
        logits = self.network.ctc(memory)
        ctc = encoder_loss = _ctc_loss(logits, lengths, batch.tokens)
        if self.training:
            encoder_loss = self._with_auxiliary(ctc, middle, lengths, batch)
        attention = self._attention_loss(memory, valid, batch.tokens)
        return Losses(torch.lerp(attention, encoder_loss, self.config.ctc_weight), ctc, attention, logits)

    def _with_auxiliary(self, ctc: Tensor, middle: Tensor, lengths: Tensor, batch: Batch) -> Tensor:
        if self.pinyin_head:
            head, targets, weight = self.pinyin_head, batch.pinyin, self.config.pinyin_weight
        else:
            head, targets, weight = self.network.ctc, batch.tokens, self.config.intermediate_weight
        return torch.lerp(ctc, _ctc_loss(head(middle), lengths, targets), weight) if weight else ctc

    def _attention_loss(self, memory: Tensor, valid: Tensor, tokens: Targets) -> Tensor:
        inputs = functional.pad(tokens.ids, (1, 0), value=BOUNDARY_ID)
        past_end = torch.arange(inputs.shape[1], device=inputs.device) - tokens.lengths[:, None]
        targets = functional.pad(tokens.ids, (0, 1))
        targets = targets.masked_fill(past_end == 0, BOUNDARY_ID).masked_fill(past_end > 0, _IGNORED)
        logits = self.network.decoder(inputs, memory, padding_bias(valid))
        return functional.cross_entropy(
            logits.flatten(0, 1).float(),
            targets.flatten(),
            ignore_index=_IGNORED,
            reduction="sum",
            label_smoothing=self.config.label_smoothing,
        )


def _ctc_loss(logits: Tensor, lengths: Tensor, targets: Targets) -> Tensor:
    log_probs = logits.float().log_softmax(dim=-1).transpose(0, 1)
    return functional.ctc_loss(log_probs, targets.ids, lengths, targets.lengths, blank=BLANK_ID, reduction="sum")
