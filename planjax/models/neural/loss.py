"""What a network is trained on: the next chunk's bits, and the value of what followed."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from planjax.models.protocol import Lesson, Prediction, Window
from planjax.stream import Layout


def window_loss(
    layout: Layout,
    prediction: Prediction,
    window: Window,
    lesson: Lesson,
    reward_weight: float,
    trace: float,
    centred: bool,
) -> tuple[Float[Array, ""], Float[Array, ""], Float[Array, ""]]:
    """The mean log loss, and the values' root mean square error, of a window's predictions."""
    after = jax.tree.map(lambda leaf: jnp.roll(leaf, -1, axis=1), window)
    # Nothing is learned about a reset cycle: the agent did not choose it, and no search reaches it.
    counted = ((window.position >= 0) & ~window.run_in & ~after.token.reset).at[:, -1].set(False)
    tokens = jnp.maximum(counted.sum(), 1)

    # A weight that ignores what happened leaves the best prediction the calibrated one.
    weights = jnp.where(layout.is_in("reward", window.token), reward_weight, 1.0)
    outputs, inputs = layout.surprise(prediction.logits, window.token, after.outcome, weights)
    bits = (inputs + after.output_weight * outputs).sum(where=counted) / tokens
    if lesson.back_up is None or prediction.values is None:
        return bits, jnp.zeros(()), jnp.zeros(())

    value = jnp.take_along_axis(prediction.values, after.outcome[..., None], axis=-1)[..., 0]
    target = jnp.roll(lesson.back_up(jax.lax.stop_gradient(prediction), window.token), -1, axis=1)
    counted &= ~layout.terminated(after.token)
    error = jnp.where(counted, target - value, 0.0)
    bias = jax.lax.stop_gradient(error.sum() / tokens) * centred
    error -= bias * counted
    carry = counted * (trace ** (1 / layout.chunks))
    _, later = jax.lax.associative_scan(
        lambda a, b: (a[0] * b[0], b[1] + b[0] * a[1]),
        (carry, jax.lax.stop_gradient(error)),
        reverse=True,
        axis=1,
    )
    error += later - jax.lax.stop_gradient(error)
    squared = jnp.square(error / lesson.utility_scale).sum() / tokens
    # The root keeps the gradient's size as errors shrink. The differences between actions can be a
    # hundredth of the largest reward, and a squared error that small is drowned by the bits' noise.
    return bits, jnp.sqrt(squared + 1e-6), bias
