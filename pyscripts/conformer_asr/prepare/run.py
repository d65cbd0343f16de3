"""The three ways into stage 0: a built-in corpus, the user's own corpus, and one data directory."""

from collections.abc import Sequence
from pathlib import Path

from conformer_asr.data.datadir import SYNTHETIC_MARK
from conformer_asr.prepare.corpora import read_corpus
from conformer_asr.prepare.sets import ONLY_SET, Preparation
from conformer_asr.prepare.sources import Reading, read_sources, refuse_writing_into

SYNTHETIC_CORPORA = ("demo",)


def prepare_built_in(corpus: str, corpus_dir: Path, sets: dict[str, list[str]], data: Path, threads: int) -> None:
    preparation = Preparation(read_corpus(corpus, corpus_dir, sets, data), data, Reading(), threads)
    if corpus in SYNTHETIC_CORPORA:
        preparation.marks = {name: [SYNTHETIC_MARK] for name in sets}
    preparation.measure()
    preparation.write()


def prepare_source(sources: Sequence[Path], data_dir: Path, reading: Reading, threads: int) -> None:
    refuse_writing_into(sources, [data_dir])
    preparation = Preparation({ONLY_SET: read_sources(sources, reading)}, data_dir, reading, threads)
    preparation.measure()
    preparation.cut_long()
    preparation.write()


def prepare_own_corpus(sets: dict[str, list[str]], data: Path, reading: Reading, threads: int) -> None:
    """A set with no source is split off the training data."""
    given = {name: list(map(Path, sources)) for name, sources in sets.items() if sources}
    refuse_writing_into(
        [path for paths in given.values() for path in paths], [data / name for name in (*sets, "train_sp")]
    )
    preparation = Preparation(
        {name: read_sources(paths, reading) for name, paths in given.items()}, data, reading, threads
    )
    preparation.drop_what_cannot_teach()
    preparation.measure()
    if missing := [name for name in reversed(sets) if name not in given]:
        preparation.hold_out(missing)
    preparation.cut_long()
    preparation.write()
