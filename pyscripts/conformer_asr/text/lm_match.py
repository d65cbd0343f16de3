"""Tells whether an LM was built over words or over a model's tokens, from the LM's content alone."""

import re
from collections.abc import Callable

from conformer_asr.text.normalise import is_han, is_tag, split_units
from conformer_asr.text.vocabulary import WORD_START, Vocabulary

CHINESE_SHARE = 0.98  # of the tokens; above it, the rest are stray letters
PIECE_SHARE = 0.02  # of an LM's words; below it, those with the mark of a piece are dirt in its text
LONG_SHARE = 0.1  # of an LM's words; with fewer of three letters, they are letters or phones
_SPACE_WORDS = {"|", "_", "<space>", "<SPACE>", WORD_START}
_MAX_PIECES = 1000  # in an LM that writes spaces as one of those
_IS_PIECE = re.compile(f"[{WORD_START}Ġ].|##.|.+@@$|.+</w>$").match


def is_over_words(words: set[str], vocabulary: Vocabulary) -> bool:
    """An LM over Chinese characters alone is over tokens."""
    # Chinese characters are the same in every kind of LM, so they are no evidence.
    words = {word for word in words if not is_han(word)}
    if sum(1 for word in words if _IS_PIECE(word)) > PIECE_SHARE * len(words):
        return False
    if words & _SPACE_WORDS and len(words) < _MAX_PIECES:
        return False
    words = {word for word in words if not is_tag(word) and not word.isnumeric() and any(map(str.isalpha, word))}
    long = [word for word in words if len(word.rstrip("012")) > 2 or any(map(is_han, word))]
    alphabet = set("".join(vocabulary.alphabet()).upper())
    return len(long) > LONG_SHARE * len(words) and any(set("".join(split_units(word))) <= alphabet for word in long)


def find_mismatch(words: set[str], has_bigram: Callable[[str, str], bool], vocabulary: Vocabulary) -> str | None:
    """The evidence that the LM splits text in another way, if there is any.

    It may lack tokens, and may have words in characters that the model lacks, since neither changes the splitting.
    """
    tokens, alphabet = set(vocabulary.tokens), vocabulary.alphabet()
    words = {word for word in words if not is_tag(word)}
    if sum(map(is_han, tokens)) > CHINESE_SHARE * len(tokens):
        words = {word for word in words if any(map(is_han, word))}  # however it splits other scripts
    if foreign := [word for word in words - tokens if set(word.upper()) <= alphabet or set(word) <= alphabet]:
        return f"{len(foreign)} of its {len(words)} words are not tokens, such as '{max(sorted(foreign), key=len)}'"
    shared = words & tokens
    if not shared:
        return "it has none of the model's tokens"
    pieces = {token for token in shared if not is_han(token)}
    if pieces and WORD_START in tokens and not any(piece.startswith(WORD_START) for piece in pieces):
        return f"none of its words starts with {WORD_START}, the mark of a word's first piece"
    # BPE joins any two neighbours that make a token, so only a smaller BPE leaves such a pair in the text.
    for token in vocabulary.tokens:
        for cut in range(1, len(token)):
            first, second = token[:cut], token[cut:]
            if first in pieces and second in pieces and has_bigram(first, second):
                return f"it has '{first} {second}' where the model has the one token '{token}'"
    return None
