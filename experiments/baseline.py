"""What a model-free baseline needs to join a sweep's report, whichever library trains it."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import tuning
from tuning import Settings

from planjax.envs import Env
from planjax.envs.vector import VectorEnv
from planjax.runs import schema, store
from planjax.runs.config import RunConfig

MORE_CYCLES = {"pacman": 10}
TUNING_CYCLES, TUNING_STEPS = 60_000, 100  # at most, of training and of evaluation
SHORT_CYCLES = 2_500
EVAL_LANES, EVAL_STEPS, WARM_UP = 256, 400, 32


class Lanes:
    """A planjax environment without episodes. Rewards are scaled to at most 1."""

    def __init__(self, env: Env, *, lanes: int, seed: int) -> None:
        spec, batch = env.spec, VectorEnv(env)
        if spec.episodic or spec.frame or spec.masked:
            raise SystemExit("the baseline takes no episodes, frames or masks")
        self.scale, self._key = max(map(abs, spec.rewards)), jax.random.PRNGKey(seed)
        sizes = (spec.actions, len(spec.rewards), *spec.observations)

        def seen(*codes: jax.Array) -> jax.Array:
            return jnp.concatenate(list(map(jax.nn.one_hot, codes, sizes, strict=True)), -1)

        @jax.jit
        def step(key: jax.Array, worlds: Any, action: jax.Array) -> Any:
            key, own = jax.random.split(key)
            worlds, step = batch.step(own, worlds, action)
            paid = spec.codes(step)["reward"]
            return key, worlds, seen(action, paid, *step.observation.T), step.reward

        self._worlds, first = jax.jit(batch.open, static_argnums=1)(self._key, lanes)
        self.first, self._step = np.array(seen(*jnp.full((2, lanes), -1), *first.T)), step

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The action, reward and observation as one-hot vectors, and the scaled reward."""
        actions = actions.astype(np.int32)
        self._key, self._worlds, seen, reward = self._step(self._key, self._worlds, actions)
        return np.array(seen), np.array(reward) / self.scale


def evaluate(
    policy: Callable[[np.ndarray, Any], tuple[np.ndarray, Any]], env: Env, *, seed: int, steps: int
) -> float:
    """The reward per cycle of a policy, which maps what it sees and its state to the next two."""
    lanes, state, rewards = Lanes(env, lanes=EVAL_LANES, seed=seed + 1000), None, []
    seen = lanes.first
    for _ in range(WARM_UP + steps):
        action, state = policy(seen, state)
        seen, reward = lanes.step(action)
        rewards.append(reward.mean() * lanes.scale)
    return float(np.mean(rewards[WARM_UP:]))


class Rival(NamedTuple):
    label: str
    choices: tuning.Choices
    score: Callable[..., float]  # of (env, settings, cycles=, seed=, eval_steps=)


def _publish(folder: Path, rows: list[dict[str, Any]], *, label: str, env: str) -> None:
    """Put a baseline's rows for one task in a sweep's references, in place of its earlier ones."""
    path = folder / store.REFERENCES
    before = pd.read_csv(path).to_dict("records") if path.exists() else []
    others = [row for row in before if (row["label"], row["env"]) != (label, env)]
    own = [{"label": label, "env": env} | row for row in rows]
    store.write_text(path, pd.DataFrame(others + own).to_csv(index=False))


def _add_task(folder: Path, rival: Rival, config: RunConfig) -> None:
    name, env = config.env.name, schema.build_env(config)
    cycles = config.train.cycles * MORE_CYCLES.get(name, 1)

    def run(settings: Settings, **size: int) -> dict[str, float]:
        def measure() -> dict[str, float]:
            started, score = time.perf_counter(), rival.score(env, settings, **size)
            return {"score": score, "seconds": round(time.perf_counter() - started, 1)}

        trial = {"label": rival.label, "env": name, **size, "settings": settings}
        return tuning.remembered(folder, trial, measure)

    def cost(settings: Settings, stage: tuning.Stage) -> float:
        size = {"cycles": min(cycles, TUNING_CYCLES), "eval_steps": TUNING_STEPS}
        return -statistics.mean(run(settings, seed=seed, **size)["score"] for seed in stage.seeds)

    stages = tuning.THOROUGH if cycles <= SHORT_CYCLES else tuning.STAGES
    settings = tuning.tuned(rival.choices, cost, stages)
    rows = [
        {"cycles": cycles, "seed": seed}
        | run(settings, cycles=cycles, seed=seed, eval_steps=EVAL_STEPS)
        for seed in range(config.seed, config.seed + config.seeds)
    ]
    _publish(folder, rows, label=rival.label, env=name)


def add_references(folder: Path, rival: Rival) -> None:
    """Tune a rival for each of a sweep's tasks, and score it on that task's seeds."""
    for run in store.require_runs(folder):
        _add_task(folder, rival, schema.resolve(run.config()))
