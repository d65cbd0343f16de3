import itertools
import json
import math
import os
import shutil
import signal
import subprocess
import threading
import time
import types
from contextlib import ExitStack, closing

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from conformer_asr.base.augment_config import SpecAugmentConfig
from conformer_asr.base.config import FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.train_config import OptimizerConfig
from conformer_asr.model.hardware import choose_device
from conformer_asr.recipe.training_setup import load_train_config
from conformer_asr.train import budget, feeder, loss_scale
from conformer_asr.train import trainer as trainer_module
from conformer_asr.train.augment import SpecAugment
from conformer_asr.train.batch_plan import plan_batches
from conformer_asr.train.checkpoints import Checkpoints
from conformer_asr.train.endings import Stopped
from conformer_asr.train.machines import Machines, choose_machines
from conformer_asr.train.muon import orthogonalise
from conformer_asr.train.progress import Progress
from conformer_asr.train.ranks import Ranks
from conformer_asr.train.schedule import learning_rate_at
from conformer_asr.train.stepper import NON_FINITE
from conformer_asr.train.watcher import Watcher
from support import TOY_MODEL, run
from toy_training import (
    EPOCHS,
    FAULTS,
    assert_state_is,
    at_step,
    copy_state,
    infinite_backward,
    memory_backward,
    needs_gpus,
    toy_batch,
    toy_corpus,
    toy_examples,
    toy_trainer,
    without_trial,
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


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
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


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"schedule": "noam"}, {0.1: 0.5, 0.2: 1, 0.8: 0.5}),
        ({"schedule": "cosine"}, {0.1: 0.5, 0.2: 1, 0.6: 0.5, 1: 0}),
        ({"schedule": "cosine", "cycles": 2}, {0.4: 0.5, 0.5999: 0, 0.6001: 1, 0.8: 0.5, 1: 0}),
    ],
)
def test_the_other_schedules(settings, expected):
    config = OptimizerConfig(learning_rate=1, warmup_fraction=0.2, **settings)
    assert {share: learning_rate_at(share, config) for share in expected} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("settings", [{"schedule": "noam", "warmup_fraction": 0}, {"cycles": 2}, {"betas": [0.9, 1]}])
def test_impossible_optimizers_are_refused(settings):
    with pytest.raises(UserError, match=list(settings)[-1]):
        OptimizerConfig.parse(settings, "file")


@pytest.mark.parametrize(
    ("name", "kind", "decay"), [("adam", torch.optim.Adam, 1e-6), ("adamw", torch.optim.AdamW, 0.05)]
)
def test_adam_steps_a_hidden_matrix_as_torch_does(name, kind, decay):
    trainer = toy_trainer(optimizer={"name": name, "betas": [0.5, 0.7]})
    weight = trainer.objective.network.encoder.frontend.project.weight
    twin = weight.detach().clone().requires_grad_()
    reference = kind([twin], lr=0.01, betas=(0.5, 0.7), weight_decay=decay)
    for _ in range(3):
        weight.grad = twin.grad = torch.randn_like(weight) * 1e-5
        trainer.optimizer.step(0.01)
        reference.step()
    torch.testing.assert_close(weight, twin)


def gradient_of(trainer, batches):
    seen = []
    trainer.optimizer.step = lambda _: seen.extend(weight.grad.flatten() for weight in trainer.objective.parameters())
    torch.manual_seed(0)
    trainer.step(batches, sum(int((batch.tokens.lengths + 1).sum()) for batch in batches), 0.01)
    return torch.cat(seen)


def test_accumulated_batches_give_the_gradient_of_one_larger_batch():
    # The halves are alike, so that BatchNorm sees the same statistics.
    half, model = toy_batch("cpu"), TOY_MODEL | {"dropout": 0}
    whole = torch.utils._pytree.tree_map(lambda tensor: torch.cat([tensor, tensor]), half)
    trainer = toy_trainer(model=model, optimizer={"clip_norm": 1e9})
    torch.testing.assert_close(gradient_of(trainer, [half, half]), gradient_of(trainer, [whole]), atol=1e-4, rtol=1e-3)


def test_gradient_checkpointing_reaches_the_encoder_and_changes_no_gradient():
    plain, thrifty = toy_trainer(), toy_trainer(gradient_checkpointing=True)
    assert [one.objective.network.encoder.checkpointing for one in (plain, thrifty)] == [False, True]
    torch.testing.assert_close(*(gradient_of(one, [toy_batch("cpu")]) for one in (plain, thrifty)))
    assert_state_is(thrifty, copy_state(plain))


def test_fp16_finds_its_scale_and_gives_the_unscaled_gradient(monkeypatch, tmp_path):
    monkeypatch.setattr(loss_scale, "FIRST_SCALE", 2.0**22)
    monkeypatch.setattr(loss_scale, "GROWTH_STEPS", 2)
    settings, batch = {"model": TOY_MODEL | {"dropout": 0}}, toy_batch("cpu")
    trainer = toy_trainer(precision="fp16", **settings)
    scale, overflows = trainer.optimizer.loss_scale, 0
    while (result := trainer.step([batch], 7, 0)).gradient_norm is None:
        assert not result.faults
        overflows += 1
    assert overflows > trainer_module.MAX_BAD_STEPS_IN_A_ROW and scale.value == 2 ** (22 - overflows)
    assert result.gradient_norm == pytest.approx(toy_trainer(**settings).step([batch], 7, 0).gradient_norm, 0.02)

    checkpoints, resumed = Checkpoints(tmp_path, keep=1), toy_trainer(precision="fp16")
    checkpoints.save_epoch(Progress(2), trainer.objective, trainer.optimizer)
    checkpoints.resume(resumed.objective, resumed.optimizer)
    assert resumed.optimizer.loss_scale == scale
    trainer.step([batch], 7, 0)
    assert scale.value == 2 ** (23 - overflows)

    scale.value = 1  # now scaling is not to blame
    with infinite_backward(trainer.objective.network):
        assert trainer.step([batch], 7, 0).faults == {0: NON_FINITE}


def test_an_apple_gpu_must_be_there(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(UserError, match="needs a Mac"):
        choose_device(*choose_machines("mps", None, 1)[:2])


def test_either_option_replaces_the_budget_of_the_file(tmp_path):
    (path := tmp_path / "train.yaml").write_text("minutes: 5")
    budgets = [load_train_config(path, *options) for options in ((None, None), (3, None), (None, 0.5))]
    assert [one.minutes or one.epochs for one in budgets] == [5, 3, 0.5]
    with pytest.raises(UserError, match="Give one of the two"):
        load_train_config(path, 3, 0.5)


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


def test_frequency_masks_leave_most_of_few_cepstra():
    config = SpecAugmentConfig(time_masks_per_second=0)
    augment = SpecAugment(config, np.ones(13, np.float32), FbankConfig(type="mfcc"), np.random.default_rng(0))
    shares = [augment(np.zeros((20, 13), np.float32)).mean() for _ in range(200)]
    assert 0.1 < np.mean(shares) < max(shares) < 0.5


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


@pytest.mark.parametrize(
    "options", [("gpu", 1, 1), ("cuda", 0, 1), ("auto", -1, 1), ("auto", 1, 0), ("mps", 2, 1), ("mps", None, 2)]
)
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
    checkpoints.save_epoch(Progress(5), trainer.objective, trainer.optimizer)
    checkpoints.save_midway(Progress(4, 5), trainer.objective, trainer.optimizer)
    assert checkpoints.resume(trainer.objective, trainer.optimizer) == Progress(5)


@pytest.mark.parametrize(("fault", "inject"), FAULTS)
def test_a_run_of_bad_batches_stops_training(examples, tmp_path, fault, inject):
    trainer = without_trial(toy_trainer())
    with inject(trainer.objective.network), pytest.raises(UserError, match=f"5 steps in a row .* {fault}.*ower "):
        trainer.fit(examples, examples, Checkpoints(tmp_path, keep=1), seed=0)
    assert not os.listdir(tmp_path)


def test_a_checkpoint_of_a_later_format_is_refused(tmp_path):
    safetensors.torch.save_file({}, tmp_path / "epoch-1.safetensors", metadata={"format_version": "99"})
    with pytest.raises(UserError, match=r"format version 99.*Upgrade"):
        Checkpoints(tmp_path, keep=1).average()


def test_the_largest_batch_is_tried_before_any_step(examples, tmp_path):
    trainer = toy_trainer()
    at_step(trainer, 1, lambda: pytest.fail("a step was taken"))
    with memory_backward(trainer.objective.network), pytest.raises(UserError, match=r"tried first.*batch_seconds"):
        trainer.fit(examples, examples, Checkpoints(tmp_path, keep=1), seed=0)

    trainer, widths = toy_trainer(epochs=1), []
    trainer.fits_in_memory = lambda batches: widths.extend(batch.tokens.ids.shape[1] for batch in batches) or True
    trainer.fit(examples, examples, Checkpoints(tmp_path, keep=1), seed=0)
    assert max(widths) == examples.tokens.lengths().max()


def test_neither_the_trial_nor_loading_ahead_changes_the_result(examples, tmp_path, monkeypatch):
    plain, trainer = (
        without_trial(toy_trainer(epochs=1, accumulate_batches=2)),
        toy_trainer(epochs=1, accumulate_batches=2),
    )
    assert plain.fit(examples, examples, Checkpoints(tmp_path / "plain", keep=1), seed=0).steps == 4
    monkeypatch.setitem(feeder.BATCHES_AHEAD, "cpu", 4)
    readers, read = set(), examples.index.read
    monkeypatch.setattr(examples.index, "read", lambda *given: readers.add(threading.get_ident()) or read(*given))
    trainer.fit(examples, examples, Checkpoints(tmp_path / "ahead", keep=1), seed=0)
    assert len(readers) == 2
    assert_state_is(trainer, copy_state(plain))


def watched_fit(trainer, examples, folder):
    with closing(Watcher(folder, trainer.config)) as watcher:
        return trainer.fit(examples, examples, Checkpoints(folder / "checkpoints", keep=1), 0, watcher)


def read_points(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(("batch_seconds", "step_seconds", "epochs"), [(3, 2, 3), (1, 3, 1)])
def test_minutes_are_spent_across_a_stop_and_never_exceeded(
    examples, tmp_path, monkeypatch, batch_seconds, step_seconds, epochs
):
    clock, rates = types.SimpleNamespace(now=0), []
    monkeypatch.setattr(budget, "time", types.SimpleNamespace(monotonic=lambda: clock.now))

    def timed_trainer():
        trainer = toy_trainer(minutes=1, batch_seconds=batch_seconds)
        step, validate = trainer.step, trainer.validate

        def slow_step(batches, tokens, rate):
            clock.now += step_seconds
            rates.append(rate)
            return step(batches, tokens, rate)

        def slow_validate(dev):
            clock.now += 4
            return validate(dev)

        trainer.step, trainer.validate = slow_step, slow_validate
        return trainer

    at_step(trainer := timed_trainer(), 5, trainer.request_stop)
    with pytest.raises(Stopped):
        watched_fit(trainer, examples, tmp_path)
    clock.now += 1000
    progress = watched_fit(timed_trainer(), examples, tmp_path)
    assert 30 <= progress.seconds == clock.now - 1000 <= 60
    assert progress.epoch - 1 == epochs
    peak = OptimizerConfig().learning_rate
    assert max(rates) == peak and rates[-1] < peak / 5 and rates[5:] == sorted(rates[5:], reverse=True)
    assert "dev_errors" in read_points(tmp_path)[-1]
    assert watched_fit(timed_trainer(), examples, tmp_path).steps == progress.steps


def test_a_stop_in_the_step_that_spends_the_minutes_keeps_that_step(examples, tmp_path, monkeypatch):
    clock = types.SimpleNamespace(now=0)
    monkeypatch.setattr(budget, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    stopped, checkpoints = toy_trainer(minutes=1), Checkpoints(tmp_path, keep=1)
    at_step(stopped, 2, lambda: (setattr(clock, "now", 60), stopped.request_stop()))
    with pytest.raises(Stopped):
        stopped.fit(examples, examples, checkpoints, seed=0)
    progress = toy_trainer(minutes=1).fit(examples, examples, checkpoints, seed=0)
    assert torch.equal(checkpoints.average(progress.late_weights)["ctc.weight"], stopped.objective.network.ctc.weight)


def test_minutes_end_in_mid_epoch_with_a_mean_of_late_weights(examples, tmp_path, monkeypatch):
    trainer, checkpoints, weights = toy_trainer(minutes=1, batch_seconds=1), Checkpoints(tmp_path, keep=1), []
    monkeypatch.setattr(budget, "time", types.SimpleNamespace(monotonic=lambda: 3 * len(weights)))
    monkeypatch.setattr(budget, "_LATE_SPACING", 0.08)
    step = trainer.step
    trainer.step = lambda *given: (step(*given), weights.append(trainer.objective.network.ctc.weight.detach().clone()))[
        0
    ]
    progress = trainer.fit(examples, examples.select(np.arange(1)), checkpoints, seed=0)
    assert progress.steps < 21 and progress.late_weights == 2
    torch.testing.assert_close(checkpoints.average(2)["ctc.weight"], sum(weights[-3:]) / 3)


def test_a_resumed_run_has_the_points_of_an_unbroken_one(examples, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer_module, "MIN_POINT_STEPS", 2)
    watched_fit(toy_trainer(epochs=2), examples, tmp_path / "unbroken")
    stopped, crashed = toy_trainer(epochs=2), toy_trainer(epochs=2)
    at_step(stopped, 3, stopped.request_stop)
    at_step(crashed, 10, lambda: 1 / 0)
    for trainer, ending in ((stopped, Stopped), (crashed, ZeroDivisionError)):
        with pytest.raises(ending):
            watched_fit(trainer, examples, tmp_path / "broken")
    watched_fit(toy_trainer(epochs=2), examples, tmp_path / "broken")

    timeless = dict.fromkeys(["seconds", "time", "speed"])
    unbroken, broken = ([one | timeless for one in read_points(tmp_path / name)] for name in ("unbroken", "broken"))
    assert broken == unbroken
    assert [point["step"] for point in broken] == [2, 4, 6, 7, 9, 11, 13, 14]
    assert [point["step"] for point in broken if "dev_errors" in point] == [4, 7, 11, 14]
    events = EventAccumulator(str(tmp_path / "broken/tensorboard")).Reload()
    for tag, key in (("train/loss", "loss"), ("train/gradient_norm", "gradient_norm"), ("dev/errors", "dev_errors")):
        expected = [(point["step"], pytest.approx(point[key])) for point in broken if key in point]
        assert [(event.step, event.value) for event in events.Scalars(tag)] == expected


def test_a_run_is_logged_and_drawn_and_says_once_that_it_learns_nothing(chinese):
    exp = chinese[0] / "unbroken"
    points, log = read_points(exp), (exp / "train.log").read_text()
    assert [point["epoch"] for point in points] == list(range(1, EPOCHS + 1))
    assert f"gradient norm {points[-1]['gradient_norm']:.2f}; {points[-1]['speed']:.0f}x real time" in log
    assert log.count("is not converging") == sum("warning" in point for point in points) == 1
    with Image.open(exp / "curves.png") as picture:
        assert np.ptp(np.asarray(picture.convert("RGB")), axis=2).any()  # only the curves have colour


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
    assert len(kept) == EPOCHS // 5 == 2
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
