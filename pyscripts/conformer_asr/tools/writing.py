"""Tables are built in a scratch folder and then installed, so a fault found on the way leaves nothing half done."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import move_aside, partial_path, remove
from conformer_asr.data.datadir import marks_of, replace_tables
from conformer_asr.tools.layout import table_names

_BLOCK_CHARACTERS = 1 << 16


def write_entries(path: Path, entries: Iterable[tuple[str, str]]) -> None:
    """For scratch folders only: it is neither atomic nor synced."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{key} {value}".rstrip() + "\n" for key, value in entries)


def write_spk2utt(folder: Path, groups: Mapping[str, list[str]]) -> None:
    write_entries(folder / "spk2utt", ((speaker, " ".join(keys)) for speaker, keys in groups.items()))


def write_marks(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        (folder / name).touch()


@contextmanager
def scratch_for(path: Path) -> Iterator[Path]:
    scratch = partial_path(path.resolve())
    remove(scratch)
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        remove(scratch)


@contextmanager
def new_tables(destination: Path, sources: Iterable[Path]) -> Iterator[Path]:
    """Yields a folder to fill. Its files become the tables of `destination` if the block succeeds."""
    if any(destination.resolve() == source.resolve() for source in sources):
        raise UserError(f"{destination} is also a source. The result needs a directory of its own.")
    with scratch_for(destination) as scratch:
        yield scratch
        install(scratch, destination)


def install(built: Path, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    names = sorted(path.name for path in built.iterdir())
    replace_tables(destination, {name: built_lines(built / name) for name in names})
    for name in {*table_names(destination), *marks_of(destination)} - set(names):
        move_aside(destination / name)  # another program's, and about other utterances


def built_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", newline="\n") as file:
        while block := file.read(_BLOCK_CHARACTERS) + file.readline():
            yield from block[:-1].split("\n")
