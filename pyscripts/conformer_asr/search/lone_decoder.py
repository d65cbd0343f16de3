"""Guards a decoder that has no CTC head to check it.

A beam favours sentences that end early, and a length bonus sentences that never end. Greedy search does neither, so
its sentence is the yardstick for the others, and takes their place when they fail.
"""

import re
from collections.abc import Callable

from conformer_asr.base.config import SearchConfig
from conformer_asr.search.attention import Beam, Sentence
from conformer_asr.search.fusion import Fusion
from conformer_asr.search.rescore import Tokens

MAX_COPIES = 12  # of a word or phrase in a row. An account number can have nearly as many zeros.
_LENGTH_TOLERANCE = 0.15
_LOOP = re.compile(rf"(.+?)\1{{{MAX_COPIES},}}", re.DOTALL)
_REPEATED_TAIL = re.compile(r"(.+?)\1+\Z", re.DOTALL)


def yardstick(run: Callable[[Beam], None], frames: int) -> Sentence:
    """`run` must allow more tokens than `frames`. Training leaves out such sentences, so they have run away."""
    plain = SearchConfig()
    run(greedy := Beam(1, 1, Fusion(plain)))
    sentence = greedy.ended[0]
    loop = _find(_LOOP, sentence.tokens)
    if len(sentence.tokens) > frames:
        loop = loop or _find(_REPEATED_TAIL, sentence.tokens)
    elif not loop:
        return sentence
    # Each turn of a loop costs probability, so a beam without a bonus leaves it. It may not end before reaching it.
    run(beam := Beam(plain.beam, 1, Fusion(plain), min_tokens=loop.start() + 1 if loop else 0))
    escaped = (one for one in beam.ended if len(one.tokens) <= frames and not _find(_LOOP, one.tokens))
    return next(escaped, sentence._replace(tokens=sentence.tokens[: loop.end(1) if loop else 0]))


def length_tolerance(reference: Tokens) -> int:
    return 1 + int(_LENGTH_TOLERANCE * len(reference))


def is_sound(tokens: Tokens, reference: Tokens) -> bool:
    """It may correct the yardstick, but not merely add or drop a stretch, or be much longer or shorter."""
    shorter, longer = sorted((tokens, reference), key=len)
    extra = len(longer) - len(shorter)
    if any(longer[:place] + longer[place + extra :] == shorter for place in range(len(shorter) + 1)):
        return not extra
    return extra <= length_tolerance(reference) and not _find(_LOOP, tokens)


def _find(pattern: re.Pattern[str], tokens: Tokens) -> re.Match[str] | None:
    return pattern.search("".join(map(chr, tokens)))
