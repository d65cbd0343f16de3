import math
import os
import signal
import subprocess
import time

import numpy as np
import pytest
import safetensors.torch
import torch
import yaml

from conformer_asr.base.config import FbankConfig, ModelConfig, OptimizerConfig, SpecAugmentConfig, TrainConfig
from conformer_asr.data.datadir import Utterance, write_utterances
from conformer_asr.data.wav_scp import WavEntry
from conformer_asr.features.store import MatrixPlace
from conformer_asr.model.network import Network
from conformer_asr.train.augment import SpecAugment
from conformer_asr.train.batches import Batch, pad_targets, plan_batches
from conformer_asr.train.examples import Example
from conformer_asr.train.loss import JointLoss
from conformer_asr.train.optimizer import learning_rate_at, orthogonalise
from conformer_asr.train.trainer import Trainer
from support import ROOT, TOY_MODEL, run, write_noise

EPOCHS = 12
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def toy_trainer(device="cpu", precision="fp32"):
    torch.manual_seed(0)
    config = TrainConfig(model=ModelConfig(**TOY_MODEL), precision=precision)
    trainer = Trainer(JointLoss(Network(config.model, 80, 9), config.loss), config, FbankConfig(), torch.device(device))
    targets = pad_targets([[3, 4, 5], [6, 7]], trainer.device)
    return trainer, Batch(torch.randn(2, 60, 80).to(device), torch.tensor([60, 45]).to(device), targets, targets)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_steps_learn_a_batch(device, precision):
    trainer, batch = toy_trainer(device, precision)
    losses = [trainer.step(batch, 0.02) for _ in range(40)]
    assert losses[-1] < losses[0] / 8


def test_a_non_finite_batch_leaves_the_model_as_it_was():
    trainer, batch = toy_trainer()
    before = {name: tensor.clone() for name, tensor in trainer.objective.state_dict().items()}
    assert math.isnan(trainer.step(batch._replace(features=batch.features * math.inf), 0.01))
    torch.testing.assert_close(dict(trainer.objective.state_dict()), before, atol=0, rtol=0)
    assert math.isfinite(trainer.step(batch, 0.01))


@pytest.mark.parametrize("shape", [(3, 16, 64), (3, 64, 16)])
def test_orthogonalising_keeps_the_directions_and_evens_their_sizes(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 1e-3
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    sizes = left.mT @ orthogonalise(matrices) @ right.mT
    torch.testing.assert_close(sizes, 0.93 * torch.eye(16).expand(3, 16, 16), atol=0.3, rtol=0)
    assert not orthogonalise(torch.zeros(shape)).any()


def test_the_schedule_rises_holds_and_falls():
    config = OptimizerConfig(learning_rate=1, warmup_fraction=0.1, decay_fraction=0.5)
    assert [learning_rate_at(progress, config) for progress in (0.05, 0.3, 0.75, 1)] == [0.5, 1, 0.5, 0]


def test_batches_hold_each_example_once_with_little_padding():
    rng = np.random.default_rng(0)
    lengths = [*rng.integers(50, 1000, 500).tolist(), 5000]
    examples = [Example(str(index), MatrixPlace(None, 0, frames), (), ()) for index, frames in enumerate(lengths)]
    batches = plan_batches(examples, 3000, rng)
    assert sorted(int(example.id) for batch in batches for example in batch) == list(range(501))
    padded = [len(batch) * max(example.place.frames for example in batch) for batch in batches]
    assert sorted(padded)[-2] <= 3000
    assert sum(padded) < 1.06 * sum(lengths)
    assert batches != plan_batches(examples, 3000, rng)


def test_spec_augment_masks_whole_bands_and_spans():
    config = SpecAugmentConfig(frequency_masks=3, time_masks_per_second=2, time_warp=0, frequency_warp=0, equaliser=0)
    augment = SpecAugment(config, np.full(80, 7, np.float32), 100, np.random.default_rng(0))
    masked = augment(np.zeros((400, 80), np.float32)) == 7
    bands, spans = masked.all(axis=0), masked.all(axis=1)
    assert 0 < bands.sum() <= 3 * config.frequency_width
    assert 0 < spans.sum() <= 8 * config.time_width
    assert np.array_equal(masked, bands | spans[:, None])


@pytest.fixture(scope="module")
def chinese(tmp_path_factory):
    """Chinese transcripts on noise, with a finished experiment. Gives the folder and the command that trains."""
    folder = tmp_path_factory.mktemp("chinese")
    texts = ["你好", "我们用 WIFI", "好的", ""] * 5 + ["我们好的你好" * 3]
    utterances = [
        Utterance(f"u{index:02d}", "s", text, WavEntry(str(write_noise(folder / f"{index}.wav", seed=index))), 1)
        for index, text in enumerate(texts)
    ]
    write_utterances(folder / "data", utterances)
    (folder / "train.yaml").write_text(yaml.safe_dump({"model": TOY_MODEL, "epochs": EPOCHS, "batch_seconds": 3}))
    run(ROOT / "steps/make_fbank.sh", "data", cwd=folder)
    run(ROOT / "steps/train_tokens.sh", "data", "lang", cwd=folder)
    command = [ROOT / "steps/train.sh", "--device", "cpu", "--config", "train.yaml", "data", "data", "lang"]
    run(*command, "unbroken", cwd=folder)
    return folder, command


def test_chinese_trains_with_a_pinyin_head_that_the_model_drops(chinese):
    exp = chinese[0] / "unbroken"
    assert "with the pinyin loss" in (exp / "train.log").read_text()
    assert "weights.pinyin_head.weight" in safetensors.torch.load_file(exp / f"checkpoints/epoch-{EPOCHS}.safetensors")
    assert not [name for name in safetensors.torch.load_file(exp / "model.safetensors") if "pinyin" in name]


def test_a_transcript_too_long_for_its_audio_is_listed(chinese):
    exp = chinese[0] / "unbroken"
    assert (exp / "excluded_train.txt").read_text() == "u20 needs 33 encoder frames for its transcript and has 23\n"
    assert "Excluded 1 of 21 train utterances" in (exp / "train.log").read_text()


def test_the_model_is_the_mean_of_the_last_epochs(chinese):
    exp = chinese[0] / "unbroken"
    kept = [safetensors.torch.load_file(path)["weights.network.ctc.weight"] for path in exp.glob("checkpoints/*")]
    assert len(kept) == TrainConfig().average_epochs
    torch.testing.assert_close(
        safetensors.torch.load_file(exp / "model.safetensors")["ctc.weight"], sum(kept) / len(kept)
    )


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(chinese):
    folder, command = chinese
    with subprocess.Popen([*command, "killed"], cwd=folder, start_new_session=True) as process:
        while process.poll() is None and not list(folder.glob("killed/checkpoints/epoch-*")):
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    assert not (folder / "killed/model.safetensors").exists()
    assert "Resuming after epoch" in run(*command, "killed", cwd=folder)
    assert (folder / "killed/model.safetensors").read_bytes() == (folder / "unbroken/model.safetensors").read_bytes()


def test_another_setup_cannot_overwrite_a_model(chinese):
    folder, (script, *arguments) = chinese
    assert "(changed: seed)" in run(script, "--seed", 1, *arguments, "unbroken", cwd=folder, status=1)
