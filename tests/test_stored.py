"""What earlier releases stored still opens. tests/stored/RELEASE is a toy experiment on copy_small_demo's corpus."""

import shutil

import numpy as np
import pytest
import safetensors.numpy

from conformer_asr.base.config import SearchConfig
from conformer_asr.base.experiment import Experiment, Tuned
from conformer_asr.data.audio import read_audio
from conformer_asr.decode.torch_model import torch_recognizer
from conformer_asr.runtime.bundle import Bundle
from support import ROOT, copy_small_demo, demo_utterances, run

pytestmark = pytest.mark.parametrize("stored", sorted((ROOT / "tests/stored").iterdir()), ids=lambda path: path.name)


def test_the_model_gives_what_its_bundle_does(stored):
    audio = read_audio(str(demo_utterances("test", 1)[0][1]))
    model = torch_recognizer(Experiment(stored), Tuned(SearchConfig()))
    expected = next(model.pieces(model.fbank.of_audio(audio))).log_probs
    for precision, tolerance in (("float", 1e-3), ("int8", 0.3)):
        bundle = Bundle(stored / "bundle", precision).recognizer()
        np.testing.assert_allclose(
            next(bundle.pieces(bundle.fbank.of_audio(audio))).log_probs, expected, atol=tolerance
        )


def test_the_experiment_resumes_from_its_checkpoints(stored, recipe):
    exp = shutil.copytree(stored, recipe / "exp/demo/default")
    (exp / "model.safetensors").unlink()
    corpus = copy_small_demo(recipe / "corpus")
    output = run(
        recipe / "run.sh", "--corpus-dir", corpus, "--train-config", exp / "train.yaml", "--stop-stage", 4, "--nj", 1
    )
    assert "Resuming after epoch 2" in output
    np.testing.assert_equal(*(safetensors.numpy.load_file(folder / "model.safetensors") for folder in (exp, stored)))
