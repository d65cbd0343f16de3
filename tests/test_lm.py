import math
import random
import subprocess

import kenlm
import pytest

from conformer_asr.base.errors import UserError
from conformer_asr.data.tables import read_table
from conformer_asr.text.kneser_ney import write_arpa
from conformer_asr.text.ngram import NgramLM
from conformer_asr.text.tokenizer import Tokenizer, train_tokenizer
from conformer_asr.text.train_lm import train_lm
from conformer_asr.text.vocabulary import SPECIAL_TOKENS, Vocabulary
from support import DEMO, ROOT, reference_program, run


def markov_sentences(count, size, seed):
    """Zipf-distributed words, each depending on the one before."""
    rng = random.Random(seed)
    weights = [1 / rank**1.3 for rank in range(1, size + 1)]
    sentences = []
    for _ in range(count):
        words = [0]
        for step in rng.choices(range(size), weights, k=rng.randint(1, 12)):
            words.append((words[-1] * 7 + step) % size if rng.random() < 0.5 else step)
        sentences.append(words[1:])
    return sentences


def lmplz(lines, order, path):
    command = [reference_program("lmplz"), "-o", str(order), "-S", "100M", "--discount_fallback", "--arpa", path]
    subprocess.run(command, input="".join(f"{line}\n" for line in lines).encode(), check=True, capture_output=True)
    return path


def arpa_entries(path):
    rows = [line.split("\t") for line in path.read_text().splitlines() if "\t" in line]
    return {row[1]: (float(row[0]), float(row[2]) if row[2:] else 0) for row in rows if row[1] != "<s>"}


@pytest.mark.parametrize("order", [2, 3, 5])
def test_every_ngram_equals_lmplz(tmp_path, order):
    sentences = markov_sentences(3000, 800, order)
    seen = {word: index for index, word in enumerate(sorted({word for words in sentences for word in words}))}
    names = [*(f"w{word}" for word in seen), "<unk>"]
    write_arpa([[seen[word] for word in words] for words in sentences], names, order, tmp_path / "ours")
    ours = arpa_entries(tmp_path / "ours")
    theirs = arpa_entries(
        lmplz((" ".join(f"w{word}" for word in words) for words in sentences), order, tmp_path / "lm")
    )
    assert ours.keys() == theirs.keys()
    assert max(abs(a - b) for key in ours for a, b in zip(ours[key], theirs[key], strict=True)) < 0.02


@pytest.mark.parametrize("nbpe", [80, 5000])  # the larger leaves many pieces unused
def test_stage_3_perplexity_equals_lmplz(tmp_path, nbpe):
    train, dev = (list(read_table(DEMO / name / "text").values()) for name in ("train", "dev"))
    train_tokenizer(train, nbpe, tmp_path / "lang")
    train_lm(tmp_path / "lang", train, dev, 4, tmp_path / "lm")
    tokenizer = Tokenizer(tmp_path / "lang")

    def spelled(lines):
        return [" ".join(tokenizer.vocabulary.tokens[index] for index in tokenizer.encode(line)) for line in lines]

    peer = kenlm.Model(str(lmplz(spelled(train), 4, tmp_path / "peer.arpa")))
    expected = 10 ** (-sum(map(peer.score, spelled(dev))) / sum(len(line.split()) + 1 for line in spelled(dev)))
    reported = float((tmp_path / "lm/perplexity.txt").read_text().split("dev perplexity")[1].split()[0])
    assert reported == pytest.approx(expected, rel=0.001)


@pytest.mark.parametrize("order", [2, 3, 6])
@pytest.mark.parametrize(
    "sentences",
    [
        [[3, 4], [4, 5, 6], [3], [1, 4]],
        [[3, 4, 5]] * 50,
        [[3]],
        [[word + 3 for word in words] for words in markov_sentences(200, 9, 0)],
    ],
    ids=["four lines", "all duplicates", "one word", "random"],
)
def test_probabilities_sum_to_one(tmp_path, sentences, order):
    vocabulary = Vocabulary([*SPECIAL_TOKENS, *"abcdefghi"])
    ids = {1}.union(*sentences)
    write_arpa(sentences, vocabulary.tokens, order, tmp_path / "lm.arpa")
    lm = NgramLM(tmp_path / "lm.arpa", vocabulary)
    state = lm.start()
    for token in [*sentences[0], 11, 3, 4]:
        total = math.exp(lm.end(state)) + sum(math.exp(lm.step(state, index)[0]) for index in ids)
        assert total == pytest.approx(1, abs=1e-4)
        state = lm.step(state, token)[1]


def test_an_lm_for_other_tokens_is_refused(tmp_path):
    write_arpa([[0, 1]], ["HELLO", "WORLD", "<unk>"], 2, tmp_path / "words.arpa")
    with pytest.raises(UserError, match="built for words or for other tokens"):
        NgramLM(tmp_path / "words.arpa", Vocabulary([*SPECIAL_TOKENS, "▁HE", "LLO"]))


def test_an_lm_for_a_smaller_bpe_of_the_same_text_is_refused(tmp_path):
    for nbpe in (6, 12):
        train_tokenizer(["hello hole"], nbpe, tmp_path / str(nbpe))
    train_lm(tmp_path / "6", ["hello hole"], ["hello"], 2, tmp_path / "lm")
    with pytest.raises(UserError, match="other tokens"):
        NgramLM(tmp_path / "lm/lm.arpa", Vocabulary.load(tmp_path / "12"))


def test_a_folder_of_the_user_is_not_replaced(tmp_path):
    train_tokenizer(["a b"], 10, tmp_path / "lang")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes").write_text("keep")
    with pytest.raises(UserError, match="not made by this step"):
        train_lm(tmp_path / "lang", ["a b"], ["a"], 2, tmp_path / "mine")
    assert (tmp_path / "mine/notes").read_text() == "keep"


@pytest.mark.parametrize(("content", "message"), [(b"\n", "is empty"), ("你好".encode("gbk"), "--encoding gbk")])
def test_unusable_lm_text_is_refused(tmp_path, content, message):
    train_tokenizer(["a b"], 10, tmp_path / "lang")
    (tmp_path / "text").write_text("u1 a b\n")
    (tmp_path / "extra.txt").write_bytes(content)
    arguments = ["--lm-text", "extra.txt", "lang", ".", ".", "lm"]
    assert message in run(ROOT / "steps/train_lm.sh", *arguments, cwd=tmp_path, status=1)
    assert not (tmp_path / "lm").exists()
