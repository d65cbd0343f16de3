"""run.sh on the user's own data, with a model so small that a stage takes a moment."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kaldiio
import pytest
import soundfile
import yaml

from conformer_asr.base.config import FbankConfig
from conformer_asr.data.audio import read_audio
from conformer_asr.data.tables import read_table, write_table
from conformer_asr.features.fbank import Fbank
from conformer_asr.recipe.template import init_recipe
from support import ROOT, TOY_MODEL, demo_utterances, run

UTTERANCES = [(key, path, text) for name in ("dev", "test") for key, path, text in demo_utterances(name, 99)[::4]]
TOY = ["--corpus", "mine", "--train-config", "toy.yaml", "--nj", 1]


def make_recipe(folder):
    init_recipe(folder)
    (folder / "toy.yaml").write_text(yaml.safe_dump({"model": TOY_MODEL, "epochs": 1}))
    (folder / "conf/decode.yaml").write_text("{beam: 2, lm_weights: [0.5], length_bonuses: [0]}")
    return folder


def stages_in(output):
    return [int(number) for number in re.findall(r"(?m)^Stage (\d) \([^)]*\)$", output)]


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """Two experiments that were started together, on telephone speech in speakers' folders."""
    folder = make_recipe(tmp_path_factory.mktemp("own") / "recipe")
    for key, path, text in UTTERANCES:
        stem = folder / "my calls" / key.replace("-", "/")
        stem.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(stem.with_suffix(".wav"), read_audio(str(path)).resampled(8000), 8000)
        stem.with_suffix(".txt").write_text(text.capitalize() + ".")

    def start(options):
        return run("./run.sh", *TOY, "--train", "my calls", "--stage", 0, "--stop-stage", 6, *options, cwd=folder)

    with ThreadPoolExecutor() as pool:
        outputs = list(pool.map(start, [[], ["--tag", "b", "--nbpe", 40]]))
    shutil.copytree(folder, folder.with_name("copy"), symlinks=True)
    return folder, outputs


@pytest.fixture
def finished(twins, monkeypatch):
    folder, outputs = twins
    shutil.rmtree(folder)
    shutil.copytree(folder.with_name("copy"), folder, symlinks=True)
    monkeypatch.chdir(folder)
    return outputs


def rerun(*options, status=0):
    return run("./run.sh", "--corpus", "mine", "--nj", 1, "--stop-stage", 6, *options, status=status)


def test_experiments_started_together_share_one_extraction(finished):
    assert sorted(stage for output in finished for stage in stages_in(output)) == [0, 1, *sorted(2 * [2, 3, 4, 5, 6])]
    assert len(Path("exp/mine/b/lang/tokens.txt").read_text().splitlines()) == 43
    assert len(Path("exp/mine/default/lang/tokens.txt").read_text().splitlines()) > 100
    assert stages_in(rerun() + rerun("--tag", "b")) == []


def test_choices_follow_the_data_and_are_printed(finished):
    assert re.search(r"8000 Hz.*fbank_8k.*200 BPE.*preset toy", finished[0])
    assert re.search(r"data/mine/dev: .*% unknown tokens", finished[0])
    assert json.loads(Path("exp/mine/default/model.json").read_text())["fbank"]["sample_rate"] == 8000
    assert "speaker-dependent" not in Path("exp/mine/default/RESULTS.md").read_text()


def test_a_run_is_recorded(finished):
    (path,) = Path("exp/mine/b/runs").iterdir()
    record = json.loads(path.read_text())
    assert record["command"].endswith("--train 'my calls' --stage 0 --stop-stage 6 --tag b --nbpe 40")
    assert record["settings"]["train"]["model"]["dim"] == TOY_MODEL["dim"]
    assert record["software"]["packages"]["kaldiio"] == kaldiio.__version__
    if (ROOT / ".git").exists():
        assert record["software"]["commit"].startswith(run("git", "rev-parse", "HEAD", cwd=ROOT).strip())


def test_a_change_reruns_exactly_what_depends_on_it(finished):
    audio = Path(next(iter(read_table(Path("data/mine/test/wav.scp")).values())))
    audio.with_suffix(".txt").write_text("other words")
    assert "stage 0 (data) is stale" in rerun("--stage", 5, status=1)
    assert "(changed: seed)" in rerun("--seed", 1, status=1)  # after stage 0, and it is not remembered
    assert stages_in(rerun()) == [6]
    soundfile.write(audio, read_audio(str(audio)).samples[::-1], 8000)
    output = rerun("--stop-stage", 5)
    assert stages_in(output) == [0, 1, 5]
    assert output.count("features are up to date") == 2
    assert stages_in(rerun("--lm-prune", "0,1", "--stop-stage", 4)) == [3]


def test_moved_data_keeps_its_model(finished):
    os.rename("my calls", "moved")
    assert "my calls does not exist" in rerun(status=1)
    assert stages_in(rerun("--train", "moved", "--stop-stage", 4)) == [0, 1]


def test_a_ready_lm_stands_in_for_stage_3(finished):
    other = next(Path("data/mine/store").glob("lm-bpe40*")) / "lm.arpa"
    assert "for other tokens" in rerun("--lm", other, status=1)
    own = next(Path("data/mine/store").glob("lm-bpe200-3gram")) / "lm.arpa"
    assert stages_in(rerun("--lm", own, "--stop-stage", 4)) == [3]
    assert "-ready-" in os.readlink("data/mine/lm")
    assert "Pass --lm none" in rerun("--lm-order", 4, status=1)
    assert stages_in(rerun("--lm", "none")) == []


def test_data_that_another_run_replaces_meanwhile_is_not_used(finished, tmp_path):
    shutil.copytree("my calls", "other calls")
    intruder = "./run.sh --corpus mine --tag c --train 'other calls' --stop-stage 0 8>&- 9>&-"
    with open("steps/train.sh", "w") as step:
        step.write(f"#!/bin/bash\n{intruder}\n")
    assert "Another run has meanwhile prepared data/mine" in rerun("--stage", 4, status=1)


def test_each_source_keeps_its_own_encoding_and_channel(recipe, monkeypatch):
    monkeypatch.chdir(recipe)
    for name, encoding in (("a", "utf-8"), ("b", "utf-8"), ("c", "gbk"), ("d", "utf-8")):
        soundfile.write(f"{name}.wav", [(0.1, 0.2)] * 8000, 16000)
        Path(f"{name}.csv").write_text(f"path,text\n{name}.wav,我们你好", encoding=encoding)
    rerun("--stop-stage", 0, "--train", "a.csv", "--dev", "b.csv", "--test", "d.csv", "--channel", 1)
    rerun("--stop-stage", 0, "--train", "c.csv", "--encoding", "gbk")
    for name, entry in (("train", "c.wav"), ("dev", "b.wav |")):
        assert list(read_table(Path(f"data/mine/{name}/text")).values()) == ["我们你好"]
        assert Path(f"data/mine/{name}/wav.scp").read_text().endswith(f"{entry}\n")
    assert stages_in(rerun("--stop-stage", 0)) == []


def test_segments_of_a_call_reach_a_bundle_with_mfcc(tmp_path, monkeypatch):
    monkeypatch.chdir(make_recipe(tmp_path / "recipe"))
    rows = ["path,start,end,channel,text"]
    for number, (_, path, text) in enumerate(UTTERANCES[:10]):
        samples = read_audio(str(path)).samples
        soundfile.write(f"{number}.flac", list(zip(samples[::-1], samples, strict=True)), 16000)
        rows.append(f"{number}.flac,0.05,-1,1,{text}")
    Path("calls.csv").write_text("\n".join(rows))
    Path("mfcc.yaml").write_text("{type: mfcc, num_bins: 23, deltas: 2, compress: true}")
    output = run("./run.sh", *TOY, "--train", "calls.csv", "--fbank-config", "mfcc.yaml", "--stop-stage", 7)
    assert re.search(r"test \(speaker-dependent\) *\| ONNX int8", output)
    frames = {key: int(value) for key, value in read_table(Path("data/mine/train_sp/utt2num_frames")).items()}
    key = min(frames)
    assert frames[f"sp0.9-{key}"] * 0.9 == pytest.approx(frames[key], abs=2)
    assert run("conformer-asr", "transcribe", "exp/mine/default/export/onnx", "0.flac").startswith("0.flac\t")


def test_features_without_audio_train_and_score_but_their_bundle_takes_no_audio(tmp_path, monkeypatch):
    monkeypatch.chdir(make_recipe(tmp_path / "recipe"))
    fbank = Fbank(FbankConfig(num_bins=23))
    write_table(Path("old/text"), {key: text for key, _, text in UTTERANCES})
    write_table(Path("old/utt2spk"), {key: key.split("-")[0] for key, _, _ in UTTERANCES})
    matrices = {key: fbank.of_audio(read_audio(str(path))) for key, path, _ in UTTERANCES}
    kaldiio.save_ark("raw.ark", matrices, "old/feats.scp", compression_method=2)
    output = run("./run.sh", *TOY, "--train", "old", "--stop-stage", 7)
    assert "23 imported features" in output
    assert re.search(r"test *\| ONNX int8", output)
    assert stages_in(rerun("--stop-stage", 7)) == []
    bundle = "exp/mine/default/export/onnx"
    assert "cannot take audio" in run("conformer-asr", "transcribe", bundle, UTTERANCES[0][1], status=1)
    assert "have 23 values a frame" in rerun("--tag", "b", "--fbank-config", "conf/fbank.yaml", status=1)
