import itertools
import math
import time
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest

from conformer_asr.base.config import SearchConfig
from conformer_asr.search.beam import Hypothesis, PrefixBeamSearch
from conformer_asr.search.fusion import Fusion
from conformer_asr.search.greedy import greedy_path, greedy_search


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
    chunked, whole = searcher.finish(), search(log_probs, lm, lm_weight=0.5)
    assert [one[:2] for one in chunked] == [one[:2] for one in whole]
    assert [one.ctc_score for one in chunked] == pytest.approx([one.ctc_score for one in whole])


@pytest.mark.parametrize("seed", range(10))
def test_a_partial_result_does_not_depend_on_earlier_ones(seed):
    log_probs = np.log(np.random.default_rng(seed).dirichlet(np.full(5, 0.2), 40) + 1e-30)
    asked = PrefixBeamSearch(10, Fusion(SearchConfig()))
    for end in range(1, 41):
        asked.advance(log_probs[end - 1 : end])
        partial, fresh = asked.partial(), search(log_probs[:end])[0]
        assert partial.tokens == fresh.tokens
        assert partial.ctc_score == pytest.approx(fresh.ctc_score)
        assert list(partial.frames) == sorted(set(partial.frames) & set(range(end)))


def choices(rng, count):
    """Posteriors with `count` choices between the tokens 1 and 2, with three sure tokens after each."""
    shares = rng.uniform(0.1, 0.9, count)
    log_probs = np.tile(peaked([1, 3, 4, 0, 4, 0]), (count, 1))
    log_probs[::6, 1], log_probs[::6, 2] = np.log(shares), np.log(1 - shares)
    return log_probs


@pytest.mark.parametrize("seed", range(10))
def test_the_nbest_list_has_the_prefixes_that_were_absorbed(seed):
    rng = np.random.default_rng(seed)
    log_probs, lm = choices(rng, 8), Bigram(rng, 5)
    exact = []
    for chosen in itertools.product((1, 2), repeat=8):
        tokens = tuple(token for first in chosen for token in (first, 3, 4, 4))
        exact.append((log_probs[range(0, 48, 6), chosen].sum(), 0.5 * lm.score(tokens), tokens))
    exact.sort(key=lambda one: -one[0] - one[1])
    nbest = search(log_probs, lm, lm_weight=0.5)
    assert [one.tokens for one in nbest] == [tokens for _, _, tokens in exact[:10]]
    assert np.allclose([one[2:] for one in nbest], [one[:2] for one in exact[:10]])


def test_old_doubts_do_not_crowd_the_beam():
    lm = Bigram(np.random.default_rng(0), 5)
    lm.table[:] = -1
    lm.table[1, 0] = -20  # so the last choice must be 2, which only the end of the sentence shows
    log_probs = choices(np.random.default_rng(0), 30)[:-5]
    log_probs[-1, 1:3] = np.log([0.95, 0.05])
    assert search(log_probs, lm, lm_weight=1)[0].tokens[-1] == 2


def test_an_hour_of_streaming_takes_even_time_and_little_memory():
    rng = np.random.default_rng(0)
    minute = np.log(np.tile([1.0] + [1e-9] * 49, (1500, 1)))
    minute[::10] = np.log(rng.dirichlet(np.full(50, 0.01), 150) + 1e-30)
    searcher = PrefixBeamSearch(10, Fusion(SearchConfig(lm_weight=0.5), Bigram(rng, 50)))

    def seconds_for_a_minute():
        started = time.process_time()
        for chunk in np.split(minute, 30):
            searcher.advance(chunk)
            searcher.partial()
        return time.process_time() - started

    seconds = [seconds_for_a_minute() for _ in range(59)]
    assert min(seconds[-10:]) < 3 * min(seconds[:10])
    tracemalloc.start()
    seconds_for_a_minute()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 1_000_000
    assert len(searcher.finish()[0].tokens) > 60 * 100


@pytest.mark.parametrize("bonus", [-1000, 1000])
@pytest.mark.parametrize("beam", [1, 10])
def test_extreme_weights_and_impossible_tokens_leave_a_hypothesis(beam, bonus):
    log_probs = np.where(np.eye(5)[[3, 3, 4, 0, 1] * 9], 0.0, -np.inf)
    lm = Bigram(np.random.default_rng(0), 5)
    best = search(log_probs, lm, beam=beam, lm_weight=50, length_bonus=bonus)[0]
    assert best.tokens == ((3, 4, 1) * 9 if bonus > 0 else ())


def test_tokens_keep_their_frames():
    log_probs = peaked([0, 3, 3, 0, 3, 4, 0, 0, 1])
    assert search(log_probs)[0][:2] == ((3, 3, 4, 1), (1, 4, 5, 8))
    assert greedy_path(log_probs) == ((3, 3, 4, 1), (1, 4, 5, 8))
    assert greedy_search(log_probs, blank=3) == [0, 0, 4, 0, 1]


def test_a_token_starts_where_it_is_likeliest_and_not_at_its_first_trace():
    log_probs = np.log([[0.9, 0.1], [0.95, 0.05], [0.1, 0.9], [0.5, 0.5]])
    assert search(log_probs)[0][:2] == ((1,), (2,))


def test_no_frames_give_an_empty_hypothesis():
    assert search(np.zeros((0, 5))) == [Hypothesis((), (), 0, 0)]


def test_a_long_input_does_not_underflow():
    log_probs = np.log(np.random.default_rng(0).dirichlet(np.ones(6), 3000))
    assert -6000 < search(log_probs)[0].ctc_score < -1000
