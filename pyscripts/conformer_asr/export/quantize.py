"""Quantizes the linear layers of an ONNX graph to int8.

Activation scales are fixed by calibration, so a neighbour in the batch changes nothing. All else stays in float.
"""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static


class _Samples(CalibrationDataReader):
    def __init__(self, samples: Iterable[dict[str, np.ndarray]]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._samples, None)


def quantize(source: Path, target: Path, calibration: Iterable[dict[str, np.ndarray]]) -> None:
    logging.disable(logging.WARNING)  # it advises pre-processing steps that these graphs do not need
    try:
        quantize_static(
            source,
            target,
            _Samples(calibration),
            quant_format=QuantFormat.QDQ,
            op_types_to_quantize=["MatMul"],
            nodes_to_quantize=_linear_layers(source),
            per_channel=True,
            # Without VNNI, x86 adds pairs of uint8 x int8 products in 16 bits, which full-range weights overflow.
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
        )
    finally:
        logging.disable(logging.NOTSET)


def _linear_layers(path: Path) -> list[str]:
    graph = onnx.load(path, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    return [node.name for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights]
