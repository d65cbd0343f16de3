"""The option --lm-prune."""

import re

from conformer_asr.base.errors import UserError


def parse_prune(text: str, order: int) -> list[int]:
    """A count for each order. As with lmplz's --prune, the last one given holds for the orders above it."""
    fields = text.replace(",", " ").split() or ["0"]
    if not all(re.fullmatch("[0-9]{1,9}", field) for field in fields):
        raise UserError(f"--lm-prune takes a whole number for each order, such as '0 0 1', not '{text}'.")
    counts = list(map(int, fields))
    if len(counts) > order:
        raise UserError(f"--lm-prune '{text}' has {len(counts)} counts, but the LM's order is {order}. Give fewer.")
    if counts != sorted(counts):
        raise UserError(f"--lm-prune '{text}': a count cannot be less than the one before it. Try '0 0 1'.")
    return counts + counts[-1:] * (order - len(counts))
