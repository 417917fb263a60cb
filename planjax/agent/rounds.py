"""A round of learning: what the agent hands its model, and what it keeps of the result."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from planjax import arrays
from planjax.agent.explore import Explorer
from planjax.agent.schedule import Training
from planjax.agent.state import AgentState
from planjax.learning.replay import Replay
from planjax.models.protocol import Context, Params, Predictor, Round
from planjax.search import Planner

# The `update_cost` from which some rounds take no update. Rebuilding so long a context after every
# round would cost its square.
_RARE_UPDATES = 4


def due(
    planner: Planner,
    training: Training,
    state: AgentState,
    key: PRNGKeyArray,
    most_updates: int | None = None,
) -> Round:
    (weights, lanes, learning), model, objective = state, planner.model, planner.objective
    assert learning is not None
    buffer = learning.buffer
    return Round(
        key=key,
        experience=Replay(model.layout, buffer, training.recent, training.recent_replay),
        fresh=buffer.length - learning.learned,
        most_fresh=2 * training.steps + 1,  # a reset can follow every step, and opens the lane
        cycles=training.inherited + jnp.minimum(buffer.length, buffer.capacity).sum(),
        updates=(training.updates(learning.cycles, model) - learning.updates).clip(
            max=most_updates
        ),
        most_updates=most_updates,
        progress=training.progress(learning.cycles),
        utility_scale=objective.scale,
        value_range=objective.value_range,
        utility=objective.of_cycle,
        mean_utility=weights.mean_utility,
        surprise=learning.surprise,
        discount=objective.discount,
        context=lanes.context,
        discounts=lambda token: objective.discount_after(model.layout, token),
        needs_values=planner.evaluator.needs_values,
        back_up=planner.back_up,
        luck=planner.luck,
    )


def take(
    model: Predictor,
    training: Training,
    explorer: Explorer,
    state: AgentState,
    round_: Round,
    then: Callable[[Params], Params] = lambda params: params,
) -> tuple[AgentState, Float[Array, ""]]:
    """Learn for a round. If its loss is not finite, keep what was known and learn no more."""
    weights, lanes, learning = state
    assert learning is not None
    params, learner, loss = model.learn(weights.params, learning.learner, round_)
    params = then(params)
    if model.may_diverge:
        was_healthy = learning.diverged_at < 0
        healthy = was_healthy & jnp.isfinite(loss)
        before = weights.params, learning.learner
        params, learner = arrays.where(healthy, (params, learner), before)
        diverged_at = jnp.where(was_healthy & ~healthy, learning.cycles, learning.diverged_at)
        learning = learning._replace(diverged_at=diverged_at)
    learning = learning._replace(
        learner=learner,
        learned=learning.buffer.length,
        updates=training.updates(learning.cycles, model),
        explorer=explorer.learn(model.layout, learning.explorer, round_),
    )

    def refreshed() -> Context:
        return model.refresh(params, lanes.context, round_.experience)

    if model.update_cost > _RARE_UPDATES:
        changed = arrays.anywhere(round_.updates > 0)
        lanes = lanes._replace(context=jax.lax.cond(changed, refreshed, lambda: lanes.context))
    else:
        lanes = lanes._replace(context=refreshed())
    return AgentState(weights._replace(params=params), lanes, learning), jnp.asarray(loss)
