"""The rule that says a run is not converging, on made-up curves."""

import numpy as np
import pytest

from conformer_asr.base.train_config import TrainConfig
from conformer_asr.train.convergence import diagnose

SHARES = [0, 0.1, 0.25, 0.5, 0.75, 1]


def first_finding(loss, dev_ctc, dev_errors, *, steps=2000, epochs=20, seed=0):
    """Each curve is given at SHARES."""
    points, random = [], np.random.default_rng(seed)
    for number in range(1, 101):
        point = {"share": number / 100, "step": steps * number // 100}
        curves = {"loss": loss} | ({} if number % (100 // epochs) else {"dev_ctc": dev_ctc, "dev_errors": dev_errors})
        point |= {key: np.interp(number / 100, SHARES, one) * random.normal(1, 0.015) for key, one in curves.items()}
        points.append(point)
        if finding := diagnose(points, TrainConfig()):
            return point["share"], finding
    return None


@pytest.mark.parametrize("epochs", [4, 20, 100])
@pytest.mark.parametrize(
    "curves",
    [
        ([20, 4, 3.6, 1.5, 0.8, 0.5], [20, 4, 3.9, 1.4, 0.7, 0.5], [1, 1, 1, 0.45, 0.2, 0.1]),  # blanks for a quarter
        ([20, 6, 5.5, 4, 3, 2], [20, 6, 5.8, 4.4, 3, 2], [1, 1, 1, 0.93, 0.6, 0.4]),  # slow, with a falling loss
        ([9, 0.5, 0.5, 0.5, 0.5, 0.5], [9, 0.1, 0.1, 0.2, 0.3, 0.3], [1, 0.02, 0.01, 0.03, 0.04, 0.04]),  # done early
        ([9, 3, 1, 1.6, 0.9, 0.6], [9, 3, 1, 1.7, 0.9, 0.6], [1, 0.9, 0.2, 0.4, 0.2, 0.1]),  # a warm restart
    ],
)
def test_healthy_runs_raise_no_alarm(curves, epochs):
    assert [first_finding(*curves, epochs=epochs, seed=seed) for seed in range(3)] == [None] * 3


@pytest.mark.parametrize(
    ("curves", "steps", "latest", "words"),
    [
        (([20, 4, 3.6, 3, 2.5, 2], [20, 4, 4, 4, 4.2, 4.5], [1] * 6), 2000, 0.4, "do not match the audio"),
        (([20, 4, 3.6, 3, 2.5, 2], [20, 4, 4, 4, 4.2, 4.5], [1] * 6), 100_000, 0.2, "do not match the audio"),
        (([30, 20, 14, 9, 6, 4], [30, 20, 14, 9, 6, 4], [1] * 6), 100, 0.75, "too few steps (75 so far"),
        (
            ([9, 3, 3.3, 3.5, 3.5, 3.5], [9, 3, 3, 3, 3, 3], [1, 0.8, 0.8, 0.8, 0.8, 0.8]),
            2000,
            0.4,
            "after the warm-up",
        ),
        (([9, 3, 1, 0.4, 0.2, 0.1], [9, 3, 1.5, 2.2, 3, 3], [1, 0.8, 0.3, 0.5, 0.6, 0.6]), 2000, 0.5, "have risen"),
    ],
)
def test_a_failing_run_is_named_early(curves, steps, latest, words):
    share, finding = first_finding(*curves, steps=steps)
    assert share <= latest and words in finding
