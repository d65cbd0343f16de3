"""The commands behind the steps that build tokens and LMs."""

from collections.abc import Iterator
from pathlib import Path

from conformer_asr.base.errors import UserError


def train_tokens(data_dir: Path, lang: Path, *, nbpe: int) -> None:
    from conformer_asr.base.outputs import atomic_dir, refuse_foreign_dir
    from conformer_asr.data.tables import read_table
    from conformer_asr.text.tokenizer import BPE_FILE, train_tokenizer
    from conformer_asr.text.vocabulary import TOKENIZER_SETTINGS_FILE, TOKENS_FILE

    refuse_foreign_dir(lang, [TOKENS_FILE, BPE_FILE, TOKENIZER_SETTINGS_FILE])
    with atomic_dir(lang) as partial:
        train_tokenizer(read_table(data_dir / "text").values(), nbpe, partial)


def train_lm(lang: Path, train: Path, dev: Path, folder: Path, *, order: int, lm_text: str, encoding: str) -> None:
    from conformer_asr.base.textfile import read_lines
    from conformer_asr.data.tables import read_table
    from conformer_asr.recipe.options import split_list
    from conformer_asr.text import train_lm as lm

    def lines() -> Iterator[str]:
        yield from read_table(train / "text").values()
        for path in split_list(lm_text):
            if not (numbered := read_lines(Path(path), encoding)):
                raise UserError(f"--lm-text {path} is empty.")
            yield from (line for _, line in numbered)

    lm.train_lm(lang, lines(), list(read_table(dev / "text").values()), order, folder)


COMMANDS = (
    train_tokens,
    train_lm,
)
