"""Cassandra's `.pomdp` files, read into the tabular engine."""

import collections
import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import lark
import numpy as np

from planjax.envs.tabular import Branch, Tabular
from planjax.errors import InputError, nearest

MOST_ENTRIES = 2**26  # in the T table, and in the O table
MOST_BRANCHES = 2**22  # ways in which a step can go, over all states and actions
_TOLERANCE = 1e-5 + 1e-12  # on the sum of a row

_GRAMMAR = r"""
start: (setting | opening | entry)*
setting: SETTING ":" _values
opening: START [SUBSET] ":" _values
entry: TABLE (":" INDEX)+ _values
_values: (NUMBERS | NAME)+

SETTING.2: /(discount|values|states|actions|observations)(?=(\s|#.*\n)*:)/i
START.2: /start(?=(\s+(in|ex)clude)?(\s|#.*\n)*:)/i
TABLE.2: /[TOR](?=(\s|#.*\n)*:)/i
SUBSET: /(in|ex)clude/i
INDEX: /[^\s:#]+/
NUMBERS: /[-+.\d][^\s:#]*([ \t]+[-+.\d][^\s:#]*)*/
NAME: /[^-+.\d\s:#][^\s:#]*/
%ignore /\s+|#.*/
"""

_AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}


def _whole(word: str) -> int | None:
    return int(word) if word.isdecimal() and len(word) < 100 else None


class _Reader(lark.Transformer):
    """Fills the tables as the parser finishes each statement, so a header is judged at once."""

    def __init__(self, file: str) -> None:
        super().__init__()
        self.file, self.line = file, 1
        self.discount, self.sign = 1.0, 1.0
        self.sizes: dict[str, int] = {}
        self.names: dict[str, dict[str, int]] = {}
        self.tables: dict[str, np.ndarray] = {}
        self.lines: dict[str, np.ndarray] = {}  # the last to set each row
        # By action and state, with None for *: (order, next state, observation, rewards).
        self.rewards: dict[tuple[Any, Any], list[Any]] = collections.defaultdict(list)
        self.entries = 0
        self.is_mdp = False  # whether the header has ended with no observations

    def fail(self, cause: str) -> NoReturn:
        raise InputError(f"{self.file}, line {self.line}: {cause}")

    def numbers(self, values: list[lark.Token]) -> np.ndarray:
        numbers, line = [], self.line
        for token in values:
            self.line = token.line or line
            for word in token.split():
                try:
                    numbers.append(float(word))
                except ValueError:
                    self.fail(f"'{word}' is not a number")
        self.line = line
        if not np.isfinite(numbers).all():
            self.fail("a number is not finite")
        return np.array(numbers)

    def index(self, axis: str, word: str) -> int | None:
        names, size = self.names[axis], self.sizes[axis]
        if word == "*" or word in names:
            return names.get(word)
        if (number := _whole(word)) is None or number >= size:
            hint = nearest(word, names) if names else f"they are 0 to {size - 1}"
            self.fail(f"'{word}' is not one of the {axis}; {hint}")
        return number

    def setting(self, parts: list[lark.Token]) -> None:
        name, self.line = parts[0].lower(), parts[0].line or 0
        words = " ".join(parts[1:]).split()
        if name == "discount":
            numbers = self.numbers(parts[1:])
            if len(numbers) > 1 or not 0 <= numbers[0] <= 1:
                self.fail("the discount must be one number from 0 to 1")
            self.discount = numbers[0].item()
        elif name == "values":
            kind = " ".join(words).lower().removesuffix("s")
            if kind not in ("reward", "cost"):
                self.fail(f"values must be reward or cost, not '{' '.join(words)}'")
            self.sign = 1.0 if kind == "reward" else -1.0
        elif self.is_mdp:
            self.fail(f"'{name}:' must come before the start and the tables")
        elif name in self.sizes:
            self.fail(f"the {name} are given twice")
        else:
            counted = len(words) == 1 and parts[1].type == "NUMBERS"
            if counted and not _whole(words[0]):
                self.fail(f"the number of {name} must be 1 or more, not '{words[0][:40]}'")
            self.sizes[name] = int(words[0]) if counted else len(words)
            self.names[name] = {} if counted else {word: i for i, word in enumerate(words)}
            if not counted and len(self.names[name]) < len(words):
                self.fail(f"two {name} have the same name")
            actions, states, seen = (self.sizes.get(axis, 1) for axis in _AXES["O"])
            if (entries := actions * states * max(states, seen)) > MOST_ENTRIES:
                self.fail(f"a table would have {entries:,} entries; {MOST_ENTRIES:,} is the most")

    def require_header(self) -> None:
        if missing := [axis for axis in _AXES["T"] if axis not in self.sizes]:
            self.fail(f"'{missing[0]}:' must come first")
        if "observations" not in self.sizes:  # so the state itself is seen
            self.is_mdp = True
            self.sizes["observations"] = self.sizes["states"]
            self.names["observations"] = self.names["states"]
        if not self.tables:
            for name in "TO":
                self.tables[name] = np.zeros([self.sizes[axis] for axis in _AXES[name]])
                self.lines[name] = np.zeros(self.tables[name].shape[:2], int)
            if self.is_mdp:
                self.tables["O"][:] = np.eye(self.sizes["states"])
            self.belief = np.full(self.sizes["states"], 1 / self.sizes["states"])

    def opening(self, parts: list[Any]) -> None:
        (start, subset, *values), self.line = parts, parts[0].line
        self.require_header()
        words, states = " ".join(values).split(), self.sizes["states"]
        if not subset and [word.lower() for word in words] == ["uniform"]:
            return
        one_state = len(words) == 1 < states and words[0].isdecimal()
        if subset or one_state or values[0].type == "NAME":
            listed = np.zeros(states, bool)
            for word in words:
                listed[self.index("states", word)] = True
            listed ^= str(subset).lower() == "exclude"
            self.belief = listed / max(listed.sum(), 1)
        else:
            self.belief = self.shaped(start, self.numbers(values), (states,))
        if abs(self.belief.sum() - 1) > _TOLERANCE:
            self.fail(f"the start's probabilities sum to {self.belief.sum():g}, not 1")

    def shaped(self, name: str, numbers: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        if len(numbers) != np.prod(shape):
            self.fail(f"this {name} entry needs {np.prod(shape):.0f} numbers, not {len(numbers)}")
        if name != "R" and numbers.min() < 0:
            self.fail(f"{numbers.min():g} is not a probability")
        return numbers.reshape(shape)

    def entry(self, parts: list[lark.Token]) -> None:
        name, self.line = parts[0].upper(), parts[0].line or 0
        self.require_header()
        words = [part for part in parts if part.type == "INDEX"]
        values, axes = parts[1 + len(words) :], _AXES[name]
        if self.is_mdp and name == "O":
            self.fail("'observations:' must come first")
        if self.is_mdp and name == "R" and words[3:] != ["*"]:
            axes = axes[:3]
        if not len(axes) - 2 <= len(words) <= len(axes):
            self.fail(f"{name} takes {len(axes) - 2} to {len(axes)} indices, not {len(words)}")
        index = [self.index(axis, word) for axis, word in zip(axes, words, strict=False)]
        shape = tuple(self.sizes[axis] for axis in axes[len(words) :])
        numbers: np.ndarray
        match name, len(shape), " ".join(values[:2]).lower():
            case "T" | "O", 1 | 2, "uniform":
                numbers = np.array(1 / shape[-1])
            case "T" | "O", 2, "identity" if shape[0] == shape[1]:
                numbers = np.eye(shape[0])
            case "T", 1, "reset":
                numbers = self.belief
            case _:
                numbers = self.shaped(name, self.numbers(values), shape)
        if name == "R":
            self.reward(index, numbers)
        else:
            at = tuple(slice(None) if entry is None else entry for entry in index)
            self.tables[name][at], self.lines[name][at[:2]] = numbers, self.line

    def reward(self, index: list[int | None], numbers: np.ndarray) -> None:
        if abs(numbers).max() > np.finfo(np.float32).max.item():
            self.fail("a reward is too large for float32")
        if len(index) == 1:  # an MDP's matrix, with a row for each state
            for source, row in enumerate(numbers):
                self.reward([*index, source], row)
            return
        if self.is_mdp and numbers.ndim:
            numbers = numbers[:, None]  # whatever is observed
        action, state, target, seen = [*index, None, None][:4]
        self.entries += 1
        self.rewards[action, state].append((self.entries, target, seen, numbers))

    def finish(self) -> None:
        self.require_header()
        for name, table in self.tables.items():
            sums = table.sum(-1)
            for action, state in np.argwhere(abs(sums - 1) > _TOLERANCE)[:1]:
                row = " : ".join(
                    str(list(self.names[axis])[i] if self.names[axis] else i)
                    for axis, i in (("actions", action), ("states", state))
                )
                self.line = self.lines[name][action, state] or self.line
                self.fail(f"the row '{name}: {row}' sums to {sums[action, state]:g}, not 1")
            table /= sums[..., None]
        branches = ((self.tables["T"] > 0).sum(1) * (self.tables["O"] > 0).sum(-1)).sum()
        if branches > MOST_BRANCHES:
            raise InputError(
                f"{self.file} has {branches:,} branches; {MOST_BRANCHES:,} is the most"
            )

    def rules(self, state: int, action: int) -> Iterator[Branch]:
        targets = np.flatnonzero(self.tables["T"][action, state])
        odds = self.tables["T"][action, state, targets, None] * self.tables["O"][action, targets]
        rows = {target: row for row, target in enumerate(targets.tolist())}
        pay = np.zeros_like(odds)
        applying = (self.rewards.get((a, s), ()) for a in (action, None) for s in (state, None))
        for _, target, seen, numbers in heapq.merge(*applying):
            if target is None or target in rows:
                at = tuple(slice(None) if i is None else i for i in (rows.get(target), seen))
                pay[at] = numbers[targets] if numbers.ndim == 2 else numbers
        for row, seen in np.argwhere(odds).tolist():
            reward = self.sign * pay[row, seen] + 0.0  # a cost of zero is not a reward of -0
            yield Branch(odds[row, seen], int(targets[row]), (seen,), reward)


def pomdp(file: str) -> Tabular:
    """The POMDP in a file. It has no episodes, and nothing is seen before the first action.

    A file with no `observations:` is an MDP, whose state is always seen.
    """
    reader = _Reader(file)
    text = Path(file).expanduser().read_text("utf-8-sig", errors="replace")
    try:
        lark.Lark(_GRAMMAR, parser="lalr", transformer=reader).parse(text + "\n")
    except lark.UnexpectedInput as error:
        reader.line = error.line
        ended = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        written = text.split("\n")[error.line - 1].strip()[:60]
        reader.fail(f"the file ends within {written!r}" if ended else f"cannot read {written!r}")
    reader.line = text.rstrip().count("\n") + 1
    reader.finish()
    belief = reader.belief / reader.belief.sum()
    return Tabular(
        [Branch(chance, state, (state * reader.is_mdp,)) for state, chance in enumerate(belief)],
        reader.rules,
        actions=reader.sizes["actions"],
        observations=(reader.sizes["observations"],),
        action_names=tuple(reader.names["actions"]),
        observation_names=tuple(reader.names["observations"]),
        discount=reader.discount if reader.discount < 1 else None,
    )
