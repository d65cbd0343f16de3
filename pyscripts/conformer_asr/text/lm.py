"""Opens an n-gram LM as the kind that its file holds."""

from pathlib import Path

from conformer_asr.text.ngram import NgramLM
from conformer_asr.text.vocabulary import Vocabulary


def open_lm(path: Path, vocabulary: Vocabulary, source: Path | None = None) -> NgramLM:
    """Errors name `source`, if `path` is a copy of it."""
    return NgramLM(path, vocabulary, source)
