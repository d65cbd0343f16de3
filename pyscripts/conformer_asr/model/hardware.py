"""Chooses the device and the precision."""

import socket

import torch

from conformer_asr.base.errors import UserError

_OUT_OF_MEMORY_SIGNS = ("DefaultCPUAllocator", "bad_alloc", "out of memory", "_ALLOC_FAILED")


def choose_device(name: str, gpus: int = 0) -> torch.device:
    """`name` is auto, cpu or cuda. `gpus` is how many this machine must have."""
    seen = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if gpus > seen:
        raise UserError(
            f"Training is to use {gpus} GPU{'s' * (gpus > 1)}, but PyTorch finds {seen} on {socket.gethostname()}. "
            "Check nvidia-smi and CUDA_VISIBLE_DEVICES, lower --ngpu, or use --device cpu."
        )
    return torch.device("cuda" if seen else "cpu")


def is_out_of_memory(error: Exception) -> bool:
    """The CPU's allocator and CUDA's libraries raise a plain RuntimeError."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in _OUT_OF_MEMORY_SIGNS)
    )


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
