"""A prior on which of a vector's numbers matter: a world's state lasts, and noise does not.

Many numbers that are new in every cycle make each cycle unique, so a network memorises its luck
before it finds the few that count. The encoder therefore reads them faintly.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_PACE = 4.0  # of the variable that follows each feature's turnover
_STEADY, _FICKLE = 0.5, 0.85  # turnovers at which a feature is read in full, and most faintly
_FEW = 4.0  # fickle features, which do no harm


def _fickle(variable: Float[Array, " features"]) -> Float[Array, " features"]:
    turnover = _PACE * jax.lax.stop_gradient(variable)
    return ((turnover - _STEADY) / (_FICKLE - _STEADY)).clip(0, 1)


def faintness(variable: Float[Array, " features"]) -> Float[Array, ""]:
    """The gain on a fickle feature, beside a steady one's."""
    return _FEW / _fickle(variable).sum().clip(_FEW)


def gains(variable: Float[Array, " features"]) -> Float[Array, " features"]:
    gain = 1 - _fickle(variable) * (1 - faintness(variable))
    return gain / gain.max()


def loss(
    variable: Float[Array, " features"], features: Float[Array, "features batch time"]
) -> Float[Array, ""]:
    """It teaches the variable each feature's turnover: 0 if it never changes, and 1 for noise."""
    change = jnp.square(jnp.diff(features)).mean((1, 2))
    turnover = change / (2 * features.var((1, 2)) + 1e-6)
    # Adam takes the same steps at any scale, and at this one the gradient's norm is left alone.
    return 1e-3 * jnp.square(_PACE * variable - turnover).mean()
