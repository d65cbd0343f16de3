"""How a job array divides its work, and hands its results to the step that merges them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import read_json, write_json

Item = TypeVar("Item")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def job_share(items: Sequence[Item], job: int, jobs: int) -> Sequence[Item]:
    """What job number `job`, counted from 1, does of `items`."""
    return items[len(items) * (job - 1) // jobs : len(items) * job // jobs]


def spread_sample(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` items, evenly spaced, so that all speakers take part."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def save_share(work: Path, job: int, share: dict[str, Any]) -> None:
    write_json(work / f"share.{job}.json", share)


def load_shares(work: Path, jobs: int) -> list[dict[str, Any]]:
    shares = [read_json(work / f"share.{job}.json") for job in range(1, jobs + 1)]
    if {} in shares:
        raise UserError(f"Job {shares.index({}) + 1} of {jobs} left no output in {work}. See its log.")
    return shares
