"""What run.sh decides about a decoding before any stage runs."""

import pytest

from conformer_asr.base.config import SearchConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Tuned
from conformer_asr.recipe.options import ROLES, RunOptions, TagOptions, check_decode_name
from conformer_asr.recipe.plan import Plan
from conformer_asr.recipe.reruns import check_options
from scored import make_experiment
from support import ROOT


@pytest.fixture(autouse=True)
def in_a_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conf").symlink_to(ROOT / "conf")


def plan_of(**given):
    empty = dict.fromkeys([*RunOptions.model_fields, *TagOptions.model_fields, *ROLES, "corpus_dir", "channel"], "")
    return Plan(empty | {"caller_dir": ".", "corpus": "an4", "tag": "default"} | given)


def test_none_gives_the_method_back_to_the_config(tmp_path):
    (tmp_path / "mine.yaml").write_text("method: joint")
    plan_of(method="ctc", decode_config="mine.yaml").remember_options()
    assert plan_of().decode_config.method == "ctc"
    assert plan_of(method="none").decode_config.method == "joint"


def test_a_search_that_cannot_be_tuned_is_refused_before_training(tmp_path):
    (tmp_path / "hot.txt").write_text("yes")
    (tmp_path / "mine.yaml").write_text("attention_weights: [0]")
    check_options(plan_of(hotwords="hot.txt", decode_config="mine.yaml"))
    with pytest.raises(UserError, match="cannot use hotwords"):
        check_options(plan_of(method="greedy", hotwords="hot.txt"))
    with pytest.raises(UserError, match="a value above 0"):
        check_options(plan_of(method="joint", decode_config="mine.yaml"))


def test_a_file_browser_does_not_outdate_a_neural_lm(tmp_path):
    experiment, folder = make_experiment(tmp_path / "exp"), tmp_path / "neural"
    folder.mkdir()
    (folder / "neural_lm.onnx").write_text("one")
    experiment.save_search(Tuned(SearchConfig(), neural_lm=folder), {})
    (folder / ".DS_Store").touch()
    assert experiment.current_origins()
    (folder / "neural_lm.onnx").write_text("another")
    assert not experiment.current_origins()


@pytest.mark.parametrize("name", ["other", "other_x", "x_int8", "lm0.5"])
def test_a_name_that_could_share_a_folder_with_another_decoding_is_refused(name):
    sets = ["dev", "test", "test_other"]
    check_decode_name("others", sets)
    with pytest.raises(UserError, match="share a folder"):
        check_decode_name(name, sets)
