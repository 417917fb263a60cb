"""Attention over the history that does not read what is gated.

The history is cut into bands by the spans on offer. Every query reads the nearest band. A farther
band is read only for the queries whose span reaches it, packed into tiles of one lane each.

Skipping is done by loops whose trip count depends on the data. A `cond` would not do: seeds are
vmapped, and under `vmap` both of its branches run. An accelerator would wait for the host at each
test of such a loop, so there every key is scored and the gates only mask.
"""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from planjax import arrays
from planjax.models.transformer import attention
from planjax.models.transformer.attention import NOWHERE, Keys, Part, Queries
from planjax.models.transformer.distances import Scores

_BLOCK = 160  # queries of a long run that attend together
_QUERIES_PER_TILE_SLOT = 8  # a tile has room for this share of a lane's queries
_CPU_SCORES, _SCORES = 2**20, 2**27  # worked out at once; on a CPU they must stay in its cache
_DENSE_FROM = 0.5  # of the queries; beyond it, packing costs more than it saves

Reads = Float[Array, "lanes queries"]  # keys really read, padding shared out among the queries


def _attend_all(queries: Queries, keys: Keys, scores: Scores) -> Part:
    """Every query over every key of its lane, in pieces whose scores suit the device's memory."""
    (lanes, count), per_query = queries.span.shape, queries.query.shape[2] * keys.position.shape[1]
    room = max(1, (_CPU_SCORES if jax.default_backend() == "cpu" else _SCORES) // per_query)
    if lanes * count <= room:
        return attention.attend(queries, keys, scores)

    def one_lane(lane: tuple[Queries, Keys]) -> Part:
        def one_query(query: Queries) -> Part:
            part = attention.attend(jax.tree.map(lambda leaf: leaf[None], query), lane[1], scores)
            return jax.tree.map(lambda leaf: leaf[0], part)

        return jax.lax.map(one_query, lane[0], batch_size=min(room, count))

    return jax.lax.map(one_lane, (queries, keys), batch_size=max(1, room // count))


def _band(
    queries: Queries,
    keys: Keys,
    band: range,
    wanted: Bool[Array, "lanes queries"],
    scores: Scores,
) -> tuple[Part, Reads]:
    count = wanted.shape[1]
    tile = max(1, count // _QUERIES_PER_TILE_SLOT)
    tiles = -(-wanted.sum(1) // tile)
    ends = jnp.cumsum(tiles)
    dense = ends[-1] * tile > max(_DENSE_FROM * wanted.size, 1)
    # Each lane's wanted queries in order, then indices that are out of bounds.
    order = jnp.where(wanted, jnp.arange(count), count).sort(axis=1)
    order = jnp.pad(order, [(0, 0), (0, tile)], constant_values=count)

    def one_tile(index: Array, total: Part) -> Part:
        lane = (ends <= index).sum()
        first = (index - ends[lane] + tiles[lane]) * tile
        members = jax.lax.dynamic_slice_in_dim(order[lane], first, tile)
        packed = jax.tree.map(lambda leaf: leaf.at[lane, members].get(mode="clip"), queries)
        own = jax.tree.map(lambda leaf: leaf[lane][band.start : band.stop], keys)
        part = attention.attend(packed, own, scores)
        return jax.tree.map(
            lambda leaf, new: leaf.at[lane, members].set(new, mode="drop"), total, part
        )

    def all_at_once(zero: Array, _: Part) -> Part:
        # Using the loop's index keeps the compiler from hoisting this work out of the loop.
        return _attend_all(queries, arrays.read(keys, band.start + zero, len(band)), scores)

    total = Part(jnp.zeros_like(queries.query), jnp.zeros(queries.query.shape[:-1]))
    total = jax.lax.fori_loop(0, jnp.where(dense, 0, ends[-1]), one_tile, total)
    total = jax.lax.fori_loop(0, dense.astype(jnp.int32), all_at_once, total)
    share = wanted * (tiles * tile / jnp.maximum(wanted.sum(1), 1))[:, None]
    return total, len(band) * jnp.where(dense, 1.0, share)


def attend_history(
    queries: Queries, keys: Keys, spans: Sequence[int], scores: Scores
) -> tuple[Part, Reads]:
    """Attend to each lane's keys, oldest first. `spans` are those on offer, in tokens, rising.

    The widest span reaches back to the first key, and each narrower one as many keys less.
    """
    if spans[1:] and jax.default_backend() != "cpu":
        return _attend_all(queries, keys, scores), jnp.float32(queries.span)
    edges = [spans[-1] - span for span in spans]
    near = jax.tree.map(lambda leaf: leaf[:, edges[0] :], keys)
    total = _attend_all(queries, near, scores)
    reads = jnp.full(queries.span.shape, float(near.position.shape[1]))
    for narrower, (stop, start) in zip(spans, itertools.pairwise(edges), strict=False):
        part, more = _band(queries, keys, range(start, stop), queries.span > narrower, scores)
        total, reads = attention.add(total, part), reads + more
    return total, reads


def attend_run(queries: Queries, keys: Keys, spans: Sequence[int], scores: Scores) -> Part:
    """Attend from the last tokens of a run to the run, in blocks, so that memory stays linear."""
    count = queries.span.shape[1]
    if count <= _BLOCK and len(spans) == 1:
        return _attend_all(queries, keys, scores)
    blocks = -(-count // _BLOCK)
    block = -(-count // blocks)
    length = blocks * block + spans[-1] - 1

    def last(leaf: Array, size: int, fill: int = 0) -> Array:
        padding = [(0, 0), (max(size - leaf.shape[1], 0), 0)] + [(0, 0)] * (leaf.ndim - 2)
        return jnp.pad(leaf, padding, constant_values=fill)[:, -size:]

    queries = jax.tree.map(lambda leaf: last(leaf, blocks * block), queries)
    keys = Keys(
        last(keys.key, length), last(keys.value, length), last(keys.position, length, NOWHERE)
    )

    @jax.checkpoint
    def one_block(start: Array) -> Part:
        these, those = (
            arrays.read(queries, start, block),
            arrays.read(keys, start, block + spans[-1] - 1),
        )
        return attend_history(these, those, spans, scores)[0]

    parts = jax.lax.map(one_block, jnp.arange(blocks) * block)
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf.swapaxes(0, 1), 1, 3)[:, -count:], parts)
