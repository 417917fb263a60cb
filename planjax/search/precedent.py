"""A model beside a copy of itself that stopped learning at the end of a recorded history."""

from typing import Any, NamedTuple

from flax import struct
from jaxtyping import PRNGKeyArray

from planjax.models.protocol import Experience, Lesson, Prediction, Predictor, Wave, overflow
from planjax.stream import Layout


class Pair(NamedTuple):
    live: Any
    frozen: Any


def _both(method: Any, *pairs: Pair, **shared: Any) -> Pair:
    return Pair(*(method(*own, *shared.values()) for own in zip(*pairs, strict=True)))


def _joined(predictions: Pair) -> Prediction:
    return predictions.live.replace(precedent=predictions.frozen.logits)


class WithPrecedent(struct.PyTreeNode):
    """Predicts as `model` does, and adds what the frozen copy would have predicted."""

    model: Predictor

    @property
    def layout(self) -> Layout:
        return self.model.layout

    @property
    def has_values(self) -> bool:
        return self.model.has_values

    def init(self, key: PRNGKeyArray) -> tuple[Pair, Any]:
        params, learner = self.model.init(key)
        return Pair(params, params), learner

    def start(self, params: Pair, lanes: int) -> Pair:
        return _both(self.model.start, params, lanes=lanes)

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

    def learn(self, params: Pair, learner: Any, lesson: Lesson) -> tuple[Pair, Any, Any]:
        own = lesson._replace(context=lesson.context.live)
        live, learner, loss = self.model.learn(params.live, learner, own)
        return Pair(live, live if lesson.recorded else params.frozen), learner, loss

    def refresh(self, params: Pair, context: Pair, experience: Experience) -> Pair:
        return _both(self.model.refresh, params, context, experience=experience)

    def overflow(self, params: Pair) -> Any:
        return overflow(self.model, params.live)
