"""The depthwise convolution over time, with a quicker gradient on the CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def convolve_frames(convolution: nn.Conv2d, x: Tensor) -> Tensor:
    """x is (batch, frames, channels), and the kernel is (channels, 1, 1, size)."""
    if x.is_cpu and convolution.training and convolution.bias is None:
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
        return _Depthwise.apply(x.to(dtype), convolution.weight.to(dtype))
    return _as_frames(convolution(_as_image(x)))


def _as_image(x: Tensor) -> Tensor:
    """A view, which a two-dimensional convolution reads in place as channels-last memory."""
    return x[:, None].permute(0, 3, 1, 2)


def _as_frames(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1)


def _convolve(x: Tensor, kernel: Tensor) -> Tensor:
    return _as_frames(functional.conv2d(_as_image(x), kernel, padding=(0, kernel.shape[3] // 2), groups=len(kernel)))


class _Depthwise(torch.autograd.Function):
    """oneDNN's gradient of a long depthwise kernel is ten times slower than the same sum as a forward convolution."""

    @staticmethod
    def forward(context: Any, x: Tensor, kernel: Tensor) -> Tensor:
        context.save_for_backward(x, kernel)
        return _convolve(x, kernel)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, kernel = context.saved_tensors
        # The batch becomes the height of one image, and the output's gradient a kernel as large as that.
        image, whole = x[None].permute(0, 3, 1, 2), gradient.permute(2, 0, 1)[:, None]
        of_kernel = functional.conv2d(image, whole, padding=(0, kernel.shape[3] // 2), groups=len(kernel))
        return _convolve(gradient, kernel.flip(3)), of_kernel.transpose(0, 1).contiguous()
