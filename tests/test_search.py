import itertools
import math
from collections import defaultdict

import numpy as np
import pytest

from conformer_asr.base.config import DecodeConfig, SearchConfig
from conformer_asr.base.model_config import ModelConfig
from conformer_asr.decode.tuning import Grid
from conformer_asr.search.attention import AttentionBeamSearch
from conformer_asr.search.beam import Hypothesis, PrefixBeamSearch
from conformer_asr.search.fusion import Fusion
from conformer_asr.search.greedy import greedy_search
from conformer_asr.search.rescore import attention_scores, best_hypothesis


class Bigram:
    def __init__(self, rng, size):
        self.table = np.log(rng.dirichlet(np.full(size, 3), size))  # token 0 stands for both ends of a sentence

    def start(self):
        return 0

    def step(self, state, token):
        return self.table[state, token], token

    def end(self, state):
        return self.table[state, 0]

    def score(self, tokens):
        return sum(self.table[pair] for pair in itertools.pairwise((0, *tokens, 0)))


def peaked(path, size=5):
    return np.where(np.eye(size)[path], 0.0, -30.0)


def search(log_probs, lm=None, **settings):
    searcher = PrefixBeamSearch(settings.get("beam", 10), Fusion(SearchConfig(**settings), lm))
    searcher.advance(log_probs)
    return searcher.finish()


@pytest.mark.parametrize("seed", range(30))
def test_a_wide_beam_equals_the_sum_over_all_paths(seed):
    rng = np.random.default_rng(seed)
    frames, size = rng.integers(1, 6), rng.integers(2, 5)
    log_probs, lm = np.log(rng.dirichlet(np.full(size, 2), frames)), Bigram(rng, size)
    lm_weight, bonus = rng.choice([0, 0.7]), rng.uniform(-1, 1)
    exact = defaultdict(float)
    for path in itertools.product(range(size), repeat=frames):
        tokens = tuple(token for token, _ in itertools.groupby(path) if token)
        exact[tokens] += math.exp(log_probs[range(frames), path].sum())

    def fusion(tokens):
        return lm_weight * lm.score(tokens) + bonus * len(tokens)

    nbest = search(log_probs, lm, beam=1000, lm_weight=lm_weight, length_bonus=bonus)
    assert nbest[0].tokens == max(exact, key=lambda tokens: math.log(exact[tokens]) + fusion(tokens))
    for hypothesis in nbest[:10]:
        assert hypothesis.ctc_score == pytest.approx(math.log(exact[hypothesis.tokens]), abs=1e-3)
        assert hypothesis.fusion_score == pytest.approx(fusion(hypothesis.tokens))


@pytest.mark.parametrize("seed", range(10))
def test_chunks_give_the_result_of_one_call(seed):
    rng = np.random.default_rng(seed)
    log_probs, lm = np.log(rng.dirichlet(np.full(12, 0.05), 80) + 1e-30), Bigram(rng, 12)
    searcher = PrefixBeamSearch(10, Fusion(SearchConfig(lm_weight=0.5), lm))
    for chunk in np.split(log_probs, np.sort(rng.integers(0, 80, 6))):
        searcher.advance(chunk)
        frames = searcher.partial().frames
        assert list(frames) == sorted(set(frames))
    assert searcher.finish() == search(log_probs, lm, lm_weight=0.5)


def test_tokens_keep_their_frames():
    log_probs = peaked([0, 3, 3, 0, 3, 4, 0, 0, 1])
    assert search(log_probs)[0][:2] == ((3, 3, 4, 1), (1, 4, 5, 8))
    assert greedy_search(log_probs) == [3, 3, 4, 1]


def test_no_frames_give_an_empty_hypothesis():
    assert search(np.zeros((0, 5))) == [Hypothesis((), (), 0, 0)]


def test_a_long_input_does_not_underflow():
    log_probs = np.log(np.random.default_rng(0).dirichlet(np.ones(6), 3000))
    assert -6000 < search(log_probs)[0].ctc_score < -1000


def test_rescoring_counts_the_end_but_not_the_padding():
    nbest = [Hypothesis((3, 4, 5), (0, 1, 2), -1, 0), Hypothesis((3,), (0,), -2, 0)]
    scores = attention_scores(nbest, lambda tokens: -tokens[:, 1:].astype(float), boundary=2)
    assert scores == {(3, 4, 5): -14, (3,): -5}
    assert [best_hypothesis(nbest, scores, weight).tokens for weight in (0, 0.5)] == [(3, 4, 5), (3,)]


class RandomDecoder:
    """Over the blank, the boundary 1, and the tokens 2 to 4. Each prefix has a distribution of its own."""

    def __init__(self, seed):
        self.seed = seed
        self.asked = []

    def row(self, tokens):
        return np.log(np.random.default_rng([self.seed, len(tokens), *tokens]).dirichlet([1, 0.3, 1, 1, 1]) + 1e-30)

    def __call__(self, prefixes):
        assert (prefixes[:, 0] == 1).all()
        self.asked += map(tuple, prefixes.tolist())
        return np.stack([self.row(prefix[1:]) for prefix in prefixes.tolist()])

    def score(self, tokens):
        return sum(self.row(tokens[:place])[token] for place, token in enumerate((*tokens, 1)))


@pytest.mark.parametrize("seed", range(20))
def test_a_wide_attention_beam_finds_the_best_sentence_for_each_weighting(seed):
    decoder, lm = RandomDecoder(seed), Bigram(np.random.default_rng(seed), 5)
    sentences = [tokens for length in range(4) for tokens in itertools.product((2, 3, 4), repeat=length)]
    searcher = AttentionBeamSearch(decoder, max_tokens=3, boundary=1)
    for weight, bonus in ((0, 0), (0.7, 0), (0.3, -0.5)):
        scores = {
            tokens: decoder.score(tokens) + weight * lm.score(tokens) + bonus * len(tokens) for tokens in sentences
        }
        config = SearchConfig(beam=100, lm_weight=weight, length_bonus=bonus)
        assert searcher.best(config, lm) == max(scores, key=scores.get)
    assert len(decoder.asked) == len(set(decoder.asked))


def test_the_bonus_lengthens_an_attention_search_up_to_its_bound():
    def steady(prefixes):
        return np.log(np.tile([0.3, 0.05, 0.4, 0.25], (len(prefixes), 1)))

    searcher = AttentionBeamSearch(steady, max_tokens=7)
    assert [searcher.best(SearchConfig(length_bonus=bonus)) for bonus in (0, 2)] == [(), (3,) * 7]


def test_an_lm_that_hurts_gets_weight_zero():
    grid = Grid(DecodeConfig(lm_weights=[0.5, 1]), ModelConfig())
    errors = np.array([10 + round(4 * point.lm_weight) for point in grid.points])
    assert grid.points[grid.best(errors)].lm_weight == 0
