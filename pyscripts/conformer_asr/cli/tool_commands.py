"""The commands behind the data-directory tools in utils/."""

from pathlib import Path


def validate_data_dir(
    data_dir: Path, *, no_feats: bool, no_text: bool, no_wav: bool, no_spk_sort: bool, non_print: bool
) -> None:
    from conformer_asr.tools.validate import validate

    waived = {"feats.scp": no_feats, "text": no_text, "wav.scp": no_wav}
    validate(data_dir, [name for name in waived if waived[name]], speaker_order=not no_spk_sort, non_print=non_print)


def fix_data_dir(data_dir: Path) -> None:
    from conformer_asr.tools.fix import fix

    fix(data_dir)


def subset_counted(rule: str, source: Path, count: int, destination: Path) -> None:
    from conformer_asr.tools import subset

    subset.by_count(rule, source, count, destination)


def subset_listed(id_list: Path, source: Path, destination: Path, *, of_speakers: bool) -> None:
    from conformer_asr.tools import subset

    subset.by_list(id_list, source, destination, of_speakers=of_speakers)


def combine_data(destination: Path, sources: list[Path], *, extra_files: str, skip_fix: bool) -> None:
    from conformer_asr.tools.combine import combine

    combine(destination, sources, extra_files.split(), skip_fix=skip_fix)


def split_data(data_dir: Path, parts: int, *, per_utt: bool) -> None:
    from conformer_asr.tools.split import split

    split(data_dir, parts, per_utterance=per_utt)


def perturb_speed(source: Path, destination: Path, *, factor: str | None = None) -> None:
    from conformer_asr.tools import perturb

    if factor is None:
        perturb.three_way(source, destination)
    else:
        perturb.at_factor(factor, source, destination)


COMMANDS = (validate_data_dir, fix_data_dir, subset_counted, subset_listed, combine_data, split_data, perturb_speed)
