"""How far a rate, or a difference of rates, could be the luck of which utterances are in the set."""

import numpy as np

REPLICATIONS = 10_000
_BLOCK = 250  # replications at a time, which bounds the memory
_SEED = 0


def resampled_rates(errors: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The rates, in percent, of sets drawn from the utterances with replacement."""
    # Utterances with the same counts are interchangeable, so it is enough to draw how many of each kind there are.
    kinds, sizes = np.unique(np.stack([errors, units], axis=1), axis=0, return_counts=True)
    random = np.random.default_rng(_SEED)
    blocks = (random.multinomial(len(errors), sizes / len(errors), _BLOCK) for _ in range(REPLICATIONS // _BLOCK))
    totals = np.concatenate([block @ kinds for block in blocks])
    totals = totals[totals[:, 1] > 0]  # a draw of only empty references has no rate
    return 100 * totals[:, 0] / totals[:, 1]


def interval(rates: np.ndarray) -> tuple[float, float]:
    """The 95% interval, as compute-wer-bootci takes it."""
    mean, reach = float(rates.mean()), 1.96 * float(rates.std())
    return mean - reach, mean + reach


def chance_of_gap(differences: np.ndarray) -> float:
    """How often two equally good systems would be this far apart, given each utterance's difference in errors.

    This is a paired permutation test. Unlike the bootstrap, it is not overconfident on a handful of utterances.
    """
    gaps, sizes = np.unique(np.abs(differences), return_counts=True)
    random = np.random.default_rng(_SEED)
    totals = sum(
        gap * (2 * random.binomial(size, 0.5, REPLICATIONS) - size) for gap, size in zip(gaps, sizes, strict=True)
    )
    return (1 + int(np.count_nonzero(np.abs(totals) >= abs(differences.sum())))) / (1 + REPLICATIONS)
