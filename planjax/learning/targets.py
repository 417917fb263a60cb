"""What values are trained toward."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from planjax.models.protocol import Prediction, Round, Window
from planjax.stream import Layout

# How much of the way each update moves the mean and the spread, and how many spreads make a unit.
_CENTRING, _SPREADING, _SPREADS = 0.25, 0.01, 3.0
_FAINT_FROM, _FAINTEST = 5000, 0.02  # updates, and a share of the largest utility


class ValueStats(NamedTuple):
    """Where values lie. They reach many rewards' worth, which decayed weights could not hold."""

    mean: Float[Array, ""]
    spread: Float[Array, ""]
    error: Float[Array, ""]  # the root mean square, against their targets

    def unit(self, layout: Layout, scale: ArrayLike, updates: ArrayLike) -> Float[Array, ""]:
        """The utility in which the value head's outputs are measured. `scale` bounds a cycle's.

        Rare rewards make values that differ by little. In a large unit they need tiny weights,
        whose gradient a frame's drowns, so the features never learn what leads to a reward. A small
        unit must wait until frames and rewards can be predicted, or it keeps that from happening.
        """
        if layout.symbolic:
            scale *= jnp.clip(jnp.divide(_FAINT_FROM, updates) ** 4, _FAINTEST, 1)
        return jnp.maximum(scale, _SPREADS * self.spread)

    def toward(self, *, bias: Array, spread: Array, error: Array) -> "ValueStats":
        return ValueStats(
            mean=self.mean + _CENTRING * bias,
            spread=self.spread + _SPREADING * (spread - self.spread),
            error=self.error + _SPREADING * (error - self.error),
        )


def following(window: Window) -> tuple[Window, Bool[Array, "batch time"]]:
    """What follows each token, and where there is something to learn from it."""
    after = jax.tree.map(lambda leaf: jnp.roll(leaf, -1, axis=1), window)
    # Nothing is learned about a reset cycle: the agent did not choose it, and no search reaches it.
    counted = (window.position >= 0) & ~window.run_in & ~after.token.reset
    return after, counted.at[:, -1].set(False)


def lambda_returns(
    *,
    backed_up: Float[Array, "batch time"],
    expected: Float[Array, "batch time"],
    trace: Float[Array, "batch time"],
) -> Float[Array, "batch time"]:
    """The value of what came after each token's outcome.

    `backed_up` is each token's own value by a backup through the next chunk, `expected` what the
    head said of the outcome that did follow, and `trace` how much of the error in that, discounted,
    is passed back. Only errors are passed, so luck and exploration add no noise.
    """

    def step(later: Array, at: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        value, said, share = at
        return value + share * (later - said), later

    columns = backed_up.T, expected.T, trace.T
    return jax.lax.scan(step, expected[:, -1], columns, reverse=True, unroll=8)[1].T


def values_and_targets(
    layout: Layout,
    round_: Round,
    prediction: Prediction,
    window: Window,
    *,
    posterior: Float[Array, "batch time components"],
    trace: float,
    on_policy: float | None,
    luck: bool,
) -> tuple[
    Float[Array, "batch time components"], Float[Array, "batch time"], Bool[Array, "batch time"]
]:
    """The head's values of the outcomes that followed, their target, and where there is one.

    The best of several noisy values is too high, and the discount multiplies that error. So where
    the agent chose its outputs, they take the share `on_policy` of the backup from the best ones.
    With `luck`, the target also passes back how much better than expected each outcome was.
    """
    assert prediction.values is not None
    token, (after, follows) = window.token, following(window)
    outcomes, counted = layout.variants(token, after.outcome), ~layout.terminated(after.token)
    fixed, share = jax.lax.stop_gradient(prediction), trace ** (1 / layout.chunks) * follows

    def of_outcome(each: Any) -> Float[Array, "batch time"]:
        return (posterior * jnp.take_along_axis(each, outcomes, axis=-1)).sum(-1)

    backed_up = round_.back_up(fixed, token)
    if on_policy is not None:
        regret = backed_up - round_.back_up(fixed, token, after.outcome)
        backed_up -= on_policy * (follows & (after.output_weight > 0)) * regret
    if luck:
        backed_up += share * of_outcome(round_.luck(fixed, token, after.outcome))
    target = lambda_returns(
        backed_up=backed_up,
        expected=of_outcome(fixed.values),
        trace=share * round_.discounts(token) * counted,
    )
    # Within these bounds, values that feed on their own errors cannot run away.
    target = target.clip(*round_.value_range)
    return jnp.take_along_axis(prediction.values, outcomes, axis=-1), target, follows & counted
