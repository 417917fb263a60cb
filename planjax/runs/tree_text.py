"""A search tree in words: rows of named outputs and inputs."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from planjax.envs import Spec
from planjax.numerics import program
from planjax.search import Decision, Planner, Stop, Tree, frontier
from planjax.search.backup import terminal
from planjax.stream import COMPONENT, FORGET, JUDGEMENT, SPAN, End

_UNLIKELY = 0.02  # given the outputs; unexpanded inputs below it are shown as one line
_MOST_FRAMES = 6


class Line(NamedTuple):
    """A row of the explanation. Rows come depth first, so each follows its parent."""

    level: int
    label: str
    output: bool
    probability: float  # of the path, as the search counts it
    value: float  # from the start of this chunk
    stop: str  # why the search went no further; empty if it did
    expected: bool  # whether it is on the line of play that the agent expects


def words(spec: Spec, codes: dict[str, int]) -> str:
    """Some fields of a cycle, by name."""
    parts, seen = [], []
    for name, code in codes.items():
        if name == "action":
            parts.append(spec.action_names[code] if spec.action_names else f"action {code}")
        elif name == "reward":
            parts.append(
                f"reward {spec.rewards[code]:g}" if code < len(spec.rewards) else "no reward known"
            )
        elif name == "end":
            parts += [End(code).name.lower()] if code else []
        elif name.startswith("observation"):
            named = code < len(spec.observation_names)
            seen.append(spec.observation_names[code] if named else str(code))
        elif name == JUDGEMENT:
            parts.append("judged right" if code else "judged wrong")
        elif name == FORGET:
            parts.append("forget" if code else "remember")
        elif name == COMPONENT:
            parts.append(f"frame {'ABCD'[code]}")
        elif name == SPAN or code:
            parts.append(f"{name} {code}")
    if seen:
        parts.append("sees " + " ".join(seen))
    return ", ".join(parts)


def reason_in_words(stop: Any) -> str:
    return "terminal" if stop == Stop.EXHAUSTED else Stop(int(stop)).name.lower()


class _Survey(NamedTuple):
    """What there is to say of each outcome of each node. Arrays are slots by outcomes."""

    probability: Any
    value: Any
    stop: Any
    codes: dict[str, Any]
    # By the number of output bits in a chunk: each choice's value, or -inf if it is invalid.
    choices: dict[int, Any]


@program
def _survey(planner: Planner, tree: Tree) -> _Survey:
    layout, search, token = planner.model.layout, planner.search, tree.token
    path = tree.probability[:, None] * frontier.branching(search, layout, token, tree.p_one)
    stop = frontier.verdict(search, path, tree.depth[:, None] + 1)
    here = np.arange(layout.chunks) == layout.next_phase(token)[:, None, None]
    chunks = jnp.where(here, np.arange(layout.outcomes)[:, None], token.chunks[:, None])

    return _Survey(
        probability=path,
        value=planner.outcome_values(token, tree.to_come, tree.utility),
        stop=jnp.where(terminal(layout, token), Stop.EXHAUSTED, stop),
        codes=layout.decode(chunks),
        choices={bits: planner.choice_values(tree, bits) for bits in set(layout.output_bits)},
    )


class _Visit(NamedTuple):
    """A node whose rows have yet to be told."""

    slot: int
    level: int
    expected: bool


class TreeText:
    """Tells the first lane's tree, with each chunk split into its outputs and the inputs after."""

    def __init__(self, spec: Spec, planner: Planner, decision: Decision) -> None:
        tree = jax.device_get(jax.tree.map(lambda leaf: leaf[0], decision.tree))
        self._spec, self._layout, self._chosen = spec, planner.model.layout, decision.outcome[0]
        self._survey = jax.device_get(_survey(planner, tree))
        self._phase = self._layout.next_phase(tree.token)
        self._frames: Any = tree.token.frame
        slots = np.flatnonzero(tree.real)[1:]
        self._child = {(tree.parent[slot], tree.outcome[slot]): slot for slot in slots}

    def lines(self) -> Iterator[Line]:
        # A stack rather than recursion, since a narrow search can run thousands of chunks deep.
        stack: list[Line | _Visit] = [_Visit(0, 0, True)]
        while stack:
            if isinstance(item := stack.pop(), Line):
                yield item
            else:
                stack += reversed(list(self._node(item)))

    def frames(self) -> Iterator[tuple[str, np.ndarray]]:
        """The frame last seen, and those that are predicted along the expected line of play."""
        yield "seen now", self._frames[0]
        slot, ahead = 0, 0
        while slot := next(
            (
                v.slot
                for v in self._node(_Visit(slot, 0, True))
                if isinstance(v, _Visit) and v.expected
            ),
            0,
        ):
            if self._phase[slot] == 0:
                ahead += 1
                yield f"predicted, {ahead} ahead", self._frames[slot]
        if not ahead and self._layout.chunks == 1:
            # The search never went that way, so show the first way that it did go.
            for (parent, outcome), child in itertools.islice(self._child.items(), 1):
                label = self._label(parent, outcome, output=True)
                yield f"predicted, had it chosen {label}", self._frames[child]

    def _label(self, slot: int, outcome: int, output: bool) -> str:
        """The outputs, or inputs, that a chunk completes; its bare bits if it completes none."""
        layout, phase = self._layout, self._phase[slot]
        done = {
            field.name: int(self._survey.codes[field.name][slot, outcome])
            for field in layout.fields
            if field.output == output and field.width and layout.last_chunk(field.name) == phase
        }
        bits, split = f"{outcome:0{layout.width}b}"[::-1], layout.output_bits[phase]
        return words(self._spec, done) or f"bits {bits[:split] if output else bits[split:]}"

    def _node(self, at: _Visit) -> Iterator[Line | _Visit]:
        bits = self._layout.output_bits[self._phase[at.slot]]
        if not bits:
            yield from self._inputs(at, np.arange(self._layout.outcomes))
            return
        values = self._survey.choices[bits][at.slot]
        ranked = [c for c in np.argsort(-values, kind="stable") if values[c] > -np.inf]
        for choice in ranked:
            expected = at.expected and bool(choice == (ranked[0] if at.slot else self._chosen))
            if bits == self._layout.width:
                yield from self._outcome(at._replace(expected=expected), choice, output=True)
                continue
            outcomes = np.arange(choice, self._layout.outcomes, 1 << bits)
            mass = float(self._survey.probability[at.slot, outcomes].sum())
            label = self._label(at.slot, choice, output=True)
            yield Line(at.level, label, True, mass, float(values[choice]), "", expected)
            yield from self._inputs(_Visit(at.slot, at.level + 1, expected), outcomes)

    def _inputs(self, at: _Visit, outcomes: np.ndarray) -> Iterator[Line | _Visit]:
        path, value, stop = (column[at.slot] for column in self._survey[:3])
        outcomes = outcomes[path[outcomes] > 0]
        outcomes = outcomes[np.argsort(-path[outcomes], kind="stable")]
        shown = path[outcomes] >= _UNLIKELY * path[outcomes].sum()
        shown |= np.array([(at.slot, outcome) in self._child for outcome in outcomes], bool)
        for outcome in outcomes[shown]:
            expected = at.expected and bool(outcome == outcomes[0])
            yield from self._outcome(at._replace(expected=expected), outcome, output=False)
        if len(rest := outcomes[~shown]):
            mass, worth = (
                float(path[rest].sum()),
                float(np.average(value[rest], weights=path[rest])),
            )
            reason = reason_in_words(stop[rest].max())
            yield Line(at.level, f"{len(rest)} unlikely", False, mass, worth, reason, False)

    def _outcome(self, at: _Visit, outcome: int, output: bool) -> Iterator[Line | _Visit]:
        """The row that ends a chunk, and the node below it if there is one."""
        path, value, stop = (column[at.slot, outcome] for column in self._survey[:3])
        below, label = self._child.get((at.slot, outcome)), self._label(at.slot, outcome, output)
        reason = "" if below else reason_in_words(stop)
        yield Line(at.level, label, output, float(path), float(value), reason, at.expected)
        if below:
            yield _Visit(int(below), at.level + 1, at.expected)


def story(spec: Spec, planner: Planner, decisions: Sequence[Decision]) -> dict[str, Any]:
    """The searches behind one cycle's outputs, as plain data for `planjax.report.tree_view`."""
    texts = [TreeText(spec, planner, decision) for decision in decisions]
    searches = [
        {
            "lines": [line._asdict() for line in text.lines()],
            "nodes": int(decision.effort.nodes[0]),
            "depth": int(decision.effort.depth[0]),
            "stop": reason_in_words(decision.effort.stop[0]),
        }
        for text, decision in zip(texts, decisions, strict=True)
    ]
    if (frame := planner.model.layout.frame) is None:
        return {"searches": searches}

    def parts(numbers: np.ndarray) -> list[dict[str, Any]]:
        each = zip(frame.parts, frame.split(numbers), strict=True)
        return [{"name": part.name, "values": own.tolist()} for part, own in each]

    shown = itertools.islice(texts[-1].frames(), _MOST_FRAMES)
    frames = [{"title": title, "parts": parts(numbers)} for title, numbers in shown]
    return {"searches": searches, "frames": frames}
