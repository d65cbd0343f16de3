"""The CTC loss."""

import torch
from torch import Tensor
from torch.nn import functional

from conformer_asr.model.layers import valid_frames
from conformer_asr.text.vocabulary import BLANK_ID
from conformer_asr.train.batches import Targets


def ctc_loss(logits: Tensor, lengths: Tensor, targets: Targets) -> Tensor:
    """The sum over the batch. `logits` are (batch, frames, tokens)."""
    log_probs = logits.float().log_softmax(dim=-1)
    if not logits.is_cpu or logits.shape[2] < 4 * (targets.ids.shape[1] + 1) or not targets.ids.numel():
        return _summed(log_probs, lengths, targets.ids, targets.lengths, BLANK_ID)
    # On the CPU, PyTorch's gradient takes a slow pass over all tokens, though a path uses only the blank and the
    # targets. Every path gains the same factor when those are renormalised, so that factor is taken out again.
    columns = functional.pad(targets.ids, (1, 0), value=BLANK_ID)
    used = log_probs.gather(2, columns[:, None].expand(-1, logits.shape[1], -1))
    log_total = used.logsumexp(dim=-1, keepdim=True)
    first_uses = (targets.ids[:, :, None] == columns[:, None]).to(torch.uint8).argmax(dim=-1)
    renormalised = _summed(used - log_total, lengths, first_uses, targets.lengths, 0)
    return renormalised - (log_total * valid_frames(lengths, logits.shape[1])).sum()


def _summed(log_probs: Tensor, lengths: Tensor, ids: Tensor, id_lengths: Tensor, blank: int) -> Tensor:
    return functional.ctc_loss(log_probs.transpose(0, 1), ids, lengths, id_lengths, blank=blank, reduction="sum")
