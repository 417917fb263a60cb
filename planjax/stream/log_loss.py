"""What a model's logits make of the chunk that follows a token: log losses, in nats."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from planjax.stream import bittree
from planjax.stream.fields import COMPONENT, Token
from planjax.stream.layout import Layout

Logits = Float[Array, "*batch prefixes"]


def by_bit(
    layout: Layout,
    logits: Logits,
    token: Token,
    outcome: Int[Array, "*batch"],
    weights: Float[Array, "*batch prefixes"] | float = 1.0,
) -> Float[Array, "*batch bits"]:
    """On each bit of the outcome but its component's."""
    (prefixes, ones), uniform = bittree.path(outcome, layout.width), layout.uniform(token)
    if layout.frame is not None:
        weights *= ~layout.is_in(COMPONENT, token)
    weights = jnp.broadcast_to(((uniform > 0) & (uniform < 1)) * weights, logits.shape)
    logit, weight = (jnp.take_along_axis(x, prefixes, axis=-1) for x in (logits, weights))
    return jnp.where(weight > 0, weight * jax.nn.softplus(jnp.where(ones, -logit, logit)), 0)


def by_role(
    layout: Layout,
    logits: Logits,
    token: Token,
    outcome: Int[Array, "*batch"],
    weights: Float[Array, "*batch prefixes"] | float = 1.0,
) -> tuple[Float[Array, "*batch"], Float[Array, "*batch"]]:
    """On the output bits, and on the input bits."""
    loss = by_bit(layout, logits, token, outcome, weights)
    output = layout.by_phase(np.arange(layout.width) < np.c_[list(layout.output_bits)], token)
    output = jnp.broadcast_to(output, loss.shape)
    return loss.sum(-1, where=output), loss.sum(-1, where=~output)


def by_component(
    layout: Layout, logits: Logits, token: Token, outcome: Int[Array, "*batch"]
) -> Float[Array, "*batch components"]:
    """On each component, given the rest of the outcome, which must close its cycle."""
    prefixes, ones = bittree.path(layout.variants(token, outcome), layout.width)
    own = layout.levels(COMPONENT)
    logit = jnp.take_along_axis(logits[..., None, :], prefixes[..., own], axis=-1)
    return -jax.nn.log_sigmoid(jnp.where(ones[..., own], logit, -logit)).sum(-1)
