"""The commands behind the steps of stage 0."""

from pathlib import Path

from conformer_asr.base.errors import UserError


def download(url: str, member: str, destination: Path, *, md5: str | None = None, md5_list: str | None = None) -> None:
    from conformer_asr.prepare.download import fetch_corpus

    fetch_corpus(url, member, destination, md5, md5_list)


def prepare_corpus(corpus: str, corpus_dir: Path, data: Path, *, train: str, dev: str, test: str, nj: int) -> None:
    from conformer_asr.prepare.run import prepare_built_in
    from conformer_asr.prepare.set_names import set_parts
    from conformer_asr.recipe.options import check_name, split_list

    parts = {"train": train, "dev": dev, "test": test}
    sets = set_parts(**{role: [check_name(role, name) for name in split_list(parts[role])] for role in parts})
    prepare_built_in(corpus, corpus_dir, sets, data, nj)


def prepare_data(source: str, data_dir: Path, *, encoding: str, channel: str, nj: int) -> None:
    from conformer_asr.prepare.entries import Reading
    from conformer_asr.prepare.run import prepare_source
    from conformer_asr.prepare.set_names import split_sources

    prepare_source(list(map(Path, split_sources(source))), data_dir, Reading(encoding, channel), nj)


def prepare_sets(
    train: str, data: Path, *, dev: str, test: str, encoding: str, channel: str, start_dir: str, nj: int
) -> None:
    from conformer_asr.prepare.entries import Reading
    from conformer_asr.prepare.run import prepare_own_corpus
    from conformer_asr.prepare.set_names import set_parts, split_sources

    sets = set_parts(*map(split_sources, (train, dev, test)))
    sources = [source for parts in sets.values() for source in parts]
    encodings, channels = (
        value.split(",") if "," in value else [value] * len(sources) for value in (encoding, channel)
    )
    if not len(encodings) == len(channels) == len(sources):
        raise UserError(f"--encoding and --channel take one value, or one for each of the {len(sources)} sources.")
    readings = {
        source: Reading(code, side, start_dir) for source, code, side in zip(sources, encodings, channels, strict=True)
    }
    prepare_own_corpus(sets, data, readings, nj)


COMMANDS = (download, prepare_corpus, prepare_data, prepare_sets)
