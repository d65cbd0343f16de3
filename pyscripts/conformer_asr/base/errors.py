"""Errors that the user can fix. The command prints them without a traceback."""

from collections.abc import Sequence

SHOWN_PROBLEMS = 20


class UserError(Exception):
    """The message names the place, the cause and the fix."""


def raise_problems(heading: str, problems: Sequence[str]) -> None:
    """Reports all problems at once, if there are any."""
    if not problems:
        return
    lines = [heading, *problems[:SHOWN_PROBLEMS]]
    if len(problems) > SHOWN_PROBLEMS:
        lines.append(f"... and {len(problems) - SHOWN_PROBLEMS} more")
    raise UserError("\n  ".join(lines))
