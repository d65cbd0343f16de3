"""Hands batches to the device. For a GPU they are loaded ahead, in a thread, while it works."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from conformer_asr.train.batches import Batch

BATCHES_AHEAD = {"cpu": 0, "cuda": 4, "mps": 4}  # on a CPU, loading would only take a core from the step

Loaded = tuple[Batch, int]  # on the CPU, with the seed of its dropout


class Feeder:
    """`load` may run in another thread, so it must leave torch's generator and the device alone."""

    def __init__(self, load: Callable[[int], Loaded], places: range, device: torch.device) -> None:
        self._load = load
        self._places = places
        self._device = device
        self._thread = ThreadPoolExecutor(1)
        self._loading: dict[int, Future[Loaded]] = {}

    def __call__(self, place: int) -> Batch:
        """Places come in their order, but a step that fails passes over some."""
        if ahead := BATCHES_AHEAD[self._device.type]:
            wanted = self._places[self._places.index(place) :][: ahead + 1]
            self._loading = {one: self._loading.get(one) or self._thread.submit(self._load, one) for one in wanted}
            return self.hand_over(self._loading[place].result())
        return self.hand_over(self._load(place))

    def hand_over(self, loaded: Loaded) -> Batch:
        batch, dropout_seed = loaded
        torch.manual_seed(dropout_seed)
        return _moved(batch, self._device)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


def _moved(value: Any, device: torch.device) -> Any:
    if not isinstance(value, Tensor):
        return type(value)(*(_moved(part, device) for part in value))
    return value.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else value.to(device)
