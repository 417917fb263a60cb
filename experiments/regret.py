"""Decision quality: regret against exact expectimax, over the time that a decision takes.

    python experiments/regret.py results/regret.json

Each search is tuned for each budget on one set of problems, and measured on another. A figure of
the curves is written beside the file.
"""

import argparse
import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import timing
from matplotlib.figure import Figure
from peer import Peer

import planjax
from planjax import Objective, Planner, Prediction, Recurrent, Search, Spec, Token, bittree
from planjax.runs import store

HORIZON, PROBLEMS, STATES = 4, 2048, 8
SPEC = Spec(actions=4, observations=(2,), rewards=(0.0, 1.0))
OUR_BUDGETS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 1024)
THEIR_BUDGETS = (2, 4, 8, 16, 32, 64, 128)
SHARPNESS = (0.0, 0.25, 1.0, 4.0, 16.0, 64.0, 256.0)  # of a prior made from one cycle's values
EXPLORATION = (0.005, 0.02, 0.08, 0.3, 1.25, 5.0, 20.0, 80.0, 320.0)
GRIDS = {
    "planjax": {"sharpness": SHARPNESS},
    "stochastic": {"exploration": EXPLORATION, "sharpness": SHARPNESS, "by_value": (0.0, 1.0)},
}
GRIDS["gumbel"] = GRIDS["stochastic"]
_TUNING_PROBLEMS = 512


class Worlds(NamedTuple):
    joint: jax.Array  # P(inputs, next state | state, action), by problem and outcome
    sharpness: jax.Array


class Belief(NamedTuple):
    problem: jax.Array
    states: jax.Array
    depth: jax.Array


class Problems(NamedTuple):
    planner: Planner
    params: Worlds
    context: Belief  # a lane for each problem


class ExactModel(Recurrent):
    """The Bayes filter of many POMDPs.

    Each cycle that is left before the horizon is guessed to pay a half. It predicts its outputs
    with the prior that `Peer` makes for mctx.
    """

    has_values = True

    def initial(self, params: Worlds) -> Belief:
        return Belief(problem=jnp.int32(0), states=jnp.full(STATES, 1 / STATES), depth=jnp.int32(0))

    def step(self, params: Worlds, state: Belief, token: Token) -> Belief:
        states = state.states @ params.joint[state.problem, token.outcome]
        return state._replace(states=states / states.sum(), depth=state.depth + 1)

    def forecast(self, params: Worlds, state: Belief) -> Prediction:
        chance = (params.joint[state.problem].sum(-1) @ state.states).reshape(2, 2, SPEC.actions)
        pays = chance[:, 1].sum(0)
        lead = params.sharpness * (pays - pays.max()) / (jnp.ptp(pays) + 1e-6)
        logits = bittree.prefix_logits((chance * jnp.exp(lead.clip(-20))).ravel())
        values = jnp.full_like(logits, (HORIZON - 1 - state.depth) / 2)
        return Prediction(logits=logits, values=values)


def random_pomdps(seed: int, *, count: int, delayed: bool) -> Problems:
    """With `delayed`, a state pays whatever the action, so only lookahead tells actions apart."""
    random, size = np.random.default_rng(seed), (count, SPEC.actions, STATES)
    # Sparse rows, so that actions matter and observations tell.
    joint = random.dirichlet(np.full(4 * STATES, 0.05), size).reshape(*size, 2, 2, STATES)
    if delayed:
        pays = random.dirichlet((0.3, 0.3), (count, 1, STATES, 1))
        joint = joint.sum(-2, keepdims=True) * pays[..., None]
    joint = joint.transpose(0, 3, 4, 1, 2, 5).reshape(count, -1, STATES, STATES)
    beliefs = jnp.asarray(random.dirichlet(np.full(STATES, 0.3), count))
    objective = Objective(SPEC.utilities(), discount=1.0)
    return Problems(
        Planner(ExactModel(SPEC.layout()), objective, planjax.ValueEvaluator()),
        Worlds(jnp.asarray(joint + 1e-9), jnp.zeros(())),
        Belief(problem=jnp.arange(count), states=beliefs, depth=jnp.zeros(count, jnp.int32)),
    )


@jax.jit
def _decide(search: Search, problems: Problems, sharpness: jax.Array) -> Any:
    planner, params, context = problems
    token, key = planner.model.layout.blank(len(context.depth)), jax.random.PRNGKey(0)
    params = params._replace(sharpness=sharpness)
    return planner.replace(search=search).decide(params, context, token, key)[:2]


@functools.partial(jax.jit, static_argnums=(0, 1))
def choose(search: str, budget: int, problems: Problems, settings: jax.Array) -> jax.Array:
    if search == "planjax":
        return _decide(Search(budget, depth=HORIZON), problems, settings[0])[0]
    peer = Peer(*problems, depth=HORIZON - 1)
    return getattr(peer, search)(jax.random.PRNGKey(0), budget, settings)


def exact_values(problems: Problems) -> np.ndarray:
    """Of each action, by enumeration. Beliefs are left unnormalised."""
    joint = np.asarray(problems.params.joint, float)
    reward = np.arange(joint.shape[1]).reshape(-1, SPEC.actions) // SPEC.actions % 2

    def values(beliefs: np.ndarray, steps: np.ndarray, left: int) -> np.ndarray:
        after = np.einsum("ns,ost->not", beliefs, steps)
        worth = after.sum(-1).reshape(-1, *reward.shape) * reward
        if left > 1:
            worth += values(after.reshape(-1, STATES), steps, left - 1).max(-1).reshape(worth.shape)
        return worth.sum(1)

    each = zip(np.asarray(problems.context.states, float), joint, strict=True)
    return np.concatenate([values(belief[None], steps, HORIZON) for belief, steps in each])


def _regret(exact: np.ndarray, choices: jax.Array) -> np.ndarray:
    return exact.max(-1) - exact[np.arange(len(exact)), choices]


def _mean(samples: np.ndarray) -> dict[str, float]:
    return {"mean": float(samples.mean()), "stderr": float(samples.std() / len(samples) ** 0.5)}


def tuned(grid: dict[str, Sequence[float]], regret: Callable[[Any], float]) -> dict[str, Any]:
    """The best settings, and whether they are best only at the end of a range that could go on."""

    def at_edge(point: tuple[float, ...]) -> bool:
        each = zip(point, grid.values(), strict=True)
        return any(len(axis) > 2 and x != 0 and x in (axis[0], axis[-1]) for x, axis in each)

    best = min(itertools.product(*grid.values()), key=lambda point: (regret(point), at_edge(point)))
    return {"settings": dict(zip(grid, best, strict=True)), "at_edge": at_edge(best)}


def at_equal_time(points: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each of mctx's best points for its time, against our largest budget that is no slower."""
    by_time, rows, least = sorted(points, key=lambda point: point["microseconds"]), [], np.inf
    for theirs in (point for point in by_time if point["search"] != "planjax"):
        sooner = [p for p in by_time if p["microseconds"] <= theirs["microseconds"]]
        sooner = [p for p in sooner if p["search"] == "planjax"]
        if sooner and theirs["regrets"].mean() < least:
            ours, least = max(sooner, key=lambda p: p["budget"]), theirs["regrets"].mean()
            rows.append(
                {key: theirs[key] for key in ("search", "budget", "microseconds")}
                | {"nodes": ours["budget"], "ratio": float(ours["regrets"].mean() / least)}
                | {"lead": _mean(theirs["regrets"] - ours["regrets"])}
            )
    return rows


def compare(
    *, delayed: bool, count: int = PROBLEMS, budgets: dict[str, Sequence[int]] | None = None
) -> dict[str, Any]:
    theirs = dict.fromkeys(("stochastic", "gumbel"), THEIR_BUDGETS)
    tuning = random_pomdps(100, count=min(count, _TUNING_PROBLEMS), delayed=delayed)
    problems = random_pomdps(0, count=count, delayed=delayed)
    tuning_exact, exact = exact_values(tuning), exact_values(problems)
    points, programs = [], {}
    for search, each in (budgets or {"planjax": OUR_BUDGETS} | theirs).items():
        for budget in each:
            run = functools.partial(choose, search, budget)
            best = tuned(
                GRIDS[search],
                lambda point, run=run: _regret(tuning_exact, run(tuning, jnp.array(point))).mean(),
            )
            program = functools.partial(run, problems, jnp.array([*best["settings"].values()]))
            programs[search, budget] = program
            points.append({"search": search, "budget": budget} | best)
            points[-1]["regrets"] = _regret(exact, program())
    for point, seconds in zip(points, timing.side_by_side(programs).values(), strict=True):
        point["microseconds"] = 1e6 * seconds["median"] / count
    matched = at_equal_time(points)
    for point in points:
        point["regret"] = _mean(point.pop("regrets"))
    by_chance = _mean(exact.max(-1) - exact.mean(-1))
    return {"at_random": by_chance, "at_equal_time": matched, "points": points}


def draw(results: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, (name, result) in zip(figure.subplots(1, 2), results.items(), strict=True):
        for search in GRIDS:
            own = [p for p in result["points"] if p["search"] == search and p["regret"]["mean"] > 0]
            regret, error = np.transpose([list(p["regret"].values()) for p in own])
            label = search if search == "planjax" else f"mctx, {search}"
            times = [point["microseconds"] for point in own]
            axes.errorbar(times, regret, 2 * error, marker="o", markersize=3, label=label)
        axes.set(xscale="log", yscale="log", xlabel="Microseconds a decision", ylabel="Regret")
        axes.set_title(f"{name.capitalize()} rewards")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    results = {name: compare(delayed=name == "delayed") for name in ("immediate", "delayed")}
    store.write_json(out, timing.machine("mctx") | results)
    draw(results, out.with_suffix(".png"))


if __name__ == "__main__":
    main()
