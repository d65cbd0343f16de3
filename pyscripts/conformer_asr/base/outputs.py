"""Fingerprints, locks and atomic outputs: all that keeps a result from being stale or partial."""

import fcntl
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from conformer_asr.base.errors import UserError

DIGEST_LENGTH = 16
MISSING = "missing"
_BATCH = 10_000


def digest(value: Any) -> str:
    """The fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


def long_digest(items: Iterable[Any], last: Any) -> str:
    """digest([list(items), last]), without holding all of that in memory."""
    hasher, remaining, separator = hashlib.sha256(b"[["), iter(items), ""
    while batch := list(islice(remaining, _BATCH)):
        hasher.update((separator + json.dumps(batch)[1:-1]).encode())
        separator = ", "
    hasher.update(f"], {json.dumps(last)}]".encode())
    return hasher.hexdigest()[:DIGEST_LENGTH]


def content_digest(path: Path) -> str:
    if not path.is_file():
        return MISSING
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


def stat_digest(paths: Iterable[str]) -> str:
    """Fingerprints files that are too many to read, such as audio, by name, size and modification time."""
    hasher = hashlib.sha256()
    for path in paths:
        try:
            status = os.stat(path)
            state = f"{status.st_size} {status.st_mtime_ns}"
        except OSError:
            state = MISSING
        hasher.update(os.fsencode(f"{path} {state}\n"))
    return hasher.hexdigest()[:DIGEST_LENGTH]


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def partial_path(path: Path) -> Path:
    """Where `path` is built. The name is fixed, so a rerun clears what a killed run left."""
    return path.with_name(f".{path.name}.partial")


def publish(source: Path, path: Path) -> None:
    """Renames a finished file or folder into place."""
    previous = path.with_name(f".{path.name}.previous")
    remove(previous)
    if source.is_dir() and not source.is_symlink() and os.path.lexists(path):
        path.rename(previous)
    source.replace(path)
    remove(previous)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a free name to build at, which becomes `path` only if the block succeeds."""
    path = path.absolute()  # "." has no name
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path)
    remove(partial)
    try:
        yield partial
        publish(partial, path)
    finally:
        remove(partial)


@contextmanager
def atomic_dir(path: Path) -> Iterator[Path]:
    with atomic_path(path) as partial:
        partial.mkdir()
        yield partial


def refuse_foreign_dir(path: Path, own_names: Collection[str]) -> None:
    """Guards a folder that is about to be replaced whole. It must be empty, or hold only an earlier output."""
    if not path.exists() or path.is_symlink():  # only the link itself is replaced
        return
    if foreign := set(os.listdir(path)) - {*own_names, ".DS_Store"}:
        raise UserError(f"{path} holds {', '.join(sorted(foreign)[:3])}, not made by this step. Move that elsewhere.")


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    with atomic_path(path) as partial, partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    remaining = iter(lines)
    with atomic_file(path) as file:
        while batch := list(islice(remaining, _BATCH)):
            file.write("\n".join([*batch, ""]).encode(errors="surrogateescape"))


def write_json(path: Path, value: Any) -> None:
    write_lines(path, [json.dumps(value, indent=2, ensure_ascii=False)])


def read_json(path: Path) -> dict[str, Any]:
    """One of our own records, or an empty one if it has not been written."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it, or delete it and rerun its stage.") from None
    return record


def move_aside(path: Path) -> None:
    """Saves something of the user's whose name an output is about to take."""
    number = 1
    while (backup := path.with_name(f"{path.name}.backup{number}")).exists():
        number += 1
    path.rename(backup)
    print(f"Kept your {path} as {backup}", file=sys.stderr)


def link_latest(link: Path, target: Path) -> None:
    if link.exists() and not link.is_symlink():
        move_aside(link)
    relative = Path(os.path.relpath(target.resolve(), link.parent.resolve()))
    if not link.is_symlink() or link.readlink() != relative:
        with atomic_path(link) as partial:
            partial.symlink_to(relative)


def lock(descriptor: int, name: str, *, wait: bool) -> None:
    """Locks an open file. The lock lasts while any process holds it open, so a shell can own it through us."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        if not wait:
            raise UserError(f"Another run is using {name}. Wait for it, or choose another --tag.") from None
        print(f"Waiting for another run that is writing {name}", file=sys.stderr)
        fcntl.flock(descriptor, fcntl.LOCK_EX)


@contextmanager
def locked(lock_file: Path, *, wait: bool) -> Iterator[None]:
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with lock_file.open("a") as file:
        lock(file.fileno(), str(lock_file.parent), wait=wait)
        yield
