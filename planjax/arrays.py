"""Indexing, choosing and looping, over pytrees whose leaves start with a lane axis."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int


def take[T](store: T, slots: Int[Array, "lanes *picks"]) -> T:
    """Each lane's entries at its own `slots` of the second axis."""
    pick = jax.vmap(lambda leaf, index: leaf.at[index].get(mode="promise_in_bounds"))
    return jax.tree.map(lambda leaf: pick(leaf, slots), store)


def write[T](store: T, first: ArrayLike, entries: T) -> T:
    """`store` with `entries` in consecutive slots of the second axis."""
    return jax.tree.map(
        lambda leaf, new: jax.lax.dynamic_update_slice_in_dim(leaf, new, first, 1), store, entries
    )


def read[T](store: T, first: ArrayLike, count: int) -> T:
    """`count` consecutive slots of the second axis."""
    return jax.tree.map(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, first, count, 1), store)


def with_room[T](first: T, slots: int) -> T:
    """A store of `slots` entries a lane, with `first` in slot 0 and zeros after it."""

    def pad(leaf: Array) -> Array:
        return jnp.pad(leaf[:, None], [(0, 0), (0, slots - 1)] + [(0, 0)] * (leaf.ndim - 1))

    return jax.tree.map(pad, first)


@jax.custom_batching.custom_vmap
def anywhere(flags: Array) -> Array:
    """Whether any flag is set, in any member of a `vmap` too.

    A loop whose condition differs between members would copy its whole state at every step.
    """
    return flags.any()


@anywhere.def_vmap
def _anywhere_in_a_batch(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return anywhere(flags), False


def where[T](condition: Array, chosen: T, other: T) -> T:
    """Choose between two pytrees, by a condition on their leading axes."""

    def choose(a: Array, b: Array) -> Array:
        return jnp.where(jnp.expand_dims(condition, range(condition.ndim, jnp.ndim(a))), a, b)

    return jax.tree.map(choose, chosen, other)


def repeat[T](count: Array, body: Callable[[Array, T], T], state: T, *, most: int | None) -> T:
    """`body(index, state)`, `count` times. Given the `most` that can be, the loop has that length.

    An accelerator waits for the host at every test of a loop whose length it does not know.
    """
    if most is None:
        return jax.lax.fori_loop(0, count, body, state)

    def if_due(index: Array, state: T) -> T:
        return where(index < count, body(index, state), state)

    if most == 1:  # it may seldom be due, and one wait costs less than the work
        return jax.lax.cond(anywhere(count > 0), if_due, lambda _, same: same, jnp.int32(0), state)
    return jax.lax.fori_loop(0, most, if_due, state)


def in_blocks[T, U](function: Callable[[T], U], lanes: T, *, size: int) -> U:
    """`function(lanes)`, for one that treats lanes apart. A CPU takes `size` of them at a time."""
    count = len(jax.tree.leaves(lanes)[0])
    if jax.default_backend() != "cpu" or count <= size or count % size:
        return function(lanes)
    blocks = jax.tree.map(lambda leaf: leaf.reshape(count // size, size, *leaf.shape[1:]), lanes)
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), jax.lax.map(function, blocks))
