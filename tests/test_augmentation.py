"""Features on the fly, joining, noise and reverberation, without a model."""

import os
import tracemalloc
from contextlib import ExitStack
from itertools import pairwise

import numpy as np
import pytest
import soundfile

from conformer_asr.base.augment_config import AugmentConfig
from conformer_asr.base.config import FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.outputs import write_json
from conformer_asr.base.ragged import Ragged
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.data.audio import read_audio
from conformer_asr.data.tables import read_table, write_table
from conformer_asr.features import sounds
from conformer_asr.features.archive import begin_extraction, extract_share, finish_extraction
from conformer_asr.features.audio_index import AudioIndex
from conformer_asr.features.corruption import Corruption
from conformer_asr.features.experiment_sounds import sounds_setup
from conformer_asr.features.index import FeatureIndex
from conformer_asr.features.sounds import SoundFolder
from conformer_asr.features.store import FeatureStore
from conformer_asr.tools.add_noise import add_noise
from conformer_asr.tools.perturb import three_way
from conformer_asr.train.batch_plan import plan_batches
from conformer_asr.train.examples import Examples, at_original_speed, split_usable
from conformer_asr.train.joining import epoch_examples, longest_input
from support import AWKWARD_NAME, ROOT, run, write_noise

RATE = 16000
FBANK = FbankConfig()
CLEAN = Corruption(AugmentConfig(), {})


@pytest.fixture
def files():
    with ExitStack() as stack:
        yield stack


def hiss(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, shape).astype(np.float32)


def write(path, samples, rate=RATE, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, subtype, format={".sph": "NIST", ".opus": "OGG"}.get(path.suffix))
    return path


def data_dir(folder, wavs, segments=None):
    write_table(folder / "wav.scp", wavs)
    write_table(folder / "utt2spk", {key: key for key in segments or wavs})
    write_table(folder / "text", dict.fromkeys(segments or wavs, "A"))
    if segments:
        write_table(folder / "segments", segments)
    return folder


def extracted(data, arks, jobs=2):
    store = FeatureStore(data, FBANK, arks=arks)
    begin_extraction(store)
    for job in range(1, jobs + 1):
        extract_share(store, job, jobs)
    finish_extraction(store, jobs)
    return store


def corruption(noise=None, rooms=None, **settings):
    folders = {key: SoundFolder(folder, key) for key, folder in (("noise_dir", noise), ("rir_dir", rooms)) if folder}
    return Corruption(AugmentConfig(**{"noise_probability": 1, "rir_probability": 1, **settings}), folders)


def snr_of(clean, noisy):
    return 10 * np.log10(np.square(clean).sum() / np.square(noisy - clean).sum())


def examples_of(index, tokens):
    targets = Ragged.from_bytes((bytes(row) for row in tokens), np.uint8)
    pinyin = Ragged(targets.values.astype(np.uint16) + 300, targets.starts, targets.ends)
    return Examples(index, np.arange(len(index)), targets, pinyin)


@pytest.mark.parametrize("segmented", [False, True])
def test_features_on_the_fly_equal_those_of_arks(tmp_path, files, segmented):
    folder = tmp_path / AWKWARD_NAME
    mono, stereo = hiss(32000), hiss(32000, 2)
    unsized = bytearray(write(tmp_path / "piped.wav", mono).read_bytes())
    unsized[40:44] = bytes(4)
    (tmp_path / "unsized.wav").write_bytes(unsized)
    wavs = {
        "flac": write(folder / "a.flac", mono, subtype="PCM_24"),
        "float": write(folder / "b.wav", hiss(88200), 44100, "FLOAT"),
        "mixed": f"conformer-asr wav --channel mix {write(tmp_path / 'c.wav', stereo)} |",
        "mp3": write(folder / "d.mp3", mono),
        "opus": write(folder / "e.opus", mono, subtype="OPUS"),
        "pipe": f"cat {tmp_path}/piped.wav |",
        "right": f"conformer-asr wav --channel 1 {tmp_path}/c.wav |",
        "sphere": write(folder / "f.sph", mono, 8000, "ULAW"),
        "unsized": tmp_path / "unsized.wav",
    }
    times = ["0 0.01", "0.3337 1.01", "1.2 -1", "1.5 2.3"]
    segments = {f"{key}-{number}": f"{key} {span}" for key in wavs for number, span in enumerate(times)}
    three_way(data_dir(folder / "data", wavs, segments if segmented else None), folder / "sp")
    with_arks, without = extracted(folder / "sp", True), extracted(folder / "sp", False)
    stored, computed = FeatureIndex(with_arks, files), AudioIndex(without, files, CLEAN)
    assert list(stored) == list(computed)
    for row in range(len(stored)):
        assert np.array_equal(stored.read(row).ravel(), computed.read(row).ravel()), stored.key(row)
    assert [path.name for path in without.folder.glob("*.ark")] == ["cmvn.ark"]
    assert (without.folder / "cmvn.ark").read_bytes() == (
        FeatureStore(folder / "sp", FBANK).folder / "cmvn.ark"
    ).read_bytes()
    assert not (folder / "sp/feats.scp").exists()  # it would go stale unseen
    assert without.audio_content_digest() == with_arks.audio_content_digest()


def test_a_segment_is_read_without_its_recording(tmp_path, files):
    data = data_dir(tmp_path / "data", {"r": write_noise(tmp_path / "r.flac", 200)}, {"u": "r 190 191"})
    index = AudioIndex(extracted(data, False), files, CLEAN)
    tracemalloc.start()
    assert len(index.read(0)) == 98
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 200 * RATE * 4 / 8


def test_what_cannot_be_computed_on_the_fly_is_refused(tmp_path):
    long = write_noise(tmp_path / "r.wav", 61, 8000)
    with pytest.raises(UserError, match=r"utterance u: cat .* cannot be read in parts.*FLAC"):
        extracted(data_dir(tmp_path / "data", {"r": f"cat {long} |"}, {"u": "r 0 1"}), False)
    write_table(tmp_path / "feats.scp", {"u": "a.ark:2"})
    with pytest.raises(UserError, match="has features but no audio"):
        extracted(tmp_path, False)


@pytest.mark.parametrize("harm", [os.unlink, lambda path: write_noise(path, seed=1)])
@pytest.mark.parametrize("entry", ["{}", "cat {} |"])
def test_audio_that_changes_during_training_is_named(tmp_path, files, harm, entry):
    path = write_noise(tmp_path / "a.wav")
    os.utime(path, (0, 0))
    index = AudioIndex(extracted(data_dir(tmp_path / "data", {"u": entry.format(path)}), False), files, CLEAN)
    harm(path)
    with pytest.raises(UserError, match=r"utterance u: .*a\.wav.* has changed or gone"):
        index.read(0)


class Utterances:
    """An index of 'speech' at level 20 between background near 5, padded with digital silence."""

    def __init__(self, frames, keys=None):
        self.frames = np.asarray(frames)
        self.keys = keys or list(map(str, range(len(frames))))
        self.key = self.keys.__getitem__

    def __len__(self):
        return len(self.frames)

    def __iter__(self):
        return iter(self.keys)

    def read(self, row, random=None):
        features = 5 + hiss(self.frames[row], 80, seed=row)
        features[20:-20] += 15
        features[:10] = features[-10:] = np.log(np.finfo(np.float32).eps)
        return features


def test_only_perturbed_copies_are_left_out_with_speed_perturbation_off():
    keys = ["a", "sp0.9-a", "sp1.0-b", "sp1.1-a", "sp2-c", "wasp0.9-d"]
    examples = examples_of(Utterances([100] * 6, keys), [[3]] * 6).select(np.arange(1, 6))
    assert at_original_speed(examples).ids() == ["sp1.0-b", "sp2-c", "wasp0.9-d"]


@pytest.mark.parametrize("share", [0.001, 0.3, 0.6])
def test_joining_uses_each_utterance_once_and_can_be_aligned(share):
    random = np.random.default_rng(0)
    frames = random.integers(20, 800, 1000)
    # Equal tokens, and as many as fit, are the hardest to align.
    tokens = [[3] * (count // 8) for count in frames - random.integers(0, 8, 1000)]
    examples, _ = split_usable(examples_of(Utterances(frames), tokens), 1000, 4)
    config = TrainConfig(augment={"join_share": share, "join_max_seconds": 9})
    epochs = [epoch_examples(examples, config, FBANK, 0, epoch) for epoch in (1, 2, 1)]
    joined = epochs[0]
    assert sorted("+".join(joined.ids()).split("+")) == sorted(examples.ids())
    assert len(examples) - len(joined) == round(share * len(examples) / 2)
    assert split_usable(joined, 900, 4)[1] == []
    assert joined.ids() == epochs[2].ids()
    assert (joined.ids() != epochs[1].ids()) == (len(joined) < len(examples))
    assert longest_input(examples, config, FBANK, 0, 2) == max(epoch.frames().max() for epoch in epochs)
    padded = sum(len(batch) * joined.frames()[batch].max() for batch in plan_batches(joined.frames(), 3000, random))
    assert padded < 1.06 * joined.frames().sum()


def test_a_pair_is_its_parts_around_a_stretch_of_their_background():
    index, tokens = Utterances([100, 150, 300, 70, 2000]), [[3, 4], [5], [], [6, 7, 8], [9]]
    joined = epoch_examples(examples_of(index, tokens), TrainConfig(augment={"join_share": 1}), FBANK, 0, 1)
    assert len(joined) == 3 and joined.ids()[0] == "4"
    pairs = joined.select(np.array([2, 1]))
    for number, features in enumerate(pairs.features(np.random.default_rng(0))):
        first, second = map(int, pairs.ids()[number].split("+"))
        assert pairs.tokens[number].tolist() == (pairs.pinyin[number] - 300).tolist() == tokens[first] + tokens[second]
        assert len(features) == pairs.frames()[number]
        start, pause, end = np.split(features, [index.frames[first], -index.frames[second]])
        assert np.array_equal(start, index.read(first)) and np.array_equal(end, index.read(second))
        assert 20 <= len(pause) <= 60 and np.abs(pause - 5).max() < 1 and pause.std(axis=0).min() > 0


def test_nothing_is_joined_beyond_the_size_of_a_batch():
    config = TrainConfig(augment={"join_share": 1}, batch_seconds=2)
    assert epoch_examples(examples_of(Utterances([100] * 2), [[3]] * 2), config, FBANK, 0, 1).ids() == ["0", "1"]


@pytest.mark.parametrize(
    ("name", "seconds", "rate"),
    [("a.wav", 0.3, 8000), ("a.flac", 3, 44100), ("a.mp3", 2, RATE), ("a.WAV", 40, 8000), ("a.ogg", 31, 8000)],
)
def test_noise_covers_the_utterance_at_the_ratio_asked_for(tmp_path, name, seconds, rate):
    write_noise(tmp_path / "deep" / name, seconds, rate, seed=1)
    (tmp_path / "._a.wav").write_text("macOS")
    corrupt, speech = corruption(tmp_path, snr=(7, 7)), hiss(RATE + 1)
    results = [corrupt(speech, RATE, np.random.default_rng(seed)) for seed in (0, 1, 0)]
    assert np.array_equal(results[0], results[2]) and not np.array_equal(results[0], results[1])
    for noisy in results:
        assert noisy.dtype == np.float32 and snr_of(speech, noisy) == pytest.approx(7, abs=0.01)
        assert (noisy - speech)[1:].reshape(10, -1).std(axis=1).min() > 0.03


def test_probabilities_and_the_range_of_ratios_hold_even_for_noise_that_is_mostly_silence(tmp_path):
    write(tmp_path / "bark.wav", np.pad(hiss(800, seed=1), (60000, 20000)))
    speech, random = hiss(4000), np.random.default_rng(0)
    corrupt = corruption(tmp_path, noise_probability=0.7, snr=(0, 20))
    results = [corrupt(speech, RATE, random) for _ in range(300)]
    ratios = [snr_of(speech, noisy) for noisy in results if not np.array_equal(noisy, speech)]
    assert 180 < len(ratios) < 240 and 0 < min(ratios) < 1 and 19 < max(ratios) < 20
    corrupt = corruption(rooms=tmp_path, rir_probability=0.2)
    assert 35 < sum(corrupt(speech, RATE, random) is not speech for _ in range(300)) < 85


@pytest.mark.parametrize("delay", [0, 500])
def test_reverberation_keeps_length_place_and_level(tmp_path, delay):
    response = np.zeros(2 * RATE)
    response[[delay, delay + 700, delay + 20000]] = 0.06, 0.08, 0.01  # the first echo outdoes the direct sound
    write(tmp_path / "room.wav", response, subtype="FLOAT")
    speech, corrupt = hiss(RATE), corruption(rooms=tmp_path)
    expected = np.convolve(speech, response[delay : delay + 701])[:RATE]
    expected *= np.linalg.norm(speech) / np.linalg.norm(expected)
    np.testing.assert_allclose(corrupt(speech, RATE, np.random.default_rng(0)), expected, atol=1e-5)
    for quiet in (np.zeros(0, np.float32), np.zeros(500, np.float32)):
        assert np.array_equal(corrupt(quiet, RATE, np.random.default_rng(0)), quiet)


def test_a_large_folder_is_not_held_in_memory_and_a_changed_file_is_named(tmp_path, monkeypatch):
    paths = [write_noise(tmp_path / f"{number}.wav", 2, seed=number) for number in range(30)]
    monkeypatch.setattr(sounds, "CACHE_BYTES", 300_000)
    corrupt, speech, random = corruption(tmp_path), hiss(RATE), np.random.default_rng(0)
    tracemalloc.start()
    for _ in range(100):
        corrupt(speech, RATE, random)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 500_000
    for path in paths:
        path.unlink()
    with pytest.raises(UserError, match=r"\.wav has changed or gone"):
        for _ in range(100):
            corrupt(speech, RATE, random)


def test_useless_folders_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"noise_dir: .*absent is not a folder"):
        corruption(tmp_path / "absent")
    with pytest.raises(UserError, match="holds no audio"):
        corruption(tmp_path)
    write(tmp_path / "a.opus", np.zeros(RATE), subtype="OPUS")
    write(tmp_path / "b.wav", np.zeros(0))
    (tmp_path / "c.wav").write_text("text")
    with pytest.raises(UserError, match=r"a.opus: the audio is silent\n.*b.wav: .*silent\n.*c.wav: not readable"):
        corruption(rooms=tmp_path)


@pytest.mark.parametrize("snr", [[20, 5], 320, [5], [0, 1e6]])
def test_a_wrong_range_of_ratios_is_refused(snr):
    with pytest.raises(UserError, match=r"augment\.snr: give the low"):
        TrainConfig.parse({"augment": {"snr": snr}}, "train.yaml")


def test_the_setup_follows_the_content_of_a_folder_until_the_model_is_finished(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFORMER_ASR_ROOT", str(tmp_path))
    config, experiment = AugmentConfig(noise_dir="noise"), Experiment(tmp_path / "exp")
    path = write_noise(tmp_path / "noise/a.wav")
    setup = sounds_setup(config, experiment)
    os.utime(path, (0, 0))
    assert sounds_setup(config, experiment) == setup
    write_noise(path, seed=1)
    assert sounds_setup(config, experiment) != setup
    path.unlink()
    write_json(experiment.setup, setup)
    with pytest.raises(UserError, match="holds no audio"):
        sounds_setup(config, experiment)
    experiment.weights.touch()
    assert sounds_setup(config, experiment) == setup


def test_add_noise_writes_a_valid_noisy_copy(tmp_path):
    recording = write_noise(tmp_path / "r.wav", 3, 8000)
    data = data_dir(tmp_path / "data", {"r": recording}, {"../a": "r 0 1", "b": "r 1 3"})
    noise, copy = write_noise(tmp_path / "noise/n.wav", seed=1).parent, tmp_path / AWKWARD_NAME
    run(ROOT / "steps/add_noise.sh", "--noise-dir", "noise", "--snr", "-2:-2", "data", AWKWARD_NAME, cwd=tmp_path)
    run(ROOT / "utils/validate_data_dir.sh", copy)
    assert read_table(copy / "text") == read_table(data / "text")

    def second_utterance():
        return read_audio(read_table(copy / "wav.scp")["b"]).samples

    results = [second_utterance()]
    assert snr_of(read_audio(str(recording)).samples[8000:], results[0]) == pytest.approx(-2, abs=0.05)
    options = {"noise_dir": str(noise), "rir_dir": "", "snr": "-2:-2", "seed": 0}
    for change in ({}, {"seed": 1}, {"snr": "-30:-30"}):
        add_noise(data, copy, **options | change)
        results.append(second_utterance())
    assert [np.array_equal(*pair) for pair in pairwise(results)] == [True, False, False]
    assert np.count_nonzero(np.abs(results[-1]) > 0.99) == 1  # scaled down, not clipped

    write_noise(tmp_path / "mine/noisy_audio/precious.wav")
    for source, destination, change, message in [
        (data, data, {}, "is also a source"),
        (copy, copy, {}, "would be replaced"),
        (data, tmp_path / "mine", {}, "not made by this step"),
        (data, copy, {"snr": "10"}, "MIN:MAX"),
        (data, copy, {"noise_dir": ""}, "nothing to add"),
    ]:
        with pytest.raises(UserError, match=message):
            add_noise(source, destination, **options | change)
