"""The joint CTC-attention loss, with an auxiliary CTC loss on the middle of the encoder."""

from typing import NamedTuple

import editdistance
import torch
from torch import Tensor, nn
from torch.nn import functional

from conformer_asr.base.model_config import LossConfig
from conformer_asr.model.layers import padding_bias
from conformer_asr.model.network import Network
from conformer_asr.search.greedy import greedy_search
from conformer_asr.text.vocabulary import BOUNDARY_ID
from conformer_asr.train.batches import Batch, Targets
from conformer_asr.train.ctc import ctc_loss

_IGNORED = -100


class Losses(NamedTuple):
    """Each is a sum over the batch. The loss of a head that the network lacks is 0."""

    total: Tensor
    ctc: Tensor
    attention: Tensor
    errors: int  # of the kind that JointLoss.error_name gives; counted only in evaluation


class JointLoss(nn.Module):
    """Holds the network and the pinyin head, which only training needs."""

    def __init__(self, network: Network, config: LossConfig, pinyin_size: int = 0) -> None:
        super().__init__()
        assert (bool(network.ctc), bool(network.decoder)) == (config.ctc_weight > 0, config.ctc_weight < 1)
        self.network = network
        self.config = config
        self.pinyin_head = nn.Linear(network.ctc.in_features, pinyin_size) if pinyin_size and network.ctc else None
        # A decoder that is shown the right tokens so far errs less than it will in a search.
        self.error_name = "token errors" if network.ctc else "teacher-forced token errors"

    def output_layers(self) -> list[nn.Linear]:
        decoder = self.network.decoder
        return [layer for layer in (self.network.ctc, decoder.output if decoder else None, self.pinyin_head) if layer]

    def forward(self, batch: Batch) -> Losses:
        network = self.network
        lengths, valid = network.encoder.real_frames(batch.features, batch.lengths)
        memory, middle = network.encoder(batch.features, valid)
        ctc = encoder_loss = attention = valid.new_zeros(())
        errors = 0
        if network.ctc:
            logits = network.ctc(memory)
            ctc = encoder_loss = ctc_loss(logits, lengths, batch.tokens)
            if self.training:
                encoder_loss = self._with_auxiliary(ctc, network.ctc, middle, lengths, batch)
            else:
                errors = _greedy_errors(logits, lengths, batch.tokens)
        if network.decoder:
            inputs, targets = _decoder_sequences(batch.tokens)
            logits = network.decoder(inputs, memory, padding_bias(valid))
            attention = _attention_loss(logits, targets, self.config.label_smoothing)
            if not network.ctc and not self.training:
                errors = int(((logits.argmax(dim=-1) != targets) & (targets != _IGNORED)).sum())
        return Losses(torch.lerp(attention, encoder_loss, self.config.ctc_weight), ctc, attention, errors)

    def _with_auxiliary(self, ctc: Tensor, head: nn.Linear, middle: Tensor, lengths: Tensor, batch: Batch) -> Tensor:
        targets, weight = batch.tokens, self.config.intermediate_weight
        if self.pinyin_head:
            head, targets, weight = self.pinyin_head, batch.pinyin, self.config.pinyin_weight
        return torch.lerp(ctc, ctc_loss(head(middle), lengths, targets), weight) if weight else ctc


def _decoder_sequences(tokens: Targets) -> tuple[Tensor, Tensor]:
    """The decoder's inputs, which open with the boundary, and its targets, which close with it."""
    inputs = functional.pad(tokens.ids, (1, 0), value=BOUNDARY_ID)
    past_end = torch.arange(inputs.shape[1], device=inputs.device) - tokens.lengths[:, None]
    targets = functional.pad(tokens.ids, (0, 1))
    return inputs, targets.masked_fill(past_end == 0, BOUNDARY_ID).masked_fill(past_end > 0, _IGNORED)


def _attention_loss(logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    rows = logits.flatten(0, 1).float()
    return functional.cross_entropy(
        rows, targets.flatten(), ignore_index=_IGNORED, reduction="sum", label_smoothing=smoothing
    )


def _greedy_errors(logits: Tensor, lengths: Tensor, tokens: Targets) -> int:
    scores = logits.detach().float().cpu().numpy()
    rows = zip(scores, lengths.tolist(), tokens.ids.tolist(), tokens.lengths.tolist(), strict=True)
    return sum(editdistance.eval(ids[:count], greedy_search(row[:frames])) for row, frames, ids, count in rows)
