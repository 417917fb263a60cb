"""The core of training: pure functions of an environment, an agent's settings and a key."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, UInt32

from planjax import arrays
from planjax.agent.agent import Agent, Choice
from planjax.agent.control import is_on, price
from planjax.agent.state import AgentState
from planjax.envs.protocol import VIOLATIONS, Step
from planjax.envs.vector import Opening, World, vectorised
from planjax.search import Stop

Sums = dict[str, Float[Array, "..."]]

_STOPS = {f"stopped_by_{stop.name.lower()}": stop for stop in Stop}
EFFORT = ("price", "control_on", "attended_keys", "search_nodes", "search_depth", *_STOPS)
_SUMMED = ("cycles", "reward", "returns", "episodes", "input_bits", "output_bits", "explored")


class Rollout(NamedTuple):
    """An agent and its lanes of the environment."""

    agent: AgentState
    envs: Any
    episode_return: Float[Array, " lanes"]  # so far


class TrainState(NamedTuple):
    """Everything needed to go on training one seed."""

    rollout: Rollout
    key: UInt32[Array, "2"]  # each step and round folds its own number into it

    def with_agent(self, state: AgentState) -> "TrainState":
        return self._replace(rollout=self.rollout._replace(agent=state))


class Cycle(NamedTuple):
    """What happened in one cycle of every lane."""

    choice: Choice
    codes: dict[str, Array]
    ended: Bool[Array, " lanes"]
    measures: Sums
    violations: Sums  # of the environment's spec


class Streams(NamedTuple):
    """A seed's independent keys."""

    weights: PRNGKeyArray
    reset: PRNGKeyArray
    training: PRNGKeyArray
    evaluation: PRNGKeyArray


def streams(key: PRNGKeyArray) -> Streams:
    return Streams(*jax.random.split(key, len(Streams._fields)))


def _reset(env: World, agent: Agent, rollout: Rollout, opening: Opening, where: Array) -> Rollout:
    codes = env.spec.codes(Step(opening[1], jnp.zeros(len(where))))
    del codes["reward"]  # a reset cycle has none
    state = agent.observe_reset(rollout.agent, codes, where)
    return Rollout(state, opening[0], jnp.where(where, 0.0, rollout.episode_return))


def open_rollout(env: World, agent: Agent, state: AgentState, key: PRNGKeyArray) -> Rollout:
    """Start every lane with a reset cycle."""
    lanes = len(state.lanes.token.phase)
    rollout, opening = Rollout(state, None, jnp.zeros(lanes)), vectorised(env).open(key, lanes)
    return _reset(env, agent, rollout, opening, jnp.ones(lanes, bool))


def cycle(
    env: World, agent: Agent, rollout: Rollout, key: PRNGKeyArray, live: Array | None = None
) -> tuple[Rollout, Cycle]:
    """One cycle of experience in every lane, then a reset cycle where that ended an episode.

    If it is not `live`, it leaves no trace and measures nothing.
    """

    def if_live(new: Any, old: Any) -> Any:
        return new if live is None else arrays.where(live, new, old)

    act_key, step_key, reset_key = jax.random.split(key, 3)
    choice = agent.act(rollout.agent, act_key)
    envs, step = vectorised(env).step(step_key, rollout.envs, choice.outputs["action"])
    state, codes = rollout.agent, choice.outputs | env.spec.codes(step)
    if state.weights.codebook is not None:
        codebook = state.weights.codebook.admit(step.reward, env.spec.reward_tolerance)
        codebook = if_live(codebook, state.weights.codebook)
        state = state._replace(weights=state.weights._replace(codebook=codebook))
        codes["reward"] = codebook.nearest(step.reward)
    lanes = None if live is None else jnp.full(len(step.reward), live)
    state, surprise = agent.observe(state, codes, choice.explored, lanes)

    ended, envs = if_live((step.ended, envs), (False, rollout.envs))
    rollout = Rollout(state, envs, rollout.episode_return + if_live(step.reward, 0.0))
    effort = jax.tree.map(lambda *x: jnp.stack(x), *(d.effort for d in choice.decisions))
    measures = {
        "cycles": jnp.ones_like(step.reward),
        "reward": step.reward,
        "price": price(agent.planner.objective, codes),
        "returns": rollout.episode_return * ended,
        "episodes": ended,
        "input_bits": surprise.inputs,
        "output_bits": surprise.outputs * ~choice.explored,
        "explored": choice.explored,
        "control_on": is_on(codes),
        "search_nodes": effort.nodes.sum(0),
        "search_depth": effort.depth.max(0),
        "attended_keys": effort.keys.mean(0),
        **{name: (effort.stop == stop).mean(0) for name, stop in _STOPS.items()},
    }
    if env.spec.episodic:
        opening = vectorised(env).reopen(reset_key, envs, ended)
        rollout = _reset(env, agent, rollout, opening, ended)
    as_floats = jax.tree.map(
        lambda x: jnp.zeros(len(step.reward)) + if_live(x, 0), (measures, env.spec.violations(step))
    )
    return rollout, Cycle(choice, codes, ended, *as_floats)


def init(env: World, agent: Agent, key: PRNGKeyArray) -> TrainState:
    keys = streams(key)
    return TrainState(open_rollout(env, agent, agent.init(keys.weights), keys.reset), keys.training)


def restart(
    env: World, agent: Agent, step: ArrayLike, train_state: TrainState, key: PRNGKeyArray
) -> TrainState:
    """Go on in new trajectories, from a state whose environments are lost or never opened."""
    state = agent.new_trajectory(train_state.rollout.agent, jnp.ones(agent.training.lanes, bool))
    assert state.learning is not None
    learning = state.learning._replace(buffer=state.learning.buffer.truncated(agent.layout))
    key = jax.random.fold_in(streams(key).reset, step)
    rollout = open_rollout(env, agent, state._replace(learning=learning), key)
    return train_state._replace(rollout=rollout)


def _losses(agent: Agent, state: AgentState, loss: ArrayLike) -> Sums:
    assert state.learning is not None
    parts = agent.planner.model.losses(state.learning.learner)
    return {"loss": jnp.float32(loss)} | {f"loss_{name}": part for name, part in parts.items()}


def train(
    env: World,
    agent: Agent,
    stretch: tuple[Any, Any],
    train_state: TrainState,
    most_updates: int | None = None,
) -> tuple[TrainState, Sums]:
    """Go through a range of each lane's steps, learning every few, and sum what happened.

    Given the `most_updates` of a round, its loops have known lengths, as an accelerator needs.
    """
    (start, stop), steps = stretch, agent.training.steps
    act_key, learn_key = jax.random.split(train_state.key)

    def added(sums: Sums, more: Sums) -> Sums:
        return sums | {name: sums[name] + x.sum() for name, x in more.items() if name in sums}

    def step(time: Array, carry: tuple[Rollout, Sums], live: Any = None) -> tuple[Rollout, Sums]:
        rollout, happened = cycle(env, agent, carry[0], jax.random.fold_in(act_key, time), live)
        return rollout, added(carry[1], happened.measures | happened.violations)

    def one_round(index: Array, carry: tuple[Rollout, Sums]) -> tuple[Rollout, Sums]:
        first = start + index * steps
        if most_updates is None:
            rollout, sums = jax.lax.fori_loop(first, jnp.minimum(first + steps, stop), step, carry)
        else:  # not `arrays.repeat`, which would copy the replay at every step
            rollout, sums = jax.lax.fori_loop(
                0, steps, lambda at, carry: step(first + at, carry, first + at < stop), carry
            )
        state, loss = agent.learn(rollout.agent, jax.random.fold_in(learn_key, first), most_updates)
        return rollout._replace(agent=state), added(sums, _losses(agent, state, loss))

    rounds, rollout = -((start - stop) // steps), train_state.rollout
    names = (*_SUMMED, *VIOLATIONS, *_losses(agent, rollout.agent, 0.0))
    zeros = dict.fromkeys(names, jnp.zeros(()))
    rollout, sums = jax.lax.fori_loop(0, rounds, one_round, (rollout, zeros))
    return train_state._replace(rollout=rollout), sums | {"rounds": rounds}


def run(env: World, agent: Agent, key: PRNGKeyArray) -> tuple[TrainState, Sums]:
    """The whole of training. It maps over the agent's traced settings as it does over keys."""
    steps = agent.training.cycles // agent.training.lanes
    return train(env, agent, (0, steps), init(env, agent, key))
