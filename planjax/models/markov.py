"""Fixed-order counts: a predictor with no network, no gradients and no values."""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Gt, Le
from jaxtyping import Array, Float, Int, PRNGKeyArray

from planjax import bittree
from planjax.models.protocol import Lesson, Prediction
from planjax.models.recurrent import Recurrent
from planjax.settings import Positive, static
from planjax.stream import Token

Counts = Float[Array, "rows 2 prefixes"]  # of zeros and ones after each prefix in each context


class Recent(NamedTuple):
    symbols: Int[Array, " context"]  # oldest first; 0 before the stream began
    phase: Int[Array, ""]


class Markov(Recurrent):
    """Counts each bit in the context of the last `order` cycles' worth of chunks.

    Contexts are hashed into `rows`, so those that collide share their counts.
    """

    order: Annotated[int, Ge(0), Le(64)] = static(2)
    rows: Positive = static(4096)
    prior: Annotated[float, Gt(0)] = 0.05  # added to both counts; 0.5 is the KT estimator

    @property
    def _length(self) -> int:
        return self.order * self.layout.chunks

    def _symbol(self, token: Token) -> Int[Array, "*batch"]:
        return 1 + 2 * token.outcome + token.reset

    def _row(self, recent: Recent) -> Int[Array, "*batch"]:
        mixed = recent.phase.astype(jnp.uint32)
        for symbol in jnp.moveaxis(recent.symbols, -1, 0):
            mixed = (mixed * 31 + symbol.astype(jnp.uint32)) * np.uint32(0x9E3779B1)
            mixed ^= mixed >> 15
        return (mixed % self.rows).astype(jnp.int32)

    def init(self, key: PRNGKeyArray) -> tuple[Counts, None]:
        return jnp.zeros((self.rows, 2, self.layout.outcomes)), None

    def initial(self, params: Counts) -> Recent:
        return Recent(jnp.zeros(self._length, jnp.int32), self.layout.blank().phase)

    def step(self, params: Counts, state: Recent, token: Token) -> Recent:
        return Recent(jnp.append(state.symbols, self._symbol(token))[1:], token.phase)

    def forecast(self, params: Counts, state: Recent) -> Prediction:
        zeros, ones = params[self._row(state)] + self.prior
        return Prediction(jnp.log(ones / zeros))

    def learn(self, params: Counts, learner: None, lesson: Lesson) -> tuple[Counts, None, Array]:
        layout, run_in = self.layout, self._length
        window = lesson.experience.latest(lesson.most_fresh + self.order)
        token, position = window.token, window.position
        symbols = jnp.where(position >= 0, self._symbol(token), 0)
        new = np.arange(run_in, position.shape[1])
        before = Recent(symbols[:, new[:, None] + np.arange(-run_in, 0)], token.phase[:, new - 1])

        fresh = (new >= position.shape[1] - lesson.fresh[:, None] * layout.chunks) & ~token.reset[
            :, new
        ]
        prefixes, ones = bittree.path(window.outcome[:, new], layout.width)
        is_output = (
            np.arange(layout.width) < jnp.array(layout.output_bits)[token.phase[:, new], None]
        )
        weight = jnp.where(is_output, window.output_weight[:, new, None], 1.0) * fresh[..., None]
        counts = params.at[self._row(before)[..., None], ones.astype(jnp.int32), prefixes].add(
            weight
        )
        return counts, None, jnp.zeros(())
