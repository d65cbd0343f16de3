"""Spreads many small tasks over processes, since the search is Python and so takes one core at most."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from conformer_asr.base.errors import UserError

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_AHEAD = 64  # tasks for each worker, so that the others stay busy during a long one


def map_in_workers(function: Callable[[Task], Outcome], tasks: Iterable[Task], workers: int) -> Iterator[Outcome]:
    """In order. The workers end when the iterator is closed."""
    pool = ProcessPoolExecutor(workers, initializer=_start_worker)
    pending: deque[Future[Outcome]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(function, task))
            if len(pending) > _AHEAD * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool:
        raise UserError("A worker process was killed, perhaps for lack of memory. Try fewer --threads.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
