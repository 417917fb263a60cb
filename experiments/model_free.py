"""planjax against rejax's PPO and PQN, which are tuned to reach our marks in the least time.

    pip install rejax==0.1.3
    python experiments/model_free.py runs/standard
    python experiments/model_free.py runs/minatar --together --seconds 120

They step the same environments through the same adapters, on one core. Their times include
compiling, with no cache and with our quicker options. `tuning.py` says how they are tuned.
"""

import argparse
import dataclasses
import functools
import itertools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import race
import rejax
from gymnax.environments import spaces
from race import EPISODES, Point, Rival
from rejax import networks
from tuning import Settings

from planjax.envs.vector import VectorEnv, World, vectorised
from planjax.numerics import program
from planjax.stream import Part

_LONGEST = 10_000  # steps of an episode that is scored


def _features(part: Part, numbers: jax.Array) -> jax.Array:
    numbers = numbers.reshape(-1, *part.shape)
    if part.kind != "symbol":
        return (numbers - np.array(part.centre)) / np.array(part.spread)
    codes = jnp.int32(numbers - part.first)
    if part.size > 2 and codes.ndim == 2:
        return jax.nn.one_hot(codes, part.size).reshape(len(codes), -1)
    # As planjax reads a grid. MiniGrid's declares 256 symbols, and uses a dozen.
    bits = codes[..., None] >> np.arange((part.size - 1).bit_length()) & 1
    return jnp.float32(bits).reshape(*codes.shape[:-1], -1)


@dataclasses.dataclass(frozen=True)
class Lanes:
    """Any planjax environment, as rejax steps one of gymnax's."""

    env: VectorEnv

    def action_space(self, _: None) -> spaces.Discrete:
        return spaces.Discrete(self.env.spec.actions)

    def observation_space(self, _: None) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, (self.env.spec.as_frame.count,))

    def reset(self, keys: jax.Array, _: None) -> Any:
        worlds, seen = self.env.open(keys[0], len(keys))
        return jnp.float32(seen), worlds

    def step(self, keys: jax.Array, worlds: Any, action: jax.Array, _: None) -> Any:
        worlds, step = self.env.step(keys[0], worlds, action)
        ended = jnp.broadcast_to(step.ended, action.shape)
        worlds, first = self.env.reopen(keys[1], worlds, ended)
        seen = jnp.where(ended[:, None], first, step.observation)
        return jnp.float32(seen), worlds, step.reward, ended, {}


class _OnLanes:
    env: Lanes
    vmap_reset = property(lambda self: self.env.reset)
    vmap_step = property(lambda self: self.env.step)


class PPO(_OnLanes, rejax.PPO):
    pass


class PQN(_OnLanes, rejax.PQN):
    def calculate_targets(self, trajectories: Any, max_last_q: jax.Array) -> jax.Array:
        """Peng's Q(λ), as in the paper. rejax's own bootstraps from one step too far ahead."""

        def back(later: jax.Array, step: Any) -> tuple[jax.Array, jax.Array]:
            best = step.next_q.max(-1)
            onward = best + self.td_lambda * (later - best)
            return (step.reward + self.gamma * ~step.done * onward,) * 2

        return jax.lax.scan(back, max_last_q, trajectories, reverse=True)[1]


class Torso(nn.Module):
    """Two dense layers. With `convolve`, a grid's first is the convolution usual for MinAtar."""

    parts: tuple[Part, ...]
    width: int
    convolve: bool
    activation: Callable[[jax.Array], jax.Array]

    @nn.compact
    def __call__(self, numbers: jax.Array) -> jax.Array:
        edges, read = np.cumsum([part.count for part in self.parts]), []
        for part, own in zip(self.parts, jnp.split(numbers, edges[:-1], axis=-1), strict=True):
            x = _features(part, own)
            if self.convolve and x.ndim == 4:
                # XLA's own convolution is very slow to differentiate in a loop on a CPU.
                rows, columns = x.shape[1] - 2, x.shape[2] - 2
                patches = [x[:, r : r + rows, c : c + columns] for r, c in np.ndindex(3, 3)]
                x = nn.Dense(16)(jnp.concatenate(patches, axis=-1))
            else:
                x = nn.Dense(self.width)(x.reshape(len(x), -1))
            read.append(self.activation(x).reshape(len(x), -1))
        return self.activation(nn.Dense(self.width)(jnp.concatenate(read, axis=-1)))


class Actor(networks.DiscretePolicy):
    torso: Any = None

    def setup(self) -> None:
        self.features = self.torso
        self.action_logits = nn.Dense(self.action_dim, kernel_init=nn.initializers.orthogonal(0.01))

    def greedy(self, numbers: jax.Array) -> jax.Array:
        return self.action_logits(self.features(numbers)).argmax(-1)


class ActionValues(networks.DiscreteQNetwork):
    torso: Any = None

    @nn.compact
    def __call__(self, numbers: jax.Array) -> jax.Array:
        return nn.Dense(self.action_dim)(self.torso(numbers))


def _torso(env: VectorEnv, settings: Settings, activation: Any) -> Torso:
    return Torso(env.spec.as_frame.parts, settings["width"], settings["convolve"], activation)


def _shared(env: VectorEnv, settings: Settings) -> Settings:
    own = ("width", "convolve", "exploring")
    given = {"env": Lanes(env), "env_params": None, "eval_callback": None}
    return given | {name: value for name, value in settings.items() if name not in own}


def ppo(env: VectorEnv, settings: Settings) -> tuple[Any, list[Any]]:
    """The learner, and the policies that it may be scored by."""
    actor = Actor(env.spec.actions, (), None, _torso(env, settings, nn.relu))
    critic = nn.Sequential([_torso(env, settings, nn.relu), nn.Dense(1), jnp.ravel])
    return PPO(actor=actor, critic=critic, max_grad_norm=0.5, **_shared(env, settings)), [
        lambda state, seen, key: actor.apply(state.actor_ts.params, seen, method="greedy"),
        lambda state, seen, key: actor.apply(state.actor_ts.params, seen, key, method="act"),
    ]


def pqn(env: VectorEnv, settings: Settings) -> tuple[Any, list[Any]]:
    torso = _torso(env, settings, lambda x: nn.relu(nn.LayerNorm()(x)))
    values = networks.EpsilonGreedyPolicy(ActionValues)((), None, env.spec.actions, torso)
    schedule = {"total_timesteps": settings["exploring"], "exploration_fraction": 1.0}
    return PQN(agent=values, max_grad_norm=10.0, **schedule, **_shared(env, settings)), [
        lambda state, seen, key: values.apply(state.q_ts.params, seen).argmax(-1)
    ]


def mean_return(lanes: Lanes, state: Any, policy: Any, key: jax.Array) -> jax.Array:
    """Over each lane's first episode."""

    def step(carry: Any) -> Any:
        index, seen, worlds, total, done = carry
        keys = jax.random.split(jax.random.fold_in(key, index), 3)
        seen, worlds, reward, ended, _ = lanes.step(
            keys, worlds, policy(state, seen, keys[2]), None
        )
        return index + 1, seen, worlds, total + reward * ~done, done | ended

    opening = lanes.reset(jax.random.split(key, EPISODES), None)
    carry = 0, *opening, jnp.zeros(EPISODES), jnp.zeros(EPISODES, bool)
    return jax.lax.while_loop(lambda c: (c[0] < _LONGEST) & ~c[4].all(), step, carry)[3].mean()


def train(make: Any, env: World, settings: Settings, seed: int, unscored: float) -> Iterator[Point]:
    started = time.perf_counter()
    learner, policies = make(vectorised(env), settings)
    state = program(learner.init_state)(jax.random.PRNGKey(seed))
    # rejax starts these as integers, which a step would turn into floats.
    state = state.replace(rew_rms_state=jax.tree.map(jnp.float32, state.rew_rms_state))

    def iterate(state: Any, count: int) -> Any:
        return jax.lax.fori_loop(0, count, lambda _, state: learner.train_iteration(state), state)

    @jax.jit
    def score(state: Any) -> jax.Array:
        # On the host a key names its worlds, so policies that shared one would take turns in them.
        keys = (jax.random.PRNGKey(seed + 1000 * place) for place in itertools.count(1))
        play = functools.partial(mean_return, learner.env, state)
        return jnp.array(list(map(play, policies, keys, strict=False))).max()

    iterate, seconds, done = program(iterate).lower(state, 1).compile(), 0.0, 0
    while True:
        count = race.grown(done) - done
        state, done = jax.block_until_ready(iterate(state, count)), done + count
        seconds += time.perf_counter() - started
        if seconds >= unscored:
            yield Point(done * learner.iteration_size, seconds, float(score(state)))
        started = time.perf_counter()


_BOTH = {
    "num_envs": (16, 4, 64, 256),
    "num_minibatches": (4, 1, 16),
    "gamma": (0.99, 0.9, 0.97),
    "normalize_rewards": (False, True),
    "width": (128, 64, 256),
    "convolve": (True, False),
}
RIVALS = [
    Rival(
        "PPO",
        _BOTH
        | {"learning_rate": (1e-3, 1e-4, 3e-4, 3e-3, 1e-2), "num_steps": (128, 16, 32)}
        | {"num_epochs": (4, 2, 10), "gae_lambda": (0.95, 0.8), "ent_coef": (0.01, 0.0, 0.05)},
        functools.partial(train, ppo),
    ),
    Rival(
        "PQN",
        _BOTH
        | {"learning_rate": (5e-4, 1e-4, 1.5e-3, 5e-3), "num_steps": (32, 8, 64)}
        | {"num_epochs": (2, 1, 4), "td_lambda": (0.65, 0.3, 0.95)}
        | {"exploring": (100_000, 10_000, 1_000_000)},
        functools.partial(train, pqn),
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a sweep, such as that of experiment=standard")
    parser.add_argument("--seconds", type=float, default=60, help="the most for a trial of tuning")
    parser.add_argument("--together", action="store_true", help="sift settings on all the tasks")
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    jax.config.update("jax_enable_compilation_cache", False)
    curves = race.run(options.folder, RIVALS, seconds=options.seconds, together=options.together)
    for x in ("cycles", "seconds"):
        race.draw(curves, x, options.folder / f"race_{x}.png")
    print(race.times(curves).round(1))


if __name__ == "__main__":
    main()
