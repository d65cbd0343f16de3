"""Runs the attention decoder a token at a time, on any back end."""

from collections.abc import Callable, Sequence

import numpy as np

# Extends the prefixes numbered `parents` by `tokens`, and gives the (count, vocabulary) log-probabilities of what
# follows. The first call extends the empty prefix, number 0, by the boundary.
Advance = Callable[[np.ndarray, np.ndarray], np.ndarray]
Stepper = Callable[[np.ndarray], Advance]  # from one piece's (frames, dim) memory
Graph = Callable[..., Sequence[np.ndarray]]


def caching_stepper(project: Graph, step: Graph) -> Stepper:
    """Over model.network's MemoryGraph and StepGraph."""

    def start(memory: np.ndarray) -> Advance:
        projected = project(memory[None])
        past: Sequence[np.ndarray] = [array[:, :, :0] for array in projected]

        def advance(parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
            nonlocal past
            log_probs, *past = step(tokens[:, None], *projected, *(array.take(parents, axis=0) for array in past))
            return log_probs

        return advance

    return start


def rereading_stepper(next_token: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Stepper:
    """Over a NextTokenGraph, which is all that a bundle of format version 1 has."""

    def start(memory: np.ndarray) -> Advance:
        prefixes = np.zeros((1, 0), np.int64)

        def advance(parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
            nonlocal prefixes
            prefixes = np.column_stack([prefixes[parents], tokens])
            return next_token(prefixes, memory[None])

        return advance

    return start
