"""The one kind of error that is the user's to fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Names the field, the value and the remedy. The command line prints it without a traceback."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append that suggests the nearest known name, or nothing."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
