"""RESULTS.md, report.html, and the commands results and compare."""

import base64
import io
import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from browser import browser
from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import read_json, write_json, write_lines
from conformer_asr.data.tables import write_table
from conformer_asr.pages.charts import line_chart
from conformer_asr.score.compare import compare_folders
from conformer_asr.score.results import all_results, write_results
from scored import add_decoding, garbled, make_experiment, make_set
from support import AWKWARD_NAME, ROOT, run

COMMAND = ROOT / "utils/conformer-asr"
WORDS = ["ONE", "TWO", "THREE", "FOUR", "FIVE"]
TEXTS = {f"u{index:03}": " ".join(random.Random(index).choices(WORDS, k=8)) for index in range(100)}
SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    (tmp_path / AWKWARD_NAME).mkdir()
    monkeypatch.chdir(tmp_path / AWKWARD_NAME)


def with_errors(share, seed=0):
    return garbled(random.Random(seed), TEXTS, share, WORDS)


def decoded(tag, hypotheses, data_dir=None):
    experiment = make_experiment(Path("exp/mine", tag))
    add_decoding(experiment, data_dir or make_set(Path("data/test"), TEXTS), hypotheses)
    return experiment


def rows(lines):
    header, _, *body = ([cell.strip() for cell in line[2:-2].split(" | ")] for line in lines if line.startswith("|"))
    return [dict(zip(header, row, strict=True)) for row in body]


def page_of(experiment):
    write_results(experiment)
    return (experiment.folder / "report.html").read_text()


def text_of(html):
    return " ".join(re.sub("<[^>]*>", " ", html).split())


def clips(page):
    return [
        soundfile.read(io.BytesIO(base64.b64decode(data))) for data in re.findall('audio/mpeg;base64,([^"]*)', page)
    ]


def tone(hertz, seconds, rate=8000):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(seconds * rate) / rate)


def test_rows_say_which_decoding_they_are():
    experiment, data = decoded("a", with_errors(0.1)), Path("data/test")
    add_decoding(experiment, data, TEXTS, "_int8", system="ONNX int8", peak_bytes=123e6, rtf=None)
    add_decoding(experiment, data, TEXTS, "_nolm")
    add_decoding(make_experiment(experiment.folder, "legal", 0.7), data, TEXTS, "_legal")
    table = rows(write_results(experiment).table)
    assert [row["Decoding"] for row in table] == ["default", "nolm", "legal", "int8"]
    assert [(row["RTF"], row["Peak MB"]) for row in table[2:]] == [("0.0100", "-"), ("-", "123")]
    wer, ser = re.findall(r"%.ER (\S+)", (experiment.folder / "decode_test/wer").read_text())
    assert (table[0]["WER %"], table[0]["SER %"]) == (wer, ser)
    low, high = map(float, table[0]["95% interval"].split(" to "))
    assert low < float(wer) < high


def test_a_score_of_an_earlier_release_gives_the_same_row_and_is_not_rewritten():
    experiment = decoded("a", with_errors(0.1))
    table, path = write_results(experiment).table, experiment.folder / "decode_test/score.json"
    old = {key: read_json(path)[key] for key in ("reference", "hypothesis", "wer", "cer")}
    write_json(path, old)
    assert write_results(experiment).table == table
    assert read_json(path) == old
    shutil.rmtree(path.with_name("wer_details"))
    assert rows(write_results(experiment).table) == [rows(table)[0] | {"95% interval": "-", "SER %": "-"}]
    with pytest.raises(UserError, match="wer_details is missing"):
        compare_folders(experiment.folder, experiment.folder)


@pytest.mark.parametrize(
    ("reference", "cells"),
    [("我们用 wifi", {"MER %": "25.00", "Chinese %": "0.00", "English %": "100.00"}), ("我们用了", {"MER %": "25.00"})],
)
def test_the_rate_of_chinese_text_is_called_mixed(reference, cells):
    (row,) = rows(write_results(decoded("a", {"u": "我们用"}, make_set(Path("zh"), {"u": reference}))).table)
    assert {name: row[name] for name in row if name.split()[0] in ("WER", "MER", "Chinese", "English")} == cells


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda exp: exp.weights.write_bytes(b"other"), "the model or the search"),
        (lambda exp: make_experiment(exp.folder, lm_weight=1), "the model or the search"),
        (lambda exp: Path("data/test/absent.wav").touch(), "the audio"),
        (lambda exp: shutil.rmtree("data"), "the audio"),
        (lambda exp: write_table(Path("data/test/text"), with_errors(0.5)), "the references"),
        (lambda exp: write_table(exp.folder / "decode_test/text", TEXTS), "the references or the hypotheses"),
        (lambda exp: (exp.folder / "decode_test/score.json").unlink(), "scoring has not finished"),
    ],
)
def test_what_is_stale_is_left_out_named_and_not_compared(change, reason):
    experiment = decoded("a", with_errors(0.1))
    assert "Worst utterances" in page_of(experiment)
    change(experiment)
    page = page_of(experiment)
    assert "Worst utterances" not in page
    for text in (page, experiment.results.read_text(), "\n".join(all_results([Path("exp")]))):
        assert re.search(f"Left out, because {reason}.*decode_test", text)
        assert "PyTorch" not in text
    for folder in (experiment.folder, experiment.folder / "decode_test"):
        with pytest.raises(UserError, match=f"decode_test is out of date: {reason}"):
            compare_folders(folder, folder)


def test_one_command_tables_every_experiment_once():
    for tag in ("a", "语音|<b>", "damaged"):
        decoded(tag, TEXTS)
    make_experiment(Path("exp/other/untried"))
    Path("exp/mine/damaged/decode_test/decode.json").write_text("{")
    Path("exp/mine/loop").symlink_to("..")
    output = run(COMMAND, "results")
    assert [row["Experiment"] for row in rows(output.splitlines())] == ["exp/mine/a", r"exp/mine/语音\|\<b\>"]
    assert "decode.json is damaged" in output
    assert "nothing has been decoded: exp/other/untried" in output
    assert len(rows(all_results([Path("exp/mine/a"), Path("exp/mine")]))) == 2
    assert "data holds no trained experiment" in run(COMMAND, "results", "exp", "data", status=1)


def test_compare_says_whether_a_difference_is_real():
    good, bad, alike = (
        decoded(tag, with_errors(share, seed)).folder
        for seed, (tag, share) in enumerate([("a", 0.1), ("b", 0.25), ("c", 0.1)])
    )
    add_decoding(make_experiment(bad), Path("data/test"), TEXTS, "_default")  # a named one, which is not compared
    output = run(COMMAND, "compare", good, bad)
    assert "A is better, and the difference is real (p < 0.001)" in output
    change = 100 * np.diff([read_json(exp / "decode_test/score.json")["wer"][0] for exp in (good, bad)])[0] / 800
    assert f"B - A: {change:+.2f} points" in output
    for a, b, verdict in ((bad, good, "B is better"), (good, alike, "could be chance"), (good, good, "Neither")):
        assert verdict in "".join(compare_folders(a / "decode_test", b / "decode_test"))


def test_one_utterance_proves_nothing():
    data = make_set(Path("data/test"), {"u": "A B C D"})
    a, b = decoded("a", {"u": "A B C D"}, data), decoded("b", {"u": ""}, data)
    assert "could be chance (p = 1.000)" in "".join(compare_folders(a.folder, b.folder))


def test_compare_refuses_what_cannot_be_paired():
    a = decoded("a", TEXTS).folder
    edited = decoded("b", TEXTS, make_set(Path("other/test"), TEXTS | {"u000": "SIX"})).folder
    elsewhere = decoded("c", TEXTS, make_set(Path("data/dev"), TEXTS)).folder
    for other, message in (
        (edited, "different references"),
        (elsewhere, "common set"),
        (a / "decode_test", "Name two"),
    ):
        with pytest.raises(UserError, match=message):
            compare_folders(a, other)


def test_the_report_counts_by_speaker_duration_and_word():
    texts = {"a": "ONE TWO", "b": "ONE TWO THREE FOUR", "c": "TWO FIVE"}
    speakers, seconds = {"a": "anna", "b": "anna", "c": "bo"}, {"a": 1.5, "b": 70, "c": 1}
    data = make_set(Path("data/test"), texts, utt2spk=speakers, utt2dur=seconds)
    text = text_of(page_of(decoded("a", {"a": "ONE TOO", "b": "TOO THREE FOUR OH", "c": "TWO FIVE"}, data)))
    assert "anna 2 6 4 66.67 bo 1 2 0 0.00" in text
    assert "1 to 2 s 2 4 1 25.00 60 s or more 1 4 3 75.00" in text
    assert re.findall(r"(\w) (\d) wrong of", text) == [("b", "3"), ("a", "1")]
    assert "ONE TWO TOO sub" in text
    assert "Inserted Times OH 1" in text
    assert "No audio: utterance b: data/test/absent.wav: No such file" in text
    assert "no metrics.jsonl" in text


def test_the_sweep_takes_each_weights_best_row_and_the_curves_survive_a_cut_line():
    experiment = decoded("a", TEXTS)
    write_lines(experiment.tuning, ["wer\tnew\tlm_weight", "9\t0\t0", "8\t1\t0", "5\t0\t0.5", "6\t1\t0.5"])
    points = [{"step": 1, "loss": 4.0}, {"step": 2, "loss": 2.0, "dev_ctc": 0.0, "dev_errors": 0.25}]
    write_lines(experiment.folder / "metrics.jsonl", [*map(json.dumps, points), '{"step": 3, "lo'])
    page = page_of(experiment)
    assert re.findall(r"<title>([\d.]+: [\d.]+)<", page) == ["1: 4", "2: 2", "2: 25", "0: 8", "0.5: 5"]
    assert page.count('r="7"') == 1
    experiment.weights.write_bytes(b"other")
    assert "no current tuning" in page_of(experiment)
    write_lines(make_experiment(experiment.folder).tuning, ["lm_weight;wer", "0,5;6"])
    assert "no current tuning" in page_of(experiment)


def test_every_point_of_a_chart_is_inside_it():
    rng = random.Random(0)
    for _ in range(300):
        size = 10 ** rng.randint(-4, 6)
        points = [
            (size * rng.randint(0, 9), size * rng.choice([1, 1, 10, 1e7, rng.random()]))
            for _ in range(rng.randint(1, 4))
        ]
        chart = line_chart({"line": points}, "x", logarithmic=rng.random() < 0.5)
        dots = re.findall(r'cx="(\S+)" cy="(\S+)"', chart)
        assert len(dots) == len(points)
        assert all(0 <= float(x) <= 310 and 0 <= float(y) <= 170 for x, y in dots)


def test_the_report_stays_small_whatever_the_set_holds():
    texts = {f"u{index}": "ONE TWO" for index in range(2000)} | {"long": "ONE " * 5000 + "X" * 50_000}
    speakers = {key: f"speaker-{key}" for key in texts}
    page = page_of(decoded("a", dict.fromkeys(texts, "TWO"), make_set(Path("data/test"), texts, utt2spk=speakers)))
    assert "15 of 2,001" in page
    assert "4,801 more" in page
    assert len(page) < 60_000


def test_players_hold_the_right_segment_and_channel_and_are_made_once():
    left, right = np.concatenate([tone(300, 1), tone(500, 2)]), np.concatenate([tone(700, 1), tone(900, 2)])
    soundfile.write("a call.wav", np.stack([left, right], axis=1), 8000)
    soundfile.write("long.wav", tone(1100, 50), 8000)
    pipe = 'echo >>"$PWD/runs"; cat "a call.wav" |'
    data = make_set(
        Path("data/test"),
        dict.fromkeys("abcde", "ONE"),
        wav_scp={"left": "a call.wav", "right": pipe, "long": "long.wav", "gone": "echo broken >&2; false |"},
        reco2file_and_channel={"left": "call A", "right": "call B"},
        segments={"a": "left 1 3", "b": "right 0 1", "c": "right 1 -1", "d": "long 0 50", "e": "gone 0 1"},
    )
    experiment = decoded("a", dict.fromkeys("abcde", ""), data)
    page = page_of(experiment)
    heard = [
        (abs(np.fft.rfft(samples[:rate], rate)).argmax(), round(len(samples) / rate)) for samples, rate in clips(page)
    ]
    assert heard == [(500, 2), (700, 1), (900, 2), (1100, 40)]
    assert re.search("No audio: utterance e: .*status 1: broken", page)
    assert page_of(experiment) == page
    assert Path("runs").read_text() == "\n"


def test_stored_features_have_no_players():
    data = make_set(Path("data/test"), {"u": "ONE"}, feats_scp={"u": "feats.ark:2"})
    assert "No audio: the set has only stored features" in page_of(decoded("a", {"u": "TWO"}, data))


def test_in_a_browser_text_stays_text_and_the_audio_plays_offline(tmp_path):
    soundfile.write("tone.wav", tone(440, 1), 8000)
    texts = {SCRIPT: f"{SCRIPT} =1+1 我们用 wifi", "=1+1": "ONE"}
    tables = {
        "wav_scp": {SCRIPT: "tone.wav", "=1+1": f"{SCRIPT}.wav"},
        "utt2spk": {SCRIPT: "<img/src=x>", "=1+1": "=2+2"},
    }
    data = make_set(Path("data/<img src=x>"), texts, **tables)
    experiment = make_experiment(Path("exp/<i>"))
    add_decoding(experiment, data, {SCRIPT: "我门用", "=1+1": SCRIPT}, search=SCRIPT)
    named = make_experiment(experiment.folder, "<img>")
    write_lines(named.tuning, ["lm_weight\twer", "0\t1"])
    path = (experiment.folder / "report.html").absolute()
    run(ROOT / "steps/write_results.sh", experiment.folder)
    assert not re.search(r"(?<!\\)<", experiment.results.read_text())
    with browser(tmp_path / "profile") as tab:
        tab.open(path)
        assert tab.evaluate("document.querySelectorAll('script, img, i').length") == 0
        text = tab.evaluate("document.body.innerText")
        assert all(part in text for part in (SCRIPT, "=1+1", "=2+2", "<img/src=x>", "exp/<i>", "们 → 门"))
        play = """new Promise((done, fail) => {
            const audio = document.querySelector('audio');
            audio.onended = () => done(audio.currentTime); audio.play().catch(fail); setTimeout(fail, 60000) })"""
        assert tab.evaluate(play) == pytest.approx(1, abs=0.2)
        requested = [event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")]
        assert [url[:5] for url in requested if not url.startswith("data:")] == ["file:"]
        assert not tab.seen("Log.entryAdded")  # where a blocked request would show


def test_a_loss_that_is_not_finite_is_left_out_of_the_curves():
    experiment = decoded("a", TEXTS)
    losses = [3, float("inf"), float("nan"), 1]
    write_lines(experiment.folder / "metrics.jsonl", (json.dumps({"step": n, "loss": x}) for n, x in enumerate(losses)))
    write_results(experiment)
    assert re.findall(r"<title>(\d): ", (experiment.folder / "report.html").read_text()) == ["0", "3"]
