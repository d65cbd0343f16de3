"""Opens an n-gram LM as the kind that its file holds."""

from pathlib import Path

from conformer_asr.text.lm_formats import check_lm_file, listed_words
from conformer_asr.text.lm_match import is_over_words
from conformer_asr.text.ngram import NgramLM, load_kenlm
from conformer_asr.text.vocabulary import Vocabulary
from conformer_asr.text.word_lm import WordLM


def open_lm(path: Path, vocabulary: Vocabulary, source: Path | None = None) -> NgramLM | WordLM:
    """Refuses one that is neither over words nor over these tokens. Errors name `source`, if `path` is its copy."""
    check_lm_file(path)
    words = listed_words(path)
    if is_over_words(words, vocabulary):
        return WordLM(load_kenlm(path, source or path), words, vocabulary)
    return NgramLM(path, vocabulary, source)
