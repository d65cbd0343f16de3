import os
from types import SimpleNamespace

import kaldiio
import numpy as np
import pytest
import soundfile
import yaml

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.data.audio import read_audio
from conformer_asr.data.tables import read_table, write_table
from conformer_asr.features.archive import begin_extraction
from conformer_asr.features.disk import estimated_bytes
from conformer_asr.features.fbank import Fbank
from conformer_asr.features.pauses import first_pause
from conformer_asr.features.store import FeatureStore
from support import ROOT, demo_utterances, reference_program, run, write_noise

MAKE_FBANK = ROOT / "steps/make_fbank.sh"


def speech_dir(folder, rate=16000):
    folder.mkdir()
    wavs = {}
    for key, path, _ in demo_utterances("dev", 5):
        wavs[key] = folder / f"{key}.wav"
        soundfile.write(wavs[key], 0.8 * read_audio(str(path)).resampled(rate) + 0.01, rate)  # with a DC offset
    write_table(folder / "wav.scp", wavs)
    return folder


def features_of(folder):
    return dict(kaldiio.load_scp(str(folder / "feats.scp")))


@pytest.mark.parametrize(
    ("settings", "program", "options"),
    [
        ({}, "fbank", "--num-mel-bins=80"),
        ({"sample_rate": 8000, "num_bins": 40}, "fbank", "--num-mel-bins=40 --sample-frequency=8000"),
        (
            {"num_bins": 23, "deltas": 1, "frame_length_ms": 32, "frame_shift_ms": 8},
            "fbank",
            "--frame-length=32 --frame-shift=8",
        ),
        ({"type": "mfcc", "num_bins": 23, "deltas": 2}, "mfcc", ""),
        (
            {"type": "mfcc", "num_bins": 40, "num_ceps": 40, "use_energy": False, "low_freq": 40, "high_freq": -400},
            "mfcc",
            "--num-mel-bins=40 --num-ceps=40 --use-energy=false --low-freq=40 --high-freq=-400",
        ),
    ],
)
def test_kaldi_reads_the_output_and_computes_the_same(tmp_path, settings, program, options):
    config = FbankConfig(**settings)
    data = speech_dir(tmp_path / "data", config.sample_rate)
    (tmp_path / "fbank.yaml").write_text(yaml.safe_dump(settings))
    run(MAKE_FBANK, "--nj", 1, "--fbank-config", tmp_path / "fbank.yaml", data)

    compute = reference_program(f"compute-{program}-feats")
    run(compute, "--dither=0", *options.split(), "scp:wav.scp", "ark:static.ark", cwd=data)
    run(reference_program("add-deltas"), f"--delta-order={config.deltas}", "ark:static.ark", "ark:kaldi.ark", cwd=data)
    run(reference_program("copy-feats"), "scp:feats.scp", "ark:copied.ark", cwd=data)
    theirs, ours = (dict(kaldiio.load_ark(str(data / name))) for name in ("kaldi.ark", "copied.ark"))
    assert list(ours) == list(theirs) == list(read_table(data / "wav.scp"))
    assert max(np.abs(ours[key] - theirs[key]).mean(axis=0).max() for key in ours) < (
        5e-3 if program == "mfcc" else 1e-3
    )

    run(reference_program("apply-cmvn"), "--norm-vars", "cmvn.ark", "scp:feats.scp", "ark:normal.ark", cwd=data)
    normal = np.concatenate([matrix for _, matrix in kaldiio.load_ark(str(data / "normal.ark"))])
    assert np.abs(normal.mean(0)).max() < 1e-3
    assert np.abs(normal.std(0) - 1).max() < 1e-3


def test_the_number_of_jobs_changes_nothing(tmp_path):
    data = speech_dir(tmp_path / "data")
    run(MAKE_FBANK, "--nj", 1, data)
    single = features_of(data)
    run(MAKE_FBANK, "--nj", 7, "--force", "true", data)
    assert len(list(data.glob("feats/*/*.ark"))) == 7 + 1
    assert all(np.array_equal(matrix, single.pop(key)) for key, matrix in features_of(data).items())
    assert not single


def test_features_follow_the_audio(tmp_path):
    audio = write_noise(tmp_path / "a.wav", 1)
    write_table(tmp_path / "wav.scp", {"a": audio})
    (tmp_path / "feats.scp").write_text("the user's own")
    run(MAKE_FBANK, tmp_path)
    assert (tmp_path / "feats.scp.backup1").read_text() == "the user's own"
    assert "up to date" in run(MAKE_FBANK, tmp_path)
    write_noise(audio, 2)
    run(MAKE_FBANK, tmp_path)
    assert len(features_of(tmp_path)["a"]) == 198

    os.remove(audio)
    assert "utterance a: " in run(MAKE_FBANK, tmp_path, status=1)


def test_kaldi_reads_an_utterance_too_short_for_a_frame(tmp_path):
    write_table(
        tmp_path / "wav.scp", {"a": write_noise(tmp_path / "a.wav", 0.01), "b": write_noise(tmp_path / "b.wav")}
    )
    run(MAKE_FBANK, tmp_path)
    run(reference_program("feat-to-len"), "scp:feats.scp", "ark,t:lengths", cwd=tmp_path)
    assert read_table(tmp_path / "lengths") == read_table(tmp_path / "utt2num_frames") == {"a": "0", "b": "98"}


@pytest.mark.parametrize(("samples", "frames"), [(0, 0), (399, 0), (400, 1), (2400, 13)])
@pytest.mark.parametrize("config", [FbankConfig(), FbankConfig(type="mfcc", deltas=2)])
def test_silence_gives_finite_features(samples, frames, config):
    fbank = Fbank(config)
    features = fbank(np.zeros(samples, np.float32))
    assert features.shape == (frames, config.dim)
    assert np.isfinite(features).all()
    assert fbank.is_silence(features)
    assert not fbank.is_silence(fbank(np.tile(np.float32([1e-4, -1e-4]), 400)))


def test_a_cut_falls_in_the_first_real_pause():
    features = np.random.default_rng(0).normal(15, 0.2, 600)
    for start, end in ((0, 40), (120, 130), (200, 260), (400, 500)):  # too early, too short, right, later
        features[start:end] -= 10
    assert first_pause(features, 100) == (pytest.approx(230, abs=3), True)
    assert 50 <= first_pause(np.zeros(200), 100)[0] <= 200


def test_compressed_arks_are_kaldis_and_the_disk_estimate_is_near(tmp_path):
    data = speech_dir(tmp_path / "data")
    matrices, sizes = {}, {}
    for compress in (False, True):
        (tmp_path / "fbank.yaml").write_text(f"compress: {compress}")
        run(MAKE_FBANK, "--nj", 1, "--fbank-config", tmp_path / "fbank.yaml", data)
        run(reference_program("copy-feats"), "scp:feats.scp", "ark:copied.ark", cwd=data)
        matrices[compress] = np.concatenate([matrix for _, matrix in kaldiio.load_ark(str(data / "copied.ark"))])
        store = FeatureStore(data, FbankConfig(compress=compress))
        sizes[compress] = (store.folder / "raw_fbank.1.ark").stat().st_size
        assert estimated_bytes(store) == pytest.approx(sizes[compress], rel=0.3)
    assert sizes[True] < 0.3 * sizes[False]
    assert np.abs(matrices[True] - matrices[False]).mean() < 0.05


def test_features_that_will_not_fit_are_refused_before_any_is_computed(tmp_path, monkeypatch):
    write_table(tmp_path / "wav.scp", {"a": "absent.wav"})
    write_table(tmp_path / "utt2dur", {"a": 3600})
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=50e6))
    with pytest.raises(UserError, match=r"need about 115 MB, and only 50 MB is free.*compress: true"):
        begin_extraction(FeatureStore(tmp_path, FbankConfig()))
    begin_extraction(FeatureStore(tmp_path, FbankConfig(compress=True)))


def test_segments_equal_kaldis_and_their_recording_is_decoded_once(tmp_path):
    write_noise(tmp_path / "long.wav", 6)
    write_table(tmp_path / "wav.scp", {"r": "(echo >>reads; cat long.wav) |"})
    write_table(tmp_path / "segments", {"a": "r 0.5 1.75", "b": "r 1.5 3", "c": "r 4 6.4", "d": "r 5 -1"})
    run(MAKE_FBANK, "--nj", 1, ".", cwd=tmp_path)
    (tmp_path / "reads").unlink()
    write_table(tmp_path / "utt2dur", dict.fromkeys("abcd", 1))  # so that the disk check reads no audio
    run(MAKE_FBANK, "--nj", 3, "--force", "true", ".", cwd=tmp_path)
    assert (tmp_path / "reads").read_text() == "\n"
    run(reference_program("extract-segments"), "scp:wav.scp", "segments", "ark:cut.ark", cwd=tmp_path)
    options = ["--dither=0", "--num-mel-bins=80", "ark:cut.ark", "ark:kaldi.ark"]
    run(reference_program("compute-fbank-feats"), *options, cwd=tmp_path)
    ours, theirs = features_of(tmp_path), dict(kaldiio.load_ark(str(tmp_path / "kaldi.ark")))
    assert ours.keys() == theirs.keys()
    for key in theirs:
        np.testing.assert_allclose(ours[key], theirs[key], atol=5e-3)
