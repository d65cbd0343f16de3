import shlex

import av
import numpy as np
import pytest
import soundfile

from conformer_asr.base.errors import UserError
from conformer_asr.data.audio import Audio, read_audio
from conformer_asr.data.signals import Clip, load_groups
from conformer_asr.data.wav_scp import WavEntry
from support import AWKWARD_NAME, write_noise


def tone(rate, seconds=2):
    return 0.4 * np.sin(2 * np.pi * 440 * np.arange(seconds * rate) / rate)


def assert_is_the_tone(samples, hertz=440, seconds=2):
    assert samples.dtype == np.float32
    assert len(samples) / 16000 == pytest.approx(seconds, abs=0.06)
    assert np.abs(np.fft.rfft(samples, 16000)).argmax() == pytest.approx(hertz, abs=1)
    assert samples.std() == pytest.approx(0.4 / np.sqrt(2), rel=0.1)


@pytest.mark.parametrize(
    ("container", "subtype", "rate"),
    [
        *(("WAV", subtype, 44100) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT")),
        ("WAV", "ULAW", 8000),
        ("FLAC", "PCM_16", 16000),
        ("OGG", "VORBIS", 22050),
        ("OGG", "OPUS", 48000),
        ("MP3", "MPEG_LAYER_III", 44100),
        ("NIST", "PCM_16", 16000),
    ],
)
def test_formats_are_mixed_to_mono_and_resampled(tmp_path, container, subtype, rate):
    path = str(tmp_path / "audio")
    soundfile.write(path, np.stack([1.5 * tone(rate), 0.5 * tone(rate)], 1), rate, subtype, format=container)
    assert_is_the_tone(read_audio(path).resampled(16000))


def test_m4a(tmp_path):
    with av.open(str(tmp_path / "a.m4a"), "w") as container:
        stream = container.add_stream("aac", rate=44100, layout="mono")
        frame = av.AudioFrame.from_ndarray(tone(44100)[None].astype(np.float32), format="fltp", layout="mono")
        frame.rate = 44100
        container.mux([*stream.encode(frame), *stream.encode(None)])
    assert_is_the_tone(read_audio(str(tmp_path / "a.m4a")).resampled(16000))


def test_an_mp3_of_variable_rate_with_no_length_header_is_read_whole(tmp_path):
    loud_then_silent = np.pad(np.random.default_rng(0).normal(0, 0.2, 44100), (0, 9 * 44100))
    path = tmp_path / "a.mp3"
    soundfile.write(path, loud_then_silent, 44100, bitrate_mode="VARIABLE", compression_level=0.1)
    path.write_bytes(path.read_bytes().replace(b"Xing", bytes(4), 1))
    assert read_audio(str(path)).seconds == pytest.approx(10, abs=0.1)


def test_speed_changes_pitch_and_length_together():
    assert_is_the_tone(Audio(tone(16000).astype(np.float32), 16000).resampled(16000, 1.1), 484, 2 / 1.1)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3", "a.nist", "a.rf64", "a.aiff"])
def test_a_truncated_file_is_named(tmp_path, name):
    path = write_noise(tmp_path / name, seconds=5)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UserError, match=f"{name}: .*truncated"):
        read_audio(str(path))


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), (b"", "empty"), (b"text" * 99, "not readable")])
def test_a_file_without_audio_is_named(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(UserError, match=f"a.wav: .*{cause}"):
        read_audio(str(tmp_path / "a.wav"))


@pytest.mark.parametrize("piped", [True, False])
@pytest.mark.parametrize("length", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_header_without_a_length_is_read_to_the_end(tmp_path, length, piped):
    path = write_noise(tmp_path / "a.wav")
    content = bytearray(path.read_bytes())
    content[4:8] = content[40:44] = length.to_bytes(4, "little")
    path.write_bytes(content)
    entry = WavEntry.parse(f"cat {shlex.quote(str(path))} |" if piped else str(path))
    assert len(entry.read().audio.samples) == 16000


def test_a_failing_pipe_reports_its_id_and_its_stderr():
    with pytest.raises(UserError, match=r"utterance u7: .*status 3: broken"):
        list(load_groups([[("u7", Clip(WavEntry.parse("(echo broken >&2; exit 3) | cat |")))]]))


@pytest.mark.parametrize("source", ["a.wav", f"/x/{AWKWARD_NAME}/a|b.wav", "flac -cd 'a b.flac' |"])
@pytest.mark.parametrize("speed", [0.9, 1.0])
@pytest.mark.parametrize("channel", [None, 0, 1, "mix"])
def test_wav_entries_round_trip(source, speed, channel):
    assert WavEntry.parse(str(WavEntry(source, speed, channel))) == (source, speed, channel)


def test_a_perturbed_entry_is_a_pipe_that_really_runs(tmp_path):
    path = write_noise(tmp_path / AWKWARD_NAME / "a.wav")
    through_shell = WavEntry(str(WavEntry(str(path), 0.9))).read().audio.samples
    assert np.abs(through_shell - read_audio(str(path)).resampled(16000, 0.9)).max() < 1e-4


def test_a_channel_entry_is_a_pipe_that_really_runs(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.stack([0 * tone(16000), tone(16000)], 1), 16000)
    assert_is_the_tone(WavEntry(str(WavEntry(str(tmp_path / "a.wav"), channel=1))).read().audio.samples)


def test_a_recording_past_the_limit_is_refused_from_its_header(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(25 * 3600), 1)
    with pytest.raises(UserError, match="limit of 24 hours"):
        read_audio(str(tmp_path / "a.wav"))


def test_an_endless_pipe_is_refused(monkeypatch):
    monkeypatch.setattr("conformer_asr.data.wav_scp.MAX_PIPE_BYTES", 1 << 22)
    with pytest.raises(UserError, match="more than the limit"):
        WavEntry("yes | cat |").read()
