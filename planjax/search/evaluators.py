"""The paper's situational evaluation function: what an open leaf is worth."""

from typing import ClassVar, NamedTuple, Protocol

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float

from planjax.models.protocol import Prediction
from planjax.stream import Layout, Token


class Situation(NamedTuple):
    """A batch of tree nodes, each with the model's prediction of its next chunk."""

    layout: Layout
    token: Token
    prediction: Prediction
    discount: ArrayLike
    mean_utility: ArrayLike  # per cycle, over the agent's recent life


class Evaluator(Protocol):
    """A pytree, like a predictor."""

    @property
    def needs_values(self) -> bool:
        """Whether it reads `prediction.values`. Only then is a value head trained."""

    def __call__(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        """The discounted utility to come after each outcome.

        The search adds the utility along the path, discounts, and scores terminal leaves as 0.
        """


class RewardEvaluator(struct.PyTreeNode):
    """Nothing learned: beyond the tree, life goes on as it has on average.

    Any other constant would reward or punish depth itself.
    """

    needs_values: ClassVar[bool] = False

    def __call__(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        to_come = situation.mean_utility / (1 - situation.discount)
        return jnp.full_like(situation.prediction.logits, to_come)


class ValueEvaluator(struct.PyTreeNode):
    """The model's own estimate."""

    needs_values: ClassVar[bool] = True

    def __call__(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        assert situation.prediction.values is not None
        return situation.prediction.values
