"""Conformer CTC-attention speech recognition, from recordings to a packaged model."""

import os

# onnxruntime reads this as it loads, so it must be set before any module of ours imports it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
