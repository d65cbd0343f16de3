"""The neural LM: its text, training, stored form and scores."""

import gzip
import json
import math
import os
import random
import shutil
import sys
from itertools import pairwise

import pytest
import torch

from conformer_asr.base.errors import UserError
from conformer_asr.base.neural_lm_config import NeuralLmConfig
from conformer_asr.cli import neural_lm_commands
from conformer_asr.data.tables import write_table
from conformer_asr.export.neural_lm import export_neural_lm
from conformer_asr.model.neural_lm import NeuralLm
from conformer_asr.runtime.neural_lm import neural_lm_files, open_neural_lm
from conformer_asr.text.tokenizer import Tokenizer, train_tokenizer
from conformer_asr.text.vocabulary import BOUNDARY_ID, SPECIAL_TOKENS, Vocabulary
from conformer_asr.train.neural_lm import cut_windows, train_neural_lm
from support import AWKWARD_NAME, ROOT, run

TOY = {"dim": 16, "heads": 2, "ffn_dim": 16, "layers": 1, "context": 8}
VOCABULARY = Vocabulary([*SPECIAL_TOKENS, *"ABCDEFG"])
LINES = ["turn the light on", "turn the fan off", "我们用 wifi", "stop"]


def random_sentences(lengths, size=10):
    generator = random.Random(0)
    return [tuple(generator.choices(range(3, size), k=length)) for length in lengths]


def scores_of(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens]))[0]


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return NeuralLm(NeuralLmConfig(**TOY), len(VOCABULARY)).eval()


@pytest.fixture(scope="module")
def stored(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("neural_lm")
    export_neural_lm(model, VOCABULARY, folder)
    return folder


@pytest.fixture
def corpus(tmp_path):
    folder = tmp_path / AWKWARD_NAME
    train_tokenizer(LINES, 20, folder / "lang")
    write_table(folder / "train/text", dict(zip("abcd", LINES, strict=True)))
    write_table(folder / "dev/text", {"x": "turn the fan on", "y": "用我们", "z": ""})
    (folder / "toy.yaml").write_text(json.dumps(TOY))
    return folder


def train_in(corpus, **options):
    defaults = {"config": corpus / "toy.yaml", "lm_text": "", "encoding": "utf-8", "seed": 0, "device": "cpu"}
    neural_lm_commands.train_neural_lm(
        *(corpus / name for name in ("lang", "train", "dev", "out")), **defaults | options
    )


@pytest.mark.parametrize(("size", "width"), [(256, 1), (257, 2), (70_000, 4)])
def test_windows_predict_each_token_and_end_once_and_are_compact(size, width):
    sentences = [*random_sentences(range(30), size), (size - 1,)]
    windows = cut_windows(sentences, 8, size)
    predicted = [token for window in windows for token in window[1:].tolist()]
    assert predicted == [token for sentence in sentences for token in (*sentence, BOUNDARY_ID)]
    assert windows[0][0] == BOUNDARY_ID
    assert all(window[-1] == following[0] for window, following in pairwise(windows))
    assert (windows.lengths().max(), windows.values.itemsize) == (9, width)


def test_the_default_budget_follows_the_size_of_the_text():
    config = NeuralLmConfig.load(ROOT / "conf/neural_lm.yaml")
    assert config == NeuralLmConfig()
    assert [config.epochs_for(tokens) for tokens in (30, 200_000, 2_000_000, 10**9)] == [20, 5, 3, 0.05]
    assert NeuralLmConfig(epochs=2).epochs_for(10**9) == 2


def test_the_model_is_a_distribution_that_does_not_look_ahead(model):
    scores = torch.stack([scores_of(model, [BOUNDARY_ID, 4, 5, token, 6]) for token in range(len(VOCABULARY))])
    assert scores[:, 2].exp().sum() == pytest.approx(1, abs=1e-5)
    assert (scores[:, :2] == scores[0, :2]).all()


def test_stored_scores_are_pytorchs_at_any_length_and_with_any_neighbours(model, stored):
    sentences = random_sentences([*range(22), 100])
    scorer = open_neural_lm(stored, VOCABULARY)
    for sentence, score in zip(sentences, scorer(sentences), strict=True):
        tokens = [BOUNDARY_ID, *sentence, BOUNDARY_ID]
        # Past the first window of 8, a token sees 5 to 8 of those before it.
        histories = [tokens[max(0, (place - 5) // 4 * 4) : place + 1] for place in range(1, len(tokens))]
        assert score == pytest.approx(sum(scores_of(model, one)[-1].item() for one in histories), abs=1e-3)
        assert scorer([sentence]) == [score]
    assert scorer([]) == []


def edit_card(folder, **changes):
    path = folder / "neural_lm.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: edit_card(folder, tokens=VOCABULARY.tokens[::-1]), "trained for other tokens"),
        (lambda folder: edit_card(folder, format_version=2, new_key=1), "format version 2.*Upgrade"),
        (lambda folder: edit_card(folder, context=0), "neural_lm.json: context"),
        (lambda folder: os.truncate(folder / "neural_lm.json", 30), "neural_lm.json is damaged"),
        (lambda folder: os.truncate(folder / "neural_lm.onnx", 999), "neural_lm.onnx is missing or changed"),
        (lambda folder: (folder / "neural_lm.onnx").unlink(), "neural_lm.onnx is missing or changed"),
        (shutil.rmtree, "holds no neural LM"),
    ],
)
def test_an_unusable_lm_is_refused(stored, tmp_path, spoil, message):
    spoil(shutil.copytree(stored, tmp_path / "lm"))
    with pytest.raises(UserError, match=message):
        open_neural_lm(tmp_path / "lm", VOCABULARY)


def test_listing_needs_no_onnxruntime_and_scoring_no_torch(stored):
    check = """import sys, pathlib
from conformer_asr.runtime.neural_lm import Vocabulary, neural_lm_files, open_neural_lm
folder = pathlib.Path(sys.argv[1])
print(len(neural_lm_files(folder)), neural_lm_files(folder.parent), 'onnxruntime' in sys.modules)
print(open_neural_lm(folder, Vocabulary(sys.argv[2:]))([(3,)])[0] < 0, 'torch' in sys.modules)"""
    assert run(sys.executable, "-c", check, stored, *VOCABULARY.tokens) == "2 [] False\nTrue False\n"


def test_a_text_that_is_learnt_by_heart_does_not_ruin_other_sentences(capsys):
    text, dev = (cut_windows([sentence], 8, 10) for sentence in [(3, 4, 5, 6), (3, 4, 9, 7)])
    model = train_neural_lm(text, dev, NeuralLmConfig(**TOY, epochs=100), 10, 0, torch.device("cpu"))
    checked = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()[1:]]
    assert math.exp(-scores_of(model, dev[0].tolist()).mean()) == pytest.approx(min(checked), abs=1e-2)
    assert min(checked) < 10 < checked[-1]


def test_the_seed_decides_the_lm_and_kenlm_is_not_needed(corpus, monkeypatch):
    monkeypatch.setitem(sys.modules, "kenlm", None)
    graphs = []
    for seed in (0, 0, 1):
        train_in(corpus, seed=seed)
        graphs.append((corpus / "out/neural_lm.onnx").read_bytes())
    assert graphs[0] == graphs[1] != graphs[2]


def test_the_step_learns_from_the_extra_text_and_reports_the_stored_perplexity(corpus):
    text = "用我们。\r\nTurn the fan on!\r\n\r\n" * 10 + "turn the fan on " * 10
    (corpus / "more.txt.gz").write_bytes(gzip.compress(text.encode("gbk")))
    (corpus / "toy.yaml").write_text(json.dumps(TOY | {"epochs": 4}))
    options = ["--config", corpus / "toy.yaml", "--lm-text", corpus / "more.txt.gz", "--encoding", "gbk"]
    output = run(ROOT / "steps/train_neural_lm.sh", *options, "lang", "train", "dev", corpus / "out", cwd=corpus)
    assert neural_lm_files(corpus / "out") == sorted((corpus / "out").iterdir())
    tokenizer = Tokenizer(corpus / "lang")
    sentences = list(map(tokenizer.encode, ["turn the fan on", "用我们", "", "on fan the turn", "我们用"]))
    scores = open_neural_lm(corpus / "out", tokenizer.vocabulary)(sentences)
    assert scores[0] > scores[3] and scores[1] > scores[4]
    perplexity = math.exp(-sum(scores[:3]) / sum(len(sentence) + 1 for sentence in sentences[:3]))
    assert perplexity < len(tokenizer.vocabulary) / 4
    assert f"dev perplexity {perplexity:.3f} per token" in output


@pytest.mark.parametrize(
    ("file", "content", "options", "message"),
    [
        ("train/text", "a ...", {}, "no words"),
        ("dev/text", "", {}, "no transcripts"),
        ("more.txt", "", {"lm_text": "more.txt"}, "more.txt is empty"),
        ("out/notes.txt", "mine", {}, "notes.txt, not made by this step"),
        ("toy.yaml", "layer: 2", {}, "did you mean 'layers'"),
        ("toy.yaml", "{dim: 100, heads: 3}", {}, "multiple"),
        ("toy.yaml", json.dumps(TOY | {"optimizer": {"learning_rate": 1e4}}), {}, "diverged"),
        ("toy.yaml", "", {"seed": -1}, "--seed -1"),
        ("toy.yaml", "", {"device": "gpu"}, "--device gpu"),
    ],
)
def test_bad_input_is_explained_and_leaves_no_lm(corpus, monkeypatch, file, content, options, message):
    monkeypatch.chdir(corpus)
    (corpus / file).parent.mkdir(exist_ok=True)
    (corpus / file).write_text(content)
    before = sorted(corpus.rglob("*"))
    with pytest.raises(UserError, match=message):
        train_in(corpus, **options)
    assert sorted(corpus.rglob("*")) == before
