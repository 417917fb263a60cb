"""The paper's situational evaluation function: what an open leaf is worth."""

import dataclasses
from typing import ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float

from planjax import bittree
from planjax.envs.protocol import Spec
from planjax.errors import InputError
from planjax.models.protocol import Prediction, Predictor
from planjax.search.precedent import WithPrecedent
from planjax.settings import static
from planjax.stream import JUDGEMENT, Layout, Token


class Situation(NamedTuple):
    """A batch of tree nodes, each with the model's prediction of its next chunk."""

    layout: Layout
    token: Token
    prediction: Prediction
    discount: ArrayLike
    mean_utility: ArrayLike  # per cycle, over the agent's recent life


class Evaluator(Protocol):
    """A pytree, like a predictor. Three more methods are optional.

    `senses(spec)` gives the spec of the stream that the agent is to see, `equip(model)` the model
    that it is to search, and `utility(situation)` what each outcome adds to the objective.
    """

    @property
    def needs_values(self) -> bool:
        """Whether it reads `prediction.values`. Only then is a value head trained."""

    def __call__(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        """The discounted utility to come after each outcome.

        The search adds the utility along the path, discounts, and scores terminal leaves as 0.
        """


class RewardEvaluator(struct.PyTreeNode):
    """Nothing learned: beyond the tree, life goes on as it has on average.

    Any other constant rewards or punishes depth itself. But a goal that is farther off than usual
    then looks worse than an output that was never tried, so a search for one needs less `beyond`.
    """

    beyond: float | None = None  # the utility of each cycle beyond the tree, in place of the mean

    needs_values: ClassVar[bool] = False

    def __call__(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        each = situation.mean_utility if self.beyond is None else self.beyond
        to_come = each / (1 - situation.discount)
        return jnp.full_like(situation.prediction.logits, to_come)


class ValueEvaluator(struct.PyTreeNode):
    """The model's own estimate."""

    needs_values: ClassVar[bool] = True

    def __call__(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        assert situation.prediction.values is not None
        return situation.prediction.values


class LeakbackEvaluator(ValueEvaluator):
    """What has flowed back from rewards through the model's association networks."""

    def equip(self, model: Predictor) -> Predictor:
        if not getattr(model, "leaks_back", False):
            raise InputError(
                f"evaluator=leakback needs an association network, and {type(model).__name__} "
                "has none; use model=purr_puss or model=stella"
            )
        return model


class PrecedentEvaluator(struct.PyTreeNode):
    """No reward: a future is worth as much as it resembles a recorded history (Pyinya's ACI).

    A cycle's utility is the log-probability of its outputs, and of its being judged right, under a
    frozen model of that history. The mean over the agent's life is subtracted, and an open leaf is
    worth 0. Otherwise every cycle would cost, and the agent would hurry to end its episodes.
    """

    judged: bool | None = static(None)  # whether the history has judgements; None looks at its file

    needs_values: ClassVar[bool] = False

    def senses(self, spec: Spec) -> Spec:
        return dataclasses.replace(
            spec, rewards=(0.0,), spare_rewards=None, judged=bool(self.judged)
        )

    def equip(self, model: Predictor) -> Predictor:
        return WithPrecedent(model)

    def utility(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        layout, token, logits = situation.layout, situation.token, situation.prediction.precedent
        assert logits is not None
        choice = layout.is_output(token) & (layout.uniform(token) > 0)
        zero, one = (jnp.where(choice, jax.nn.log_sigmoid(sign * logits), 0) for sign in (-1, 1))
        if JUDGEMENT in layout:
            right = jnp.where(layout.is_in(JUDGEMENT, token), jax.nn.log_sigmoid(logits), 0)
            zero, one = zero + right, one + right
        prefixes, ones = bittree.path(jnp.arange(layout.outcomes), layout.width)
        total = jnp.where(ones, one[..., prefixes], zero[..., prefixes]).sum(-1)
        return total - situation.mean_utility / layout.chunks

    def __call__(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        return jnp.zeros_like(situation.prediction.logits)
