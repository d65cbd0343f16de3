"""Option parsing, settings files and set-up."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from conformer_asr.base.config import DecodeConfig, ExportConfig, FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.outputs import write_json
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.recipe.options import CorpusConfig
from conformer_asr.recipe.retuned import default_nbpe, was_trained_before_retuning
from support import ROOT, run

SCRIPTS = [path for folder in ("steps", "utils", "local") for path in sorted((ROOT / folder).rglob("*.sh"))]


@pytest.mark.parametrize("script", [ROOT / "run.sh", *(path for path in SCRIPTS if os.access(path, os.X_OK))], ids=str)
def test_every_script_has_help(script, tmp_path):
    assert "Usage: " in run(script, "--help", cwd=tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--stop-stag", "3"], "Unknown option --stop-stag"),
        (["--PATH", "x"], "Unknown option --PATH"),
        (["--stage"], "--stage needs a value"),
        (["--stage=3"], "Write '--stage 3'"),
        (["--stage", "a[$(touch oops)]"], "takes a stage's number"),
        (["--stage", "5", "--stop-stage", "3"], "is past --stop-stage"),
        (["--setup-only", "yes"], "takes true or false"),
        (["--nj", "0"], "positive whole number"),
        (["--lm-order", "9"], "lm_order"),
        (["--corpus", "timit"], "Choose one of: aishell, an4, demo, librispeech"),
        (["--tag", "../$(touch oops)"], "names a folder"),
        (["--target", "rk3308"], "no NPU"),
        (["--lm-text", "absent.txt"], "absent.txt is not a file"),
        (["--train-config", "absent.yaml"], "absent.yaml: No such file"),
        (["--train", "my/folder"], "Give your own data a name"),
        (["--corpus", "mine", "--train", "absent.csv"], "absent.csv does not exist"),
        (["--corpus", "mine", "--train", "conf", "--channel", "left"], "a number from 0, mix or each"),
        (["--corpus", "../mine", "--train", "conf"], "names a folder"),
        (["--lm", "absent.arpa"], "absent.arpa is not a file"),
        (["demo"], "Wrong number of arguments"),
    ],
)
def test_a_bad_option_stops_before_anything_is_written(recipe, arguments, message):
    before = sorted(recipe.iterdir())
    assert message in run(recipe / "run.sh", *arguments, status=1, cwd=recipe)
    assert sorted(recipe.iterdir()) == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: {kernal_size: 3}", "model: unknown key 'kernal_size'; did you mean 'kernel_size'"),
        ("epochs: many", "epochs: .*integer"),
        ("epochs: 1\nepochs: 2", "'epochs' is set twice"),
        ("model: {dim: 100, heads: 3}", "multiple"),
        ("model: [", "not valid YAML"),
    ],
)
def test_a_bad_setting_is_explained(tmp_path, text, message):
    (tmp_path / "train.yaml").write_text(text)
    with pytest.raises(UserError, match=f"train.yaml: .*{message}"):
        TrainConfig.load(tmp_path / "train.yaml")


def test_the_shipped_settings_load():
    assert FbankConfig.load(ROOT / "conf/fbank.yaml") == FbankConfig()
    assert DecodeConfig.load(ROOT / "conf/decode.yaml") == DecodeConfig()
    assert ExportConfig.load(ROOT / "conf/export.yaml") == ExportConfig()
    presets = {size.train_config for path in ROOT.glob("conf/corpus/*") for size in CorpusConfig.load(path).sizes}
    by_name_only = {ROOT / f"conf/train/{name}.yaml" for name in ("large", "fastconformer", "classic")}
    presets = {ROOT / path for path in presets} | by_name_only
    assert presets == set(ROOT.glob("conf/train/*"))
    assert len({TrainConfig.load(path).model for path in presets}) == len(presets)


def test_defaults_follow_the_size_of_the_corpus():
    aishell = CorpusConfig.load(ROOT / "conf/corpus/aishell.yaml")
    assert [aishell.defaults_for(hours).train_config.stem for hours in (1, 20, 150)] == ["tiny", "small", "medium"]


@pytest.mark.parametrize(("programs", "fix"), [({}, "install python3"), ({"python3": sys.executable}, "install g++")])
def test_a_missing_prerequisite_gets_a_one_line_fix(recipe, tmp_path, programs, fix):
    (recipe / ".python").unlink()
    (recipe / "pyscripts").mkdir()
    shutil.copy(ROOT / "pyproject.toml", recipe)
    (tmp_path / "bin").mkdir()
    for name, path in ({name: shutil.which(name) for name in ("bash", "dirname", "sed", "tr")} | programs).items():
        (tmp_path / "bin" / name).symlink_to(os.path.realpath(path))
    last_line = run(recipe / "run.sh", env={"PATH": str(tmp_path / "bin")}, status=1).splitlines()[-1]
    assert last_line.startswith("Error: ")
    assert fix in last_line


@pytest.mark.parametrize("module", ["cli.main", "recipe.summary", "score.rates", "runtime.bundle", "features.archive"])
def test_light_commands_do_not_load_torch(module):
    check = (
        f"import os, sys, conformer_asr.{module}; print('torch' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert run(sys.executable, "-c", check, env={}) == "False 1\n"


def test_a_tag_of_a_preset_that_was_retuned_keeps_its_settings_unless_the_user_edits_it(recipe, monkeypatch):
    monkeypatch.chdir(recipe)
    preset, experiment = Path("conf/train/tiny.yaml"), Experiment(Path("exp"))
    released = TrainConfig.load(preset).as_dict() | {"batch_seconds": 30, "epochs": 17}
    released["optimizer"] |= {"learning_rate": 0.006, "momentum": 0.95}
    write_json(experiment.setup, {"train": released})
    assert not was_trained_before_retuning(experiment, preset)
    experiment.weights.touch()
    assert was_trained_before_retuning(experiment, preset)
    preset.write_text(preset.read_text().replace("batch_seconds: 60", "batch_seconds: 90"))
    assert not was_trained_before_retuning(experiment, preset)


def test_a_tag_of_the_earlier_small_preset_keeps_its_model_and_its_tokens(recipe, monkeypatch):
    monkeypatch.chdir(recipe)
    experiment = Experiment(Path("exp"))
    assert default_nbpe(experiment, "librispeech", 80) == 80
    earlier = TrainConfig(batch_seconds=60, minutes=30)
    write_json(experiment.setup, {"train": earlier.as_dict()})
    write_json(experiment.lang / "settings.json", {"nbpe": 200})
    experiment.weights.touch()
    assert was_trained_before_retuning(experiment, Path("conf/train/small.yaml"))
    assert default_nbpe(experiment, "librispeech", 80) == 200
    assert default_nbpe(experiment, "librispeech", 500) == 500  # the user's edit, which is then refused
