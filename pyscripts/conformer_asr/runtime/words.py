"""The words of a piece's best candidate, with their times and confidences."""

import re
from collections.abc import Sequence

import numpy as np

from conformer_asr.runtime.transcript import Word
from conformer_asr.search.alignment import align_tokens
from conformer_asr.search.rescore import Tokens
from conformer_asr.search.searcher import Candidate
from conformer_asr.text.vocabulary import Vocabulary

_LONGEST_TAIL_SECONDS = 1.0  # of a word, after its last token
_GAP_SECONDS = 0.16  # a shorter quiet, as before a plosive, does not end a word


def find_words(
    candidates: Sequence[Candidate],
    log_probs: np.ndarray,
    loud: np.ndarray,
    frame_seconds: float,
    vocabulary: Vocabulary,
    blank: int,
) -> list[Word]:
    """`loud` says which of the frames have sound."""
    tokens = candidates[0].tokens
    spans = align_tokens(log_probs, tokens, blank).tolist()
    spelled = spell_words(tokens, vocabulary)
    starts = [spans[own.start][0] for _, own in spelled] + [len(log_probs)]
    tail, gap = (round(seconds / frame_seconds) for seconds in (_LONGEST_TAIL_SECONDS, _GAP_SECONDS))
    words = []
    for number, (text, own) in enumerate(spelled):
        start, end = starts[number], spans[own.stop - 1][1]
        start, end = _audible_span(loud, start, end, min(starts[number + 1], end + tail), gap)
        words.append(Word(text, start * frame_seconds, end * frame_seconds, 1.0))
    return words


def spell_words(tokens: Tokens, vocabulary: Vocabulary) -> list[tuple[str, slice]]:
    """Each word, and which of the tokens have its letters."""
    spellings = [vocabulary.spellings[token] for token in tokens]
    owners = [place for place, spelling in enumerate(spellings) for _ in spelling]
    words = re.finditer(r"\S+", "".join(spellings))
    return [(word[0], slice(owners[word.start()], owners[word.end() - 1] + 1)) for word in words]


def _audible_span(loud: np.ndarray, start: int, end: int, limit: int, gap: int) -> tuple[int, int]:
    """CTC marks a token with a frame or two near its start. The word lasts for as long as the sound then does."""
    sounding = (start + np.flatnonzero(loud[start:limit])).tolist()
    if not sounding:
        return start, end
    end = max(end, sounding[0] + 1)
    for frame in sounding:
        if end <= frame <= end + gap:
            end = frame + 1
    return sounding[0], end
