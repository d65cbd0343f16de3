"""What training does in its own way for speed gives what PyTorch's plain way does."""

import pytest
import torch
from torch.nn import functional

from conformer_asr.model.depthwise import convolve_frames
from conformer_asr.train.batches import pad_targets
from conformer_asr.train.ctc import ctc_loss


def assert_same_values_and_gradients(ours, plain, inputs):
    weights = torch.randn_like(plain)
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad((output * weights).sum(), inputs) for output in (ours, plain))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("batch", "frames", "size"), [(3, 40, 15), (1, 2, 31), (2, 9, 1)])
def test_the_depthwise_convolution(batch, frames, size):
    torch.manual_seed(0)
    convolution = torch.nn.Conv2d(12, 12, (1, size), padding=(0, size // 2), groups=12, bias=False)
    x = torch.randn(batch, frames, 12, requires_grad=True)
    plain = convolution(x.mT[:, :, None])[:, :, 0].mT
    assert_same_values_and_gradients(convolve_frames(convolution, x), plain, [x, convolution.weight])


@pytest.mark.parametrize("tokens", [[[3, 4, 4, 3, 50], [7], []], [[], [], []]])
def test_the_ctc_loss(tokens):
    torch.manual_seed(0)
    logits = (4 * torch.randn(3, 20, 60)).requires_grad_()
    lengths, targets = torch.tensor([20, 9, 4]), pad_targets(tokens, torch.device("cpu"))
    plain = functional.ctc_loss(
        logits.log_softmax(2).transpose(0, 1), targets.ids, lengths, targets.lengths, reduction="sum"
    )
    assert_same_values_and_gradients(ctc_loss(logits, lengths, targets), plain, [logits])
