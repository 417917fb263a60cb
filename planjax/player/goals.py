"""Seeking a new reward: values by value iteration on a chart, and a search that ends in them."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from planjax.envs.adapters.codec import Codec
from planjax.errors import InputError
from planjax.player import stepping
from planjax.player.chart import Chart, Places, describe
from planjax.search import Evaluator, Planner
from planjax.search.backup import terminal
from planjax.search.evaluators import Situation
from planjax.stream import COST, Layout, Token

Reward = Callable[[Any, Any], Any]  # of an action, and of the observation that follows it

_SETTLED = 1e-7  # of the largest value: the change in a sweep at which value iteration stops
_MOST_SWEEPS = 20_000


class GoalEvaluator(Evaluator):
    """Reads a node's rewards and values from the places nearest to it."""

    places: Places
    paid: Float[Array, "places outcomes"]
    to_come: Float[Array, "places outcomes"]

    def _read(self, table: Array, situation: Situation) -> Float[Array, "*batch outcomes"]:
        layout, token = situation.layout, situation.token
        odds = stepping.odds(layout, token, situation.prediction.logits)
        index, share = self.places.near(describe(layout, token, odds, jnp), token.phase)
        return (share[..., None] * table[index]).sum(-2)

    def __call__(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        return self._read(self.to_come, situation)

    def utility(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        return self._read(self.paid, situation)


def rewards(reward: Reward, codec: Codec, layout: Layout, token: Token) -> Float[np.ndarray, " n"]:
    """Of the cycles that some tokens close. The function is called once for each that differs."""
    seen, found = stepping.seen(layout, token)[:, : codec.width], {}
    actions = layout.decode(token.chunks)["action"].tolist()

    def of(code: int, own: np.ndarray) -> float:
        if (key := (code, own.tobytes())) not in found:
            action, observation = codec.action(code), codec.observation(own.copy())
            value = np.asarray(given := reward(action, observation))
            if value.size != 1 or value.dtype.kind not in "biuf" or not abs(value) < 1e30:
                raise InputError(
                    f"a reward must be one finite number, but the function gave {given!r:.60} "
                    f"for the action {action!r:.60} and the observation {observation!r:.80}"
                )
            found[key] = float(value.item())
        return found[key]

    return np.array(list(map(of, actions, seen, strict=True)))


def _onward(chart: Chart, utility: np.ndarray, discount: np.ndarray) -> np.ndarray:
    """The value after each link, when the best outputs are chosen everywhere."""
    links, places = chart.links, len(chart.places.phase)
    count, near = chart.targets.shape
    leads = sparse.csr_array(
        (chart.shares.ravel(), (np.arange(count).repeat(near), chart.targets.ravel())),
        (count, places),
        float,
    )
    options, option = np.unique(np.c_[links.source, links.choice], axis=0, return_inverse=True)
    expect = sparse.csr_array((links.probability, (option, np.arange(count))))
    now, later = expect @ utility, expect @ sparse.diags_array(discount) @ leads
    firsts, values = np.searchsorted(options[:, 0], np.arange(places)), np.zeros(places)
    for _ in range(_MOST_SWEEPS):
        before, values = values, np.maximum.reduceat(now + later @ values, firsts)
        if abs(values - before).max() <= _SETTLED * abs(values).max():
            break
    return leads @ values


def _table(chart: Chart, layout: Layout, of_links: np.ndarray) -> Float[Array, "places outcomes"]:
    """An outcome that is no link is worth the mean of those that have its outputs."""
    links, outcomes = chart.links, np.arange(layout.outcomes)
    bits = np.array(layout.output_bits)[(np.asarray(chart.places.phase) + 1) % layout.chunks]
    means = np.zeros((len(bits), layout.outcomes))
    np.add.at(means, (links.source, links.choice), links.probability * of_links)
    table = np.take_along_axis(means, outcomes % (1 << bits[:, None]), axis=1)
    table[links.source, links.outcome] = of_links
    return jnp.asarray(table.astype(np.float32))


def seeking(planner: Planner, chart: Chart, reward: Reward, codec: Codec) -> Planner:
    """The planner that seeks `reward`. Attention keeps its price, and nothing else is kept."""
    layout, objective, token = planner.model.layout, planner.objective, chart.links.token
    closes, over = token.phase == layout.chunks - 1, stepping.terminated(layout, token)
    paid = np.zeros(len(closes))
    paid[closes] = rewards(reward, codec, layout, stepping.rows(token, closes))
    prices = {name: table for name, table in objective.utilities.items() if name == COST}
    price = sum(np.asarray(t)[layout.decode(token.chunks)[name]] for name, t in prices.items())
    discount = np.where(closes, float(objective.discount) * ~over, 1.0)
    onward = _onward(chart, paid + closes * price, discount)
    # The search stops at the chunk that ends an episode, so the rest of its cycle is paid there.
    paid += onward * (over & ~closes)
    # The discount falls after the last field that has a table, which must now close the cycle.
    utilities = {layout.fields[-1].name: np.zeros(1, np.float32)} | prices
    objective = objective.replace(utilities=utilities)
    to_come = _table(chart, layout, onward * ~over)
    # An end that is no link is the model's own doubt. Small as that is, the search would pay for it
    # with a whole future at every step, and so keep to the old task's ways.
    at = layout.blank(len(to_come)).replace(phase=chart.places.phase)
    doubted = np.broadcast_to(terminal(layout, at), to_come.shape).copy()
    doubted[chart.links.source, chart.links.outcome] = False
    forgiven = doubted * np.asarray(objective.discount_after(layout, at))[..., None] * to_come
    evaluator = GoalEvaluator(chart.places, _table(chart, layout, paid) + forgiven, to_come)
    # What the model expects of its own outputs is the old task's policy.
    search = planner.search.replace(
        priority="uniform", nodes=max(planner.search.budget(layout), 1), trust=planner.trust
    )
    return planner.replace(objective=objective, evaluator=evaluator, search=search)
