import itertools
import math
import os
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack

import numpy as np
import pytest
import safetensors.torch
import torch

from conformer_asr.base.augment_config import SpecAugmentConfig
from conformer_asr.base.config import FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.train_config import OptimizerConfig, TrainConfig
from conformer_asr.train import trainer as trainer_module
from conformer_asr.train.augment import SpecAugment
from conformer_asr.train.batch_plan import plan_batches
from conformer_asr.train.checkpoints import Checkpoints, Progress
from conformer_asr.train.endings import Stopped
from conformer_asr.train.machines import Machines, choose_machines
from conformer_asr.train.optimizer import learning_rate_at, orthogonalise
from conformer_asr.train.ranks import Ranks
from support import run
from toy_training import (
    EPOCHS,
    FAULTS,
    assert_state_is,
    copy_state,
    needs_gpus,
    toy_batch,
    toy_corpus,
    toy_examples,
    toy_trainer,
)

DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpus(1))]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """A toy model gains nothing from threads, and on a busy machine they spin."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("device", DEVICES)
def test_steps_learn_a_batch(device, precision):
    trainer, batch = toy_trainer(Ranks(torch.device(device)), precision=precision), toy_batch(device)
    losses = [trainer.step([batch], 7, 0.02).loss for _ in range(40)]
    assert losses[-1] < losses[0] / 8


@pytest.mark.parametrize(("fault", "inject"), FAULTS)
@pytest.mark.parametrize("device", DEVICES)
def test_a_bad_batch_leaves_the_model_as_it_was(device, fault, inject):
    trainer, batch = toy_trainer(Ranks(torch.device(device))), toy_batch(device)
    before = copy_state(trainer)
    with inject(trainer.objective.network):
        assert trainer.step([batch], 7, 0.01).faults == {0: fault}
    assert_state_is(trainer, before)
    result = trainer.step([batch], 7, 0.01)
    assert math.isfinite(result.loss) and not result.faults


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
    frames = np.array(lengths, np.int32)
    batches = [batch.tolist() for batch in plan_batches(frames, 3000, rng)]
    assert sorted(itertools.chain(*batches)) == list(range(501))
    padded = [len(batch) * frames[batch].max() for batch in batches]
    assert sorted(padded)[-2] <= 3000
    assert sum(padded) < 1.06 * sum(lengths)
    assert batches != [batch.tolist() for batch in plan_batches(frames, 3000, rng)]


def test_spec_augment_masks_whole_bands_and_spans():
    config = SpecAugmentConfig(frequency_masks=3, time_masks_per_second=2, time_warp=0, frequency_warp=0, equaliser=0)
    augment = SpecAugment(config, np.full(80, 7, np.float32), FbankConfig(), np.random.default_rng(0))
    masked = augment(np.zeros((400, 80), np.float32)) == 7
    bands, spans = masked.all(axis=0), masked.all(axis=1)
    assert 0 < bands.sum() <= 3 * config.frequency_width
    assert 0 < spans.sum() <= 8 * config.time_width
    assert np.array_equal(masked, bands | spans[:, None])


@pytest.mark.parametrize("key", ["frequency_warp", "equaliser"])
@pytest.mark.parametrize("settings", [{}, {"type": "mfcc"}, {"deltas": 1}, {"type": "imported"}])
def test_only_a_spectrum_is_warped_in_frequency_or_equalised(key, settings):
    config, fbank = SpecAugmentConfig(frequency_masks=0, time_masks_per_second=0, **{key: 2}), FbankConfig(**settings)
    rng = np.random.default_rng(0)
    features = rng.normal(size=(50, fbank.dim)).astype(np.float32)
    assert np.array_equal(SpecAugment(config, features[0], fbank, rng)(features), features) == bool(settings)


@pytest.mark.parametrize(
    ("device", "ngpu", "expected"),
    [
        ("auto", None, ("auto", 0, 1)),
        ("cuda", None, ("cuda", 1, 1)),
        ("auto", 0, ("cpu", 0, 1)),
        ("auto", 4, ("auto", 4, 4)),
        ("cpu", 3, ("cpu", 0, 3)),
    ],
)
def test_options_decide_the_gpus_and_processes(device, ngpu, expected):
    assert choose_machines(device, ngpu, 2) == Machines(*expected, 2)


@pytest.mark.parametrize("options", [("gpu", 1, 1), ("cuda", 0, 1), ("auto", -1, 1), ("auto", 1, 0)])
def test_impossible_machines_are_refused(options):
    with pytest.raises(UserError, match="--"):
        choose_machines(*options)


@pytest.fixture(scope="module")
def chinese(tmp_path_factory):
    """The toy corpus, with a finished experiment. Gives the folder and the command that trains."""
    folder = tmp_path_factory.mktemp("chinese")
    command = toy_corpus(folder)
    run(*command, "unbroken", cwd=folder)
    return folder, command


@pytest.fixture
def examples(chinese):
    with ExitStack() as files:
        yield toy_examples(chinese[0], files)


def at_step(trainer, number, action):
    steps = itertools.count(1)
    trainer.objective.register_forward_hook(
        lambda module, *_: action() if module.training and next(steps) == number else None
    )


def test_a_run_stopped_or_crashed_in_mid_epoch_ends_like_an_unbroken_one(examples, tmp_path, monkeypatch):
    unbroken, checkpoints = toy_trainer(epochs=2), Checkpoints(tmp_path / "broken", keep=2)
    unbroken.fit(examples, examples, Checkpoints(tmp_path / "unbroken", keep=2), seed=0)

    def place():
        trainer = toy_trainer()
        progress = checkpoints.resume(trainer.objective, trainer.optimizer)
        return progress.epoch, progress.batches

    for steps, expected in [(3, (1, 3)), (4, (1, 7)), (1, (2, 1))]:
        trainer = toy_trainer(epochs=2)
        at_step(trainer, steps, trainer.request_stop)
        with pytest.raises(Stopped):
            trainer.fit(examples, examples, checkpoints, seed=0)
        assert place() == expected
    torch.testing.assert_close(checkpoints.average(), epoch_weights(tmp_path / "broken", 1), atol=0, rtol=0)

    monkeypatch.setattr(trainer_module, "CHECKPOINT_SECONDS", 0)
    trainer = toy_trainer(epochs=2)
    at_step(trainer, 3, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        trainer.fit(examples, examples, checkpoints, seed=0)
    assert place() == (2, 3)

    trainer = toy_trainer(epochs=2)
    trainer.fit(examples, examples, checkpoints, seed=0)
    assert_state_is(trainer, copy_state(unbroken))
    assert sorted(os.listdir(tmp_path / "broken")) == ["epoch-1.safetensors", "epoch-2.safetensors"]


def epoch_weights(folder, epoch):
    tensors, prefix = safetensors.torch.load_file(folder / f"epoch-{epoch}.safetensors"), "weights.network."
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def test_a_mid_epoch_checkpoint_left_behind_its_epoch_is_ignored(tmp_path):
    trainer, checkpoints = toy_trainer(), Checkpoints(tmp_path, keep=1)
    checkpoints.save_epoch(4, trainer.objective, trainer.optimizer)
    checkpoints.save_midway(Progress(4, 5), trainer.objective, trainer.optimizer)
    assert checkpoints.resume(trainer.objective, trainer.optimizer) == Progress(5)


@pytest.mark.parametrize(("fault", "inject"), FAULTS)
def test_a_run_of_bad_batches_stops_training(examples, tmp_path, fault, inject):
    trainer = toy_trainer()
    with inject(trainer.objective.network), pytest.raises(UserError, match=f"5 steps in a row .* {fault}.*ower "):
        trainer.fit(examples, examples, Checkpoints(tmp_path, keep=1), seed=0)
    assert not os.listdir(tmp_path)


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


def test_a_trained_model_needs_no_torch_and_no_job(chinese):
    folder, (script, *arguments) = chinese
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    output = run(script, "--cmd", shutil.which("false"), *arguments, "unbroken", cwd=folder, env=environment)
    assert "unbroken/model.safetensors is trained already" in output
    assert " yaml\n" in output and " torch\n" not in output


def test_more_gpus_than_there_are_is_an_error(chinese):
    folder, (script, _, _, *arguments) = chinese
    assert "is to use 99 GPUs, but PyTorch finds" in run(script, "--ngpu", 99, *arguments, "x", cwd=folder, status=1)
