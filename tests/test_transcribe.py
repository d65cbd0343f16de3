"""`conformer-asr transcribe` and its Python twin, on a stored toy bundle."""

import json
import os
import pty
import shutil
import subprocess
import sys
import termios
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile

from conformer_asr import Transcriber, UserError
from conformer_asr.base.config import SearchConfig
from conformer_asr.base.experiment import Tuned
from conformer_asr.cli.user_commands import transcribe
from conformer_asr.data.audio import read_audio
from conformer_asr.data.tables import write_table
from conformer_asr.runtime.formats import FORMATS
from conformer_asr.runtime.recognizer import Recognizer
from conformer_asr.runtime.transcriber import overridden
from support import AWKWARD_NAME, ROOT, demo_utterances, run

BUNDLE = ROOT / "tests/stored/0.1.0/bundle"
SPEECH = [np.resize(read_audio(str(path)).samples, 24000) for _, path, _ in demo_utterances("dev", 2)]


@pytest.fixture(scope="module")
def transcriber():
    return Transcriber(BUNDLE, threads=1)


@pytest.fixture(scope="module")
def said(transcriber):
    texts = [transcriber.transcribe(samples, 16000).text for samples in SPEECH]
    assert all(texts) and texts[0] != texts[1]
    return texts


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, samples in {"in/a": SPEECH[0], "in/sub/a": SPEECH[1], "call": np.stack(SPEECH, axis=1)}.items():
        Path(name).parent.mkdir(exist_ok=True)
        soundfile.write(f"{name}.wav", samples, 16000, "FLOAT")


@pytest.fixture
def command(capsys):
    def call(*audio, status=0, **options):
        assert transcribe(BUNDLE, list(audio), threads=1, **options) == status
        printed = capsys.readouterr()
        return printed.out.splitlines() + printed.err.splitlines()

    return call


def test_python_takes_a_path_or_samples_from_several_threads(transcriber, said):
    both = np.stack(SPEECH, axis=1)
    assert transcriber.transcribe(Path("in/a.wav")).text == said[0]
    assert transcriber.transcribe(both.astype(float), 16000, channel=1).text == said[1]
    integers = (SPEECH[0] * 32768).astype(np.int16)
    assert transcriber.transcribe(integers, 16000) == transcriber.transcribe(integers / 32768, 16000)
    fused = Transcriber(BUNDLE, lm_weight=0.1, beam=4)
    with ThreadPoolExecutor(4) as pool:
        transcripts = list(pool.map(lambda samples: fused.transcribe(samples, 16000, nbest=3, words=True), SPEECH * 6))
    assert transcripts == [fused.transcribe(samples, 16000, nbest=3, words=True) for samples in SPEECH] * 6
    assert [word.text for word in transcripts[0].words] == transcripts[0].text.split()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((SPEECH[0],), "need their rate"),
        (("in/a.wav", 8000), "its own rate"),
        ((np.stack(SPEECH), 16000), r"\(frames, channels\)"),
        ((SPEECH[0] * 32768, 16000), "divide them"),
        (([1, 2, 3], 16000), "int64"),
        ((SPEECH[0] * np.nan, 16000), "NaN"),
    ],
)
def test_samples_that_would_be_misread_are_refused(transcriber, arguments, cause):
    with pytest.raises(UserError, match=cause):
        transcriber.transcribe(*arguments)


def test_importing_the_package_loads_nothing_heavy():
    run(sys.executable, "-c", "import sys, conformer_asr; assert not {'numpy', 'pydantic'} & set(sys.modules)")


def test_workers_keep_the_order_and_carry_on_past_a_bad_file(said):
    Path("bad.wav").write_text("text" * 99)
    lines = run("conformer-asr", "transcribe", "--threads", 2, BUNDLE, "bad.wav", *["in"] * 70, status=1).splitlines()
    assert lines[0].startswith("Error: bad.wav: not readable")
    assert lines[1:] == [f"in/a.wav\t{said[0]}", f"in/sub/a.wav\t{said[1]}"] * 70


def test_progress_goes_to_a_terminal(said):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    output = subprocess.check_output(["conformer-asr", "transcribe", BUNDLE, "in/a.wav"], stderr=theirs, text=True)
    assert output == f"in/a.wav\t{said[0]}\n"
    assert b"%|" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


def test_only_a_wav_scp_entry_is_run(command, said):
    names = ["touch oops |", f"{AWKWARD_NAME}.wav"]
    for name in names:
        shutil.copy("in/a.wav", name)
    write_table(Path("some.SCP"), {"x": "cat in/sub/a.wav |", "y": "exit 3 |", "z": names[1]})
    lines = command(*names, "some.SCP", "absent.scp", status=1)
    assert lines[:4] == [f"{names[0]}\t{said[0]}", f"{names[1]}\t{said[0]}", f"x\t{said[1]}", f"z\t{said[0]}"]
    assert lines[4:] == [
        "Error: absent.scp: No such file or directory",
        "Error: utterance y: 'exit 3 |' exited with status 3: ",
    ]
    assert not Path("oops").exists()


def test_channels(command, said):
    assert command("call.wav", channel="1") == [f"call.wav\t{said[1]}"]
    assert command("call.wav", channel="mix") == command("call.wav")
    each = [f"call.wav-A\t{said[0]}", f"call.wav-B\t{said[1]}", f"in/a.wav\t{said[0]}"]
    assert command("call.wav", "in/a.wav", channel="each") == each
    places = [line.split()[:2] for line in command("in/a.wav", "call.wav", channel="each", format="ctm")]
    assert places == [["call", "A"], ["call", "B"], ["in/a", "A"]]
    assert "there is no channel 2" in command("call.wav", channel="2", status=1)[0]


def test_segments_are_in_recording_time_and_those_of_a_call_need_a_channel(command, said):
    soundfile.write("long.wav", np.concatenate(SPEECH), 16000, "FLOAT")
    write_table(Path("wav.scp"), {"../r": "long.wav", "c": "call.wav", "unused": "call.wav"})
    write_table(Path("segments"), {"a": "../r 1.5 -1", "b": "../r 0 1.5", "c": "c 0 1"})
    left_out, error = command("wav.scp", format="json", out_dir=Path("out"), status=1)
    assert "such as unused" in left_out
    assert "its channels differ" in error
    (path,) = Path("out").iterdir()
    first, second = json.loads(path.read_text())["utterances"]
    assert [(one["id"], one["end"], one["text"]) for one in (first, second)] == [("b", 1.5, said[0]), ("a", 3, said[1])]
    assert 1.5 <= second["words"][0]["start"] < second["words"][-1]["end"] <= 3


def test_an_output_folder_mirrors_the_inputs_and_replaces_nothing_unasked(command, said):
    Path("in/sub/a.srt").write_text("mine")
    with pytest.raises(UserError, match=r"(?s)--overwrite true.*sub/a\.srt"):
        command("in", format="srt", out_dir=Path("in"))
    assert (Path("in/sub/a.srt").read_text(), Path("in/a.srt").exists()) == ("mine", False)
    assert command("in", format="srt", out_dir=Path("in"), overwrite=True) == []
    assert [Path(name).read_text().splitlines()[2] for name in ("in/a.srt", "in/sub/a.srt")] == said
    shutil.copy("in/a.wav", "in/a.flac")
    for options in ({"out_dir": Path("out")}, {"format": "ctm"}):
        with pytest.raises(UserError, match=r"in/a\.flac and in/a\.wav"):
            command("in", **options)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("samples", [SPEECH[0][:0], SPEECH[0][:320], SPEECH[0][:2400], np.zeros(200_000)], ids=len)
def test_tiny_and_silent_audio_in_every_format(command, name, samples):
    soundfile.write("x.wav", samples, 16000)
    lines = command("x.wav", format=name)
    if name == "json":
        (utterance,) = json.loads(lines[0])["utterances"]
        assert [word["text"] for word in utterance["words"]] == utterance["text"].split()
        assert all(0 <= word["start"] < word["end"] <= 0.15 for word in utterance["words"])
        assert len(samples) == 2400 or not utterance["text"]
    elif len(samples) != 2400:
        assert lines == {"text": ["x.wav\t"], "nbest": ["x.wav\t1\t0.000\t"], "vtt": ["WEBVTT", ""]}.get(name, [])
    elif name in ("text", "nbest"):
        assert lines[0].startswith("x.wav\t")


def test_an_lm_or_hotwords_take_effect_though_their_tuned_weight_is_zero(command, said):
    plain = command("in/a.wav", format="nbest", nbest=3, beam=5)
    assert [line.split("\t")[1] for line in plain] == ["1", "2", "3"]
    assert command("in/a.wav", format="nbest", nbest=3, beam=5, lm=BUNDLE / "lm.arpa") != plain
    assert command("in/a.wav", format="nbest", nbest=3, beam=5, lm=BUNDLE / "lm.arpa", lm_weight=0.0) == plain
    Path("hot.txt").write_text("the\n")
    assert "THE" not in said[0]
    assert "THE" in command("in/a.wav", hotwords=Path("hot.txt"), beam=10)[0]


def test_overrides_keep_tuned_weights_and_leave_a_greedy_search():
    tuned = Tuned(SearchConfig(lm_weight=0.7), Path("old"))
    assert overridden(tuned, {"lm": Path("new")}, {}) == Tuned(tuned.search, Path("new"))
    assert overridden(tuned, {}, {"method": "joint"}).search.attention_weight > 0
    greedy = Tuned(SearchConfig(method="greedy"))
    assert overridden(greedy, {}, {}) == greedy
    assert overridden(greedy, {"hotwords": Path("new")}, {}).search.method == "ctc"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"format": "doc"}, "--format doc is unknown"),
        ({"format": "vtt"}, "--out-dir"),
        ({"nbest": 3}, "--format nbest"),
        ({"channel": "left"}, "--channel left"),
        ({"method": "fast"}, "method"),
        ({"beam": 0}, "beam"),
        ({"method": "greedy", "lm": BUNDLE / "lm.arpa"}, "Greedy search has no"),
        ({"hotword_weight": 2.0}, "--hotwords"),
        ({"lm": Path("absent.arpa")}, "absent.arpa"),
    ],
)
def test_options_that_cannot_work_are_refused(command, options, cause):
    with pytest.raises((UserError, FileNotFoundError), match=cause):
        command("in", **options)


def test_times_need_a_ctc_head(command, monkeypatch):
    monkeypatch.setattr(Recognizer, "has_times", False)
    with pytest.raises(UserError, match="no CTC head"):
        command("in", format="ctm", precision="float")


def test_what_a_folder_holds_beside_audio_and_transcripts_is_counted(command, said):
    for name in ("b.aiff", "c.MP4", "d.mp4", "a.txt", "a.srt"):
        Path("in/sub", name).touch()
    text, remark = command("in/sub")
    assert text == f"in/sub/a.wav\t{said[1]}"
    assert remark.startswith("Left out: 3 files of in/sub, by their suffix (.aiff, .mp4), such as in/sub/b.aiff.")


def test_outputs_mirror_a_folder_whose_audio_is_all_in_one_subfolder(command):
    Path("in/a.wav").unlink()
    command("in", format="srt", out_dir=Path("in"))
    assert list(Path("in").rglob("*.srt")) == [Path("in/sub/a.srt")]


@pytest.mark.parametrize(("method", "weight"), [("joint", 0.3), ("ctc", 0), ("attention", 1)])
def test_ctc_gets_a_say_when_a_bundle_leaves_attention_search(method, weight):
    tuned = Tuned(SearchConfig(method="attention", attention_weight=1))
    assert overridden(tuned, {}, {"method": method}).search.attention_weight == weight
