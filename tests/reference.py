"""Independent answers for the search: plain recursions over a model that is a random table."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

from planjax import Objective, Planner, Prediction, Recurrent, ValueEvaluator
from planjax.stream import End

STATES = 997


def following(state, outcome):
    return (31 * state + outcome + 1) % STATES


class Table(Recurrent):
    """Its predictions are looked up by a hash of everything that it has read."""

    has_values = True

    def initial(self, params):
        return jnp.int32(0)

    def step(self, params, state, token):
        return following(state, token.outcome)

    def forecast(self, params, state):
        return Prediction(*params[:, state])


def random_table(layout, seed):
    return np.random.default_rng(seed).normal(0, 2, (2, STATES, layout.outcomes)).astype("float32")


def planner(spec, chunk_bits, search, discount=0.9):
    objective = Objective(spec.utilities(), discount)
    return Planner(Table(spec.layout(chunk_bits)), objective, ValueEvaluator(), search)


@jax.jit
def decide(planner, table, states, seed=0):
    """A decision in each of some states of the table."""
    token = planner.model.layout.blank(len(states))
    return planner.decide(table, jnp.asarray(states), token, jax.random.PRNGKey(seed))


@functools.cache
def valid_cycles(layout):
    """Every valid cycle: its codes, its chunks, and its chunks as a model reads them."""
    names = [field.name for field in layout.fields]
    rows = np.array(list(itertools.product(*(range(field.size) for field in layout.fields))))
    codes = dict(zip(names, rows.T, strict=True))
    read = codes | {"end": np.where(codes.get("end") == End.TERMINATED, End.TERMINATED, 0)}
    chunks, readable = (np.asarray(jax.jit(layout.encode)(c)).tolist() for c in (codes, read))
    cycles = [dict(zip(names, row, strict=True)) for row in rows.tolist()]
    return list(zip(cycles, chunks, readable, strict=True))


def paths(tree, lane):
    """The outcomes that lead to each node that was really expanded."""
    found = {0: ()}
    for slot in np.flatnonzero(tree.real[lane])[1:]:
        found[slot] = (*found[tree.parent[lane, slot]], int(tree.outcome[lane, slot]))
    return found


def paper_search(planner, spec, table, state):
    """Almond's search, one bit to a call. Returns the root's value and the paths it expanded."""
    layout, search, expanded = planner.model.layout, planner.search, {}
    outputs = sum(field.width for field in layout.fields if field.output)
    paid = sum(field.width for field in layout.fields[:2])
    ended = paid + 2 if spec.episodic else None

    def node(state, path, running, cycles):
        expanded[path] = running
        place = len(path) % layout.chunks
        cycles = cycles if place else valid_cycles(layout)
        branches = [[cycle for cycle in cycles if cycle[1][place] == bit] for bit in (0, 1)]
        p = 1 / (1 + np.exp(-float(table[0, state, 1]))) if branches[1] else 0.0
        scores = []
        for bit, chance in enumerate((1 - p, p)[: 1 + bool(branches[1])]):
            codes, _, read = branches[bit][0]
            if place + 1 == ended and codes["end"] == End.TERMINATED:
                score = 0.0
            elif running * chance < search.cutoff or len(path) + 1 == search.depth:
                score = float(table[1, state, bit])
            else:
                after = following(state, read[place])
                score = node(after, (*path, bit), running * chance, branches[bit])
            if place + 1 == paid:
                score = spec.rewards[codes["reward"]] + planner.objective.discount * score
            scores.append(score)
        if place < outputs:
            return max(scores)
        mean = (1 - p) * scores[0] + p * scores[-1]
        case = min(scores) if search.risk < 0 else max(scores)
        return mean + abs(search.risk) * (case - mean)

    return node(state, (), 1.0, None), expanded


def expectimax(planner, spec, table, state, cycles):
    """The value of each action, from whole cycles. Leaves are worth what the table says."""
    layout, risk = planner.model.layout, planner.search.risk
    valid = valid_cycles(layout)
    # The bit strings that begin some valid cycle. A one that would begin none has no probability.
    begins = {
        (*chunks[:phase], level, chunks[phase] % (2 << level))
        for _, chunks, _ in valid
        for phase in range(layout.chunks)
        for level in range(layout.width)
    }

    def chance_and_value(state, left, codes, chunks, read):
        chance = 1.0
        for phase, chunk in enumerate(chunks):
            for level in range(layout.output_bits[phase], layout.width):
                prefix = chunk % (1 << level)
                if (*chunks[:phase], level, prefix + (1 << level)) in begins:
                    p = 1 / (1 + np.exp(-float(table[0, state, (1 << level) + prefix])))
                    chance *= p if chunk >> level & 1 else 1 - p
            leaf, state = float(table[1, state, chunk]), following(state, read[phase])
        if codes.get("end") == End.TERMINATED:
            leaf = 0.0
        elif left > 1:
            leaf = max(actions(state, left - 1))
        return chance, spec.rewards[codes["reward"]] + planner.objective.discount * leaf

    def actions(state, left):
        values = []
        for action in range(spec.actions):
            cases = [chance_and_value(state, left, *c) for c in valid if c[0]["action"] == action]
            chance, value = np.array(cases).T
            values.append({-1: value.min(), 0: chance @ value, 1: value.max()}[risk])
        return values

    return actions(state, cycles)
