"""Which data directories a corpus has, and what goes into each."""

import os
import re
from collections.abc import Sequence

from conformer_asr.base.errors import UserError

_RESERVED = {"train", "train_sp", "dev", "lang", "lm", "store", "log", "unpacked"}


def set_parts(train: Sequence[str], dev: Sequence[str], test: Sequence[str]) -> dict[str, list[str]]:
    """The corpus parts, or the sources, of each data directory. Several test sets keep their own names."""
    parts = [*train, *dev, *test]
    if repeated := sorted({part for part in parts if parts.count(part) > 1}):
        raise UserError(f"{', '.join(repeated)} is named twice among --train, --dev and --test. Use each part once.")
    tests = {"test": list(test)} if len(test) <= 1 else {_set_name(part): [part] for part in test}
    if len(tests) < len(test):  # as with WeNet's test_net/data.list and test_meeting/data.list
        tests = {_set_name(os.path.dirname(part)): [part] for part in test}
    if reserved := tests.keys() & _RESERVED:
        raise UserError(f"One of several test sets cannot be called {', '.join(reserved)}.")
    if len(tests) < len(test):
        raise UserError(f"Test sets are named after their files or folders, so rename one of: {', '.join(test)}.")
    return {"train": list(train), "dev": list(dev), **tests}


def split_sources(value: str) -> list[str]:
    """The absolute paths of a comma-separated list. A path may hold commas itself."""
    pieces, paths = value.split(","), []
    while pieces:
        count = next((count for count in range(len(pieces), 1, -1) if os.path.exists(",".join(pieces[:count]))), 1)
        path, pieces = ",".join(pieces[:count]), pieces[count:]
        paths += [os.path.abspath(path if os.path.exists(path) else path.strip())] if path.strip() else []
    return paths


def _set_name(part: str) -> str:
    if not os.path.isabs(part):
        return part
    name = os.path.basename(part.removesuffix("/feats.scp").removesuffix("/wav.scp"))
    name = re.sub(r"(\.(jsonl?|csv|tsv|txt|list))?(\.gz)?$", "", name, flags=re.IGNORECASE)
    return re.sub(r"[^\w.+-]+|^\W", "_", name)
