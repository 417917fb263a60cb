"""Many lanes of an environment at once, which is how a driver runs it."""

from typing import Any

import jax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from planjax import arrays
from planjax.envs.protocol import Env, Spec, Step

Worlds = Any  # the state of every lane
Opening = tuple[Worlds, Int[Array, "lanes parts"]]


class Batch:
    """The lanes of an `Env`. A world that cannot be vmapped overrides all three methods."""

    on_host = False  # whether some state is outside `Worlds`, and so outside checkpoints
    failure: BaseException | None = None  # that a compiled program could not raise

    def __init__(self, env: Env) -> None:
        self.env = env
        self.spec: Spec = env.spec

    def open(self, key: PRNGKeyArray, lanes: int) -> Opening:
        return jax.vmap(self.env.reset)(jax.random.split(key, lanes))

    def step(self, key: PRNGKeyArray, worlds: Worlds, action: Array) -> tuple[Worlds, Step]:
        return jax.vmap(self.env.step)(jax.random.split(key, len(action)), worlds, action)

    def reopen(self, key: PRNGKeyArray, worlds: Worlds, ended: Bool[Array, " lanes"]) -> Opening:
        """Start the next episode where one has ended."""
        again = getattr(self.env, "next_episode", lambda key, _: self.env.reset(key))
        opened, observation = jax.vmap(again)(jax.random.split(key, len(ended)), worlds)
        return arrays.where(ended, opened, worlds), observation


World = Env | Batch


def lanes_of(env: World) -> Batch:
    return env if isinstance(env, Batch) else Batch(env)
