"""Tells whether an LM was built over a model's tokens, from the LM's content alone."""

from collections.abc import Callable

from conformer_asr.text.normalise import is_han, is_tag
from conformer_asr.text.vocabulary import WORD_START, Vocabulary

CHINESE_SHARE = 0.98  # of the tokens; above it, the rest are stray letters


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
