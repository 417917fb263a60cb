"""A search tree in words: rows of named outputs and inputs."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from planjax import bittree
from planjax.agent import Agent
from planjax.envs import Spec
from planjax.search import Decision, Stop, frontier
from planjax.search.backup import terminal
from planjax.stream import FORGET, SPAN, End, Layout

_UNLIKELY = 0.02  # given the outputs; unexpanded inputs below it are shown as one line


class Line(NamedTuple):
    """A row of the explanation. Rows come depth first, so each follows its parent."""

    parent: int  # -1 below the root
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
            parts.append(f"reward {spec.rewards[code]:g}")
        elif name == "end":
            parts += [End(code).name.lower()] if code else []
        elif name.startswith("observation"):
            seen.append(
                spec.observation_names[code] if code < len(spec.observation_names) else str(code)
            )
        elif name == FORGET:
            parts.append("forget" if code else "remember")
        elif name == SPAN or code:
            parts.append(f"{name} {code}")
    return ", ".join(parts + ["sees " + " ".join(seen)] * bool(seen))


def reason_in_words(stop: Any) -> str:
    return "terminal" if stop == Stop.EXHAUSTED else Stop(int(stop)).name.lower()


@functools.partial(jax.jit, static_argnums=0)
def _decode(layout: Layout, chunks: jax.Array) -> Any:
    return layout.decode(chunks)


def _label(
    spec: Spec, layout: Layout, chunks: np.ndarray, phase: int, outcome: int, output: bool
) -> str:
    """The outputs, or the inputs, that a chunk completes; its bare bits if it completes none."""
    codes = jax.device_get(
        _decode(layout, np.where(np.arange(layout.chunks) == phase, outcome, chunks))
    )
    done = [
        f.name
        for f in layout.fields
        if f.output == output and f.width and layout.last_chunk(f.name) == phase
    ]
    split = layout.output_bits[phase]
    bits = np.asarray(bittree.path(jnp.int32(outcome), layout.width)[1])[
        slice(split) if output else slice(split, None)
    ]
    return words(spec, {name: int(codes[name]) for name in done}) or "bits " + "".join(
        map(str, bits * 1)
    )


def lines(spec: Spec, agent: Agent, decision: Decision) -> list[Line]:
    """The first lane's tree, with each chunk split into the outputs and the inputs after them."""
    layout, planner = agent.layout, agent.planner

    @jax.jit
    def survey(tree: Any) -> Any:
        path = tree.probability[:, None] * frontier.branching(
            planner.search, layout, tree.token, tree.p_one
        )
        stop = jnp.where(
            terminal(layout, tree.token),
            Stop.EXHAUSTED,
            frontier.verdict(planner.search, path, tree.depth[:, None] + 1),
        )
        chosen = {
            bits: planner.values(tree.token, tree.p_one, tree.to_come, bits)
            for bits in set(layout.output_bits)
        }
        return (
            tree,
            path,
            stop,
            planner.objective.of_outcomes(layout, tree.token, tree.to_come),
            chosen,
        )

    tree, path, stop, value, chosen = jax.device_get(
        survey(jax.tree.map(lambda leaf: leaf[0], decision.tree))
    )
    child = {
        (tree.parent[slot], tree.outcome[slot]): slot for slot in np.flatnonzero(tree.real)[1:]
    }
    rows: list[Line] = []

    def outcome_line(
        slot: int, outcome: int, parent: int, output: bool, expected: bool
    ) -> list[Any]:
        """Add the row that ends a chunk, and return the work that is left below it."""
        phase = (tree.token.phase[slot] + 1) % layout.chunks
        below = child.get((slot, outcome))
        reason = "" if below else reason_in_words(stop[slot, outcome])
        label = _label(spec, layout, tree.token.chunks[slot], phase, outcome, output)
        rows.append(
            Line(
                parent,
                label,
                output,
                float(path[slot, outcome]),
                float(value[slot, outcome]),
                reason,
                expected,
            )
        )
        return [(node, below, len(rows) - 1, expected)] if below else []

    def rest_line(slot: int, rest: np.ndarray, parent: int) -> list[Any]:
        mass, worth = (
            path[slot, rest].sum(),
            np.average(value[slot, rest], weights=path[slot, rest]),
        )
        rows.append(
            Line(
                parent,
                f"{len(rest)} unlikely",
                False,
                float(mass),
                float(worth),
                reason_in_words(stop[slot, rest].max()),
                False,
            )
        )
        return []

    def inputs(slot: int, choice: int, bits: int, parent: int, expected: bool) -> list[Any]:
        outcomes = np.arange(choice, layout.outcomes, 1 << bits)
        outcomes = outcomes[path[slot, outcomes] > 0]
        outcomes = outcomes[np.argsort(-path[slot, outcomes], kind="stable")]
        likely = path[slot, outcomes] >= _UNLIKELY * path[slot, outcomes].sum()
        shown = likely | np.array([(slot, outcome) in child for outcome in outcomes], bool)
        work: list[Any] = [
            (outcome_line, slot, o, parent, False, expected and o == outcomes[0])
            for o in outcomes[shown]
        ]
        return work + [(rest_line, slot, outcomes[~shown], parent)] * (not shown.all())

    def choice_line(slot: int, choice: int, bits: int, parent: int, expected: bool) -> list[Any]:
        if bits == layout.width:
            return outcome_line(slot, choice, parent, True, expected)
        phase = (tree.token.phase[slot] + 1) % layout.chunks
        label = _label(spec, layout, tree.token.chunks[slot], phase, choice, True)
        mass = path[slot, choice :: 1 << bits].sum()
        rows.append(
            Line(parent, label, True, float(mass), float(chosen[bits][slot, choice]), "", expected)
        )
        return inputs(slot, choice, bits, len(rows) - 1, expected)

    def node(slot: int, parent: int, expected: bool) -> list[Any]:
        bits = layout.output_bits[(tree.token.phase[slot] + 1) % layout.chunks]
        if not bits:
            return inputs(slot, 0, 0, parent, expected)
        token = jax.tree.map(lambda leaf: leaf[slot], tree.token)
        valid = np.flatnonzero(bittree.outcome_probabilities(layout.uniform(token), bits))
        valid = valid[np.argsort(-chosen[bits][slot, valid], kind="stable")]
        best = valid[0] if slot else int(decision.outcome[0])
        return [
            (choice_line, slot, choice, bits, parent, expected and choice == best)
            for choice in valid
        ]

    # A stack rather than recursion, since a narrow search can run thousands of chunks deep.
    work = [(node, 0, -1, True)]
    while work:
        function, *arguments = work.pop()
        work += reversed(function(*arguments))  # type: ignore[arg-type]
    return rows
