"""A network's two ends: what it reads of a token, and its head over a chunk's prefixes."""

import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from planjax.stream import Layout, Token, bittree

# Values must be far more precise than logits. At full gain, the optimiser's steps would shake them
# so much that the error's gradient drowned whatever faint evidence the trunk has yet to find.
# A frame of symbols has a wider trunk, which shakes more, and its rewards are often sparse.
_VALUE_GAIN, _SYMBOLS_VALUE_GAIN = 0.2, 0.05
_ONE_HOT_UP_TO, _ONE_HOT_GAIN = 512, 2.5


def inputs(layout: Layout, token: Token) -> Float[Array, "*batch inputs"]:
    """A token's bits as signs, its place in the cycle, and whether it opens an episode."""
    parts = [
        bittree.signs(token.chunks, layout.width).reshape(*token.phase.shape, -1),
        2.0 * jax.nn.one_hot(token.phase, layout.chunks),
        2.0 * token.reset[..., None],
    ]
    return jnp.concatenate(parts, axis=-1)


def one_hots(layout: Layout, token: Token) -> Float[Array, "*batch codes"]:
    """A feature for each code of each field, so that what holds for one code alone is easy."""
    codes = layout.decode(token.chunks)
    fields = [field for field in layout.fields if 2 < field.size <= _ONE_HOT_UP_TO]
    parts = [_ONE_HOT_GAIN * jax.nn.one_hot(codes[field.name], field.size) for field in fields]
    return jnp.concatenate([jnp.zeros((*token.phase.shape, 0)), *parts], axis=-1)


def normalise(x: Array, axis: int = -1) -> Array:
    return x * jax.lax.rsqrt(jnp.square(x).mean(axis, keepdims=True) + 1e-5)


def _shared_features(bits: int) -> Float[np.ndarray, "2 outcomes features"]:
    """How prefixes, then outcomes, are made of parts that they share."""
    index = np.arange(1 << bits)
    sign = [2.0 * (index >> level & 1) - 1 for level in range(bits)]
    at = [index >> level == 1 for level in range(bits)]
    pairs = list(itertools.combinations(range(bits), 2))
    prefixes = [0 * index, *at, *(sign[early] * at[late] / 2 for early, late in pairs)]
    outcomes = [0 * index + 1, *(s / 4 for s in sign), *(sign[a] * sign[b] / 8 for a, b in pairs)]
    return np.array([prefixes, outcomes], np.float32).transpose(0, 2, 1)


class Head(nn.Module):
    """Builds the one matrix that gives a logit for every prefix and a value for every outcome.

    A prefix's weights are a sum: a vector for its length, one for each of its bits, signed, and one
    of its own. What is learned about one prefix so carries over to those like it. An outcome's
    weights are made in the same way, from its bits and their pairs.
    """

    layout: Layout
    width: int

    @nn.compact
    def __call__(self) -> Float[Array, "2 width outcomes"]:
        features = _shared_features(self.layout.width)
        shared = self.param("shared", nn.initializers.zeros, (2, self.width, features.shape[-1]))
        own = self.param("own", nn.initializers.zeros, (2, self.width, self.layout.outcomes))
        own *= jnp.array([1, 0.25])[:, None, None]
        of_values = _SYMBOLS_VALUE_GAIN if self.layout.symbolic else _VALUE_GAIN
        gain = jnp.array([1, of_values])[:, None, None]
        return gain * (jnp.einsum("kwf,kof->kwo", shared, features) + own)
