"""The augmentation keys, through the trainer and run.sh."""

import shutil
import signal

import pytest
import torch
import yaml

from conformer_asr.base.experiment import Experiment
from conformer_asr.base.outputs import read_json
from conformer_asr.cli import step_commands
from conformer_asr.cli.train_commands import train
from conformer_asr.data.tables import write_table
from conformer_asr.text.tokenizer import train_tokenizer
from conformer_asr.tools.perturb import three_way
from conformer_asr.train.endings import Stopped
from conformer_asr.train.trainer import Trainer
from support import ROOT, TOY_MODEL, copy_small_demo, run, write_noise

FBANK_CONFIG = ROOT / "conf/fbank.yaml"


def write_config(path, **augment):
    path.write_text(yaml.safe_dump({"model": TOY_MODEL, "epochs": 2, "batch_seconds": 8, "augment": augment}))
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Trains on six utterances of 1.5 s at three speeds, in this process."""
    folder = tmp_path_factory.mktemp("augmented")
    wavs = {f"u{number}": write_noise(folder / f"{number}.wav", 1.5, seed=number) for number in range(6)}
    for name, table in {"wav.scp": wavs, "text": dict.fromkeys(wavs, "AB BA"), "utt2spk": {k: k for k in wavs}}.items():
        write_table(folder / "data" / name, table)
    data, lang = folder / "sp", folder / "lang"
    three_way(folder / "data", data)
    for arks in (True, False):
        step_commands.fbank_begin(data, config=FBANK_CONFIG, force=False, arks=arks)
        step_commands.fbank_job(data, 1, 1, config=FBANK_CONFIG, arks=arks)
        step_commands.fbank_finish(data, 1, config=FBANK_CONFIG, arks=arks)
    lang.mkdir()
    train_tokenizer(["AB BA"], 8, lang)

    def train_tag(tag, **augment):
        config = write_config(folder / "train.yaml", **augment)
        train(data, data, lang, folder / tag, config=config, fbank_config=FBANK_CONFIG, seed=0, device="cpu")
        return Experiment(folder / tag)

    threads, handler = torch.get_num_threads(), signal.getsignal(signal.SIGTERM)
    torch.set_num_threads(1)
    yield train_tag
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)
    signal.signal(signal.SIGTERM, handler)


def weights(experiment):
    return experiment.weights.read_bytes()


def test_features_on_the_fly_train_to_the_weights_of_arks(trained):
    assert weights(trained("fly", on_the_fly=True)) == weights(trained("plain"))
    assert "augment" not in read_json(trained("plain").setup)["train"]


def test_speed_perturbation_can_be_switched_off(trained):
    assert "on 18 utterances" in (trained("plain").folder / "train.log").read_text()
    assert "on 6 utterances" in (trained("one_speed", speed_perturbation=False).folder / "train.log").read_text()


def test_the_model_takes_pieces_as_long_as_the_pairs_that_it_saw(trained):
    joined = trained("joined", join_share=0.5, join_max_seconds=3.5)
    assert trained("plain").load_card().max_frames == 200
    assert 300 < joined.load_card().max_frames <= 350
    assert weights(joined) != weights(trained("plain"))


def test_all_augmentation_resumes_exactly(trained, tmp_path, monkeypatch):
    sounds = str(write_noise(tmp_path / "a.wav", 0.3, seed=9).parent)
    settings = {"join_share": 0.5, "join_max_seconds": 3.5, "noise_dir": sounds, "rir_dir": sounds}
    unbroken, step = weights(trained("unbroken", **settings)), Trainer.step
    assert unbroken != weights(trained("joined", join_share=0.5, join_max_seconds=3.5))
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(Trainer, "step", lambda self, *rest: self.request_stop() or step(self, *rest))
        trained("resumed", **settings)
    assert weights(trained("resumed", **settings)) == unbroken


def test_the_recipe_trains_with_noise_and_no_training_arks(recipe, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    config = write_config(recipe / "noisy.yaml", noise_dir="noise", speed_perturbation=False)
    command = [recipe / "run.sh", "--nj", 1, "--corpus-dir", copy_small_demo(tmp_path / "corpus"), "--stop-stage", 4]
    command += ["--train-config", config]
    assert "noise is not a folder" in run(*command, status=1)
    assert not (recipe / "data/demo/train").exists()

    noise = write_noise(recipe / "noise/a.wav")
    run(*command, cwd=tmp_path)
    assert {path.relative_to(recipe).parts[2] for path in recipe.glob("data/**/raw_fbank.*")} == {"dev", "test"}
    write_noise(noise, seed=1)
    assert "changed: the audio in augment.noise_dir" in run(*command, status=1)
    shutil.rmtree(noise.parent)
    assert "Stage 4 (training): up to date" in run(*command)
