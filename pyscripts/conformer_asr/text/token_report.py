"""Stage 2's report: how well the tokens cover a set's transcripts."""

from collections import Counter
from collections.abc import Iterable

from conformer_asr.text.normalise import is_tag
from conformer_asr.text.tokenizer import Tokenizer, count_units
from conformer_asr.text.vocabulary import UNKNOWN_ID

SHOWN_UNKNOWNS = 10


def describe_tokens(tokenizer: Tokenizer, transcripts: Iterable[str]) -> str:
    counts = count_units(transcripts)
    if not counts:
        return "no words"
    alphabet = tokenizer.vocabulary.alphabet()
    tokens = unknown = 0
    causes: Counter[str] = Counter()
    for unit, count in sorted(counts.items()):
        ids = tokenizer.encode_unit(unit)
        tokens += count * len(ids)
        if UNKNOWN_ID in ids:
            unknown += count * ids.count(UNKNOWN_ID)
            for cause in [unit] if is_tag(unit) else [character for character in unit if character not in alphabet]:
                causes[cause] += count
    commonest = ", ".join(f"{cause} ({count})" for cause, count in causes.most_common(SHOWN_UNKNOWNS))
    return (
        f"{counts.total()} words, {tokens / counts.total():.2f} tokens per word, "
        f"{unknown / tokens:.2%} unknown tokens ({unknown} of {tokens})"
    ) + (f"; commonest: {commonest}" if causes else "")
