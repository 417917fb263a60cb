"""The paper's situational evaluation function: what an open leaf is worth."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float

from planjax.envs.protocol import Spec
from planjax.errors import InputError
from planjax.models.protocol import Prediction, Predictor
from planjax.stream import Layout, Token


class Situation(NamedTuple):
    """A batch of tree nodes, each with the model's prediction of its next chunk."""

    layout: Layout
    token: Token
    prediction: Prediction
    discount: ArrayLike
    mean_utility: ArrayLike  # per cycle, lately
    windfall: ArrayLike = 0.0  # how much of that mean comes in rare lumps
    ahead: ArrayLike = 0.0  # cycles from each node to the deepest that the search could reach


class Evaluator(struct.PyTreeNode, abc.ABC):
    """A pytree, like a predictor. A subclass need only write `__call__`."""

    needs_values: ClassVar[bool] = False  # whether to train a value head, for `prediction.values`
    sees_rewards: ClassVar[bool] = True  # whether `senses` leaves them in the stream

    @abc.abstractmethod
    def __call__(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        """The discounted utility to come after each outcome.

        The search adds the utility along the path, discounts, and scores terminal leaves as 0.
        """

    def senses(self, spec: Spec) -> Spec:
        """The spec of the stream that the agent is to see."""
        return spec

    def equip(self, model: Predictor) -> Predictor:
        """The model that the agent is to search."""
        return model

    def error(self, situation: Situation) -> ArrayLike:
        """How far off its estimates typically are. Outputs closer than that are hard to rank."""
        return 0.0

    def utility(self, situation: Situation) -> Float[Array, "*batch #outcomes"]:
        """What each outcome adds to the objective."""
        return jnp.zeros_like(situation.prediction.logits[..., :1])


class _Leaves(Evaluator):
    leaves: Any

    @property
    def needs_values(self) -> bool:  # type: ignore[override]
        return self.leaves.needs_values

    def __call__(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        return self.leaves(situation)


def as_evaluator(leaves: Any) -> Evaluator:
    """An `Evaluator`, from one or from any callable pytree that has `needs_values`."""
    if isinstance(leaves, Evaluator):
        return leaves
    for hook in {"senses", "equip", "utility"} & set(dir(leaves)):
        raise InputError(f"{type(leaves).__name__} must subclass planjax.Evaluator to have {hook}")
    return _Leaves(leaves)


class RewardEvaluator(Evaluator):
    """Nothing learned: beyond the tree, things go on as they have on average.

    Rare, large rewards are expected only from the search's horizon on, wherever a leaf stands.
    Spread over every cycle, they would make a move that was never tried look better than the way
    to a goal that is farther off than usual.
    """

    beyond: float | None = None  # the utility of each cycle beyond the tree, in place of the mean

    def __call__(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        discount = situation.discount
        usual = situation.mean_utility - situation.windfall * (1 - discount**situation.ahead)
        each = usual if self.beyond is None else self.beyond
        to_come = jnp.asarray(each / (1 - discount))[..., None]
        return jnp.broadcast_to(to_come, situation.prediction.logits.shape)

    def error(self, situation: Situation) -> ArrayLike:
        return situation.windfall


class ValueEvaluator(Evaluator):
    """The model's own estimate."""

    needs_values: ClassVar[bool] = True

    def __call__(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        assert situation.prediction.values is not None
        return situation.prediction.values

    def error(self, situation: Situation) -> ArrayLike:
        return situation.prediction.error


class LeakbackEvaluator(ValueEvaluator):
    """What has flowed back from rewards through the model's association networks."""

    def equip(self, model: Predictor) -> Predictor:
        if not model.leaks_back:
            raise InputError(
                f"evaluator=leakback needs an association network, and {type(model).__name__} "
                "has none; use model=purr_puss or model=stella"
            )
        return model
