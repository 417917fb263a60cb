"""What count-based models share: a register of recent chunks, and a pass over fresh experience."""

import abc
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from planjax import arrays
from planjax.models.protocol import Params, Round
from planjax.models.recurrent import Recurrent
from planjax.stream import Token


class Recent(NamedTuple):
    symbols: Int[Array, "*batch length"]  # oldest first; 0 before the stream began
    phase: Int[Array, "*batch"]  # of the newest

    @property
    def outcomes(self) -> Int[Array, "*batch length"]:
        return jnp.maximum(self.symbols - 1, 0) >> 1


class Events(NamedTuple):
    """The chunks of a round's last cycles."""

    before: Recent
    after: Recent
    outcome: Int[Array, "lanes time"]
    output_weight: Float[Array, "lanes time"]
    fresh: Bool[Array, "lanes time"]  # not yet learned from, and no part of a reset cycle

    def closing(self, chunks: int) -> "Events":
        """With only the last chunk of each cycle counted as fresh."""
        return self._replace(fresh=self.fresh & (self.after.phase == chunks - 1))


def _symbol(token: Token) -> Int[Array, "*batch"]:
    return 1 + 2 * token.outcome + token.reset


def events(round_: Round, cycles: int, chunks: int) -> Events:
    """Each event with registers of `cycles` cycles, which are `chunks` chunks long."""
    window, length = round_.experience.latest(round_.most_fresh + cycles), cycles * chunks
    token, time = window.token, np.arange(length, window.position.shape[1])
    symbols, position = _symbol(token), window.position

    def register(end: np.ndarray) -> Recent:
        at = end[:, None] + np.arange(-length, 0)
        same_trajectory = position[:, at] - position[:, time, None] == at - time[:, None]
        held = jnp.where(same_trajectory & (position[:, at] >= 0), symbols[:, at], 0)
        return Recent(held, token.phase[:, end - 1])

    before, after = register(time), register(time + 1)
    fresh = ~token.reset[:, time] & (time > time[-1] - round_.fresh[:, None] * chunks)
    return Events(before, after, window.outcome[:, time], window.output_weight[:, time], fresh)


def in_turn[T](update: Callable[[T, Events], T], counts: T, events: Events) -> T:
    """Apply the fresh events one by one. Under `vmap`, `update` may be given stale ones too."""
    events = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), events)
    order = jnp.argsort(~events.fresh, stable=True)

    def one(carry: tuple[Array, T]) -> tuple[Array, T]:
        index, counts = carry
        return index + 1, update(counts, jax.tree.map(lambda leaf: leaf[order[index]], events))

    def more(carry: tuple[Array, T]) -> Array:
        return arrays.anywhere(carry[0] < events.fresh.sum())

    return jax.lax.while_loop(more, one, (jnp.int32(0), counts))[1]


class Counting(Recurrent):
    """A model whose state is the chunks of its last few cycles."""

    may_diverge: ClassVar[bool] = False
    explores_for: ClassVar[float] = 0.7  # it knows nothing of what it has not tried

    @property
    @abc.abstractmethod
    def reach(self) -> int:
        """Cycles in the register."""

    def initial(self, params: Params) -> Recent:
        symbols = jnp.zeros(self.reach * self.layout.chunks, jnp.int32)
        return Recent(symbols, self.layout.blank().phase)

    def step(self, params: Params, state: Recent, token: Token) -> Recent:
        return Recent(jnp.append(state.symbols, _symbol(token))[1:], token.phase)

    def events(self, round_: Round) -> Events:
        return events(round_, self.reach, self.layout.chunks)

    def next_phase(self, recent: Recent) -> Int[Array, "*batch"]:
        return (recent.phase + 1) % self.layout.chunks

    def bit_weights(self, events: Events) -> Float[Array, "*batch bits"]:
        """How much each bit of each event counts."""
        outputs = jnp.array(self.layout.output_bits)[events.after.phase][..., None]
        is_output = np.arange(self.layout.width) < outputs
        return jnp.where(is_output, events.output_weight[..., None], 1.0) * events.fresh[..., None]
