"""What a plain ./run.sh leaves, and how its bundles behave."""

import json
import shlex
import shutil
import tarfile

import editdistance
import numpy as np
import onnx
import pytest
import soundfile
import torch

from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.frames import encoder_frames
from conformer_asr.data.audio import Audio, read_audio
from conformer_asr.data.tables import read_table, write_table
from conformer_asr.decode.torch_model import load_network
from conformer_asr.model.network import EncoderGraph, RescoringGraph
from conformer_asr.runtime.bundle import Bundle
from conformer_asr.runtime.session import open_session
from support import demo_utterances, run


@pytest.fixture
def bundle(demo):
    return demo.exp / "export/onnx"


@pytest.fixture
def toolkit(rknn_python, monkeypatch):
    monkeypatch.setenv("RKNN_PYTHON", rknn_python or pytest.skip("rknn-toolkit2 cannot be installed here"))


def result_rows(exp):
    """The test set's, by decoding."""
    lines = [line for line in (exp / "RESULTS.md").read_text().splitlines() if line.startswith(("| Set", "| test"))]
    header, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return {row[header.index("Decoding")]: dict(zip(header, row, strict=True)) for row in rows}


def long_recording(count):
    utterances = demo_utterances("dev", count)
    samples = np.concatenate([read_audio(str(path)).samples for _, path, _ in utterances])
    return Audio(samples, 16000), " ".join(text for _, _, text in utterances)


def assert_about_as_good_as_precut(hypothesis, reference, count, demo):
    precut = " ".join(list(read_table(demo.exp / "decode_dev_int8/text").values())[:count])
    errors, precut_errors = (editdistance.eval(reference.split(), text.split()) for text in (hypothesis, precut))
    assert errors <= precut_errors + 0.05 * len(reference.split())


def test_every_model_is_scored_and_labelled_synthetic(demo):
    rows = result_rows(demo.exp)
    for name, model in (("default", "PyTorch"), ("float", "ONNX float"), ("int8", "ONNX int8")):
        row, folder = rows[name], demo.exp / f"decode_test_{name}".removesuffix("_default")
        assert (row["Set"], row["Model"]) == ("test (synthetic)", model)
        assert float(row["WER %"]) < 10
        assert row["WER %"] == (folder / "wer").read_text().split()[1]
        assert row["CER %"] == (folder / "cer").read_text().split()[1]
        assert all(float(row[column]) > 0 for column in ("Size MB", "RTF", "Peak MB"))
        assert row["Search"].startswith("CTC beam 10")
    assert ("nolm" in rows) == ("no LM" not in rows["default"]["Search"])
    assert float(rows["int8"]["Size MB"]) < 0.6 * float(rows["float"]["Size MB"])
    assert "ONNX int8" in (demo.exp / "report.html").read_text()
    assert read_table(demo.exp / "decode_test_float/text") == read_table(demo.exp / "decode_test/text")
    assert all("synthetic" in line for line in demo.output.splitlines() if "%WER" in line)


def test_the_stages_leave_their_files(demo):
    for name in ("train_sp/feats.scp", "cmvn.ark", "lang/tokens.txt", "lm/lm.arpa", "test/spk2utt", "dev/feats.scp"):
        assert (demo.data / name).is_file()
    durations = {key: float(value) for key, value in read_table(demo.data / "train_sp/utt2num_frames").items()}
    assert len(durations) == 3 * len(read_table(demo.data / "train/text"))
    assert durations["sp0.9-m1-000"] * 0.9 == pytest.approx(durations["m1-000"], abs=2)
    assert durations["sp1.1-m1-000"] * 1.1 == pytest.approx(durations["m1-000"], abs=2)
    assert not list(demo.folder.parent.rglob("oops"))


def test_the_suggested_next_command_works(demo):
    command = shlex.split(demo.output.splitlines()[-1].removeprefix("Next: "))
    key, hypothesis = next(iter(read_table(demo.exp / "decode_test_int8/text").items()))
    assert key in command[-1]
    assert run(*command, cwd=demo.folder) == f"{command[-1]}\t{hypothesis}\n"


@pytest.mark.parametrize("lengths", [[7], [333], [1001, 250, 11]])
def test_onnx_matches_pytorch_at_lengths_never_traced(demo, bundle, lengths):
    network = load_network(Experiment(demo.exp))
    features = np.random.default_rng(0).normal(12, 3, (len(lengths), max(lengths), 80)).astype(np.float32)
    logits, memory = open_session(bundle / "encoder.onnx", 1).run(
        None, {"features": features, "lengths": np.array(lengths)}
    )
    for row, length in enumerate(lengths):
        expected, _ = EncoderGraph(network)(torch.from_numpy(features[row : row + 1, :length]), torch.tensor([length]))
        np.testing.assert_allclose(logits[row, : encoder_frames(length, 4)], expected[0], atol=2e-3)

    inputs = {
        "tokens": np.random.default_rng(0).integers(2, 50, (len(lengths), 1 + len(lengths))),
        "memory": memory[:1],
    }
    expected = RescoringGraph(network)(*map(torch.from_numpy, inputs.values()))
    np.testing.assert_allclose(open_session(bundle / "decoder.onnx", 1).run(None, inputs)[0], expected, atol=2e-3)


def test_a_loud_neighbour_changes_nothing_in_int8(bundle):
    session = open_session(bundle / "encoder.int8.onnx", 1)
    features = Bundle(bundle).recognizer().fbank.of_audio(long_recording(1)[0])
    outputs = [
        session.run(None, {"features": np.stack([features, other]), "lengths": np.array([len(features)] * 2)})[0][0]
        for other in (features, 5 * features[::-1])
    ]
    np.testing.assert_array_equal(*outputs)


def test_batch_norm_is_folded_and_int8_weights_are_int8(bundle):
    assert "BatchNormalization" not in {node.op_type for node in onnx.load(bundle / "encoder.onnx").graph.node}
    weights = onnx.load(bundle / "encoder.int8.onnx").graph.initializer
    int8 = sum(np.prod(tensor.dims) for tensor in weights if tensor.data_type == onnx.TensorProto.INT8)
    assert int8 > 0.9 * sum(np.prod(tensor.dims) for tensor in weights)


def test_a_long_recording_is_transcribed_whole(demo, bundle):
    audio, text = long_recording(40)
    recognizer = Bundle(bundle).recognizer()
    features = recognizer.fbank.of_audio(audio)
    assert len(features) > 10 * recognizer.max_frames
    assert sum(len(piece.log_probs) for piece in recognizer.pieces(features)) == encoder_frames(len(features), 4)
    assert_about_as_good_as_precut(recognizer.transcribe(audio), text, 40, demo)


def test_transcribe_gives_a_line_for_tiny_and_silent_files_and_carries_on_past_a_bad_one(bundle, tmp_path):
    speech = long_recording(1)[0].samples
    files = {
        "none.wav": speech[:0],
        "20ms.wav": speech[:320],
        "silence.wav": np.zeros(200_000),
        "150ms.wav": speech[:2400],
    }
    for name, samples in files.items():
        soundfile.write(tmp_path / name, samples, 16000)
    lines = run("conformer-asr", "transcribe", bundle, "absent.wav", *files, cwd=tmp_path, status=1).splitlines()
    assert lines[:4] == ["Error: absent.wav: No such file or directory", "none.wav\t", "20ms.wav\t", "silence.wav\t"]
    assert lines[4].startswith("150ms.wav\t")


def test_the_bundles_lm_steers_the_search(bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "bundle")
    manifest = json.loads((copy / "manifest.json").read_text())
    scores = []
    for weight in (0, 1):
        manifest["search"] |= {"lm_weight": weight, "length_bonus": 0}
        (copy / "manifest.json").write_text(json.dumps(manifest))
        recognizer = Bundle(copy).recognizer()
        piece = next(recognizer.pieces(recognizer.fbank.of_audio(long_recording(1)[0])))
        scores.append(recognizer.searcher.ctc_beam(piece, recognizer.search)[0].fusion_score)
    assert scores[0] == 0
    assert scores[1] < -1


def test_a_damaged_or_newer_bundle_is_refused(bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "bundle")
    (copy / "lm.arpa").write_text("")
    with pytest.raises(UserError, match=r"missing or changed.*\n  lm.arpa"):
        Bundle(copy)
    (copy / "manifest.json").write_text('{"format_version": 3}')
    with pytest.raises(UserError, match="format version 3"):
        Bundle(copy)


def test_the_number_of_jobs_changes_no_text(demo, bundle, tmp_path):
    write_table(tmp_path / "wav.scp", {key: path for key, path, _ in demo_utterances("test", 3)})
    run(demo.folder / "steps/decode.sh", "--nj", 4, bundle, tmp_path, tmp_path / "out")
    expected = list(read_table(demo.exp / "decode_test_int8/text").items())[:3]
    assert list(read_table(tmp_path / "out/text").items()) == expected


def test_the_board_package_is_whole_and_scores_like_the_rest(demo, toolkit, tmp_path):
    rows = result_rows(demo.exp)
    assert abs(float(rows["rk3588"]["WER %"]) - float(rows["default"]["WER %"])) < 1.5
    with tarfile.open(demo.exp / "export/rk3588.tar.gz") as tar:
        assert tar.extractfile("rk3588/encoder.rknn").read(4) == b"RKNN"
    run("tar", "-xzf", demo.exp / "export/rk3588.tar.gz", cwd=tmp_path)
    manifest = Bundle(tmp_path / "rk3588").manifest
    decoder = ["decoder.int8.onnx", "decoder_memory.int8.onnx", "decoder_step.int8.onnx"]
    assert set(manifest.checksums) == {"encoder.rknn", *decoder, "tokens.txt", "lm.arpa"}
    assert manifest.rknn.min_librknnrt_version == manifest.rknn.toolkit_version


def test_an_fp16_package_handles_audio_longer_than_its_window(demo, bundle, toolkit, tmp_path):
    exp = shutil.copytree(demo.exp, tmp_path / "exp")
    audio, text = long_recording(40)
    soundfile.write(tmp_path / "long.wav", *audio)
    write_table(tmp_path / "long/wav.scp", {"long": tmp_path / "long.wav"})
    (tmp_path / "export.yaml").write_text("rknn: {precision: fp16, window_seconds: 2.5}")
    options = ["--config", tmp_path / "export.yaml", "--target", "rk3568"]
    run(demo.folder / "steps/export_rknn.sh", *options, exp, demo.data / "train", tmp_path / "long")
    package = Bundle(exp / "export/rk3568")
    assert (package.precision, package.manifest.max_frames) == ("fp16", 250)
    assert_about_as_good_as_precut(read_table(exp / "decode_long_rk3568/text")["long"], text, 40, demo)
