"""What a network is trained on: the next chunk's bits and frame, and the value of what followed."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from planjax.learning.targets import ValueStats, following
from planjax.models.network import Carry, Network, Params
from planjax.models.protocol import Prediction, Window
from planjax.stream import COST, SPAN, Layout, bittree, log_loss

Losses = dict[str, Float[Array, ""]]

_THRIFT = 0.02  # the price of a nat of entropy among a frame's components


def mean(loss: Float[Array, "batch time"], counted: Bool[Array, "batch time"]) -> Float[Array, ""]:
    return loss.sum(where=counted) / counted.sum().clip(1)


def chunk_losses(
    layout: Layout, prediction: Prediction, window: Window, reward_weight: ArrayLike
) -> tuple[Losses, Float[Array, ""]]:
    """The weighted log loss on the next chunk's inputs and outputs, and the plain one on inputs."""
    (after, counted), token = following(window), window.token
    # A weight that ignores what happened leaves the best prediction the calibrated one.
    weights = jnp.where(layout.is_in("reward", token), reward_weight, 1.0)
    outputs, inputs = log_loss.by_role(layout, prediction.logits, token, after.outcome, weights)
    found = {
        "inputs": mean(inputs, counted),
        "outputs": mean(after.output_weight * outputs, counted),
    }
    _, plain = log_loss.by_role(layout, prediction.logits, token, after.outcome)
    return found, mean(plain, counted)


def narrowed_loss(
    network: Network,
    params: Params,
    wide: Prediction,
    window: Window,
    *,
    carry: Carry,
    reach: Float[Array, "batch time"],
    reward_weight: ArrayLike,
    key: PRNGKeyArray,
) -> Float[Array, ""]:
    """The log loss on inputs with a narrower span than was chosen, against the `wide` prediction.

    An agent widens its attention just where that matters, so it seldom sees what a narrow span
    makes of such cycles. What really followed would mislead, since its action gives away what only
    the wide span saw. So the target is the wide prediction, after every output alike.
    """
    layout, token = network.layout, window.token
    codes = layout.decode(token.chunks)
    drawn = jax.random.randint(key, (len(window.position), 1), 0, layout.size(SPAN) - 1)
    narrower = {name: jnp.minimum(codes[name], drawn) for name in (SPAN, COST)}
    narrowed = window._replace(token=token.replace(chunks=layout.encode(codes | narrower)))
    logits = network.unroll(params, narrowed, carry)[0].logits

    uniform, is_output = layout.uniform(token), layout.is_output(token)
    p_one = jnp.where(is_output, uniform, layout.p_one(jax.lax.stop_gradient(wide.logits), token))
    zero, one = bittree.by_bit(bittree.outcome_probabilities(p_one))
    weights = jnp.where(layout.is_in("reward", token), reward_weight, 1.0)
    loss = weights * (zero * jax.nn.softplus(logits) + one * jax.nn.softplus(-logits))
    loss = loss.sum(-1, where=~is_output & (uniform > 0) & (uniform < 1))
    # Early in a window, or with part of its context dropped, the wide span saw no more.
    saw_all = (reach >= 1) & (jnp.arange(reach.shape[1]) >= reach.shape[1] // 2)
    return mean(loss * (codes[SPAN] > drawn), following(window)[1] & saw_all)


def frame_loss(
    network: Network, params: Params, prediction: Prediction, window: Window
) -> tuple[Float[Array, ""], Float[Array, "batch time components"]]:
    """The frame's log loss, and the posterior over its components.

    Each component in use multiplies the search's work, so the prior's entropy has a price: noise
    that one component describes as well as four is left to one.
    """
    layout, token, (after, counted) = network.layout, window.token, following(window)
    assert token.frame is not None
    closing = after.token.replace(frame=token.frame)
    steadying, heed = network.steadiness(params, token.frame[:, :: layout.chunks])
    # A frame that is mostly noise would teach the features to memorise it.
    latent = heed * prediction.latent + jax.lax.stop_gradient((1 - heed) * prediction.latent)
    # Nothing follows a window's last token, and frames are dear to decode.
    given = latent, closing, after.token.frame
    given = jax.tree.map(lambda leaf: leaf[:, :-1], given)
    log_likelihood = network.frame_log_probabilities(params, *given)
    log_likelihood = jnp.pad(log_likelihood, [(0, 0), (0, 1), (0, 0)])
    log_prior = -log_loss.by_component(layout, prediction.logits, token, after.outcome)
    counted &= layout.closes(closing)
    joint = log_prior + log_likelihood
    loss = mean(-jax.nn.logsumexp(joint, axis=-1), counted)
    entropy = mean(-(jnp.exp(log_prior) * log_prior).sum(-1), counted)
    return loss + steadying + _THRIFT * entropy, jax.lax.stop_gradient(jax.nn.softmax(joint))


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
    # About their own mean. What the head adds to them all grows with the unit, and would feed it.
    spread = jnp.sqrt(mean(jnp.square(target - mean(target, counted)), counted))
    squared = mean((posterior * jnp.square(error - bias)).sum(-1), counted)
    # The root keeps the gradient's size as errors shrink. The differences between actions can be a
    # hundredth of the largest reward, and a squared error that small is drowned by the bits' noise.
    loss = jnp.sqrt(squared / unit**2 + 1e-6)
    return loss, stats.toward(bias=bias, spread=spread, error=jnp.sqrt(squared))
