"""What a network is trained on: the next chunk's bits, and the value of what followed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from planjax.models.protocol import Lesson, Prediction, Window
from planjax.stream import Layout

# How much of the way each update moves the mean and the spread, and how many spreads make a unit.
_CENTRING, _SPREADING, _SPREADS = 0.25, 0.01, 3.0


class Level(NamedTuple):
    """Where values lie. They reach many rewards' worth, which decayed weights could not hold."""

    mean: Float[Array, ""]
    spread: Float[Array, ""]


def unit_of(level: Level | None, lesson: Lesson) -> Float[Array, ""]:
    """The utility in which the value head's outputs are measured."""
    return jnp.maximum(lesson.utility_scale, _SPREADS * level.spread if level else 0)


def _following(window: Window) -> tuple[Window, Bool[Array, "batch time"]]:
    """What follows each token, and where there is something to learn from it."""
    after = jax.tree.map(lambda leaf: jnp.roll(leaf, -1, axis=1), window)
    # Nothing is learned about a reset cycle: the agent did not choose it, and no search reaches it.
    return after, ((window.position >= 0) & ~window.run_in & ~after.token.reset).at[:, -1].set(
        False
    )


def log_loss(
    layout: Layout, prediction: Prediction, window: Window, reward_weight: float
) -> Float[Array, ""]:
    after, counted = _following(window)
    # A weight that ignores what happened leaves the best prediction the calibrated one.
    weights = jnp.where(layout.is_in("reward", window.token), reward_weight, 1.0)
    outputs, inputs = layout.surprise(prediction.logits, window.token, after.outcome, weights)
    return (inputs + after.output_weight * outputs).sum(where=counted) / counted.sum().clip(1)


def value_errors(
    layout: Layout,
    prediction: Prediction,
    window: Window,
    lesson: Lesson,
    level: Level | None,
) -> tuple[Float[Array, ""], Level | None]:
    """The values' mean square error, and the level once it has taken up their common part."""
    assert lesson.back_up is not None
    assert prediction.values is not None
    after, counted = _following(window)
    tokens = counted.sum().clip(1)
    counted &= ~layout.terminated(after.token)
    value = jnp.take_along_axis(prediction.values, after.outcome[..., None], axis=-1)[..., 0]
    target = jnp.roll(lesson.back_up(jax.lax.stop_gradient(prediction), window.token), -1, axis=1)
    error = jnp.where(counted, target - value, 0.0)
    if level:
        bias = jax.lax.stop_gradient(error.sum() / tokens)
        spread = jnp.sqrt(jnp.square(target - level.mean).sum(where=counted) / tokens)
        level = Level(
            level.mean + _CENTRING * bias, level.spread + _SPREADING * (spread - level.spread)
        )
        error -= bias * counted
    return jnp.square(error).sum() / tokens, level
