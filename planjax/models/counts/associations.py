"""Andreae's association networks, and the leakback of value through them.

A network's nodes are contexts. Each holds, for each choice of outputs, the cycles that have
followed it, and each of those links to the context that it last led to. Networks come in batches,
on the first axis of every array.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from planjax import arrays
from planjax.errors import InputError
from planjax.models.counts import table
from planjax.stream import End, Layout

_MOST_OUTPUTS = 1024


def output_sizes(layout: Layout) -> dict[str, int]:
    return {field.name: field.size for field in layout.fields if field.output}


def event_keys(layout: Layout, cycles: Int[Array, "*batch chunks"], kind: str) -> table.Key:
    """A number for what cycles hold of a field, of all its parts, or of the whole `cycle`."""
    codes = layout.decode(cycles)
    wanted = np.array([kind in ("cycle", name, name.partition(".")[0]) for name in codes])
    parts = table.scramble(jnp.stack(list(codes.values()), -1).astype(jnp.uint32))
    return (parts * (table.salts(len(codes)) * wanted)).sum(-1, dtype=jnp.uint32)


class Networks(NamedTuple):
    tags: table.Tags
    cycle: Int[Array, "networks rows outputs slots chunks"]
    times: Float[Array, "networks rows outputs slots"]  # that each has occurred; 0 if it is free
    chosen: Float[Array, "networks rows outputs slots"]  # those times, less what exploration did
    utility: Float[Array, "networks rows outputs slots"]
    link: Int[Array, "networks rows outputs slots"]  # a row; out of bounds if it found no room
    alive: Bool[Array, "networks rows outputs slots"]  # false if the episode terminated
    value: Float[Array, "networks rows"]  # that has leaked back to each context
    visits: Float[Array, "2"]  # to contexts that found no room, and to all

    @classmethod
    def empty(cls, layout: Layout, networks: int, rows: int, slots: int) -> "Networks":
        if (outputs := math.prod(output_sizes(layout).values())) > _MOST_OUTPUTS:
            raise InputError(f"associations hold up to {_MOST_OUTPUTS} outputs, not {outputs}")
        tags = table.empty(networks, rows=rows)
        zeros = jnp.zeros((networks, table.rows(tags), outputs, slots))
        cycle = jnp.zeros((*zeros.shape, layout.chunks), jnp.int32)
        link, value = zeros.astype(jnp.int32), zeros[..., 0, 0]
        return cls(tags, cycle, zeros, zeros, zeros, link, zeros > 0, value, jnp.zeros(2))

    @property
    def _each(self) -> tuple[np.ndarray]:
        return (np.arange(len(self.tags)),)

    def at(self, key: table.Key) -> "Networks":
        """The associations of one context in each network. An unknown context has none."""
        row = table.find(self.tags, self._each, key)
        found = (column.at[*self._each, row].get(mode="fill", fill_value=0) for column in self[1:7])
        return self._replace(**dict(zip(self._fields[1:7], found, strict=True)))

    def associate(
        self,
        layout: Layout,
        keys: tuple[table.Key, table.Key],
        cycle: Int[Array, " chunks"],
        *,
        where: Bool[Array, ""],
        utility: ArrayLike = 0.0,
        chosen: ArrayLike = 1.0,
        replaces: ArrayLike = False,
    ) -> "Networks":
        """Record a cycle, given each network's context before it and after it.

        It takes the place of the rarest association if there is no room, and of all the others with
        its outputs in a network that `replaces`.
        """
        codes: Mapping[str, Any] = layout.decode(cycle)
        sizes, alive = output_sizes(layout), codes.get("end", 0) != End.TERMINATED
        output = 0
        for name, size in sizes.items():
            output = output * size + codes[name]
        tags, row = table.claim(self.tags, self._each, keys[0], where)
        tags, link = table.claim(tags, self._each, keys[1], where & alive)
        at = (*self._each, row, output)

        count = self.times[at]
        same = (self.cycle[at] == cycle).all(-1) & (count > 0)
        slot = jnp.where(same, -1, count).argmin(-1)
        here = np.arange(count.shape[-1]) == slot[:, None]
        kept = same | ~(here | jnp.asarray(replaces)[..., None])

        def put(column: Array, entry: Any) -> Array:
            return column.at[*at, slot].set(entry, mode="drop")

        def full(counts: tuple[Array, Array]) -> Bool[Array, " networks"]:
            return counts[0].at[at].get(mode="fill", fill_value=0).max(-1) >= table.FULL

        def halve(counts: tuple[Array, Array]) -> tuple[Array, Array]:
            """A context's counts are compared across its outputs, so they are halved together."""
            rows = *self._each, jnp.where(full(counts), row, table.rows(tags))
            return jax.tree.map(lambda own: own.at[rows].multiply(0.5, mode="drop"), counts)

        counts = (
            self.times.at[at].set(count * kept + here, mode="drop"),
            self.chosen.at[at].set(self.chosen[at] * kept + here * chosen, mode="drop"),
        )
        counts = jax.lax.while_loop(lambda counts: arrays.anywhere(full(counts)), halve, counts)
        return Networks(
            tags=tags,
            cycle=put(self.cycle, cycle),
            times=counts[0],
            chosen=counts[1],
            utility=put(self.utility, utility),
            link=put(self.link, link),
            alive=put(self.alive, alive),
            value=self.value,
            visits=table.tally(self.visits, row == table.rows(tags), where),
        )

    def onward(self, unknown: ArrayLike) -> Float[Array, "networks *rest slots"]:
        """The value of the context after each association."""
        look = jax.vmap(lambda value, link: jnp.append(value, unknown)[link])
        return look(self.value, self.link) * self.alive

    def worth(self, discount: ArrayLike, unknown: ArrayLike) -> Float[Array, "networks *outputs"]:
        """What each choice of outputs has led to on average; `unknown` where none has been tried.

        If an untried choice were worth the average, it would hide the slope toward a far reward.
        """
        total = (self.times * (self.utility + discount * self.onward(unknown))).sum(-1)
        tried = self.times.sum(-1)
        untried = jnp.where(tried.any(-1, keepdims=True), -jnp.inf, unknown)
        return jnp.where(tried > 0, total / tried, untried)

    def leak(self, sweeps: int, worth: Any) -> "Networks":
        """Let value flow back a link in each sweep. A context has its best `worth(networks)`."""

        def sweep(_: Array, value: Array) -> Array:
            return worth(self._replace(value=value)).max(-1)

        return self._replace(value=jax.lax.fori_loop(0, sweeps, sweep, self.value))
