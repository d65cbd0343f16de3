"""Reads any SOURCE of the user's: a Kaldi data directory, a manifest or a folder of recordings."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.folders import walk_files
from conformer_asr.base.outputs import content_digest, digest, stat_digest
from conformer_asr.data.signals import Clip
from conformer_asr.prepare.entries import Reading, Source
from conformer_asr.prepare.folder import read_folder
from conformer_asr.prepare.kaldi_dir import KALDI_TABLES, read_kaldi_dir
from conformer_asr.prepare.manifest import read_manifest
from conformer_asr.prepare.naming import name_entries, name_speakers
from conformer_asr.prepare.timed_text import timed_files


def read_sources(readings: Mapping[Path, Reading]) -> Source:
    """Merges them, and gives every utterance an id."""
    merged = Source()
    for path, reading in readings.items():
        try:
            source = _read_source(path, reading)
        except UserError as error:
            merged.problems.append(str(error))
            continue
        table = kaldi_table(path)
        if table and table.with_name("ctm").is_file():
            reading = reading._replace(ctm=table.with_name("ctm"))
        for entry in source.entries:
            entry.reading = reading
        source.check_pairing(path)
        if folder_names := name_speakers(source, os.path.abspath(path if path.is_dir() else path.parent)):
            print(f"{path} names no speakers, so its folders are taken for them: {', '.join(folder_names[:3])}, ...")
        merged.extend(source)
    name_entries(merged)
    return merged


def source_digest(path: Path, reading: Reading) -> str:
    """Changes when reading the source may give something else."""
    table = kaldi_table(path)
    if path.is_dir() and not table:
        return stat_digest(walk_files(path))
    try:
        signals = [entry.signal for entry in _read_source(path, reading).entries]
    except UserError:  # stage 0 will say why
        signals = []
    files = dict.fromkeys(name for signal in signals for name in signal.files())
    files |= dict.fromkeys(str(name) for signal in signals if isinstance(signal, Clip) for name in timed_files(signal))
    tables = [table.with_name(name) for name in KALDI_TABLES] if table else [path]
    return digest([stat_digest(files), *map(content_digest, tables)])


def kaldi_table(path: Path) -> Path | None:
    """The table of the audio or the features, if `path` is a Kaldi data directory or that table itself."""
    tables = ("wav.scp", "feats.scp")
    return path if path.name in tables else next((path / name for name in tables if (path / name).is_file()), None)


def refuse_writing_into(sources: Sequence[Path], outputs: Sequence[Path]) -> None:
    for source in sources:
        table = kaldi_table(source)
        for output in outputs:
            folder, place = (table.parent if table else source).resolve(), output.resolve()
            if place == folder if table else place.is_relative_to(folder):
                raise UserError(f"{output} would be written into your source, {source}. Keep the two apart.")


def _read_source(path: Path, reading: Reading) -> Source:
    path = Path(os.path.abspath(path))
    if not path.exists():
        raise UserError(f"{path} does not exist. Name a Kaldi data directory, a manifest or a folder of recordings.")
    if table := kaldi_table(path):
        return read_kaldi_dir(table, reading.encoding, os.path.abspath(reading.start_dir))
    return (read_folder if path.is_dir() else read_manifest)(path, reading.encoding)
