"""The three ways into stage 0: a built-in corpus, the user's own corpus, and one data directory."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from conformer_asr.data.datadir import SYNTHETIC_MARK
from conformer_asr.prepare.corpora import read_corpus
from conformer_asr.prepare.entries import Reading
from conformer_asr.prepare.sets import ONLY_SET, Preparation
from conformer_asr.prepare.sources import read_sources, refuse_writing_into

SYNTHETIC_CORPORA = ("demo",)


def prepare_built_in(corpus: str, corpus_dir: Path, sets: dict[str, list[str]], data: Path, threads: int) -> None:
    preparation = Preparation(read_corpus(corpus, corpus_dir, sets, data), data, threads)
    if corpus in SYNTHETIC_CORPORA:
        preparation.marks = {name: [SYNTHETIC_MARK] for name in sets}
    preparation.measure()
    preparation.write()


def prepare_source(sources: Sequence[Path], data_dir: Path, reading: Reading, threads: int) -> None:
    refuse_writing_into(sources, [data_dir])
    preparation = Preparation({ONLY_SET: read_sources(dict.fromkeys(sources, reading))}, data_dir, threads)
    preparation.measure()
    preparation.cut_long()
    preparation.write()


def prepare_own_corpus(sets: dict[str, list[str]], data: Path, readings: Mapping[str, Reading], threads: int) -> None:
    """A set with no source is split off the training data. `readings` is by source."""
    refuse_writing_into(list(map(Path, readings)), [data, *(data / name for name in (*sets, "train_sp"))])
    given = {name: {Path(path): readings[path] for path in paths} for name, paths in sets.items() if paths}
    preparation = Preparation({name: read_sources(sources) for name, sources in given.items()}, data, threads)
    preparation.drop_perturbed_copies("train")
    preparation.measure()
    if missing := [name for name in reversed(sets) if name not in given]:
        preparation.hold_out(missing)
    for name in ["train", *missing]:  # after the split, which typing a transcript must not move
        preparation.drop_perturbed_copies(name)
        preparation.drop_untranscribed(name)
    preparation.cut_long()
    preparation.write()
