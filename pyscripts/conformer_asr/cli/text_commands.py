"""The commands behind the steps that build tokens and LMs."""

from collections.abc import Iterator
from pathlib import Path

from conformer_asr.base.errors import UserError


def transcripts_of(data_dir: Path) -> Iterator[str]:
    from conformer_asr.data.tables import iter_table

    return (text for _, _, text in iter_table(data_dir / "text"))


def train_tokens(data_dir: Path, lang: Path, *, nbpe: int) -> None:
    from conformer_asr.base.outputs import atomic_dir, refuse_foreign_dir
    from conformer_asr.text.tokenizer import BPE_FILE, train_tokenizer
    from conformer_asr.text.vocabulary import TOKENIZER_SETTINGS_FILE, TOKENS_FILE

    refuse_foreign_dir(lang, [TOKENS_FILE, BPE_FILE, TOKENIZER_SETTINGS_FILE])
    with atomic_dir(lang) as partial:
        train_tokenizer(transcripts_of(data_dir), nbpe, partial)


def report_tokens(lang: Path, report: Path, data_dirs: list[Path]) -> None:
    from conformer_asr.base.outputs import write_lines
    from conformer_asr.text.token_report import describe_tokens
    from conformer_asr.text.tokenizer import Tokenizer

    if report.is_dir() or report.resolve().is_relative_to(lang.resolve()):
        raise UserError(f"The report cannot be {report}. Name a file outside {lang}, before the data directories.")
    tokenizer = Tokenizer(lang)
    lines = [f"{folder}: {describe_tokens(tokenizer, transcripts_of(folder))}" for folder in data_dirs]
    write_lines(report, lines)
    print(*lines, sep="\n")


def train_lm(
    lang: Path,
    train: Path,
    dev: Path,
    folder: Path,
    *,
    order: int,
    lm_unit: str,
    lm_text: str,
    encoding: str,
    lm_prune: str,
    lmplz: str,
) -> None:
    from conformer_asr.recipe.options import split_list
    from conformer_asr.text import train_lm as lm

    transcripts, dev_lines = list(transcripts_of(train)), list(transcripts_of(dev))
    texts = list(map(Path, split_list(lm_text)))
    lm.train_lm(
        lang,
        transcripts,
        dev_lines,
        order,
        folder,
        unit=lm_unit,
        texts=texts,
        encoding=encoding,
        prune=lm_prune,
        lmplz=lmplz,
    )


def import_lm(lang: Path, dev: Path, source: Path, folder: Path, *, encoding: str) -> None:
    from conformer_asr.text import import_lm as lm

    lm.import_lm(lang, list(transcripts_of(dev)), source, folder, encoding)


COMMANDS = (
    train_tokens,
    report_tokens,
    train_lm,
    import_lm,
)
