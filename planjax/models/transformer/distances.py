"""What each head adds to a key's score for where the key lies, whatever it holds.

There is a learned score for each exact distance. A context that can hold episodes has two more
kinds. One is for any key of an earlier episode. The other is for each distance from each age, which
is the count of tokens since the episode opened, so that a step can look up its own earlier step.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

AGES = 256  # the most that are told apart, since their scores grow with the square

# One distant symbol is faint evidence, so its score must move faster than the other variables.
_GAIN, _MOST = 20.0, 12.0


def _triangle(side: Any) -> Any:
    return side * (side + 1) // 2


def rows(*, span: int, ages: int) -> int:
    """Of a layer's variable: the distances, one for earlier episodes, and those from each age."""
    return span + (1 + _triangle(ages) if ages else 0)


class Scores(NamedTuple):
    """One table, so that a key's score takes one look-up."""

    table: Float[Array, "rows heads"]
    span: int  # tokens
    ages: int

    @classmethod
    def of(cls, variable: Array, *, cycles: int, chunks: int, ages: int) -> "Scores":
        """Heads start from one that sees little but the last cycle to one that sees evenly."""
        span, heads = cycles * chunks, variable.shape[1]
        learned, distance = variable[:span], np.arange(span)
        if ages:
            back = np.tril_indices(ages)[1]
            learned = jnp.concatenate(
                [learned, learned + variable[span], learned[back] + variable[span + 1 :]]
            )
            distance = np.concatenate([distance, distance, back])
        per_cycle = np.append(np.geomspace(1, 1 / cycles, heads - 1), 0)
        fade = np.float32(np.c_[distance] * per_cycle / chunks)
        return cls(_MOST * jnp.tanh(learned * _GAIN / _MOST) - fade, span, ages)

    def at(
        self, distance: Int[Array, "*batch queries keys"], age: Int[Array, "*batch queries"] | None
    ) -> Float[Array, "*batch queries keys heads"]:
        row = distance.clip(0, self.span - 1)
        if age is not None:
            first = jnp.where(age < self.ages, 2 * self.span + _triangle(age), 0)
            row += jnp.where(row > age[..., None], self.span, first[..., None])
        return self.table.at[row].get(mode="promise_in_bounds")
