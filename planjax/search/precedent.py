"""Precedent: seeking futures that resemble a recorded history, in place of rewards."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from planjax.envs.protocol import Spec
from planjax.models.protocol import Experience, Prediction, Predictor, Round, Wave
from planjax.search.evaluators import Evaluator, Situation
from planjax.settings import static
from planjax.stream import JUDGEMENT, Field, bittree


class JudgedSpec(Spec):
    """A cycle ends with a bit that says whether it was right."""

    def fields(self, *, wide: bool) -> list[Field]:
        fields = super().fields(wide=wide)
        fields.insert(len(fields) - wide, Field(JUDGEMENT, 2))  # a component comes last
        return fields

    def utilities(self) -> dict[str, Any]:
        return super().utilities() | {JUDGEMENT: np.zeros(2, np.float32)}


class Precedented(Prediction):
    precedent: Any = None  # the frozen copy's logits


class Pair(NamedTuple):
    live: Any
    frozen: Any


def _both(method: Any, *pairs: Pair, **shared: Any) -> Pair:
    return Pair(*(method(*own, *shared.values()) for own in zip(*pairs, strict=True)))


def _joined(predictions: Pair) -> Precedented:
    return Precedented(**vars(predictions.live), precedent=predictions.frozen.logits)


class WithPrecedent(Predictor):
    """A model beside a copy of itself that stopped learning at the end of the recording."""

    model: Predictor

    @property
    def has_values(self) -> bool:  # type: ignore[override]
        return self.model.has_values

    @property
    def may_diverge(self) -> bool:  # type: ignore[override]
        return self.model.may_diverge

    @property
    def reads_frames(self) -> bool:  # type: ignore[override]
        return self.model.reads_frames

    def frame_log_probabilities(self, params: Pair, *given: Any) -> Array:
        return self.model.frame_log_probabilities(params.live, *given)

    def imagine(self, params: Pair, *given: Any) -> Array:
        return self.model.imagine(params.live, *given)

    def init(self, key: PRNGKeyArray) -> tuple[Pair, Any]:
        params, learner = self.model.init(key)
        return Pair(params, params), learner

    def start(self, params: Pair, lanes: int) -> Pair:
        return _both(self.model.start, params, lanes=lanes)

    def restart(self, params: Pair, context: Pair, where: Array) -> Pair:
        return _both(self.model.restart, params, context, where=where)

    def advance(self, params: Pair, context: Pair, token: Any) -> Pair:
        return _both(self.model.advance, params, context, token=token)

    def predict(self, params: Pair, context: Pair) -> Prediction:
        return _joined(_both(self.model.predict, params, context))

    def plant(self, params: Pair, context: Pair, slots: int, depth: int) -> Pair:
        return _both(self.model.plant, params, context, slots=slots, depth=depth)

    def expand(
        self, params: Pair, context: Pair, nodes: Pair, wave: Wave
    ) -> tuple[Pair, Prediction]:
        grown, predictions = zip(
            *_both(self.model.expand, params, context, nodes, wave=wave), strict=True
        )
        return Pair(*grown), _joined(Pair(*predictions))

    def learn(self, params: Pair, learner: Any, round_: Round) -> tuple[Pair, Any, Any]:
        own = round_._replace(context=round_.context.live)
        live, learner, loss = self.model.learn(params.live, learner, own)
        return Pair(live, params.frozen), learner, loss

    def refresh(self, params: Pair, context: Pair, experience: Experience) -> Pair:
        return _both(self.model.refresh, params, context, experience=experience)

    @property
    def update_cost(self) -> float:
        return self.model.update_cost

    def overflow(self, params: Pair) -> Any:
        return self.model.overflow(params.live)

    def pretrained(self, params: Pair) -> Pair:
        return Pair(params.live, params.live)

    def losses(self, learner: Any) -> dict[str, Array]:
        return self.model.losses(learner)


class PrecedentEvaluator(Evaluator):
    """No reward: a future is worth as much as it resembles a recorded history (Pyinya's ACI).

    A cycle's utility is the log-probability of its outputs, and of its being judged right, under a
    frozen model of that history. The agent's running mean is subtracted, and an open leaf is
    worth 0. Otherwise every cycle would cost, and the agent would hurry to end its episodes.
    """

    judged: bool | None = static(None)  # whether the history has judgements; None looks at its file

    sees_rewards: ClassVar[bool] = False

    def senses(self, spec: Spec) -> Spec:
        spec = dataclasses.replace(spec, rewards=(0.0,), spare_rewards=None)
        return JudgedSpec(**vars(spec)) if self.judged else spec

    def equip(self, model: Predictor) -> Predictor:
        return WithPrecedent(model.layout, model)

    def utility(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        assert isinstance(situation.prediction, Precedented)
        layout, token, logits = situation.layout, situation.token, situation.prediction.precedent
        uniform = layout.uniform(token)
        choice = layout.is_output(token) & (uniform > 0) & (uniform < 1)
        zero, one = (jnp.where(choice, jax.nn.log_sigmoid(sign * logits), 0) for sign in (-1, 1))
        if JUDGEMENT in layout:
            right = jnp.where(layout.is_in(JUDGEMENT, token), jax.nn.log_sigmoid(logits), 0)
            zero, one = zero + right, one + right
        prefixes, ones = bittree.path(jnp.arange(layout.outcomes), layout.width)
        total = jnp.where(ones, one[..., prefixes], zero[..., prefixes]).sum(-1)
        return total - situation.mean_utility / layout.chunks

    def __call__(self, situation: Situation) -> Float[Array, "*batch outcomes"]:
        return jnp.zeros_like(situation.prediction.logits)
