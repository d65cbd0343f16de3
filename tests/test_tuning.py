"""The grid of stage 5, and the choice among its points."""

import numpy as np
import pytest

from conformer_asr.base.config import DecodeConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.model_config import ModelConfig
from conformer_asr.decode.grid import Grid
from conformer_asr.decode.memo import EncoderMemo


def grid_of(model=None, hotwords=False, neural_lm=False, **settings):
    return Grid(DecodeConfig(**settings), ModelConfig(**model or {}), hotwords=hotwords, neural_lm=neural_lm)


@pytest.mark.parametrize("axis", ["lm_weight", "neural_lm_weight"])
def test_an_lm_that_hurts_gets_weight_zero(axis):
    grid = grid_of(lm_weights=[0.5, 1], neural_lm_weights=[0.5], neural_lm=True)
    errors = np.array([10 + round(4 * getattr(point, axis)) for point in grid.points])
    assert getattr(grid.ranked(errors)[0], axis) == 0


@pytest.mark.parametrize(
    ("method", "model", "expected"),
    [
        ("auto", {}, {("ctc", 0), ("ctc", 0.3)}),
        ("auto", {"decoder_layers": 0}, {("ctc", 0)}),
        ("auto", {"ctc_head": False}, {("attention", 1)}),
        ("greedy", {}, {("greedy", 0)}),
        ("ctc", {}, {("ctc", 0)}),
        ("rescoring", {}, {("ctc", 0.3)}),
        ("attention", {}, {("attention", 1)}),
        ("joint", {}, {("joint", 0.3)}),
    ],
)
def test_each_method_tries_only_its_own_searches(method, model, expected):
    points = grid_of(model, method=method, attention_weights=[0, 0.3]).points
    assert {(point.method, point.attention_weight) for point in points} == expected


def test_hotwords_are_never_tuned_away_or_ignored():
    assert {point.hotword_weight for point in grid_of(hotwords=True, hotword_weight=2).points} == {2}
    with pytest.raises(UserError, match="cannot use hotwords"):
        grid_of(hotwords=True, method="greedy")


def test_the_encoder_runs_once_for_equal_features():
    seen = []
    memo = EncoderMemo(lambda features: seen.append(features) or (None, features * 2))
    for value in (1, 2, 1):
        assert memo(np.full((3, 2), value))[1][0, 0] == 2 * value
    assert len(seen) == 2
