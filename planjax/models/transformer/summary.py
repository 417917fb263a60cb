"""The summary: all that has been read, folded into a few numbers. It outlasts the attention window.

Each token chooses how much of each number to keep and what to put in its place, from its own
features alone. The recurrence is then linear, so training works out a whole window in parallel.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

Summary = Float[Array, "*batch size"]

_FLEETING, _LASTING = -1.0, 4.0  # the first logits of keeping: for about one token, and about 50


class Fold(NamedTuple):
    """What reading some tokens does to a summary: it becomes `kept` times itself, plus `added`."""

    kept: Summary
    added: Summary

    @classmethod
    def of(cls, outputs: Float[Array, "*batch 2*size"]) -> "Fold":
        gate, content = jnp.split(outputs.astype(jnp.float32), 2, axis=-1)
        kept = jax.nn.sigmoid(gate + np.linspace(_FLEETING, _LASTING, gate.shape[-1], dtype="f"))
        return cls(kept, (1 - kept) * content)

    def __call__(self, summary: Summary) -> Summary:
        return self.kept * summary + self.added

    def then(self, later: "Fold") -> "Fold":
        return Fold(self.kept * later.kept, later(self.added))


def along(
    folds: Fold,
    first: Float[Array, "batch size"],
    *,
    reads: Bool[Array, "batch time"],
    follows: Bool[Array, "batch time"],
) -> tuple[Float[Array, "batch time size"], Float[Array, "batch time size"]]:
    """The summary before each token of some runs, and after it.

    A token changes it only where it `reads`, and meets a blank one unless it `follows` the last.
    """
    reads, follows = reads[..., None], follows[..., None]
    folds = Fold(jnp.where(reads, folds.kept, 1) * follows, folds.added * reads)
    after = jax.lax.associative_scan(Fold.then, folds, axis=1)(first[:, None])
    return jnp.concatenate([first[:, None], after[:, :-1]], axis=1) * follows, after
