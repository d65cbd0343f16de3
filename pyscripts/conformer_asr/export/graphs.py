"""Writes the network as ONNX graphs."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from conformer_asr.base.frames import encoder_frames
from conformer_asr.model.network import EncoderGraph, MemoryGraph, Network, NextTokenGraph, RescoringGraph, StepGraph
from conformer_asr.runtime.manifest import NEXT_TOKEN_OUTPUT, RESCORING_OUTPUT

OPSET = 17  # RKNN takes at most 19
NPU_MASK_BIAS = -30.0  # a larger one would ruin int8, and -inf would move softmax to the CPU
_TRACED_FRAMES = 67


class _StaticEncoderGraph(EncoderGraph):
    """Takes the mask itself, so that the NPU sees no integer arithmetic."""

    def forward(self, features: Tensor, valid: Tensor) -> tuple[Tensor, ...]:
        return self.outputs(self.encoder(features, valid, NPU_MASK_BIAS)[0])


def export_encoder(network: Network, path: Path) -> None:
    graph = EncoderGraph(network)
    inputs = {"features": _features(network, 2, _TRACED_FRAMES), "lengths": torch.tensor([_TRACED_FRAMES, 31])}
    axes = {"features": {0: "batch", 1: "frames"}, "lengths": {0: "batch"}}
    axes |= {name: {0: "batch", 1: "encoder_frames"} for name in graph.output_names}
    export_graph(graph, inputs, graph.output_names, axes, path)


def export_static_encoder(network: Network, window: int, path: Path) -> None:
    graph = _StaticEncoderGraph(network)
    valid = torch.ones(1, encoder_frames(window, network.encoder.config.subsampling), 1)
    export_graph(graph, {"features": _features(network, 1, window), "valid": valid}, graph.output_names, {}, path)


def export_decoder(network: Network, path: Path) -> None:
    """The decoder rescores what CTC finds. Without a CTC head, it has to lead the search."""
    inputs = {"tokens": torch.zeros(3, 6, dtype=torch.int64), "memory": _memory(network)}
    output = RESCORING_OUTPUT if network.ctc else NEXT_TOKEN_OUTPUT
    axes = {
        "tokens": {0: "hypotheses", 1: "length"},
        "memory": {1: "encoder_frames"},
        output: {0: "hypotheses", 1: "predictions"} if network.ctc else {0: "hypotheses"},
    }
    export_graph(RescoringGraph(network) if network.ctc else NextTokenGraph(network), inputs, [output], axes, path)


def export_decoder_memory(network: Network, path: Path) -> None:
    outputs = _cache_names(network, "memory")
    axes = {"memory": {1: "encoder_frames"}} | {name: {2: "encoder_frames"} for name in outputs}
    export_graph(MemoryGraph(network), {"memory": _memory(network)}, outputs, axes, path)


def export_decoder_step(network: Network, path: Path) -> None:
    memory, past, present = (_cache_names(network, kind) for kind in ("memory", "past", "present"))
    heads, dim = network.encoder.config.heads, network.encoder.config.dim
    inputs = {"tokens": torch.zeros(3, 1, dtype=torch.int64)}
    inputs |= {name: torch.zeros(1, heads, 11, dim // heads) for name in memory}
    inputs |= {name: torch.zeros(3, heads, 5, dim // heads) for name in past}
    axes = {name: {0: "hypotheses"} for name in ("tokens", NEXT_TOKEN_OUTPUT)}
    axes |= {name: {2: "encoder_frames"} for name in memory}
    axes |= {name: {0: "hypotheses", 2: "past_length"} for name in past}
    axes |= {name: {0: "hypotheses", 2: "length"} for name in present}
    export_graph(StepGraph(network), inputs, [NEXT_TOKEN_OUTPUT, *present], axes, path)


def _cache_names(network: Network, kind: str) -> list[str]:
    blocks = range(network.encoder.config.decoder_layers)
    return [f"{kind}_{part}_{block}" for block in blocks for part in ("keys", "values")]


def _memory(network: Network) -> Tensor:
    return torch.zeros(1, 11, network.encoder.config.dim)


def _features(network: Network, batch: int, frames: int) -> Tensor:
    return torch.zeros(batch, frames, len(network.encoder.frontend.mean))


def export_graph(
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
