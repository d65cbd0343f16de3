"""Runs a side of a benchmark in a process of its own, on one thread."""

import os
import resource
import subprocess
import sys

import torch

from conformer_asr.model.hardware import has_native_bf16
from support import TOOLS

ESPNET_PYTHON = TOOLS / "espnet/bin/python"


def output_of(*command):
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    result = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, env=environment)
    if result.returncode:
        sys.exit(result.stdout)
    return result.stdout


def last_number_of(*command):
    """ESPnet prints its own remarks first."""
    return float(output_of(*command).splitlines()[-1])


def cpu_seconds_of(*command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output_of(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def faster_precision():
    return "bf16" if has_native_bf16(torch.device("cpu")) else "fp32"
