"""The words of a piece's best candidate, with their times and confidences."""

import math
import re
from collections.abc import Sequence

import numpy as np

from conformer_asr.runtime.transcript import Word
from conformer_asr.score.align import CORRECT, DELETION, edit_kinds
from conformer_asr.search.alignment import align_tokens
from conformer_asr.search.rescore import Tokens
from conformer_asr.search.searcher import Candidate

_LONGEST_TAIL_SECONDS = 1.0  # of a word, after its last token
_NEGLIGIBLE = 7.0  # an alternative that scores this far below the best has under a thousandth of its weight
_GAP_SECONDS = 0.16  # a shorter quiet, as before a plosive, does not end a word


def find_words(
    candidates: Sequence[Candidate],
    log_probs: np.ndarray,
    loud: np.ndarray,
    frame_seconds: float,
    spellings: Sequence[str],
    blank: int,
) -> list[Word]:
    """`loud` says which of the frames have sound.

    A confidence is the mean of two: the product of the word's tokens' peak posteriors, which says how clearly it was
    heard, and the n-best list's agreement, which knows of the LM and the decoder too.
    """
    tokens = candidates[0].tokens
    spans = align_tokens(log_probs, tokens, blank).tolist()
    spelled = spell_words(tokens, spellings)
    starts = [spans[own.start][0] for _, own in spelled] + [len(log_probs)]
    tail, gap = (round(seconds / frame_seconds) for seconds in (_LONGEST_TAIL_SECONDS, _GAP_SECONDS))
    peaks = [log_probs[first:last, token].max() for token, (first, last) in zip(tokens, spans, strict=True)]
    agreement = _agreement([text for text, _ in spelled], candidates, spellings)
    words = []
    for number, (text, own) in enumerate(spelled):
        start, end = starts[number], spans[own.stop - 1][1]
        start, end = _audible_span(loud, start, end, min(starts[number + 1], end + tail), gap)
        confidence = (math.exp(sum(peaks[own])) + agreement[number]) / 2
        words.append(Word(text, start * frame_seconds, end * frame_seconds, round(confidence, 4)))
    return words


def spell_words(tokens: Tokens, spellings: Sequence[str]) -> list[tuple[str, slice]]:
    """Each word, and which of the tokens have its letters."""
    owners = [place for place, token in enumerate(tokens) for _ in spellings[token]]
    words = re.finditer(r"\S+", "".join(spellings[token] for token in tokens))
    return [(word[0], slice(owners[word.start()], owners[word.end() - 1] + 1)) for word in words]


def _agreement(words: list[str], candidates: Sequence[Candidate], spellings: Sequence[str]) -> list[float]:
    """For each word, the share of the candidates' probability that has it there."""
    support, total = np.zeros(len(words)), 0.0
    for tokens, score, _ in candidates:
        if (lag := candidates[0].score - score) < _NEGLIGIBLE:
            kinds = edit_kinds([text for text, _ in spell_words(tokens, spellings)], words)
            support += [math.exp(-lag) * (kind == CORRECT) for kind in kinds if kind != DELETION]
            total += math.exp(-lag)
    return (support / total).tolist()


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
