"""The feature index, and the targets that go with it."""

import random
import resource
import tracemalloc
from contextlib import ExitStack
from itertools import pairwise
from types import SimpleNamespace

import kaldiio
import numpy as np
import pytest

from conformer_asr.base.errors import UserError
from conformer_asr.base.frames import encoder_frames
from conformer_asr.data.tables import write_table
from conformer_asr.features.index import FeatureIndex
from conformer_asr.text.normalise import is_han, split_units
from conformer_asr.text.pinyin import pinyin_units
from conformer_asr.text.tokenizer import Tokenizer, train_tokenizer
from conformer_asr.train.examples import load_examples, split_usable
from conformer_asr.train.targets import is_mostly_chinese, pinyin_targets, token_targets

PIECES = [*"ab ab  A'’.:1你好我们，\t\u3000\u0301\u200b\uf900ßﬁ<>[]", "<s>", "[Noise]", "<UNK>", "你好"]


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lang")
    train_tokenizer(["AB BA A'B 1.1 你好我 [noise]"], 12, folder)
    return Tokenizer(folder)


@pytest.fixture
def files():
    with ExitStack() as stack:
        yield stack


def store_of(folder, places, frames, current=True):
    write_table(folder / "feats.scp", places)
    write_table(folder / "utt2num_frames", frames)
    return SimpleNamespace(folder=folder, data_dir=folder, is_current=lambda: current)


def write_arks(folder, matrices, **options):
    """An ark for each matrix."""
    places = {}
    for key, matrix in matrices.items():
        with (folder / f"a: {key}.ark").open("wb") as ark:
            kaldiio.save_ark(ark, {key: matrix}, **options)
        places[key] = f"{ark.name}:{len(key.encode()) + 1}"
    return store_of(folder, places, {key: len(matrix) for key, matrix in matrices.items()})


def index_without_features(folder, frames, files):
    (folder / "empty.ark").touch()
    return FeatureIndex(store_of(folder, dict.fromkeys(frames, f"{folder}/empty.ark:0"), frames), files)


def random_texts(seed, count):
    rng = random.Random(seed)
    return ["".join(rng.choices(PIECES, k=rng.randrange(12))) for _ in range(count)]


@pytest.mark.parametrize(("compression", "tolerance"), [(None, 0), (2, 0.05), (3, 1e-3)])
def test_matrices_are_read_even_after_their_arks_are_gone(tmp_path, files, compression, tolerance):
    rng = np.random.default_rng(0)
    matrices = {key: rng.normal(size=(rng.integers(9, 30), 8)).astype(np.float32) for key in ("a", "bb", "语")}
    index = FeatureIndex(write_arks(tmp_path, matrices, compression_method=compression), files)
    for path in tmp_path.iterdir():
        path.unlink()
    assert list(index) == [index.key(row) for row in range(3)] == list(matrices)
    for row, matrix in enumerate(matrices.values()):
        assert index.read(row).dtype == np.float32
        np.testing.assert_allclose(index.read(row), matrix, atol=tolerance, rtol=0)


def test_there_may_be_more_arks_than_the_soft_limit_of_open_files(tmp_path, files):
    store = write_arks(tmp_path, {f"u{number:03d}": np.full((1, 1), number, np.float32) for number in range(300)})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    files.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    assert FeatureIndex(store, files).read(299) == 299


@pytest.mark.parametrize("size", [0, 8, 30])
def test_a_damaged_ark_is_named(tmp_path, files, size):
    store = write_arks(tmp_path, {"u": np.ones((4, 4), np.float32)})
    ark = tmp_path / "a: u.ark"
    ark.write_bytes(ark.read_bytes()[:size])
    with pytest.raises(UserError, match=r"a: u\.ark does not hold the matrix of 'u'"):
        FeatureIndex(store, files).read(0)


def test_stale_or_mismatched_features_are_refused(tmp_path, files):
    with pytest.raises(UserError, match="no current features"):
        FeatureIndex(store_of(tmp_path, {}, {}, current=False), files)
    with pytest.raises(UserError, match="differ at 'b'"):
        FeatureIndex(store_of(tmp_path, {"a": "x:0"}, {"a": 1, "b": 1}), files)


def test_word_by_word_targets_equal_those_of_whole_transcripts(tokenizer):
    texts = random_texts(0, 3000)
    assert [row.tolist() for row in token_targets(texts, tokenizer)] == list(map(tokenizer.encode, texts))


def test_pinyin_units_are_numbered_in_sorted_order():
    texts = random_texts(1, 100) * 2
    inventory = ["blank", *sorted({unit for text in texts for unit in pinyin_units(text)})]
    targets, size = pinyin_targets(texts)
    assert size == len(inventory)
    assert [[inventory[number] for number in row] for row in targets] == list(map(pinyin_units, texts))


def test_the_distinct_transcripts_decide_whether_text_is_chinese(tokenizer):
    for seed in range(100):
        texts = random_texts(seed, 3)
        surplus = sum(1 if is_han(unit) else -1 for text in set(texts) for unit in split_units(text))
        assert is_mostly_chinese(texts + texts[:1] * 9, tokenizer.vocabulary) == (surplus > 0)


def test_an_unsorted_text_is_paired_by_key_and_a_mismatched_one_refused(tmp_path, files, tokenizer):
    index = index_without_features(tmp_path, {"a": 50, "b": 50}, files)
    (tmp_path / "text").write_text("b 好\na 你\n", "utf-8")
    examples = load_examples(index, tmp_path / "text", tokenizer)
    assert list(map(tokenizer.vocabulary.decode, examples.tokens)) == ["你", "好"]
    write_table(tmp_path / "text", {"a": "你", "c": "好"})
    with pytest.raises(UserError, match=r"not both:\n  b\n  c"):
        load_examples(index, tmp_path / "text", tokenizer)


def test_exactly_the_alignable_examples_are_usable(tmp_path, files, tokenizer):
    texts = {f"u{number:03d}": text for number, text in enumerate(random_texts(2, 500))}
    frames = {key: random.Random(key).randrange(60) for key in texts}
    write_table(tmp_path / "text", texts)
    examples = load_examples(index_without_features(tmp_path, frames, files), tmp_path / "text", tokenizer)
    usable, excluded = split_usable(examples, 55, 4)

    def fits(key):
        tokens = tokenizer.encode(texts[key])
        needed = max(2, len(tokens) + sum(first == second for first, second in pairwise(tokens)))
        return frames[key] <= 55 and needed <= encoder_frames(frames[key], 4)

    assert usable.ids() == list(filter(fits, texts))
    assert [line.split()[0] for line in excluded] == [key for key in texts if not fits(key)]


def test_an_utterance_costs_its_id_its_tokens_and_a_few_numbers(tmp_path, files, tokenizer):
    frames = {f"u{number:09d}": 1200 for number in range(10_000)}
    write_table(tmp_path / "text", dict.fromkeys(frames, "你好" * 20))
    tracemalloc.start()
    examples = load_examples(index_without_features(tmp_path, frames, files), tmp_path / "text", tokenizer)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held / len(examples) < 10 + 40 + 70
