"""The token list of a model, and the way from token ids back to text."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import write_lines
from conformer_asr.base.textfile import read_lines
from conformer_asr.text.normalise import is_han, is_tag, join_units

TOKENS_FILE = "tokens.txt"
TOKENIZER_SETTINGS_FILE = "settings.json"
BLANK, UNKNOWN, BOUNDARY = "<blank>", "<unk>", "<sos/eos>"
SPECIAL_TOKENS = (BLANK, UNKNOWN, BOUNDARY)
BLANK_ID, UNKNOWN_ID, BOUNDARY_ID = range(3)
WORD_START = "▁"


class Vocabulary:
    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = list(tokens)
        self._spellings = [
            f" {token} " if is_han(token) or is_tag(token) else token.replace(WORD_START, " ") for token in tokens
        ]

    def __len__(self) -> int:
        return len(self.tokens)

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / TOKENS_FILE
        rows = [line.split() for _, line in read_lines(path)]
        if any(row[1:] != [str(index)] for index, row in enumerate(rows)):
            raise UserError(f"{path}: expected 'token id' lines, numbered from 0. Rerun the stage that made it.")
        return cls([row[0] for row in rows])

    def save(self, folder: Path) -> None:
        write_lines(folder / TOKENS_FILE, (f"{token} {index}" for index, token in enumerate(self.tokens)))

    def alphabet(self) -> set[str]:
        """The characters that the tokens can spell."""
        return {WORD_START}.union(*(token for token in self.tokens if not is_tag(token)))

    def spelled(self) -> list[tuple[str, ...]]:
        """What each token adds to normalised text: letters, and a space wherever it ends a unit."""
        return [
            tuple(re.findall(r" |[^ ]+", text if is_tag(text.strip()) else text.upper())) for text in self._spellings
        ]

    def decode(self, ids: Iterable[int]) -> str:
        return join_units("".join(self._spellings[index] for index in ids).split())
