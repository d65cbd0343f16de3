"""Conformer CTC-attention speech recognition, from recordings to a packaged model."""

import importlib
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from conformer_asr.base.errors import UserError
    from conformer_asr.runtime.transcriber import Transcriber
    from conformer_asr.runtime.transcript import Alternative, Transcript, Word

# onnxruntime reads this as it loads, so it must be set before any module of ours imports it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = ["Alternative", "Transcriber", "Transcript", "UserError", "Word"]


def __getattr__(name: str) -> object:
    """Imports on first use, so that light commands start quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = {"Transcriber": "runtime.transcriber", "UserError": "base.errors"}.get(name, "runtime.transcript")
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
