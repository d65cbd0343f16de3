"""Word LMs and hotwords, against sums and counts over whole sentences."""

import gzip
import itertools
import math
import random
import time
from collections import defaultdict

import kenlm
import numpy as np
import pytest

from conformer_asr.base.config import SearchConfig
from conformer_asr.base.errors import UserError
from conformer_asr.search.beam import PrefixBeamSearch
from conformer_asr.search.fusion import Fusion
from conformer_asr.text.hotwords import HAN_LETTERS, Hotwords, load_hotwords
from conformer_asr.text.kneser_ney import write_arpa
from conformer_asr.text.lm import open_lm
from conformer_asr.text.normalise import is_han, split_units
from conformer_asr.text.spelling import SpellingModel
from conformer_asr.text.vocabulary import SPECIAL_TOKENS, Vocabulary
from conformer_asr.text.word_lm import UNKNOWN_SHARE
from support import AWKWARD_NAME

VOCABULARY = Vocabulary([*SPECIAL_TOKENS, "▁", "A", "B", "▁A", "▁B", "AB", "▁BA", "我", "们", "好", "[noise]"])
WORDS = ["a", "A", "b", "ab", "Bab", "baba", "a-b", "我", "我们", "们好", "我们好", "好", "b好", "龙", "，"]
ORDINARY = range(3, len(VOCABULARY))


def word_arpa(path, words=WORDS, seed=0):
    rng = random.Random(seed)
    sentences = [rng.choices(range(len(words)), k=rng.randint(1, 6)) for _ in range(60)]
    write_arpa([*sentences, range(len(words))], [*words, "<unk>"], 3, path)
    return path


def score_of(model, tokens):
    state, total = model.start(), 0
    for token in tokens:
        score, state = model.step(state, token)
        total += score
    return total + model.end(state)


def units_of(tokens):
    return split_units(VOCABULARY.decode(tokens))


def ids(text):
    return [VOCABULARY.tokens.index(token) for token in text.split()]


def readings(units):
    """Every way to write `units` as words of the LM, with the units that had to be unknown."""
    if not units:
        yield [], []
    for length in range(1, len(units) + 1):
        words = [word for word in WORDS if split_units(word) == units[:length]]
        for later, unknown in readings(units[length:]) if words or length == 1 else ():
            yield from (([word, *later], unknown) for word in words)
            if not words:
                yield ["<unk>", *later], [units[0], *unknown]


@pytest.mark.parametrize("seed", range(10))
def test_a_sentence_scores_the_sum_over_its_readings(tmp_path, seed):
    path, rng = word_arpa(tmp_path / "lm", seed=seed), random.Random(seed)
    lm, model = open_lm(path, VOCABULARY), kenlm.Model(str(path))
    spelling = SpellingModel(sorted(filter(None, (" ".join(split_units(word)) for word in WORDS))), 7)
    unknown_share = UNKNOWN_SHARE / 10 ** model.score("<unk>", bos=False, eos=False)
    for _ in range(40):
        tokens = rng.choices(ORDINARY, k=rng.randint(0, 7))
        exact = sum(
            10 ** model.score(" ".join(words))
            * math.prod(unknown_share * math.exp(spelling.score(f"{unit} ")) for unit in unknown)
            for words, unknown in readings(units_of(tokens))
        )
        assert score_of(lm, tokens) == pytest.approx(math.log(exact), abs=1e-3)


def test_a_partial_word_is_charged_the_words_that_it_may_become(tmp_path):
    lm = open_lm(path := word_arpa(tmp_path / "lm"), VOCABULARY)
    mass = sum(10 ** kenlm.Model(str(path)).score(word, bos=False, eos=False) for word in ("Bab", "baba"))
    assert lm.step(lm.start(), *ids("▁BA"))[0] == pytest.approx(math.log(mass))


def test_spellings_sum_to_one_and_follow_the_known_words():
    letters = [chr(ord("A") + number) for number in range(26)] + list("'012")
    spelling = SpellingModel([*letters, "NATION", "STATION", "MOTION"], 1)
    for start in ("", "N", "NATI", "QQQ"):
        following = sum(math.exp(spelling.score(start + letter)) for letter in [*letters, " "])
        assert following == pytest.approx(math.exp(spelling.score(start)))
    assert spelling.score("NOTION ") > spelling.score("NTOOIN ") + 3


def test_unknown_words_cost_the_same_with_any_unk_or_none(tmp_path):
    scores = []
    for number, unknown in enumerate(["", "-7\t<unk>\n", "-1\t<UNK>\n"]):
        text = (
            f"\\data\\\nngram 1={3 + bool(unknown)}\nngram 2=1\n\n\\1-grams:\n{unknown}-0.5\t</s>\n-99\t<s>\t-0.25\n"
            "-0.4\tbab\n\n\\2-grams:\n-0.1\t<s> bab\n\n\\end\\\n"
        )
        (tmp_path / f"{number}.gz").write_bytes(gzip.compress(text.encode()))
        scores.append(score_of(open_lm(tmp_path / f"{number}.gz", VOCABULARY), ids("▁A B")))
    assert scores == pytest.approx([scores[0]] * 3, abs=1e-3)
    assert -20 < scores[0] < -5


@pytest.mark.parametrize("word", ["bab", "▁A"], ids=["words", "tokens"])
def test_zero_may_be_written_as_minus_infinity(tmp_path, word):
    scores = []
    for zero in ("-99", "-inf"):
        (tmp_path / zero).write_text(
            f"\\data\\\nngram 1=4\nngram 2=1\n\n\\1-grams:\n{zero}\t<unk>\n-0.5\t</s>\n{zero}\t<s>\t0\n"
            f"-0.4\t{word}\n\n\\2-grams:\n-0.1\t<s> {word}\n\n\\end\\\n"
        )
        scores.append(score_of(open_lm(tmp_path / zero, VOCABULARY), ids("▁A B")))
    assert scores[1] == pytest.approx(scores[0], abs=1e-3)


def test_a_large_vocabulary_opens_quickly(tmp_path):
    words = ["".join(letters) for letters in itertools.islice(itertools.product("abcdefgh", repeat=6), 200_000)]
    write_arpa([range(len(words))], [*words, "<unk>"], 2, tmp_path / "lm")
    started = time.process_time()
    lm = open_lm(tmp_path / "lm", VOCABULARY)
    assert time.process_time() - started < 6
    assert score_of(lm, ids("▁A B AB AB")) > score_of(lm, ids("▁A B AB AB A"))


def covered_letters(units, phrases):
    places = {
        start + offset
        for phrase in map(split_units, phrases)
        for start in range(len(units))
        if units[start : start + len(phrase)] == phrase
        for offset in range(len(phrase))
    }
    return sum(HAN_LETTERS if is_han(units[place]) else len(units[place]) for place in places)


@pytest.mark.parametrize("seed", range(20))
def test_hotwords_earn_the_letters_that_they_cover_and_nothing_else(seed):
    rng = random.Random(seed)
    phrases = [" ".join(rng.choices(["a", "b", "ab", "ba", "我", "们"], k=rng.randint(1, 3))) for _ in range(6)]
    hotwords = Hotwords(phrases, VOCABULARY)
    for _ in range(100):
        tokens = rng.choices(ORDINARY, k=rng.randint(0, 12))
        assert score_of(hotwords, tokens) == pytest.approx(covered_letters(units_of(tokens), phrases))


def best_text(log_probs, lm, hotwords, **settings):
    search = PrefixBeamSearch(settings.get("beam", 10), Fusion(SearchConfig(**settings), lm, hotwords))
    search.advance(log_probs)
    return VOCABULARY.decode(search.finish()[0].tokens)


@pytest.mark.parametrize("seed", range(10))
def test_a_wide_beam_finds_the_best_sentence_under_a_word_lm_and_hotwords(tmp_path, seed):
    rng = np.random.default_rng(seed)
    lm, hotwords = open_lm(word_arpa(tmp_path / "lm", seed=seed), VOCABULARY), Hotwords(["abb", "们我"], VOCABULARY)
    used = [0, *rng.choice(ORDINARY, 4, replace=False)]
    log_probs = np.full((5, len(VOCABULARY)), -60.0)
    log_probs[:, used] = np.log(rng.dirichlet(np.ones(5), 5))
    exact = defaultdict(float)
    for path in itertools.product(used, repeat=5):
        exact[tuple(token for token, _ in itertools.groupby(path) if token)] += math.exp(
            log_probs[range(5), path].sum()
        )
    settings = {"beam": 2000, "lm_weight": 0.5, "length_bonus": 1, "hotword_weight": 0.7}
    fusion = Fusion(SearchConfig(**settings), lm, hotwords)
    best = max(exact, key=lambda tokens: math.log(exact[tokens]) + score_of(fusion, tokens))
    assert best_text(log_probs, lm, hotwords, **settings) == VOCABULARY.decode(best)


def test_a_hotword_that_the_lm_lacks_escapes_the_cost_of_unknown_words(tmp_path):
    lm = open_lm(word_arpa(tmp_path / "lm", ["bab", "baba", "bababa"]), VOCABULARY)
    spoken = ids("▁B B A A B B A A B B")
    log_probs = np.full((2 * len(spoken), len(VOCABULARY)), -20.0)
    log_probs[:, 0], log_probs[range(0, 20, 2), spoken] = [-1.5, 0] * 10, -0.25
    assert best_text(log_probs, lm, None, lm_weight=0.6) != "BBAABBAABB"
    assert (
        best_text(log_probs, lm, Hotwords(["bbaabbaabb"], VOCABULARY), lm_weight=0.6, hotword_weight=0.5)
        == "BBAABBAABB"
    )
    hot = lm.knowing(frozenset(["bbaabbaabb", "aaa"]))
    assert score_of(hot, spoken) == pytest.approx(score_of(hot, ids("▁A A A")))
    assert score_of(hot, spoken) > score_of(lm, spoken) + 5


def test_a_hotword_file_is_normalised_like_transcripts(tmp_path):
    path = tmp_path / AWKWARD_NAME
    path.write_bytes("# ab\r\nａb-\tBa,\r\n\r\n 我 们。 # 好, b\r\nab ba".encode("utf-16"))
    assert load_hotwords(path, VOCABULARY).phrases == {" AB BA ", " 我 们 "}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "ab\nabc 7\n\n龙好\n---\n".encode(),
            r"(?s)hot:2: 'abc 7' needs C 7\n.*hot:4: '龙好' needs 龙\n.*:5: '---' has no",
        ),
        (b"\n", "is empty"),
        (b"# ab\n#ba\n", "has only comments"),
        ("ab, ba\nab;\n我们、好\n".encode(), r"(?s)own line.*hot:1: 'ab, ba'\n[^\n]*hot:3: '我们、好'"),
        ("我们".encode("gbk"), "Save the file as UTF-8"),
        (None, "is not a file"),
    ],
)
def test_unusable_hotwords_are_reported(tmp_path, content, message):
    if content:
        (tmp_path / "hot").write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_hotwords(tmp_path / "hot", VOCABULARY)
