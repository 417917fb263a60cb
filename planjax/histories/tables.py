"""A history's rows in memory. They stay in small blocks, so that a long log is never copied."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int, Num

from planjax.errors import InputError
from planjax.histories import cells
from planjax.histories.names import Header

_EMPTY = "it is empty or NaN"

BLOCK_CELLS = 2**20
LABELS = ("lane", "episode")  # roles whose cells are only told apart, not read as numbers


def narrow(values: np.ndarray) -> np.ndarray:
    """The same numbers in the smallest type that holds them all."""
    with np.errstate(invalid="ignore", over="ignore"):
        for kind in (np.int8, np.uint8, np.int16, np.int32, np.float32):
            # Most types fail at once, which the first few numbers show cheaply.
            if all(_holds(kind, some) for some in (values[:16], values)):
                return values.astype(kind)
    return values


def _holds(kind: Any, values: np.ndarray) -> bool:
    cast = values.astype(kind)
    return bool((cast == values).all() and (np.signbit(cast) == np.signbit(values)).all())


class Cells(NamedTuple):
    """A block's columns of one role."""

    filled: Bool[np.ndarray, " rows"] | None  # the rows that hold anything, unless all do
    values: Any  # those rows: an array if they are plain numbers, and otherwise a DataFrame

    @classmethod
    def of(cls, values: np.ndarray) -> "Cells":
        filled = ~np.isnan(values).all(-1)
        return cls(None, narrow(values)) if filled.all() else cls(filled, narrow(values[filled]))

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, *, labels: bool) -> "Cells":
        kinds = {kind.kind for kind in set(frame.dtypes)}
        if kinds <= set("biuf") and not labels:
            with np.errstate(invalid="ignore"):  # at a signalling NaN
                return cls.of(frame.to_numpy(float, na_value=np.nan))

        def compact(column: pd.Series) -> Any:
            if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
                return narrow(column.to_numpy())
            words = pd.api.types.infer_dtype(column) in ("string", "boolean")
            few = words and column.iloc[:256].nunique() < 128
            return column.astype("category").array if few else column.array.copy()

        return cls(None, pd.DataFrame({i: compact(x) for i, (_, x) in enumerate(frame.items())}))

    def after(self, rows: int) -> "Cells":
        if self.filled is None:
            return Cells(None, self.values[rows:])
        return Cells(self.filled[rows:], self.values[self.filled[:rows].sum() :])


class Block(NamedTuple):
    rows: pd.Index  # as the user would count them; negative if from the end of the file
    cells: dict[str, Cells]


class Numbers(NamedTuple):
    """Some rows of one role."""

    at: Int[np.ndarray, " rows"]  # their places in the table
    values: Num[np.ndarray, "rows numbers"]


class Table(NamedTuple):
    name: str
    header: Header
    blocks: list[Block]
    decimal: str = "."
    whole: bool = True  # false if earlier rows were left out

    @classmethod
    def of(cls, name: str, header: Header, frames: Iterable[pd.DataFrame], **rest: Any) -> "Table":
        """From frames that have the header's columns in order, and are indexed by row."""
        blocks, seen = [], dict[int, set[str]]()
        for frame in filter(len, frames):
            for column, doubt in header.doubts.items():
                found = frame.iloc[:, column].astype(str).fillna("").unique()[:3]
                seen.setdefault(column, set()).update(x.removesuffix(".0") for x in found)
                if len(seen[column]) > 1:
                    raise InputError(f"{name}, column {header.titles[column]}: {doubt}")
            own = {
                role: Cells.of_frame(frame.iloc[:, columns], labels=role in LABELS)
                for role, columns in header.columns.items()
            }
            blocks.append(Block(frame.index, own))
        return cls(name, header, blocks, **rest)

    @property
    def rows(self) -> int:
        return sum(len(block.rows) for block in self.blocks)

    def has(self, role: str) -> bool:
        return role in self.header.columns

    def last(self, rows: int | None) -> "Table":
        """Only the last rows, or all if there are no more."""
        if rows is None or (skip := self.rows - rows) <= 0:
            return self
        blocks = []
        for start, block in self._placed():
            if start + len(block.rows) > skip:
                cut = max(skip - start, 0)
                own = {role: found.after(cut) for role, found in block.cells.items()}
                blocks.append(Block(block.rows[cut:], own))
        return self._replace(blocks=blocks, whole=False)

    def _placed(self) -> Iterator[tuple[int, Block]]:
        start = 0
        for block in self.blocks:
            yield start, block
            start += len(block.rows)

    def refuse(self, place: int, role: str, cause: str, part: int | None = None) -> InputError:
        """An error in a row, and in all of a role's columns or in that of one `part`."""
        start, block = [found for found in self._placed() if found[0] <= place][-1]
        columns, title = self.header.columns[role], self.header.title(role)
        if part is not None:
            title = self.header.titles[columns[part]] if len(columns) > 1 else title
        row = row_name(block.rows[place - start])
        return InputError(f"{self.name}, {row}, column {title}: {cause}")

    def check(self, role: str, numbers: Numbers, right: Any, cause: Callable[[int], str]) -> None:
        """Refuse the first number that is not `right`, for the cause that its index gives."""
        if not right.all():
            row, index = np.unravel_index(right.argmin(), right.shape)
            value = float(numbers.values[row, index])
            said = _EMPTY if np.isnan(value) else f"{value:.10g} {cause(int(index))}"
            part = index * len(self.header.columns[role]) // right.shape[1]
            raise self.refuse(numbers.at[row], role, said, int(part))

    def _parsed(
        self, role: str, start: int, frame: pd.DataFrame, each: int | None, names: Sequence[str]
    ) -> Cells:
        parts = []
        for part, (_, column) in enumerate(frame.items()):
            try:
                parts.append(cells.numbers(column, each, names, self.decimal))
            except cells.Unreadable as error:
                raise self.refuse(start + error.place, role, str(error), part) from None
        return Cells.of(np.hstack(parts))

    def numbers(
        self, role: str, count: int | None = 1, names: Sequence[str] = (), *, needed: Any = False
    ) -> Iterator[Numbers]:
        """The `count` numbers in each row that has any. An empty row is refused if `needed`."""
        if not self.has(role):
            return
        columns, needed = len(self.header.columns[role]), np.broadcast_to(needed, self.rows)
        if count is not None and columns not in (1, count):
            title = self.header.title(role)
            raise InputError(f"{self.name} has {columns} columns in {title}, and needs {count}")
        for start, block in self._placed():
            filled, values = block.cells[role]
            if isinstance(values, pd.DataFrame):
                filled, values = self._parsed(
                    role, start, values, count and count // columns, names
                )
            at = np.arange(start, start + len(block.rows))
            if filled is not None:
                for place in at[~filled & needed[start : start + len(at)]][:1]:
                    raise self.refuse(place, role, _EMPTY, 0)
                at = at[filled]
            if len(at):
                if (count := count or values.shape[1]) != values.shape[1]:
                    cause = f"it should hold {count} numbers, not {values.shape[1]}"
                    raise self.refuse(int(at[0]), role, cause)
                yield Numbers(at, values)

    def flags(self, role: str, *, needed: Any = False) -> Bool[np.ndarray, " rows"]:
        """Where a column is true. An empty cell is false, and so is all of a missing column."""
        found = np.zeros(self.rows, bool)
        for numbers in self.numbers(role, needed=needed):
            right = (numbers.values == 0) | (numbers.values == 1)
            self.check(role, numbers, right, lambda _: "is not true or false")
            found[numbers.at] = numbers.values[:, 0]
        return found

    def labels(self, role: str) -> Int[np.ndarray, " rows"]:
        """A number for each distinct value of some columns, in their order if they are numbers."""
        known: dict[Any, int] = {}
        found = []
        for start, block in self._placed():
            frame = block.cells[role].values
            try:
                index = frame.groupby(list(frame), sort=False, dropna=False, observed=True).ngroup()
            except TypeError:
                raise self.refuse(start, role, "it holds an array, not a name") from None
            index, firsts = pd.factorize(index)[0], np.flatnonzero(~index.duplicated())
            words = frame.iloc[firsts].astype(object).fillna("").astype(str).to_numpy().tolist()
            keys = [tuple(word.strip().removesuffix(".0") for word in own) for own in words]
            for place in (place for place, key in zip(firsts, keys, strict=True) if "" in key):
                raise self.refuse(start + int(place), role, "it is empty")
            codes = [known.setdefault("\0".join(key), len(known)) for key in keys]
            found.append(narrow(np.array(codes))[index])
        if not all(key.isdecimal() and len(key) < 19 for key in known):
            return np.concatenate(found)
        rank = narrow(np.array(list(map(int, known))).argsort().argsort())
        return np.concatenate([rank[own] for own in found])


def row_name(row: int) -> str:
    return f"row {row}" if row > 0 else f"row {-row} from the end"
