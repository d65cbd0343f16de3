"""Helpers that tests and benchmarks share."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from conformer_asr.data.tables import read_table, write_table

ROOT = Path(__file__).resolve().parents[1]
DEMO = ROOT / "local" / "demo" / "corpus"
TOOLS = ROOT / "tests" / ".tools"
AWKWARD_NAME = "my 'recipe' $(touch oops) 语音"
TOY_MODEL = {"dim": 16, "heads": 2, "ffn_dim": 32, "encoder_layers": 2, "decoder_layers": 1, "frontend_channels": 4}


def unavailable(reason):
    """Skips on a user's machine, and fails in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def reference_program(name):
    folders = [str(TOOLS / "bin"), str(TOOLS / "kaldi" / "bin"), os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(folders)) or unavailable(
        f"{name} is not installed; tests/install_references.sh installs it"
    )


def run(*command, status=0, **options):
    """Runs a command, checks how it exits, and returns all that it printed."""
    result = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", **options
    )
    assert result.returncode == status, result.stdout
    assert "Traceback" not in result.stdout, result.stdout
    return result.stdout


def write_noise(path, seconds=1.0, rate=16000, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(seed).normal(0, 0.1, int(seconds * rate)), rate)
    return path


def demo_utterances(name, count):
    """The first (id, audio file, text) triples of a demo set."""
    texts = list(read_table(DEMO / name / "text").items())[:count]
    return [(key, DEMO / name / key.split("-")[0] / f"{key}.opus", text) for key, text in texts]


def copy_small_demo(folder):
    for name, count in (("train", 24), ("dev", 3), ("test", 3)):
        utterances = demo_utterances(name, count)
        for _, path, _ in utterances:
            (folder / name / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / name / path.parent.name)
        write_table(folder / name / "text", {key: text for key, _, text in utterances})
    return folder
