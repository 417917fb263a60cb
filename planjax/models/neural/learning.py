"""A round of gradient steps, for any network."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PRNGKeyArray

from planjax.models.neural.loss import Level
from planjax.models.protocol import Lesson

_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99))
_DECAY = optax.cosine_decay_schedule(1.0, decay_steps=1, alpha=0.02)  # over the agent's life
_WARM_UP = 20  # updates


class Learner(NamedTuple):
    weights: Any
    optimiser: Any  # over the weights as one vector, which compiles and runs faster than a pytree
    updates: Int[Array, ""]
    level: Level | None

    @classmethod
    def of(cls, weights: Any, level: Level | None) -> "Learner":
        return cls(weights, _ADAM.init(ravel_pytree(weights)[0]), jnp.zeros((), jnp.int32), level)


def descend(
    learner: Learner,
    lesson: Lesson,
    loss: Callable[[Any, Any, PRNGKeyArray], tuple[Array, Array]],
    learning_rate: float,
    decays: Any,
) -> tuple[Learner, Float[Array, ""]]:
    """Take the lesson's steps of AdamW. Returns the mean loss too.

    `loss(weights, level, key)` gives the loss and the next level. `decays` are like the weights.
    """
    flat, unravel = ravel_pytree(learner.weights)
    weight_decay, _ = ravel_pytree(decays)
    annealed = learning_rate * _DECAY(lesson.progress)

    def update(index: Array, carry: tuple[Array, Any, Any, Array]) -> tuple[Array, Any, Any, Array]:
        flat, optimiser, level, total = carry
        (value, level), gradient = jax.value_and_grad(loss, has_aux=True)(
            unravel(flat), level, jax.random.fold_in(lesson.key, index)
        )
        step, optimiser = _ADAM.update(ravel_pytree(gradient)[0], optimiser)
        rate = annealed * jnp.minimum(1, (learner.updates + index + 1) / _WARM_UP)
        return flat - rate * (step + weight_decay * flat), optimiser, level, total + value

    flat, optimiser, level, total = jax.lax.fori_loop(
        0, lesson.updates, update, (flat, learner.optimiser, learner.level, jnp.zeros(()))
    )
    # The last step's loss was taken before it, so it cannot show that the step went wrong.
    mean = jnp.where(jnp.isfinite(flat).all(), total / jnp.maximum(lesson.updates, 1), jnp.nan)
    return Learner(unravel(flat), optimiser, learner.updates + lesson.updates, level), mean


def average(old: Any, new: Any, learner: Learner, lesson: Lesson, averaging: float) -> Any:
    """A running average of the weights, which sheds the optimiser's noise. It starts short."""
    kept = jnp.minimum(averaging, learner.updates / (learner.updates + _WARM_UP)) ** lesson.updates
    return optax.incremental_update(new, old, 1 - kept)
