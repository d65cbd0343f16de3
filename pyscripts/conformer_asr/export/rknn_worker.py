"""Runs in rknn-toolkit2's own environment: builds a .rknn file, then simulates it for the process that started us.

The toolkit can simulate a model only in the process that built it. This file imports nothing of ours.
"""

import io
import json
import os
import sys
from importlib.metadata import version
from typing import Any, BinaryIO

import numpy as np

_LENGTH_BYTES = 8


def send(pipe: BinaryIO, arrays: list[np.ndarray]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, *arrays)
    pipe.write(buffer.tell().to_bytes(_LENGTH_BYTES, "little") + buffer.getvalue())
    pipe.flush()


def receive(pipe: BinaryIO) -> list[np.ndarray]:
    """Empty once the other side has closed the pipe."""
    length = int.from_bytes(pipe.read(_LENGTH_BYTES), "little")
    return list(np.load(io.BytesIO(pipe.read(length))).values()) if length else []


def _check(step: str, status: Any) -> None:
    if status:  # the toolkit reports some failures only through its return value
        sys.exit(f"rknn.{step} returned {status}")


def main() -> None:
    job = json.loads(sys.argv[1])
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the toolkit's chatter goes to the log

    from rknn.api import RKNN

    rknn = RKNN()
    _check("config", rknn.config(target_platform=job["target"]))
    _check("load_onnx", rknn.load_onnx(model=job["onnx"]))
    _check("build", rknn.build(do_quantization=job["calibration"] is not None, dataset=job["calibration"]))
    _check("export_rknn", rknn.export_rknn(job["output"]))
    _check("init_runtime", rknn.init_runtime())
    send(replies, [np.array(version("rknn-toolkit2"))])
    while inputs := receive(sys.stdin.buffer):
        send(replies, rknn.inference(inputs=inputs))


if __name__ == "__main__":
    main()
