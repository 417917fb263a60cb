"""A check that a model keeps the promises of the `Predictor` protocol."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from planjax import arrays
from planjax.agent import rounds
from planjax.agent.agent import Agent
from planjax.agent.schedule import Training
from planjax.agent.state import AgentState
from planjax.envs.vector import World
from planjax.errors import InputError
from planjax.models.protocol import Prediction, Predictor, Wave
from planjax.numerics import standard_jax
from planjax.search import Search
from planjax.training import rollouts

_LANES, _STEPS, _DEPTH = 4, 48, 3
_TOLERANCE = 2e-2  # which bfloat16 needs


def _views(agent: Agent, state: AgentState) -> dict[str, tuple[Any, Any]]:
    """Pairs of results that should agree, named by what it means if they do not."""
    model, layout, params = agent.planner.model, agent.layout, state.weights.params
    context, token = state.lanes
    root = model.predict(params, context)
    if root.logits.shape != (_LANES, layout.outcomes):
        raise InputError(f"logits have shape {root.logits.shape}, not {(_LANES, layout.outcomes)}")
    if model.has_values != (root.values is not None):
        raise InputError(f"has_values is {model.has_values}, but its predictions say otherwise")

    def shown(prediction: Prediction) -> tuple[Any, ...]:
        return jax.nn.sigmoid(prediction.logits), prediction.values

    # Two lines of play grow side by side: each lane's own last chunks, and its neighbour's.
    replay = rounds.due(agent.planner, agent.training, state, jax.random.PRNGKey(0)).experience
    own = replay.latest(_DEPTH).outcome[:, :_DEPTH]
    lines = jnp.stack([own, jnp.roll(own, 1, axis=0)], -1).swapaxes(0, 1)

    def deepen(carry: Any, at: tuple[Array, Array]) -> tuple[Any, Any]:
        (nodes, read, tokens), (depth, outcome) = carry, at
        tokens, first = layout.push(tokens, outcome), 1 + 2 * depth
        everywhere = jnp.ones((_LANES, 2), jnp.int32)
        parent = everywhere * jnp.where(depth > 0, first - 2 + np.arange(2), 0)
        wave = Wave(first, parent, everywhere * (depth + 1), tokens, everywhere > 0)
        nodes, imagined = model.expand(params, context, nodes, wave)
        read = jax.vmap(model.advance, (None, 1, 1), 1)(params, read, tokens)
        lived = jax.vmap(lambda read: shown(model.predict(params, read)), 1, 1)(read)
        return (nodes, read, tokens), (shown(imagined), lived)

    twice = arrays.take(arrays.with_room((context, token), 1), jnp.zeros((_LANES, 2), jnp.int32))
    nodes = model.plant(params, context, 1 + 2 * _DEPTH, _DEPTH)
    _, tree = jax.lax.scan(deepen, (nodes, *twice), (jnp.arange(_DEPTH), lines))

    def turned(tree: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf[::-1], tree)

    return {
        "predicts otherwise in the tree than after reading the same tokens": tree,
        "lets one lane's prediction depend on the others": (
            shown(model.predict(params, turned(context))),
            turned(shown(root)),
        ),
    }


@standard_jax()
def check_model(env: World, model: Predictor, *, learns: bool = True) -> None:
    """Train briefly in `env`, and raise `InputError` at the model's first broken promise.

    A model that `learns` must come to predict the environment better than it did at first.
    """
    training = Training(_LANES * _STEPS, _LANES, least_updates=100, history=1024, explore_end=1.0)
    agent, name = Agent.create(env.spec, model, search=Search(0), training=training), type(model)

    @jax.jit
    def train(agent: Agent) -> Any:
        def third(train_state: rollouts.TrainState, start: Array) -> Any:
            train_state, sums = rollouts.train(
                env, agent, (start, start + _STEPS // 3), train_state
            )
            return train_state, sums

        born = rollouts.init(env, agent, jax.random.PRNGKey(0))
        train_state, sums = jax.lax.scan(third, born, jnp.arange(0, _STEPS, _STEPS // 3))
        return sums, _views(agent, train_state.rollout.agent)

    try:
        sums, views = jax.device_get(train(agent))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name.__name__} cannot run: {error}") from error
    faults = {
        "gives a loss or a prediction that is not finite": not all(
            np.isfinite(leaf).all() for leaf in jax.tree.leaves((sums, views))
        ),
        **{
            fault: not jax.tree.all(
                jax.tree.map(lambda a, b: np.allclose(a, b, _TOLERANCE, _TOLERANCE), *pair)
            )
            for fault, pair in views.items()
        },
        "does not learn": learns and sums["input_bits"][-1] > 0.95 * sums["input_bits"][0],
    }
    for fault in filter(faults.get, faults):
        raise InputError(f"{name.__name__} {fault}")
