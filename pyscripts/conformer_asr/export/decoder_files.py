"""The decoder's three graphs, in float and int8: for whole sequences, for the memory, and for one step."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx.external_data_helper import set_external_data

from conformer_asr.base.config import SearchConfig
from conformer_asr.export.graphs import export_decoder, export_decoder_memory, export_decoder_step
from conformer_asr.export.quantize import quantize
from conformer_asr.model.network import Network
from conformer_asr.runtime.bundle import decoder_inputs, onnx_graph
from conformer_asr.runtime.manifest import NetworkFiles
from conformer_asr.runtime.recognizer import Encoded
from conformer_asr.search.attention import Beam, run_beams
from conformer_asr.search.fusion import Fusion
from conformer_asr.search.greedy import greedy_path
from conformer_asr.search.rescore import Tokens
from conformer_asr.search.stepping import Stepper, caching_stepper
from conformer_asr.text.vocabulary import BLANK_ID, BOUNDARY_ID

Inputs = Iterator[dict[str, np.ndarray]]


def write_decoder(
    network: Network, folder: Path, floats: NetworkFiles, int8: NetworkFiles, samples: list[Encoded]
) -> None:
    """int8 is calibrated on the greedy sentences of `samples`."""
    whole, memory, step = sources = [folder / name for name in floats.names()[1:]]
    targets = [folder / name for name in int8.names()[1:]]
    export_decoder(network, whole)
    export_decoder_memory(network, memory)
    export_decoder_step(network, step)
    stepper = caching_stepper(onnx_graph(memory, 1), onnx_graph(step, 1))
    sentences = [(_greedy_sentence(*sample, stepper), sample[1]) for sample in samples]
    calibrations = (
        _whole_inputs(sentences, rescoring=bool(network.ctc)),
        ({"memory": heard[None]} for _, heard in sentences),
        _step_inputs(sentences, memory, step),
    )
    for source, target, calibration in zip(sources, targets, calibrations, strict=True):
        quantize(source, target, calibration)
    for owner, *borrowers in (sources, targets):
        for borrower in borrowers:
            _borrow_weights(borrower, owner)


def _greedy_sentence(logits: np.ndarray | None, memory: np.ndarray, stepper: Stepper) -> Tokens:
    if logits is not None:
        return greedy_path(logits)[0]
    beam = Beam(1, 1, Fusion(SearchConfig()))
    run_beams([beam], stepper(memory), None, len(memory), BLANK_ID, BOUNDARY_ID)
    return beam.ended[0].tokens


def _whole_inputs(sentences: list[tuple[Tokens, np.ndarray]], rescoring: bool) -> Inputs:
    for tokens, memory in sentences:
        for asked in [(*tokens, BOUNDARY_ID)] if rescoring else (tokens[:end] for end in range(len(tokens) + 1)):
            yield decoder_inputs(np.array([[BOUNDARY_ID, *asked]]), memory[None])


def _step_inputs(sentences: list[tuple[Tokens, np.ndarray]], memory_graph: Path, step_graph: Path) -> Inputs:
    names, step = [one.name for one in onnx.load(step_graph).graph.input], onnx_graph(step_graph, 1)
    asked = []

    def recorded_step(*inputs: np.ndarray) -> list[np.ndarray]:
        asked.append(dict(zip(names, inputs, strict=True)))
        return list(step(*inputs))

    stepper = caching_stepper(onnx_graph(memory_graph, 1), recorded_step)
    for tokens, memory in sentences:
        advance = stepper(memory)
        for token in (BOUNDARY_ID, *tokens):
            advance(np.array([0]), np.array([token]))
            yield asked.pop()


def _borrow_weights(borrower: Path, owner: Path) -> None:
    """Makes one graph's matrices external data that lies inside the other's file, which stays complete in itself."""
    model, content = onnx.load(borrower), owner.read_bytes()
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 2 and tensor.raw_data and (offset := content.find(tensor.raw_data)) >= 0:
            set_external_data(tensor, owner.name, offset, len(tensor.raw_data))
            tensor.ClearField("raw_data")
    borrower.write_bytes(model.SerializeToString())
