"""Runs one agent in a JAX environment, wholly on the device."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from planjax import arrays
from planjax.agent.agent import Agent, AgentState, Choice
from planjax.agent.control import is_on, price
from planjax.envs.protocol import VIOLATIONS, Env, Step
from planjax.search import Stop

Sums = dict[str, Float[Array, "..."]]

_STOPS = {f"stopped_by_{stop.name.lower()}": stop for stop in Stop}
EFFORT = ("price", "control_on", "attended_keys", "search_nodes", "search_depth", *_STOPS)
_MEASURES = (
    "cycles",
    "reward",
    "returns",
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


class Cycle(NamedTuple):
    """What happened in one cycle of every lane."""

    choice: Choice
    codes: dict[str, Array]
    ended: Bool[Array, " lanes"]
    sums: tuple[Sums, Sums]  # each lane's measures, and its violations of the environment's spec


def _reset(env: Env, agent: Agent, scene: Scene, key: PRNGKeyArray, where: Array) -> Scene:
    world, observation = jax.vmap(env.reset)(jax.random.split(key, len(where)))
    codes = env.spec.codes(Step(observation, jnp.zeros(len(where))))
    del codes["reward"]  # a reset cycle has none
    return Scene(
        agent.observe_reset(scene.agent, codes, where),
        world if scene.world is None else arrays.where(where, world, scene.world),
        jnp.where(where, 0.0, scene.episode_return),
    )


def open_scene(env: Env, agent: Agent, state: AgentState, key: PRNGKeyArray) -> Scene:
    """Start every lane with a reset cycle."""
    lanes = len(state.lanes.token.phase)
    return _reset(env, agent, Scene(state, None, jnp.zeros(lanes)), key, jnp.ones(lanes, bool))


def cycle(env: Env, agent: Agent, scene: Scene, key: PRNGKeyArray) -> tuple[Scene, Cycle]:
    """One cycle of experience in every lane, then a reset cycle where that ended an episode."""
    act_key, step_key, reset_key = jax.random.split(key, 3)
    choice = agent.act(scene.agent, act_key)
    step_keys = jax.random.split(step_key, len(choice.explored))
    world, step = jax.vmap(env.step)(step_keys, scene.world, choice.outputs["action"])
    codes = choice.outputs | env.spec.codes(step)
    state, surprise = agent.observe(scene.agent, codes, choice.explored)

    ended = step.ended
    scene = Scene(state, world, scene.episode_return + step.reward)
    effort = jax.tree.map(lambda *x: jnp.stack(x), *(d.effort for d in choice.decisions))
    measures = {
        "cycles": jnp.ones_like(step.reward),
        "reward": step.reward,
        "price": price(agent.planner.objective, codes),
        "returns": scene.episode_return * ended,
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
        scene = _reset(env, agent, scene, reset_key, ended)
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


def begin(env: Env, agent: Agent, seed: Int[Array, ""]) -> Life:
    weights_key, reset_key, key, _ = seed_keys(seed)
    return Life(open_scene(env, agent, agent.init(weights_key), reset_key), key)


def live(
    env: Env, agent: Agent, stretch: tuple[int, int], life: Life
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
