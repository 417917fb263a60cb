"""What a network is trained on: the next chunk's bits and frame, and the value of what followed."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from planjax.learning.targets import ValueStats, following
from planjax.models.protocol import Prediction, Window
from planjax.stream import Layout

Losses = dict[str, Float[Array, ""]]


def mean(loss: Float[Array, "batch time"], counted: Bool[Array, "batch time"]) -> Float[Array, ""]:
    return loss.sum(where=counted) / counted.sum().clip(1)


def chunk_losses(
    layout: Layout, prediction: Prediction, window: Window, reward_weight: ArrayLike
) -> tuple[Losses, Float[Array, ""]]:
    """The weighted log loss on the next chunk's inputs and outputs, and the plain one on inputs."""
    (after, counted), token = following(window), window.token
    # A weight that ignores what happened leaves the best prediction the calibrated one.
    weights = jnp.where(layout.is_in("reward", token), reward_weight, 1.0)
    outputs, inputs = layout.surprise(prediction.logits, token, after.outcome, weights)
    found = {
        "inputs": mean(inputs, counted),
        "outputs": mean(after.output_weight * outputs, counted),
    }
    return found, mean(layout.surprise(prediction.logits, token, after.outcome)[1], counted)


def frame_loss(
    log_prior: Float[Array, "batch time components"],
    log_likelihood: Float[Array, "batch time components"],
    counted: Bool[Array, "batch time"],
    *,
    thrift: float,
) -> tuple[Float[Array, ""], Float[Array, "batch time components"]]:
    """The frame's log loss, and the posterior over its components.

    Each component in use multiplies the search's work, so the prior's entropy has a price,
    `thrift`: noise that one component describes as well as four is left to one.
    """
    joint = log_prior + log_likelihood
    loss = mean(-jax.nn.logsumexp(joint, axis=-1), counted)
    entropy = mean(-(jnp.exp(log_prior) * log_prior).sum(-1), counted)
    return loss + thrift * entropy, jax.lax.stop_gradient(jax.nn.softmax(joint))


def value_loss(
    values: Float[Array, "batch time components"],
    posterior: Float[Array, "batch time components"],
    counted: Bool[Array, "batch time"],
    *,
    target: Float[Array, "batch time"],
    stats: ValueStats,
    unit: Float[Array, ""],
) -> tuple[Float[Array, ""], ValueStats]:
    """The values' root mean square error, and `stats` once they have taken up its common part."""
    error = jnp.where(counted[..., None], target[..., None] - values, 0.0)
    bias = jax.lax.stop_gradient(mean((posterior * error).sum(-1), counted))
    spread = jnp.sqrt(mean(jnp.square(target - stats.mean), counted))
    squared = mean((posterior * jnp.square(error - bias)).sum(-1), counted)
    # The root keeps the gradient's size as errors shrink. The differences between actions can be a
    # hundredth of the largest reward, and a squared error that small is drowned by the bits' noise.
    loss = jnp.sqrt(squared / unit**2 + 1e-6)
    return loss, stats.toward(bias=bias, spread=spread, error=jnp.sqrt(squared))
