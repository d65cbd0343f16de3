"""Drives rknn-toolkit2, which lives in an environment of its own."""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from conformer_asr.base.errors import UserError
from conformer_asr.export import rknn_worker


class Simulator:
    def __init__(self, worker: subprocess.Popen[bytes], log: Path) -> None:
        self._requests = cast(BinaryIO, worker.stdin)
        self._replies = cast(BinaryIO, worker.stdout)
        self._log = log
        self.toolkit_version = str(self._reply()[0])

    def run(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        with suppress(BrokenPipeError):  # the missing reply reports it
            rknn_worker.send(self._requests, inputs)
        return self._reply()

    def _reply(self) -> list[np.ndarray]:
        if reply := rknn_worker.receive(self._replies):
            return reply
        ending = "\n  ".join(self._log.read_text(errors="replace").strip().splitlines()[-5:])
        raise UserError(f"rknn-toolkit2 failed. The end of {self._log}:\n  {ending}")


@contextmanager
def build_rknn(
    python: Path, onnx: Path, target: str, calibration: Sequence[list[np.ndarray]], log: Path
) -> Iterator[Simulator]:
    """Converts `onnx` to a .rknn file beside it: int8 with `calibration` inputs, and fp16 if there are none."""
    # Names are relative to the work folder, because the calibration list cannot hold a path with spaces.
    work = onnx.parent
    lines = []
    for number, inputs in enumerate(calibration):
        names = [f"sample{number}.input{index}.npy" for index in range(len(inputs))]
        for name, array in zip(names, inputs, strict=True):
            np.save(work / name, array)
        lines.append(" ".join(names) + "\n")
    (work / "calibration.txt").write_text("".join(lines))
    job = {
        "onnx": onnx.name,
        "output": onnx.with_suffix(".rknn").name,
        "target": target,
        "calibration": "calibration.txt" if calibration else None,
    }
    # -I keeps our folder, and the caller's PYTHONPATH, off the toolkit's import path.
    command = [os.path.abspath(python), "-I", rknn_worker.__file__, json.dumps(job)]
    log.parent.mkdir(parents=True, exist_ok=True)
    with (
        log.open("wb") as output,
        subprocess.Popen(command, cwd=work, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=output) as worker,
    ):
        try:
            yield Simulator(worker, log)
        finally:
            worker.kill()
