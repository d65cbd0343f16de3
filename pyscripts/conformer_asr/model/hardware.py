"""Chooses the device and the precision."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from conformer_asr.base.errors import UserError

_OUT_OF_MEMORY_SIGNS = ("DefaultCPUAllocator", "bad_alloc", "out of memory", "_ALLOC_FAILED")


def choose_device(name: str, gpus: int = 0) -> torch.device:
    """`name` is auto, cpu, cuda or mps. `gpus` is how many CUDA GPUs this machine must have."""
    if name == "mps":
        return _apple_gpu()
    seen = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if gpus > seen:
        raise UserError(
            f"Training is to use {gpus} GPU{'s' * (gpus > 1)}, but PyTorch finds {seen} on {socket.gethostname()}. "
            "Check nvidia-smi and CUDA_VISIBLE_DEVICES, lower --ngpu, or use --device cpu."
        )
    return torch.device("cuda" if seen else "cpu")


def _apple_gpu() -> torch.device:
    if not torch.backends.mps.is_available():
        raise UserError("--device mps needs a Mac with Apple silicon, and PyTorch finds none. Use --device cpu.")
    if not torch._C._dispatch_has_kernel_for_dispatch_key("aten::_ctc_loss_backward", "MPS"):
        raise UserError(
            f"PyTorch {torch.__version__} has no CTC loss for --device mps. Upgrade it to 2.14, or use --device cpu."
        )
    return torch.device("mps")


def choose_precision(name: str, device: torch.device) -> str:
    if name != "auto":
        return name
    return "bf16" if has_native_bf16(device) else "fp32"


@contextmanager
def allowing_tf32() -> Iterator[None]:
    """On CUDA. It is not set for good, so that Muon's iteration keeps the precision that it has on a CPU."""
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        yield
    finally:
        matmul.fp32_precision = before


def is_out_of_memory(error: Exception) -> bool:
    """The CPU's allocator and CUDA's libraries raise a plain RuntimeError."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in _OUT_OF_MEMORY_SIGNS)
    )


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
