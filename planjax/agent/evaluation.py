"""Scoring an agent with learning and exploration off."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from planjax.agent import driver
from planjax.agent.agent import Agent
from planjax.agent.driver import Scene, Sums
from planjax.agent.state import Beliefs
from planjax.envs.batch import World
from planjax.settings import Count, Positive

_STRIP = 128  # cycles
_EPISODES = 16  # of each lane, whose returns are kept apart


@dataclasses.dataclass(frozen=True)
class Evaluation:
    cycles: Positive = 10_000  # summed over lanes, and rounded up to fill them
    curve_cycles: Positive = 1000  # for each point of the learning curve
    lanes: Positive = 16
    warm_up: Count = 32  # unscored cycles in each lane, where there are no episodes
    overtime: Count = 1000  # further cycles in which a lane may finish its last episode


class Schedule(NamedTuple):
    """An evaluation's length in steps of each lane. It is traced: all lengths run one program."""

    warm_up: int
    steps: int
    overtime: int


def schedule(env: World, evaluation: Evaluation, cycles: int) -> Schedule:
    steps = -(-cycles // evaluation.lanes)
    return (
        Schedule(0, steps, evaluation.overtime)
        if env.spec.episodic
        else Schedule(env.spec.warm_up + evaluation.warm_up, steps, 0)
    )


def open_evaluation(
    env: World, agent: Agent, beliefs: Beliefs, seed: Array, lanes: int
) -> tuple[Scene, Array]:
    """Fresh lanes on the seed's own evaluation stream, and the key that their steps fold into."""
    reset_key, key = jax.random.split(driver.seed_keys(seed)[-1])
    return driver.open_scene(env, agent, agent.open(beliefs, lanes), reset_key), key


class Played(NamedTuple):
    measures: Sums  # of each lane
    violations: Sums
    strip: Sums  # the first scored cycles of the first lane
    returns: Float[Array, "lanes episodes"]  # of each lane's first episodes; NaN if unfinished
    steps: Int[Array, ""]


def play(
    env: World, lanes: int, agent: Agent, schedule: Schedule, beliefs: Beliefs, seed: Array
) -> Played:
    """Play an evaluation, in which every episode that starts on schedule goes on to its end.

    Counting only those that also end on schedule would favour short ones.
    """
    scene, key = open_evaluation(env, agent, beliefs, seed, lanes)
    end = schedule.warm_up + schedule.steps

    def unfinished(carry: tuple[Scene, Array, Played]) -> Bool[Array, ""]:
        _, scored, played = carry
        return (played.steps < end + schedule.overtime) & (
            scored.any() if env.spec.episodic else True
        )

    def step(carry: tuple[Scene, Array, Played]) -> tuple[Scene, Array, Played]:
        scene, scored, (measures, violations, strip, returns, time) = carry
        scene, happened = driver.cycle(env, agent, scene, jax.random.fold_in(key, time))
        counts = scored & (time >= schedule.warm_up)
        closed = (counts & happened.ended)[:, None] & (
            measures["episodes"][:, None] == np.arange(_EPISODES)
        )
        returns = jnp.where(closed, happened.sums[0]["returns"][:, None], returns)
        measures, violations = jax.tree.map(
            lambda total, x: total + counts * x, (measures, violations), happened.sums
        )
        here = jnp.arange(_STRIP) == time - schedule.warm_up
        strip = {
            name: jnp.where(here, happened.sums[0][name][0], row) for name, row in strip.items()
        }
        return (
            scene,
            scored & ~(happened.ended & (time + 1 >= end)),
            Played(measures, violations, strip, returns, time + 1),
        )

    strip = dict.fromkeys(("cycles", "control_on", "reward"), jnp.zeros(_STRIP))
    nothing = Played(
        *driver.no_sums(lanes), strip, jnp.full((lanes, _EPISODES), jnp.nan), jnp.int32(0)
    )
    start = scene, jnp.ones(lanes, bool), nothing
    scene, cut_short, played = jax.lax.while_loop(unfinished, step, start)
    # An episode that outlasts the overtime counts with what it has earned.
    played.measures["returns"] += cut_short * scene.episode_return
    played.measures["squared_returns"] += cut_short * scene.episode_return**2
    played.measures["episodes"] += cut_short
    played.measures["unfinished"] = cut_short
    return played


def _ratio(total: np.ndarray, count: np.ndarray) -> tuple[float, float | None]:
    """A mean over lanes' sums, and its standard error. Lanes are independent; cycles are not."""
    mean, lanes = total.sum() / count.sum(), len(total)
    if lanes == 1:
        return float(mean), None
    return float(mean), float(np.std(total - mean * count, ddof=1) / np.sqrt(lanes) / count.mean())


def summarise(sums: dict[str, Any], episodic: bool) -> dict[str, Any]:
    """One seed's entry in `summary.json`, from the measures of its lanes."""
    sums = {name: column.astype(np.float64) for name, column in sums.items()}
    result: dict[str, Any] = {}
    result["eval_reward"], result["eval_stderr"] = _ratio(sums["reward"], sums["cycles"])
    if episodic:
        result["eval_return"], result["eval_return_stderr"] = _ratio(
            sums["returns"], sums["episodes"]
        )
        squared = sums["squared_returns"].sum() / sums["episodes"].sum()
        result["eval_return_spread"] = max(float(squared) - result["eval_return"] ** 2, 0) ** 0.5
        result["eval_episodes"] = int(sums["episodes"].sum())
        result["eval_unfinished_episodes"] = int(sums["unfinished"].sum())
    for name in driver.EFFORT:
        result[name] = _ratio(sums[name], sums["cycles"])[0]
    return result | {"eval_cycles": int(sums["cycles"].sum())}
