"""The one exception that means "fix your input", and the helper that words it."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A setting, file or component that planjax refuses. The command line prints it as one line."""


def nearest(word: str, choices: Iterable[str]) -> str:
    """A clause that names the choice closest to a misspelt word."""
    choices = list(choices)
    unprefixed = [choice for choice in choices if choice.endswith(f".{word}")]
    matches = unprefixed or difflib.get_close_matches(word, choices, n=1, cutoff=0)
    return f"did you mean '{matches[0]}'?" if matches else "nothing can be set here."
