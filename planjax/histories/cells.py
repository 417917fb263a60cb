"""The numbers in a cell, however a program or a spreadsheet wrote them."""

import ast
import contextlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from planjax.envs.adapters import spaces

_WORDS = dict.fromkeys(("true", "yes", "y", "t"), 1.0)
_WORDS |= dict.fromkeys(("false", "no", "n", "f"), 0.0)
_WORDS |= dict.fromkeys(("", "na", "n/a", "none", "null", "<na>"), np.nan)

_EITHER = r"[-+]?[1-9]\d{0,2}([.,])\d{3}"  # a fraction, or thousands
_GROUPED = (
    r"[-+]?[1-9]\d{0,2}([.,'\s\N{RIGHT SINGLE QUOTATION MARK}])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?"
)
DECIMAL_COMMA = rf"(?!\s*{_EITHER}\s*$)\s*[-+\N{{MINUS SIGN}}]?[\d.]*,\d+([eE][-+]?\d+)?\s*$"
# What Python prints about an array's numbers: `array([1, 2], dtype=int8)`, `np.float32(1)`.
_WRAPPING = re.compile(r"\b(dtype|device)=[^\s,)]+|[A-Za-z_][\w.]*(?=\()")
_BETWEEN = str.maketrans(dict.fromkeys(",;()[]\n", " "))


class Unreadable(ValueError):
    def __init__(self, place: int, cause: str) -> None:
        super().__init__(cause)
        self.place = place


def _number(word: str, names: Sequence[str], decimal: str) -> float:
    word = word.strip().lstrip("'").replace("\N{MINUS SIGN}", "-")
    if either := re.fullmatch(_EITHER, word):
        if either[1] != decimal:
            mark = "comma" if decimal == "." else "point"
            raise ValueError(
                f"the {mark} in '{word}' could be a decimal mark or not; "
                "write numbers with decimal points and no thousands marks"
            )
    elif grouped := re.fullmatch(_GROUPED, word):
        word = word.replace(grouped[1], "")
    with contextlib.suppress(ValueError):
        return float(word.replace(",", "."))
    if word in names:
        return names.index(word)
    known = _WORDS | {name.lower(): float(code) for code, name in enumerate(names)}
    if word.lower() not in known:
        listed = f", nor one of {', '.join(names[:8])}" if names else ""
        raise ValueError(f"{word[:40]!r} is not a number{listed}")
    return known[word.lower()]


def _numbers(cell: Any, count: int | None, names: Sequence[str], decimal: str) -> Any:
    """A cell's `count` numbers, or all that it has. An empty cell has none."""
    if isinstance(cell, str) and cell.lstrip().startswith("{"):
        cell = ast.literal_eval(_WRAPPING.sub("", cell).strip())
    if not isinstance(cell, str):
        found: Any = [] if cell is None or cell is pd.NA else spaces.flatten(cell)
    elif (
        # Round brackets about one number are a spreadsheet's minus sign as often as a tuple.
        cell.lstrip().startswith("[" if count == 1 else ("[", "("))
        or _WRAPPING.match(cell.lstrip())
        or (count or 1) > 1
    ):
        words = _WRAPPING.sub("", cell).translate(_BETWEEN).split()
        found = [_number(word, names, ".") for word in words]
    else:
        found = [_number(cell, names, decimal)]
    if np.isnan(found).all():
        return []
    if count not in (None, len(found)):
        raise ValueError(f"it should hold {count} numbers, not {len(found)}")
    return found


def _plain_lists(cells: Sequence[Any]) -> np.ndarray:
    """The quick way with many cells like `[0.5, 2]`. It raises ValueError at any other."""
    if all(isinstance(cell, np.ndarray) for cell in cells):
        return np.array(list(cells), float).reshape(len(cells), -1)
    lines = [
        cell.translate(_BETWEEN) for cell in cells if isinstance(cell, str) and cell[:1] == "["
    ]
    if len(lines) < len(cells) or not all(map(str.strip, lines)):
        raise ValueError("not lists")
    return np.loadtxt(lines, comments=None, ndmin=2)


def numbers(cells: pd.Series, count: int | None, names: Sequence[str], decimal: str) -> np.ndarray:
    """A row of `count` numbers for each cell, NaN if it is empty. None asks for all there are."""
    try:
        index, found = pd.factorize(cells)
        distinct = found.tolist()
    except TypeError, NotImplementedError:  # arrays, which have no hash
        index = np.where(cells.isna(), -1, cells.notna().cumsum() - 1)
        distinct = cells.dropna().tolist()
    with contextlib.suppress(ValueError, TypeError):
        if distinct and count in (None, (rows := _plain_lists(distinct)).shape[1]):
            return np.vstack([rows, np.full(rows.shape[1], np.nan)])[index]
    each: list[Any] = []
    for cell in distinct:
        try:
            each.append(_numbers(cell, count, names, decimal))
        except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError) as error:
            raise Unreadable(int((index == len(each)).argmax()), str(error)[:200]) from None
        count = len(each[-1]) or count
    empty = [np.nan] * (count or 1)
    return np.array([row if len(row) else empty for row in [*each, empty]], float)[index]
