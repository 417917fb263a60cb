"""The engine for any environment that can be written out as a table of branches."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from planjax.envs.protocol import Spec, Step
from planjax.errors import InputError
from planjax.stream.scales import reward_codes

EXACT_REWARDS = 256  # distinct values; more are quantised to this many


class Branch(NamedTuple):
    """One thing that can happen: after an action, or at the start of an episode."""

    probability: float
    state: Any  # hashable
    observation: tuple[int, ...] = ()
    reward: float = 0.0
    terminated: bool = False


class Branches(NamedTuple):
    """Branches as columns. Those that leave the same state by the same action are adjacent."""

    source: Int[np.ndarray, " branches"]
    action: Int[np.ndarray, " branches"]
    probability: Float[np.ndarray, " branches"]
    target: Int[np.ndarray, " branches"]
    step: Step


def _columns(rows: list[tuple[int, int, Branch]], number: dict[Hashable, int]) -> Branches:
    sources, actions, branches = zip(*rows, strict=True)
    probability, states, observation, reward, terminated = zip(*branches, strict=True)
    step: Any = (
        np.array(observation, np.int32),
        np.array(reward, np.float32),
        np.array(terminated),
        np.zeros(len(rows), bool),
    )
    targets = np.array([number[state] for state in states], np.int32)
    return Branches(
        np.array(sources), np.array(actions), np.array(probability), targets, Step(*step)
    )


def _draw(
    key: PRNGKeyArray, branches: Branches, group: Array | int, groups: Any
) -> tuple[Array, Step]:
    """Draw one of the adjacent branches whose entry in `groups` is `group`."""
    sizes = np.bincount(groups)
    first = jnp.asarray(np.cumsum(sizes) - sizes)[group]
    offsets = jnp.arange(sizes.max())
    odds = jnp.take(branches.probability, first + offsets, mode="clip")
    odds = jnp.where(offsets < jnp.asarray(sizes)[group], odds, 0.0)
    index = first + jax.random.choice(key, len(offsets), p=odds)

    def drawn(column: np.ndarray) -> Array:
        # On several devices, jaxlib 0.11's compiler crashes on a constant that has no elements.
        return jnp.asarray(column)[index] if column.size else jnp.zeros(0, column.dtype)

    return jax.tree.map(drawn, (branches.target, branches.step))


class Tabular:
    """A finite POMDP, found by following `rules(state, action)` from the `start` branches.

    The spec's rewards are read off the table; its other entries are given by keyword. An episode is
    truncated after `time_limit` steps, if there is one.
    """

    def __init__(
        self,
        start: Iterable[Branch],
        rules: Callable[[Any, int], Iterable[Branch]],
        *,
        actions: int,
        time_limit: int | None = None,
        **spec: Any,
    ) -> None:
        self.states: list[Hashable] = []
        number: dict[Hashable, int] = {}

        def possible(where: str, branches: Iterable[Branch]) -> list[Branch]:
            kept = [branch for branch in branches if branch.probability > 0]
            total = sum(branch.probability for branch in kept)
            if abs(total - 1) > 1e-5:
                raise InputError(f"the probabilities {where} sum to {total:g}, not 1")
            for branch in kept:
                if number.setdefault(branch.state, len(number)) == len(self.states):
                    self.states.append(branch.state)
            return kept

        openings = [(0, 0, branch) for branch in possible("at the start", start)]
        rows = [
            (source, action, branch)
            for source, state in enumerate(self.states)  # which grows as states are found
            for action in range(actions)
            for branch in possible(f"after action {action} in state {state}", rules(state, action))
        ]
        self.openings, self.branches = _columns(openings, number), _columns(rows, number)
        self.time_limit = time_limit
        self.spec = Spec(
            actions=actions,
            **reward_codes([branch.reward for *_, branch in rows], EXACT_REWARDS, complete=True),
            episodic=time_limit is not None or any(branch.terminated for _, _, branch in rows),
            time_limit=time_limit,
            **{"observations": (), **spec},
        )

    def reset(self, key: PRNGKeyArray) -> tuple[tuple[Array, Array], Int[Array, " parts"]]:
        state, step = _draw(key, self.openings, 0, self.openings.source)
        return (state, jnp.zeros((), jnp.int32)), step.observation

    def step(
        self, key: PRNGKeyArray, state: tuple[Array, Array], action: Int[Array, ""]
    ) -> tuple[tuple[Array, Array], Step]:
        (source, time), actions, branches = state, self.spec.actions, self.branches
        groups = branches.source * actions + branches.action
        target, step = _draw(key, branches, source * actions + action, groups)
        if self.time_limit is not None:
            step = step._replace(truncated=~step.terminated & (time + 1 >= self.time_limit))
        return (target, time + 1), step
