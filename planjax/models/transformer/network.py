"""The Flax modules: a trunk from tokens to features, and the head over a chunk's prefixes."""

import itertools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from planjax import bittree
from planjax.models.transformer import attention
from planjax.stream import Layout, Token

# (layer, queries, key, value) -> what the queries find. The caller decides where keys are kept,
# and may answer only the last queries of a run, if nothing depends on the earlier ones.
Attend = Callable[[int, Array, Array, Array], Array]

# Values must be far more precise than logits. At full gain, the optimiser's steps would shake them
# so much that the error's gradient drowned whatever faint evidence the trunk has yet to find.
_VALUE_GAIN = 0.2


def _normalise(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-5)


class Trunk(nn.Module):
    layout: Layout
    width: int
    layers: int
    heads: int
    head_dim: int
    dtype: DTypeLike

    @nn.compact
    def __call__(
        self, token: Token, turn: Float[Array, "batch time 2 half"], attend: Attend
    ) -> Float[Array, "batch time width"]:
        def dense(name: str, features: int, x: Array, scale: float = 1.0) -> Array:
            init = nn.initializers.variance_scaling(scale, "fan_in", "uniform")
            return nn.Dense(features, dtype=self.dtype, kernel_init=init, name=name)(x)

        inputs = [
            bittree.signs(token.chunks, self.layout.width).reshape(*token.phase.shape, -1),
            2.0 * jax.nn.one_hot(token.phase, self.layout.chunks),
            2.0 * token.reset[..., None],
        ]
        x = dense("embed", self.width, jnp.concatenate(inputs, axis=-1)).astype(jnp.float32)
        for layer in range(self.layers):
            projected = dense(f"project{layer}", (self.heads + 2) * self.head_dim, _normalise(x))
            projected = projected.reshape(*x.shape[:2], self.heads + 2, self.head_dim)
            placed = attention.place(projected[..., :-1, :], turn)
            found = attend(layer, placed[..., :-1, :], placed[..., -1, :], projected[..., -1, :])
            x, turn = x[:, -found.shape[1] :], turn[:, -found.shape[1] :]
            x += dense(f"merge{layer}", self.width, found.reshape(*x.shape[:2], -1), 0.25)
            hidden = nn.relu(dense(f"widen{layer}", 4 * self.width, _normalise(x)))
            x += dense(f"narrow{layer}", self.width, hidden, 0.25)
        return _normalise(x).astype(self.dtype)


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
        gain = jnp.array([1, _VALUE_GAIN])[:, None, None]
        return gain * (jnp.einsum("kwf,kof->kwo", shared, features) + own)
