"""Writes the network as ONNX graphs."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from conformer_asr.base.frames import encoder_frames
from conformer_asr.model.network import EncoderGraph, Network, RescoringGraph

OPSET = 17  # RKNN takes at most 19
NPU_MASK_BIAS = -30.0  # a larger one would ruin int8, and -inf would move softmax to the CPU
_TRACED_FRAMES = 67


class _StaticEncoderGraph(EncoderGraph):
    """Takes the mask itself, so that the NPU sees no integer arithmetic."""

    def forward(self, features: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        memory, _ = self.encoder(features, valid, NPU_MASK_BIAS)
        return self.ctc(memory), memory


def export_encoder(network: Network, path: Path) -> None:
    inputs = {"features": _features(network, 2, _TRACED_FRAMES), "lengths": torch.tensor([_TRACED_FRAMES, 31])}
    outputs = {0: "batch", 1: "encoder_frames"}
    axes = {"features": {0: "batch", 1: "frames"}, "lengths": {0: "batch"}, "logits": outputs, "memory": outputs}
    _export(EncoderGraph(network), inputs, ["logits", "memory"], axes, path)


def export_static_encoder(network: Network, window: int, path: Path) -> None:
    inputs = {"features": _features(network, 1, window), "valid": torch.ones(1, encoder_frames(window), 1)}
    _export(_StaticEncoderGraph(network), inputs, ["logits", "memory"], {}, path)


def export_decoder(network: Network, path: Path) -> None:
    inputs = {"tokens": torch.zeros(3, 6, dtype=torch.int64), "memory": torch.zeros(1, 11, network.ctc.in_features)}
    axes = {
        "tokens": {0: "hypotheses", 1: "length"},
        "memory": {1: "encoder_frames"},
        "log_probs": {0: "hypotheses", 1: "predictions"},
    }
    _export(RescoringGraph(network), inputs, ["log_probs"], axes, path)


def _features(network: Network, batch: int, frames: int) -> Tensor:
    return torch.zeros(batch, frames, len(network.encoder.frontend.mean))


def _export(
    graph: nn.Module, inputs: dict[str, Tensor], outputs: list[str], axes: dict[str, dict[int, str]], path: Path
) -> None:
    with warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter warns that it is deprecated, but it is many times quicker than its successor.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            graph.eval(),
            tuple(inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
