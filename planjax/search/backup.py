"""Backing values up through a chunk, bit by bit, and what the agent wants."""

from typing import Annotated

import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le, Lt
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from planjax.settings import BelowOne
from planjax.stream import End, Layout, Token, bittree

Risk = Annotated[float, Ge(-1), Le(1)]
Floor = Annotated[float, Ge(0), Lt(0.5)]

_RARE, _COMMON = 0.15, 0.2  # shares of cycles


class Objective(struct.PyTreeNode):
    """What each code of some fields is worth, and how much less the next cycle counts."""

    utilities: dict[str, Float[ArrayLike, " codes"]]
    discount: BelowOne = 0.95

    @property
    def scale(self) -> Float[Array, ""]:
        """A bound on the size of one cycle's utility; 1 if nothing is worth anything."""
        bound = jnp.array([jnp.abs(jnp.asarray(t)).max() for t in self.utilities.values()]).sum()
        return jnp.where(bound > 0, bound, 1.0)

    @property
    def value_range(self) -> tuple[Array, Array]:
        """The least and the most that any future can be worth, whether or not it ends."""
        tables = list(map(jnp.asarray, self.utilities.values()))
        least, most = (sum(bound(table) for table in tables) for bound in (jnp.min, jnp.max))
        horizon = 1 / (1 - self.discount)
        return jnp.minimum(least, 0) * horizon, jnp.maximum(most, 0) * horizon

    def windfall(self, *, mean: ArrayLike, excess: ArrayLike) -> Float[Array, ""]:
        """The part of the mean utility that comes in rare lumps, which a tree may be too short for.

        `excess` is the mean of what cycles earn above the `mean`.
        """
        most = self.value_range[1] * (1 - self.discount)
        often = excess / jnp.maximum(most - mean, 1e-9)  # would the largest utility have to come
        return jnp.clip((_COMMON - often) / (_COMMON - _RARE), 0, 1) * excess

    def of_cycle(self, codes: dict[str, Array]) -> Float[Array, "*batch"]:
        return jnp.asarray(sum(jnp.asarray(t)[codes[name]] for name, t in self.utilities.items()))

    def discount_after(self, layout: Layout, token: Token) -> Float[Array, "*batch"]:
        """On what comes after the next chunk.

        It falls as soon as a cycle's utility is complete. What is to come then always starts with
        a whole cycle's utility, wherever in the cycle a leaf stands.
        """
        paid = np.arange(layout.chunks) == max(map(layout.last_chunk, self.utilities), default=0)
        return jnp.where(layout.by_phase(paid, token), self.discount, 1.0)

    def of_outcomes(
        self, layout: Layout, token: Token, to_come: Float[Array, "*batch outcomes"]
    ) -> Float[Array, "*batch outcomes"]:
        """The value of each outcome of the next chunk, given the value of what comes after it."""
        utility = sum(layout.lookup(name, table, token) for name, table in self.utilities.items())
        discount = self.discount_after(layout, token)[..., None]
        return utility + jnp.where(terminal(layout, token), 0.0, discount * to_come)


def terminal(layout: Layout, token: Token) -> Bool[Array, "*batch outcomes"]:
    """Which outcomes of the next chunk end the episode for good."""
    if "end" not in layout:
        return jnp.zeros(layout.outcomes, bool)
    return layout.lookup("end", np.arange(len(End)) == End.TERMINATED, token)


def choices(uniform: Array, p_one: Array, support: float | None) -> tuple[Array, Array]:
    """Whether a zero, and whether a one, may be output after each prefix.

    It must be valid, and the model must give it `support` times its uniform share. What follows an
    output that the history never shows is guesswork, and a maximum would seek out the best guess.
    """
    if support is None:
        return uniform < 1, uniform > 0
    zero = (uniform < 1) & (1 - p_one >= support * (1 - uniform))
    return zero, (uniform > 0) & (p_one >= support * uniform)


def back_up(
    layout: Layout,
    token: Token,
    p_one: Float[Array, "*batch prefixes"],
    values: Float[Array, "*batch outcomes"],
    *,
    risk: float,
    floor: float,
    support: float | None = None,
    keep: int = 0,
    taken: Int[Array, "*batch"] | None = None,
) -> Float[Array, "*batch kept"]:
    """Fold outcome values back to one value for each setting of the chunk's first `keep` bits.

    An output bit takes the better of its `choices`, or else the bit of the outcome that was
    `taken`. An input bit takes the expectation, moved by `risk` toward its worse (-1) or better
    (+1) branch, unless that is no likelier than `floor`.
    """
    uniform, is_output = layout.uniform(token), layout.is_output(token)
    may_zero, may_one = choices(uniform, p_one, support)
    for level in reversed(range(keep, layout.width)):
        zero, one = bittree.halves(values)
        p = bittree.at_level(p_one, level)
        better = jnp.maximum(zero, one)
        chosen = jnp.where(bittree.at_level(may_one, level), better, zero)
        if support is not None or layout.masked:
            chosen = jnp.where(bittree.at_level(may_zero, level), chosen, one)
        if taken is not None:
            chosen = jnp.where(taken[..., None] >> level & 1, one, zero)

        mean = zero + p * (one - zero)
        case = jnp.where(risk < 0, jnp.minimum(zero, one), better)
        case = jnp.where(p <= floor, zero, jnp.where(1 - p <= floor, one, case))
        sensed = mean + jnp.abs(risk) * (case - mean)

        if level < min(layout.output_bits):
            values = chosen
        elif level >= max(layout.output_bits):
            values = sensed
        else:
            values = jnp.where(bittree.at_level(is_output, level), chosen, sensed)
    return values
