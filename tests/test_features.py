import os

import kaldiio
import numpy as np
import pytest
import soundfile

from conformer_asr.base.config import FbankConfig
from conformer_asr.data.audio import read_audio
from conformer_asr.data.tables import read_table, write_table
from conformer_asr.features.fbank import Fbank, is_silence
from conformer_asr.features.pauses import first_pause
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


@pytest.mark.parametrize(("rate", "bins"), [(16000, 80), (8000, 40)])
def test_kaldi_reads_the_output_and_computes_the_same(tmp_path, rate, bins):
    data = speech_dir(tmp_path / "data", rate)
    (tmp_path / "fbank.yaml").write_text(f"sample_rate: {rate}\nnum_bins: {bins}\n")
    run(MAKE_FBANK, "--fbank-config", tmp_path / "fbank.yaml", data)

    options = ["--dither=0", f"--num-mel-bins={bins}", f"--sample-frequency={rate}"]
    run(reference_program("compute-fbank-feats"), *options, "scp:wav.scp", "ark:kaldi.ark", cwd=data)
    run(reference_program("copy-feats"), "scp:feats.scp", "ark:copied.ark", cwd=data)
    theirs, ours = (dict(kaldiio.load_ark(str(data / name))) for name in ("kaldi.ark", "copied.ark"))
    assert list(ours) == list(theirs) == list(read_table(data / "wav.scp"))
    assert max(np.abs(ours[key] - theirs[key]).mean() for key in ours) < 1e-4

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
def test_silence_gives_finite_features(samples, frames):
    features = Fbank(FbankConfig())(np.zeros(samples, np.float32))
    assert features.shape == (frames, 80)
    assert np.isfinite(features).all()
    assert is_silence(features)


def test_a_cut_falls_in_the_first_real_pause():
    features = np.random.default_rng(0).normal(15, 1, (600, 80))
    for start, end in ((0, 40), (120, 130), (200, 260), (400, 500)):  # too early, too short, right, later
        features[start:end] -= 10
    assert first_pause(features, 100) == pytest.approx(230, abs=3)
    assert 50 <= first_pause(np.zeros((200, 80)), 100) <= 200
