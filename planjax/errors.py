"""The one exception that means "fix your input", and helpers that word it."""

import difflib
import importlib
import importlib.util
from collections.abc import Iterable
from typing import Any


class InputError(ValueError):
    """A setting, file or component that planjax refuses. The command line prints it as one line."""


def nearest(word: str, choices: Iterable[str]) -> str:
    """A clause that names the choice closest to a misspelt word."""
    choices = list(choices)
    unprefixed = [choice for choice in choices if choice.endswith(f".{word}")]
    matches = unprefixed or difflib.get_close_matches(word, choices, n=1, cutoff=0)
    return f"did you mean '{matches[0]}'?" if matches else "nothing can be set here."


def extra(module: str, feature: str, name: str | None = None) -> Any:
    """Import an optional dependency, which the extra of this `name` installs."""
    if not importlib.util.find_spec(module):
        raise InputError(f"{feature} needs planjax's '{name or module}' extra")
    return importlib.import_module(module)
