"""A predictor that learns by gradient descent on windows of its history."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from planjax.models.neural import learning
from planjax.models.neural.head import Head
from planjax.models.neural.learning import Learner
from planjax.models.neural.loss import window_loss
from planjax.models.protocol import Lesson, Prediction
from planjax.settings import BelowOne, NonNegative, Positive, Probability, static
from planjax.stream import Layout, Token


class Params(NamedTuple):
    trunk: Any
    head: Float[Array, "2 width outcomes"]  # folded, with values in units of utility
    offset: Float[Array, ""] | None = None  # added to every value


class Network(struct.PyTreeNode, abc.ABC):
    """Subclasses supply a trunk, from tokens to features."""

    layout: Layout = struct.field(pytree_node=False)
    width: Positive = static(48)
    batch_tokens: Positive = static(200)
    learning_rate: NonNegative = 6e-3
    weight_decay: NonNegative = 0.7
    averaging: BelowOne = 0.95  # per update, of the weights that act
    reward_weight: NonNegative = 1.0  # on the reward's bits; other inputs have 1
    value_weight: NonNegative = 2.0
    centred: bool = static(True)
    trace: Probability = 0.0
    xwd: float = 0.0
    xnoise: float = 0.0
    xspan: float = 0.0
    xatt: float = 0.0

    has_values: ClassVar[bool] = True

    @property
    @abc.abstractmethod
    def window(self) -> tuple[int, int]:
        """The cycles in a training window, and those before them that are only context."""

    @abc.abstractmethod
    def new_trunk(self, key: PRNGKeyArray) -> Any:
        """The trunk's first weights."""

    @abc.abstractmethod
    def forward(
        self, params: Params, token: Token, position: Int[Array, "batch time"], jitter=None
    ) -> Prediction:
        """A plain forward pass: the prediction after every token of whole sequences."""

    def _fold(self, weights: Any, offset: Array | None, utility_scale: Array | float) -> Params:
        head: Any = Head(self.layout, self.width).apply(weights["head"])
        head *= jnp.array([1.0, utility_scale])[:, None, None]
        return Params(weights["trunk"], head, offset)

    def _prediction(
        self, params: Params, features: Array, reads: Array | float = 0.0
    ) -> Prediction:
        logits, values = (
            jnp.matmul(features, matrix.astype(features.dtype), preferred_element_type=jnp.float32)
            for matrix in params.head
        )
        return Prediction(logits, values + params.offset if self.centred else values, reads)

    def init(self, key: PRNGKeyArray) -> tuple[Params, Learner]:
        weights = {"trunk": self.new_trunk(key), "head": Head(self.layout, self.width).init(key)}
        offset = jnp.zeros(()) if self.centred else None
        return self._fold(weights, offset, 1.0), Learner.of(weights, offset)

    def learn(
        self, params: Params, learner: Learner, lesson: Lesson
    ) -> tuple[Params, Learner, Array]:
        cycles, run_in = self.window
        count = max(1, round(self.batch_tokens / (cycles * self.layout.chunks)))
        scarce = 500 / jnp.maximum(lesson.cycles, 250)

        def loss(weights: Any, offset: Array | None, key: PRNGKeyArray) -> tuple[Array, Array]:
            window = lesson.experience.sample(key, count, cycles, run_in)
            params = self._fold(weights, offset, lesson.utility_scale)
            prediction = self.forward(
                params, window.token, window.position, (jax.random.fold_in(key, 1), scarce)
            )
            bits, values, bias = window_loss(
                self.layout,
                prediction,
                window,
                lesson,
                self.reward_weight,
                self.trace,
                self.centred,
            )
            return bits + self.value_weight * values, bias

        from jax.flatten_util import ravel_pytree

        att = ravel_pytree(
            jax.tree.map_with_path(
                lambda p, w: jnp.full_like(
                    w, any(n in jax.tree_util.keystr(p) for n in ("merge", "project"))
                ),
                learner.weights,
            )
        )[0]
        learner, mean_loss = learning.descend(
            learner,
            lesson,
            loss,
            self.learning_rate,
            self.weight_decay + scarce * (self.xwd + att * self.xatt),
        )
        latest = self._fold(learner.weights, learner.offset, lesson.utility_scale)
        return learning.average(params, latest, learner, lesson, self.averaging), learner, mean_loss
