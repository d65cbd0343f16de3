"""The searches that the decoder leads, against brute force, and their guards, against rigged decoders."""

import itertools
import math
from collections import defaultdict

import numpy as np
import pytest

from conformer_asr.base.config import SearchConfig
from conformer_asr.search.attention import Beam, run_beams
from conformer_asr.search.ctc_prefix import CtcPrefixScorer
from conformer_asr.search.fusion import Fusion
from conformer_asr.search.rescore import attention_scores
from conformer_asr.search.searcher import Piece, Searcher
from conformer_asr.search.stepping import rereading_stepper
from conformer_asr.text.hotwords import Hotwords
from conformer_asr.text.vocabulary import SPECIAL_TOKENS, Vocabulary

BLANK, END, SIZE = 0, 2, 12
SMALL, SMALL_TOKENS = 5, (1, 3, 4)  # a vocabulary that brute force can cover


class Decoder:
    """`row` gives the log-probabilities that follow a prefix."""

    def __init__(self, row):
        self.row = row
        self.asked = []
        self.stepper = rereading_stepper(self.following)

    def following(self, prefixes, memory):
        assert (prefixes[:, 0] == END).all()
        self.asked += map(tuple, prefixes.tolist())
        return np.stack([self.row(tuple(prefix[1:])) for prefix in prefixes.tolist()])

    def rescore(self, padded, memory):
        rows = padded[:, 1:].tolist()
        return np.array([[self.row(tuple(row[:place]))[token] for place, token in enumerate(row)] for row in rows])

    def score(self, tokens):
        return sum(self.row(tokens[:place])[token] for place, token in enumerate((*tokens, END)))

    def searcher(self, **others):
        return Searcher(self.rescore, stepper=self.stepper, **others)


def random_decoder(seed):
    return Decoder(lambda tokens: np.log(np.random.default_rng([seed, len(tokens), *tokens]).dirichlet([2] * SMALL)))


class UnevenLm:
    """Like a word LM, it charges for a run of tokens only at a 1 or at the end."""

    def start(self):
        return 0

    def step(self, state, token):
        return (-1.3 * state, 0) if token == 1 else (0.0, state + token / 4)

    def end(self, state):
        return -1.7 * state

    def score(self, tokens):
        unpaid = sum(itertools.takewhile(lambda token: token != 1, reversed(tokens)))
        return -(1.3 * (sum(tokens) - tokens.count(1) - unpaid) + 1.7 * unpaid) / 4


def random_posteriors(rng, frames):
    log_probs = np.full((frames, SMALL), -1000.0)
    log_probs[:, [BLANK, *SMALL_TOKENS]] = np.log(rng.dirichlet([2] * 4, frames))
    return log_probs


def sum_over_paths(log_probs):
    exact = defaultdict(float)
    for path in itertools.product((BLANK, *SMALL_TOKENS), repeat=len(log_probs)):
        tokens = tuple(token for token, _ in itertools.groupby(path) if token)
        exact[tokens] += math.exp(log_probs[range(len(path)), path].sum())
    return exact


@pytest.mark.parametrize("seed", range(20))
def test_prefix_scores_equal_the_sum_over_all_paths(seed):
    rng = np.random.default_rng(seed)
    log_probs = random_posteriors(rng, rng.integers(1, 6))
    exact, scorer, prefixes = sum_over_paths(log_probs), CtcPrefixScorer(log_probs, BLANK, END), [()]
    for length in range(1, len(log_probs) + 3):
        for prefix, row in zip(prefixes, np.exp(scorer.scores()), strict=True):
            assert row[END] == pytest.approx(exact.get(prefix, 0))
            for token in SMALL_TOKENS:
                assert row[token] == pytest.approx(
                    sum(p for one, p in exact.items() if one[:length] == (*prefix, token))
                )
        parents, tokens = rng.integers(len(prefixes), size=4), rng.choice(SMALL_TOKENS, 4)
        prefixes = [(*prefixes[parent], token) for parent, token in zip(parents, tokens, strict=True)]
        scorer.extend(parents, tokens)


def test_the_window_loses_nothing_on_a_long_peaked_input():
    torch, rng = pytest.importorskip("torch"), np.random.default_rng(0)
    sentence = rng.integers(3, SIZE, 150)
    log_probs = heard(sentence).log_probs
    sentence = np.delete(sentence, [20, 21, 90])
    scorer = CtcPrefixScorer(log_probs, BLANK, END)
    for token in sentence:
        scorer.scores()
        scorer.extend(np.array([0]), np.array([token]))
    inputs = torch.tensor(log_probs), torch.tensor(sentence), [len(log_probs)], [len(sentence)]
    assert scorer.scores()[0, END] == pytest.approx(-float(torch.nn.functional.ctc_loss(*inputs, reduction="sum")))


@pytest.mark.parametrize("seed", range(20))
def test_wide_beams_rank_sentences_as_brute_force_does(seed):
    rng, decoder, lm = np.random.default_rng(seed), random_decoder(seed), UnevenLm()
    log_probs = random_posteriors(rng, 3)
    ctc = sum_over_paths(log_probs)
    sentences = [tokens for length in range(4) for tokens in itertools.product(SMALL_TOKENS, repeat=length)]
    settings = [(weight, rng.choice([0, 0.7]), rng.uniform(-1, 2)) for weight in (0, 0.3, 0.8, 1)]
    beams = [Beam(100, one[0], Fusion(SearchConfig(lm_weight=one[1], length_bonus=one[2]), lm)) for one in settings]
    run_beams(beams, decoder.stepper(log_probs), CtcPrefixScorer(log_probs, BLANK, END), 3, BLANK, END)
    assert len(decoder.asked) == len(set(decoder.asked))
    for beam, (weight, lm_weight, bonus) in zip(beams, settings, strict=True):
        scores = {
            tokens: weight * decoder.score(tokens)
            + (1 - weight) * math.log(ctc[tokens] or 1e-300)
            + lm_weight * lm.score(tokens)
            + bonus * len(tokens)
            for tokens in sentences
        }
        best = sorted(scores, key=scores.get, reverse=True)[:5]
        assert [one.tokens for one in beam.ended[:5]] == best
        assert [one.score for one in beam.ended[:5]] == pytest.approx([scores[tokens] for tokens in best])


@pytest.mark.parametrize("seed", range(5))
def test_settings_find_together_what_they_find_alone(seed):
    rng, asked = np.random.default_rng(seed), []

    def neural_lm(sentences):
        asked.extend(sentences)
        return [-float(sum(tokens)) for tokens in sentences]

    searcher = random_decoder(seed).searcher(lm=UnevenLm(), neural_lm=neural_lm)
    piece = Piece(random_posteriors(rng, 8), np.zeros((8, 1)))
    configs = [
        SearchConfig(method=method, beam=beam, lm_weight=lm, attention_weight=attention, neural_lm_weight=neural)
        for method, beam, lm, attention, neural in itertools.product(
            ("greedy", "ctc", "attention", "joint"), (1, 4), (0, 0.5), (0, 0.4), (0, 2)
        )
    ]
    together = searcher.nbests(piece, configs)
    assert len(asked) == len(set(asked))
    for config, nbest in zip(configs, together, strict=True):
        alone = searcher.nbests(piece, [config])[0]
        assert [one.tokens for one in nbest] == [one.tokens for one in alone]
        assert [one.score for one in nbest] == pytest.approx(sorted((one.score for one in alone), reverse=True))
    for config, plain, reranked in zip(configs[::2], together[::2], together[1::2], strict=True):
        weight = 0 if config.method == "greedy" else 2
        expected = {one.tokens: one.score - weight * sum(one.tokens) for one in plain}
        assert {one.tokens: one.score for one in reranked} == pytest.approx(expected)
    real_lists = {config.method for config, nbest in zip(configs, together, strict=True) if len(nbest) > 1}
    assert real_lists == {"ctc", "attention", "joint"}


@pytest.mark.parametrize("method", ["attention", "joint"])
def test_a_hotword_wins_against_a_likelier_token(method):
    vocabulary = Vocabulary([*SPECIAL_TOKENS, *("▁" + letter * 2 for letter in "abcdefghi")])
    piece = heard(SENTENCE)
    piece.log_probs[0] = sure_of(3, also={11: -2})
    decoder = Decoder(lambda prefix: saying(SENTENCE).row(prefix) if prefix else piece.log_probs[0])
    configs = [SearchConfig(method=method, attention_weight=0.3, hotword_weight=weight) for weight in (0, 2)]
    nbests = decoder.searcher(hotwords=Hotwords(["ii"], vocabulary)).nbests(piece, configs)
    assert [nbest[0].tokens for nbest in nbests] == [SENTENCE, (11, *SENTENCE[1:])]


def test_rescoring_counts_the_end_but_not_the_padding():
    scores = attention_scores([(3, 4, 5), (3,)], lambda tokens, _: -tokens[:, 1:].astype(float), np.zeros(1), END)
    assert scores == {(3, 4, 5): -14, (3,): -5}


def sure_of(token, doubt=14.0, also=None):
    logits = np.full(SIZE, -doubt)
    logits[token] = 0
    for other, logit in (also or {}).items():
        logits[other] = logit
    return logits - np.logaddexp.reduce(logits)


def heard(sentence):
    """A piece whose CTC head is sure of `sentence`."""
    path = [one for token in sentence for one in (token, BLANK, BLANK, BLANK)]
    return Piece(np.array([sure_of(token) for token in path]), np.zeros((len(path), 1)))


def saying(tokens):
    """Whatever came before, it goes on with the token that is due at that length."""
    return Decoder(lambda prefix: sure_of(tokens[len(prefix)] if len(prefix) < len(tokens) else END))


def best(decoder, piece, **settings):
    return decoder.searcher().nbests(piece, [SearchConfig(**{"method": "attention"} | settings)])[0][0].tokens


SENTENCE = (3, 4, 5, 6, 7, 8, 9)
ZEROS = (3, *(4, 5) * 4, 6, 6, 6, 6)  # a word of two tokens and a word of one, each said four times
FAULTS = {
    "endless loop": (*SENTENCE, *(8, 9) * 100),
    "loop that ends": (*SENTENCE[:3], *(4, 5) * 3, *SENTENCE[3:]),
    "one word again": (*SENTENCE, 9),
    "early end": SENTENCE[:3],
    "last word lost": SENTENCE[:-1],
    "nothing": (),
    "skip": SENTENCE[:2] + SENTENCE[5:],
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("settings", [{}, {"length_bonus": 4}, {"method": "joint", "attention_weight": 0.9}], ids=str)
def test_ctc_overrules_a_decoder_that_loops_or_ends_early(fault, settings):
    decoder = saying(FAULTS[fault])
    config = SearchConfig(**{"method": "attention"} | settings)
    nbest = decoder.searcher().nbests(heard(SENTENCE), [config])[0]
    assert nbest[0].tokens == SENTENCE
    assert FAULTS[fault] not in [one.tokens for one in nbest]


@pytest.mark.parametrize("method", ["attention", "joint"])
def test_the_decoder_may_correct_what_ctc_is_unsure_of(method):
    piece = heard(SENTENCE)
    piece.log_probs[8] = sure_of(10, also={5: -5})
    assert best(saying(SENTENCE), piece, method=method, attention_weight=0.5) == SENTENCE
    assert best(saying(SENTENCE), piece, method="ctc") == (3, 4, 10, 6, 7, 8, 9)


@pytest.mark.parametrize("with_ctc", [True, False])
def test_words_that_were_really_repeated_survive(with_ctc):
    piece, decoder = heard(ZEROS), saying(ZEROS)
    nbest = decoder.searcher().nbests(piece if with_ctc else alone(ZEROS), [SearchConfig(method="attention")])[0]
    assert nbest[0][:2] == (ZEROS, pytest.approx(decoder.score(ZEROS)))  # the decoder's own, and not CTC's


def alone(sentence):
    return heard(sentence)._replace(log_probs=None)


@pytest.mark.parametrize("bonus", [-4, 0, 4, 8])
def test_no_bonus_makes_a_lone_decoder_run_on_or_stop_short(bonus):
    unsure = Decoder(lambda prefix: sure_of(SENTENCE[len(prefix)] if len(prefix) < 7 else END, doubt=1.5))
    assert best(unsure, alone(SENTENCE), length_bonus=bonus) == SENTENCE


@pytest.mark.parametrize("frames", [16, 200])
@pytest.mark.parametrize(("turn", "way_out"), [({5: 4}, {5: 6}), ({9: 8}, {9: END}), ({6: 6}, {6: 7})])
def test_a_lone_decoder_is_led_out_of_its_loop(turn, way_out, frames):
    following = dict(itertools.pairwise((END, *SENTENCE, END))) | turn

    def row(prefix):
        last = prefix[-1] if prefix else END
        return sure_of(following.get(last, END), also={way_out[last]: -4} if last in way_out else {})

    assert best(Decoder(row), Piece(None, np.zeros((frames, 1))), length_bonus=1) == SENTENCE


def test_an_lm_may_correct_a_lone_decoder():
    decoder = Decoder(lambda prefix: sure_of(11, also={3: -1}) if not prefix else saying(SENTENCE).row(prefix))
    configs = [SearchConfig(method="attention", lm_weight=weight) for weight in (0, 0.4)]
    nbests = decoder.searcher(lm=UnevenLm()).nbests(alone(SENTENCE), configs)
    assert [nbest[0].tokens for nbest in nbests] == [(11, *SENTENCE[1:]), SENTENCE]


def test_a_description_names_each_weight_in_use():
    config = SearchConfig(method="joint", lm_weight=0.4, attention_weight=0.3, hotword_weight=2, neural_lm_weight=0.5)
    assert config.describe() == "joint beam 10, LM 0.4, bonus 0, hotwords 2, attention 0.3, neural LM 0.5"
    assert SearchConfig(method="greedy").describe() == "CTC greedy"
    assert SearchConfig().describe() == "CTC beam 10, no LM, bonus 0, no rescoring"
