"""Attention, shared by training, acting and the search.

All heads share one key and one value per token. Positions are relative: queries and keys are
rotated by their position, and each head has a learned score for each distance.

Scores are bounded, so the softmax needs no running maximum, and attention over several sets of
keys (the history, a node's ancestors) is the sum of its parts.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from planjax.models.transformer.distances import Scores

NOWHERE = -(2**30)  # the position of a key that nothing sees
_LENGTH_CAP = 6.0  # of queries and keys, so that exp(score) stays far below float32's limit


class Keys(NamedTuple):
    key: Float[Array, "*batch keys dim"]
    value: Float[Array, "*batch keys dim"]
    position: Int[Array, "*batch keys"]


class Queries(NamedTuple):
    query: Float[Array, "*batch queries heads dim"]
    position: Int[Array, "*batch queries"]
    span: Int[Array, "*batch queries"]  # how many tokens each sees, its own among them
    newest: Int[Array, "*batch queries"]  # the last position at which it may see a key
    age: Int[Array, "*batch queries"] | None = None  # tokens into its episode, if that counts


class Part(NamedTuple):
    """Attention over some keys, not yet normalised."""

    mixed: Float[Array, "*batch queries heads dim"]
    weight: Float[Array, "*batch queries heads"]


def sees(queries: Queries, keys: Keys) -> Bool[Array, "*batch queries keys"]:
    """The one rule for which keys a token sees."""
    position = keys.position[..., None, :]
    oldest = queries.position - queries.span + 1
    return (oldest[..., None] <= position) & (position <= queries.newest[..., None])


def rotation(position: Int[Array, "*batch"], dim: int, span: int) -> Float[Array, "*batch 2 half"]:
    """The cosines and sines by which a token's queries and key are turned."""
    # Whole periods keep the angles exact however long a lane has run.
    periods = np.round(np.geomspace(3, max(8 * span, 64), dim // 2)).astype(np.int32)
    angle = (position[..., None] % periods) * (2 * np.pi / periods).astype(np.float32)
    # Without the barrier, the compiler works these out again for every head of every layer.
    return jax.lax.optimization_barrier(jnp.stack([jnp.cos(angle), jnp.sin(angle)], axis=-2))


def place(
    vector: Float[Array, "*batch heads dim"], turn: Float[Array, "*batch 2 half"]
) -> Float[Array, "*batch heads dim"]:
    """Queries or a key, softly capped in length and turned to their position."""
    cos, sin = turn[..., None, 0, :], turn[..., None, 1, :]
    x, y = jnp.split(vector, 2, axis=-1)
    turned = jnp.concatenate([x * cos - y * sin, x * sin + y * cos], axis=-1)
    squared = jnp.square(vector).sum(-1, keepdims=True)
    return (turned * jax.lax.rsqrt(vector.shape[-1] ** 0.5 + squared / _LENGTH_CAP**2)).astype(
        vector.dtype
    )


def attend(
    queries: Queries,
    keys: Keys,
    scores: Scores,
    allowed: Bool[Array, "*batch queries keys"] | bool = True,
) -> Part:
    """Attend to the keys that each query sees."""
    distance = queries.position[..., :, None] - keys.position[..., None, :]
    score = jnp.einsum("...qhd,...kd->...qhk", queries.query, keys.key)
    score += scores.at(distance, queries.age).swapaxes(-1, -2)
    weight = jnp.exp(jnp.where((sees(queries, keys) & allowed)[..., None, :], score, -jnp.inf))
    mixed = jnp.einsum("...qhk,...kd->...qhd", weight.astype(keys.value.dtype), keys.value)
    return Part(mixed, weight.sum(-1))


def add(*parts: Part) -> Part:
    return jax.tree.map(lambda *terms: sum(terms[1:], terms[0]), *parts)


def normalise(part: Part) -> Float[Array, "*batch queries heads dim"]:
    """A spare unit of weight lets a head attend to nothing, and so count what it finds."""
    return (part.mixed / (1 + part.weight[..., None])).astype(part.mixed.dtype)
