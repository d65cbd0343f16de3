"""run.sh's rerun rules, on a corpus and a model so small that a stage takes a moment."""

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest
import yaml

from conformer_asr.recipe.template import init_recipe
from support import TOY_MODEL, copy_small_demo, demo_utterances, run


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The folder that tests work in, and a copy of it after stage 7. Stamps hold paths, so the place must not vary."""
    base = tmp_path_factory.mktemp("reruns")
    folder = base / "recipe"
    init_recipe(folder)
    copy_small_demo(folder / "corpus")
    (folder / "toy.yaml").write_text(yaml.safe_dump({"model": TOY_MODEL, "epochs": 1}))
    (folder / "conf/decode.yaml").write_text("{beam: 2, lm_weights: [0.5], length_bonuses: [0]}")
    options = ["--corpus-dir", "corpus", "--train-config", "toy.yaml", "--nbpe", 40, "--nj", 1]
    run("./run.sh", *options, "--stop-stage", 7, cwd=folder)
    shutil.copytree(folder, base / "copy", symlinks=True)
    return folder, base / "copy"


@pytest.fixture(autouse=True)
def inside_a_finished_recipe(finished, monkeypatch):
    folder, copy = finished
    shutil.rmtree(folder)
    shutil.copytree(copy, folder, symlinks=True)
    monkeypatch.chdir(folder)


def stages_run(*arguments):
    output = run("./run.sh", "--nj", 1, *arguments)
    return [int(number) for number in re.findall(r"(?m)^Stage (\d) \([^)]*\)$", output)]


def refusal(*arguments):
    return run("./run.sh", *arguments, status=1)


def read(path):
    with open(path, encoding="utf-8") as file:
        return file.read()


def edit(path, old, new):
    content = read(path)
    assert old in content
    with open(path, "w", encoding="utf-8") as file:
        file.write(content.replace(old, new, 1))


def test_nothing_reruns_when_nothing_changed():
    assert run("./run.sh", "--stop-stage", 7).count("up to date, skipped") == 8


@pytest.mark.parametrize("stage", [0, 1, 2, 3, 4, 6])
def test_the_named_stage_runs_and_unchanged_later_ones_do_not(stage):
    trained = os.stat("exp/demo/default/model.safetensors").st_mtime_ns
    assert stages_run("--stage", stage, "--stop-stage", 7) == [stage]
    assert os.stat("exp/demo/default/model.safetensors").st_mtime_ns == trained
    assert "ONNX int8" in read("exp/demo/default/RESULTS.md")


def test_a_new_lm_reruns_decoding_but_not_training_and_outdates_the_export():
    with open("extra.txt", "w") as file:
        file.write("Open the garden door, please.\n")
    assert "stage 3 (language model) has not finished" in refusal("--lm-text", "extra.txt", "--stage", 5)
    assert stages_run("--lm-text", "extra.txt", "--stage", 3, "--stop-stage", 6) == [3, 5, 6]
    results = read("exp/demo/default/RESULTS.md")
    assert "PyTorch" in results
    assert "ONNX" not in results
    assert "decode_test_int8" in results
    assert "Rerun with --stage 7" in refusal("--stage", 8)

    edit("extra.txt", "garden", "hall")  # the tag remembers --lm-text
    assert "extra.txt" in refusal("--stage", 5)


@pytest.mark.parametrize("option", [["--seed", 1], ["--nbpe", 50], ["--epochs", 2]])
def test_a_changed_setup_is_refused_and_not_remembered(option):
    output = refusal(*option)
    assert option[0].lstrip("-") in output
    assert "--tag" in output
    assert stages_run("--stop-stage", 7) == []


def test_an_edited_config_is_refused_but_the_model_stays_usable():
    edit("toy.yaml", "epochs: 1", "epochs: 2")
    assert "--train-config exp/demo/default/train.yaml" in refusal("--stage", 6)
    assert stages_run("--stage", 6, "--stop-stage", 7, "--train-config", "exp/demo/default/train.yaml") == [6]


def test_a_changed_training_transcript_keeps_the_features_and_the_model():
    edit("corpus/train/text", " THE ", " A ")
    assert "stage 0 (data) is stale" in refusal("--stage", 2)
    output = refusal()
    assert "train_sp: features are up to date" in output
    assert "transcripts" in output
    assert "--tag" in output


def test_a_changed_test_transcript_reruns_only_scoring():
    edit("data/demo/test/text", " THE ", " THE THE ")
    words = sum(len(text.split()) for _, _, text in demo_utterances("test", 3))
    assert stages_run("--stop-stage", 6) == [6]
    assert f"/ {words + 1}," in read("exp/demo/default/decode_test/wer")


def test_changed_test_audio_is_decoded_again_without_retraining():
    (key, _, _), (_, other, _) = demo_utterances("test", 2)
    shutil.copy(other, f"corpus/test/{key.split('-')[0]}/{key}.opus")
    assert stages_run("--stop-stage", 5) == [0, 1, 5]


def test_a_deleted_output_is_noticed():
    os.remove("data/demo/lm/lm.arpa")
    assert "Rerun with --stage 3" in refusal("--stage", 5)
    assert stages_run("--stop-stage", 7) == [3]


def test_experiments_with_other_tokens_share_features_and_keep_their_own():
    assert "Rerun with --stage 2" in refusal("--tag", "b", "--nbpe", 60, "--stage", 4)
    assert stages_run("--tag", "b", "--nbpe", 60, "--stop-stage", 3) == [2, 3]
    assert len(read("data/demo/lang/tokens.txt").splitlines()) == 63
    assert stages_run("--stop-stage", 7) == []
    assert read("data/demo/lang/tokens.txt") == read("exp/demo/default/lang/tokens.txt")


def test_two_runs_on_one_experiment_are_refused():
    with open("exp/demo/default/.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "Another run is using exp/demo/default" in refusal("--stop-stage", 7)


@pytest.mark.parametrize(("kill", "number"), [(os.killpg, signal.SIGKILL), (os.kill, signal.SIGTERM)])
def test_a_killed_stage_does_not_look_finished(kill, number):
    with subprocess.Popen(["./run.sh", "--stage", "1"], start_new_session=True) as process:
        while process.poll() is None and not any(".partial" in name for name in os.listdir("data/demo/train_sp/feats")):
            time.sleep(0.005)
        kill(process.pid, number)
    time.sleep(1)  # the other processes release the locks as they die
    assert "Rerun with --stage 1" in refusal("--stage", 2)
    assert stages_run("--stop-stage", 7) == [1]


def test_without_the_toolkit_the_run_says_so_and_keeps_the_onnx_bundle(tmp_path, monkeypatch):
    (tmp_path / "uname").write_text("#!/bin/sh\necho Darwin\n")
    (tmp_path / "uname").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("RKNN_PYTHON", raising=False)
    output = run("./run.sh")
    assert "runs only on Linux" in output
    assert "no rk3588 package was built" in output
    assert "Board package" not in output
    assert os.listdir("exp/demo/default/export") == ["onnx"]


def test_stage_0_backs_up_a_table_that_the_user_edited():
    edit("data/demo/test/text", " THE ", " MY EDIT ")
    assert "test/text.backup1" in run("./run.sh", "--stage", 0, "--stop-stage", 0)
    assert "MY EDIT" in read("data/demo/test/text.backup1")
    assert "MY EDIT" not in read("data/demo/test/text")


def test_a_tag_keeps_its_training_parts_when_another_uses_others():
    swapped = ["--train", "test", "--test", "train", "--stop-stage", 0]
    assert "--train, which was train" in refusal(*swapped)
    assert stages_run("--tag", "b", *swapped) == [0]
    assert "Rerun with --stage 0" in refusal("--stage", 5)
    assert stages_run("--stop-stage", 7) == [0]


def test_a_moved_recipe_gets_new_features_and_keeps_its_model(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(os.getcwd(), tmp_path / "moved", symlinks=True))
    assert stages_run("--stop-stage", 7) == [1]
    assert str(tmp_path / "moved") in read("data/demo/train_sp/feats.scp")


def test_a_tag_remembers_its_minutes_in_place_of_its_epochs():
    assert "Give one of the two" in refusal("--tag", "timed", "--epochs", 2, "--minutes", 1)
    options = ["--tag", "timed", "--train-config", "toy.yaml", "--nbpe", 40]
    assert stages_run(*options, "--epochs", 2, "--stop-stage", 0) == []
    assert stages_run("--tag", "timed", "--minutes", 0.02, "--stage", 4, "--stop-stage", 4) == [4]
    assert "minutes: 0.02" in read("exp/demo/timed/train.yaml")
    assert stages_run("--tag", "timed", "--stop-stage", 4) == []
    assert "train.minutes" in refusal("--tag", "timed", "--epochs", 2)


def searched_with(folder):
    return json.loads(read(f"exp/demo/default/{folder}/decode.json"))["search"]


def test_a_named_decoding_has_its_own_options_and_leaves_the_default_current():
    with open("hot words.txt", "w") as file:
        file.write("kitchen light\n")
    with open("lm.yaml", "w") as file:
        file.write("{dim: 8, heads: 1, ffn_dim: 8, layers: 1, epochs: 1}")
    options = ["--method", "joint", "--lm-unit", "word", "--hotwords", "hot words.txt", "--neural-lm", "lm.yaml"]
    assert stages_run("--decode-name", "mine", *options) == [3, 5, 6]
    assert re.match(r"joint beam 2, .*hotwords", searched_with("decode_test_mine"))
    assert searched_with("decode_test").startswith("CTC beam 2")
    assert re.search(r"\| mine +\|.*joint beam", read("exp/demo/default/RESULTS.md"))
    assert {row.split()[-1] for row in read("exp/demo/default/tuning_mine.tsv").splitlines()[1:]} > {"0"}
    assert stages_run("--stop-stage", 7) == []

    edit("hot words.txt", "kitchen", "bedroom")
    assert "decode_test_mine" in run("conformer-asr", "results").partition("Left out")[2]
    assert stages_run("--decode-name", "mine") == [5, 6]


def test_each_lm_weight_is_decoded_and_scored_as_a_decoding_with_that_weight_alone():
    assert stages_run("--lm-weights", "0.25,3", "--stop-stage", 6) == [5, 6]
    for weight in ("0.25", "3"):
        assert f"LM {weight}," in searched_with(f"decode_test_lm{weight}")
        assert read(f"exp/demo/default/decode_test_lm{weight}/wer").startswith("%WER")
    record = json.loads(read("exp/demo/default/search.json"))
    with open("exp/demo/default/search_alone.json", "w") as file:
        json.dump(record | {"search": record["variants"]["lm3"]}, file)
    run("steps/decode.sh", "--nj", 1, "--decode-name", "alone", "exp/demo/default", "data/demo/test", "alone")
    assert read("alone/nbest") == read("exp/demo/default/decode_test_lm3/nbest")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--decode-name", "int8"], "would share a folder"),
        (["--decode-name", "x", "--stage", 7], "Only the default decoding is exported"),
        (["--method", "best"], "--method: method: Input should be 'auto'"),
        (["--lm-weights", "0.5,much"], "--lm-weights: lm_weights.1: Input should be a valid number"),
        (["--method", "greedy", "--lm-weights", "1"], "Greedy search uses no LM"),
        (["--hotwords", "absent.txt"], "--hotwords absent.txt is not a file"),
        (["--neural-lm", "toy.yaml"], "unknown key 'model'"),
    ],
)
def test_a_bad_decoding_option_is_refused_before_the_tag_remembers_it(options, message):
    remembered = read("exp/demo/default/options.json")
    assert message in refusal(*options)
    assert read("exp/demo/default/options.json") == remembered


def test_scripts_of_an_earlier_release_are_refused_with_the_fix():
    edit("run.sh", "\nhotwords=", "\n#")
    assert "conformer-asr init NEW" in refusal()
