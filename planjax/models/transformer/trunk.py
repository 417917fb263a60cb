"""The layers from tokens to features."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from planjax.models.head import normalise
from planjax.models.transformer import attention
from planjax.models.transformer.summary import Fold

# (layer, queries, key, value) -> what the queries find. The caller decides where keys are kept,
# and may answer only the last queries of a run, if nothing depends on the earlier ones.
Attend = Callable[[int, Array, Array, Array], Array]
# What each token does to the summary -> the summary after each token that `Attend` answered.
Summarise = Callable[[Fold], Array]

_SUMMARY_GAIN = 2.0  # an average is smaller than what goes into it


class Trunk(nn.Module):
    width: int
    layers: int
    heads: int
    head_dim: int
    summary: int
    dtype: DTypeLike

    @nn.compact
    def __call__(
        self,
        inputs: Float[Array, "batch time inputs"],
        turn: Float[Array, "batch time 2 half"],
        attend: Attend,
        summarise: Summarise,
    ) -> Float[Array, "batch time width"]:
        def dense(name: str, features: int, x: Array, scale: float = 1.0) -> Array:
            init = nn.initializers.variance_scaling(scale, "fan_in", "uniform")
            return nn.Dense(features, dtype=self.dtype, kernel_init=init, name=name)(x)

        x = dense("embed", self.width, inputs).astype(jnp.float32)
        for layer in range(self.layers):
            # The summary is in the last layer, so no cached key depends on it.
            folded = 2 * self.summary * (layer == self.layers - 1)
            sizes = [self.heads * self.head_dim, self.head_dim, self.head_dim, folded]
            projected = dense(f"project{layer}", sum(sizes), normalise(x))
            # The gradient of a split is a quick join, and that of slices a slow sum of paddings.
            *placed, value, fold = jax.lax.split(projected, sizes, axis=2)
            query, key = (
                attention.place(part.reshape(*x.shape[:2], -1, self.head_dim), turn)
                for part in placed
            )
            found = attend(layer, query, key[..., 0, :], value)
            x, turn = x[:, -found.shape[1] :], turn[:, -found.shape[1] :]
            found = found.reshape(*x.shape[:2], -1)
            if folded:
                summary = _SUMMARY_GAIN * summarise(Fold.of(fold))
                found = jnp.concatenate([found, summary.astype(found.dtype)], axis=-1)
            x += dense(f"merge{layer}", self.width, found, 0.25)
            hidden = nn.relu(dense(f"widen{layer}", 4 * self.width, normalise(x)))
            x += dense(f"narrow{layer}", self.width, hidden, 0.25)
        return normalise(x).astype(self.dtype)
