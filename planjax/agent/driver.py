"""Runs one agent in an environment, as one compiled program."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, UInt32

from planjax.agent.agent import Agent, Choice
from planjax.agent.control import is_on, price
from planjax.agent.state import AgentState
from planjax.envs.batch import Opening, World, lanes_of
from planjax.envs.protocol import VIOLATIONS, Step
from planjax.search import Stop

Sums = dict[str, Float[Array, "..."]]

_STOPS = {f"stopped_by_{stop.name.lower()}": stop for stop in Stop}
EFFORT = ("price", "control_on", "attended_keys", "search_nodes", "search_depth", *_STOPS)
_MEASURES = (
    "cycles",
    "reward",
    "returns",
    "squared_returns",
    "episodes",
    "input_bits",
    "output_bits",
    "explored",
    *EFFORT,
)


class Scene(NamedTuple):
    """An agent and its lanes of the environment."""

    agent: AgentState
    world: Any
    episode_return: Float[Array, " lanes"]  # so far


class Life(NamedTuple):
    """Everything needed to go on training one seed."""

    scene: Scene
    key: UInt32[Array, "2"]  # each step and round folds its own number into it

    def with_agent(self, state: AgentState) -> "Life":
        return self._replace(scene=self.scene._replace(agent=state))


class Cycle(NamedTuple):
    """What happened in one cycle of every lane."""

    choice: Choice
    codes: dict[str, Array]
    ended: Bool[Array, " lanes"]
    sums: tuple[Sums, Sums]  # each lane's measures, and its violations of the environment's spec


def _reset(env: World, agent: Agent, scene: Scene, opening: Opening, where: Array) -> Scene:
    codes = env.spec.codes(Step(opening[1], jnp.zeros(len(where))))
    del codes["reward"]  # a reset cycle has none
    state = agent.observe_reset(scene.agent, codes, where)
    return Scene(state, opening[0], jnp.where(where, 0.0, scene.episode_return))


def open_scene(env: World, agent: Agent, state: AgentState, key: PRNGKeyArray) -> Scene:
    """Start every lane with a reset cycle."""
    lanes = len(state.lanes.token.phase)
    scene, opening = Scene(state, None, jnp.zeros(lanes)), lanes_of(env).open(key, lanes)
    return _reset(env, agent, scene, opening, jnp.ones(lanes, bool))


def cycle(env: World, agent: Agent, scene: Scene, key: PRNGKeyArray) -> tuple[Scene, Cycle]:
    """One cycle of experience in every lane, then a reset cycle where that ended an episode."""
    act_key, step_key, reset_key = jax.random.split(key, 3)
    choice = agent.act(scene.agent, act_key)
    world, step = lanes_of(env).step(step_key, scene.world, choice.outputs["action"])
    state, codes = scene.agent, choice.outputs | env.spec.codes(step)
    if state.beliefs.codebook is not None:
        codebook = state.beliefs.codebook.admit(step.reward, env.spec.reward_tolerance)
        state = state._replace(beliefs=state.beliefs._replace(codebook=codebook))
        codes["reward"] = codebook.nearest(step.reward)
    state, surprise = agent.observe(state, codes, choice.explored)

    ended = step.ended
    scene = Scene(state, world, scene.episode_return + step.reward)
    effort = jax.tree.map(lambda *x: jnp.stack(x), *(d.effort for d in choice.decisions))
    measures = {
        "cycles": jnp.ones_like(step.reward),
        "reward": step.reward,
        "price": price(agent.planner.objective, codes),
        "returns": scene.episode_return * ended,
        "squared_returns": scene.episode_return**2 * ended,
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
        scene = _reset(env, agent, scene, lanes_of(env).reopen(reset_key, world, ended), ended)
    as_floats = jax.tree.map(
        lambda x: jnp.zeros(len(ended)) + x, (measures, env.spec.violations(step))
    )
    return scene, Cycle(choice, codes, ended, as_floats)


def no_sums(*shape: int) -> tuple[Sums, Sums]:
    """Zeros to which a cycle's `sums` can be added."""
    zeros = jnp.zeros(shape)
    return dict.fromkeys(_MEASURES, zeros), dict.fromkeys(VIOLATIONS, zeros)


def seed_keys(seed: Int[Array, ""]) -> PRNGKeyArray:
    """Independent keys for the weights, the first reset, training and evaluation."""
    return jax.random.split(jax.random.PRNGKey(seed), 4)


def begin(env: World, agent: Agent, seed: Int[Array, ""]) -> Life:
    weights_key, reset_key, key, _ = seed_keys(seed)
    return Life(open_scene(env, agent, agent.init(weights_key), reset_key), key)


def restart(env: World, agent: Agent, step: ArrayLike, life: Life, seed: Array) -> Life:
    """Go on in fresh episodes, from a life whose worlds are lost or were never entered."""
    state = life.scene.agent
    assert state.memory is not None
    memory = state.memory._replace(history=state.memory.history.truncated(agent.layout))
    key = jax.random.fold_in(seed_keys(seed)[1], step)
    return life._replace(scene=open_scene(env, agent, state._replace(memory=memory), key))


def live(
    env: World, agent: Agent, stretch: tuple[Any, Any], life: Life
) -> tuple[Life, tuple[Sums, Sums]]:
    """Live through a range of each lane's steps, learning every few, and sum what happened."""
    (start, stop), steps = stretch, agent.training.steps
    act_key, learn_key = jax.random.split(life.key)

    def step(time: Array, carry: tuple[Scene, Any]) -> tuple[Scene, Any]:
        scene, happened = cycle(env, agent, carry[0], jax.random.fold_in(act_key, time))
        return scene, jax.tree.map(lambda total, x: total + x.sum(), carry[1], happened.sums)

    def round_(index: Array, carry: tuple[Scene, Any, Array]) -> tuple[Scene, Any, Array]:
        first = start + index * steps
        scene, sums = jax.lax.fori_loop(first, jnp.minimum(first + steps, stop), step, carry[:2])
        state, loss = agent.learn(scene.agent, jax.random.fold_in(learn_key, first))
        return scene._replace(agent=state), sums, carry[2] + loss

    rounds = -((start - stop) // steps)
    scene, (sums, violations), loss = jax.lax.fori_loop(
        0, rounds, round_, (life.scene, no_sums(), jnp.zeros(()))
    )
    return life._replace(scene=scene), (sums | {"loss": loss, "rounds": rounds}, violations)
