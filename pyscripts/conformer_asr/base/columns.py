"""How much room text takes in a fixed-width font."""

import unicodedata


def columns_of(text: str) -> int:
    """A Chinese character takes two."""
    return len(text) + sum(unicodedata.east_asian_width(character) in "WF" for character in text)
