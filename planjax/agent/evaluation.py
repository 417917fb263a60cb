"""Scoring an agent with learning and exploration off."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from planjax.agent import driver
from planjax.agent.agent import Agent, Beliefs
from planjax.agent.driver import Scene, Sums
from planjax.envs.protocol import Env
from planjax.settings import Count, Positive


@dataclasses.dataclass(frozen=True)
class Evaluation:
    cycles: Positive = 10_000  # summed over lanes, and rounded up to fill them
    curve_cycles: Positive = 1000  # for each point of the learning curve
    lanes: Positive = 16
    warm_up: Count = 32  # unscored cycles in each lane, where there are no episodes
    overtime: Count = 1000  # further cycles in which a lane may finish its last episode


class Schedule(NamedTuple):
    """An evaluation's length in steps of each lane. It is traced, so any length runs one program."""

    warm_up: int
    steps: int
    overtime: int


def schedule(env: Env, evaluation: Evaluation, cycles: int) -> Schedule:
    steps = -(-cycles // evaluation.lanes)
    return (
        Schedule(0, steps, evaluation.overtime)
        if env.spec.episodic
        else Schedule(env.spec.warm_up + evaluation.warm_up, steps, 0)
    )


def open_evaluation(
    env: Env, agent: Agent, beliefs: Beliefs, seed: Array, lanes: int
) -> tuple[Scene, Array]:
    """Fresh lanes on the seed's own evaluation stream, and the key that their steps fold into."""
    reset_key, key = jax.random.split(driver.seed_keys(seed)[-1])
    return driver.open_scene(env, agent, agent.open(beliefs, lanes), reset_key), key


def play(
    env: Env, lanes: int, agent: Agent, schedule: Schedule, beliefs: Beliefs, seed: Int[Array, ""]
) -> tuple[Sums, Sums]:
    """Each lane's sums of measures and of violations.

    Every episode that starts on schedule is played to its end. Counting only those that also end
    on schedule would favour short ones.
    """
    scene, key = open_evaluation(env, agent, beliefs, seed, lanes)
    end = schedule.warm_up + schedule.steps

    def unfinished(carry: tuple[Array, Scene, Array, Any]) -> Bool[Array, ""]:
        time, _, scored, _ = carry
        return (time < end + schedule.overtime) & (scored.any() if env.spec.episodic else True)

    def step(carry: tuple[Array, Scene, Array, Any]) -> tuple[Array, Scene, Array, Any]:
        time, scene, scored, sums = carry
        scene, happened = driver.cycle(env, agent, scene, jax.random.fold_in(key, time))
        counts = scored & (time >= schedule.warm_up)
        sums = jax.tree.map(lambda total, x: total + counts * x, sums, happened.sums)
        return time + 1, scene, scored & ~(happened.ended & (time + 1 >= end)), sums

    start = jnp.int32(0), scene, jnp.ones(lanes, bool), driver.no_sums(lanes)
    _, scene, cut_short, (sums, violations) = jax.lax.while_loop(unfinished, step, start)
    # An episode that outlasts the overtime counts with what it has earned.
    sums["returns"] += cut_short * scene.episode_return
    sums["episodes"] += cut_short
    return sums | {"unfinished": cut_short}, violations


def _ratio(total: np.ndarray, count: np.ndarray) -> tuple[float, float | None]:
    """A mean over lanes' sums, and its standard error. Lanes are independent; cycles are not."""
    mean, lanes = total.sum() / count.sum(), len(total)
    if lanes == 1:
        return float(mean), None
    return float(mean), float(np.std(total - mean * count, ddof=1) / np.sqrt(lanes) / count.mean())


def summarise(sums: dict[str, np.ndarray], episodic: bool) -> dict[str, Any]:
    """One seed's entry in `summary.json`, from what `play` returned."""
    sums = {name: column.astype(np.float64) for name, column in sums.items()}
    result: dict[str, Any] = {}
    result["eval_reward"], result["eval_stderr"] = _ratio(sums["reward"], sums["cycles"])
    if episodic:
        result["eval_return"], result["eval_return_stderr"] = _ratio(
            sums["returns"], sums["episodes"]
        )
        result["eval_episodes"] = int(sums["episodes"].sum())
        result["eval_unfinished_episodes"] = int(sums["unfinished"].sum())
    for name in driver.EFFORT:
        result[name] = _ratio(sums[name], sums["cycles"])[0]
    return result | {"eval_cycles": int(sums["cycles"].sum())}
