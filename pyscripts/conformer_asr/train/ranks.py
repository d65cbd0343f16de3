"""The processes that train one model together, as one of them sees the others."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from conformer_asr.model.hardware import is_out_of_memory
from conformer_asr.train.endings import ENDINGS, LostContact

Value = TypeVar("Value")


class Ranks:
    """A rank that fails hands its error to the others' next `gather`, so that all end alike and none hangs.

    For that, any other exchange between ranks must come straight after a `gather`.
    """

    def __init__(self, device: torch.device, rank: int = 0, count: int = 1) -> None:
        self.device = device
        self.rank = rank
        self.count = count
        self.is_leader = rank == 0
        self.ended = False

    def share(self, places: range, rank: int | None = None) -> range:
        """What falls to one rank, by default this one. The leader's share is the last to run out."""
        return places[self.rank if rank is None else rank :: self.count]

    def gather(self, value: Value) -> list[Value]:
        """The values of all ranks."""
        values: list[Any] = [value] * self.count
        if self.count > 1:
            with _contact():
                distributed.all_gather_object(values, value)
        for other in values:
            if isinstance(other, BaseException):
                self.ended = True
                raise other
        return values

    def from_leader(self, work: Callable[[], Value]) -> Value:
        """The result of `work`, which only the leader does."""
        return cast(Value, self.gather(work() if self.is_leader else None)[0])


@contextmanager
def joined_ranks(device: torch.device) -> Iterator[Ranks]:
    """Joins the ranks that torchrun's variables describe."""
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    with _contact():
        # Only gradients go through NCCL. gloo notices at once that a rank has gone, where NCCL would wait.
        distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    ranks = Ranks(device, distributed.get_rank(), distributed.get_world_size())
    try:
        yield ranks
        ranks.gather(None)
        ranks.ended = True
    except LostContact:
        raise
    except ENDINGS as ending:
        if not ranks.ended:
            with suppress(LostContact):
                ranks.gather(ending)  # raises the lowest rank's, so a failed save outranks a stop
        raise
    finally:
        if ranks.ended:  # a rank that leaves can break the exchange that others are still in, so that is a spare one
            with suppress(LostContact):
                ranks.gather(None)


class GradientAverager:
    """Averages the gradients through DistributedDataParallel, in a pass of its own.

    DDP cannot recover from a backward pass that fails on one rank after some gradients were sent. So the real pass
    stays local, and this one follows when it has succeeded on all ranks. It also serves a rank that had no batch.
    """

    def __init__(self, model: nn.Module, ranks: Ranks) -> None:
        # The depthwise convolutions' gradients differ only in the strides of dimensions of size 1.
        warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
        ranks.gather(None)
        with _contact():
            self._zero = DistributedDataParallel(_Zero(model), gradient_as_bucket_view=True)

    def average(self) -> None:
        with _contact():
            self._zero().backward()


class _Zero(nn.Module):
    """Depends on every parameter of a model, and adds nothing to its gradient."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.weights = nn.ParameterList(model.parameters())

    def forward(self) -> Tensor:
        return torch.stack([weight.sum() for weight in self.weights]).sum() * 0


@contextmanager
def _contact() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        cause = str(error).partition("\n")[0]
        raise LostContact(
            f"Lost contact with another rank ({cause}). Check the other nodes, and run the same command to resume."
        ) from None
