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
from planjax.models.neural.loss import Level, log_loss, unit_of, value_errors
from planjax.models.protocol import Lesson, Prediction, Window
from planjax.settings import BelowOne, NonNegative, Positive, static
from planjax.stream import Layout, Token

_SCARCE = 500  # cycles


def scarcity(lesson: Lesson) -> Float[Array, ""]:
    """The weight of the prior against the data.

    A short life is easily memorised, and the more of it is noise, the longer that does harm. A
    model that has begun to memorise is more surprised by what comes next, and so is reined in.
    """
    short = _SCARCE / lesson.cycles
    return jnp.minimum(short * (short + lesson.surprise**2), 1.5)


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
    weight_decay: NonNegative = 0.05
    averaging: BelowOne = 0.95  # per update, of the weights that act
    reward_weight: NonNegative = 1.0  # on the reward's bits; other inputs have 1
    value_weight: NonNegative = 2.0
    centred: bool = static(True)  # whether values are learned relative to their level
    # Added to the weight decay in proportion to `scarcity`: of all weights, and of those that carry
    # anything from earlier tokens.
    early_decay: NonNegative = 3.0
    memory_decay: NonNegative = 20.0

    has_values: ClassVar[bool] = True
    # How the names of the layers that `memory_decay` acts on begin.
    memory_layers: ClassVar[tuple[str, ...]]

    @property
    @abc.abstractmethod
    def window(self) -> tuple[int, int]:
        """The cycles in a training window, and those before them that are only context."""

    @abc.abstractmethod
    def new_trunk(self, key: PRNGKeyArray) -> Any:
        """The trunk's first weights."""

    @abc.abstractmethod
    def forward(
        self, params: Params, token: Token, position: Int[Array, "batch time"]
    ) -> Prediction:
        """A plain forward pass: the prediction after every token of whole sequences."""

    def rehearse(self, params: Params, window: Window, lesson: Lesson, key: Array) -> Prediction:
        """The forward pass that is trained."""
        return self.forward(params, window.token, window.position)

    def _fold(self, weights: Any, level: Level | None, unit: Array | float) -> Params:
        head: Any = Head(self.layout, self.width).apply(weights["head"])
        head *= jnp.array([1.0, unit])[:, None, None]
        return Params(weights["trunk"], head, level and level.mean)

    def _prediction(
        self, params: Params, features: Array, reads: Array | float = 0.0
    ) -> Prediction:
        logits, values = (
            jnp.matmul(features, matrix.astype(features.dtype), preferred_element_type=jnp.float32)
            for matrix in params.head
        )
        return Prediction(
            logits, values if params.offset is None else values + params.offset, reads
        )

    def init(self, key: PRNGKeyArray) -> tuple[Params, Learner]:
        weights = {"trunk": self.new_trunk(key), "head": Head(self.layout, self.width).init(key)}
        level = Level(jnp.zeros(()), jnp.zeros(())) if self.centred else None
        return self._fold(weights, level, 1.0), Learner.of(weights, level)

    def learn(
        self, params: Params, learner: Learner, lesson: Lesson
    ) -> tuple[Params, Learner, Array]:
        cycles, run_in = self.window
        count = max(1, round(self.batch_tokens / (cycles * self.layout.chunks)))

        def loss(weights: Any, level: Level | None, key: PRNGKeyArray) -> tuple[Array, Any]:
            window = lesson.experience.sample(key, count, cycles, run_in)
            unit = unit_of(level, lesson)
            prediction = self.rehearse(
                self._fold(weights, level, unit), window, lesson, jax.random.fold_in(key, 1)
            )
            bits = log_loss(self.layout, prediction, window, self.reward_weight)
            if lesson.back_up is None:
                return bits, level
            errors, level = value_errors(self.layout, prediction, window, lesson, level)
            # The root keeps the gradient's size as errors shrink. The differences between actions
            # can be a hundredth of the largest reward, and a squared error that small is drowned by
            # the bits' noise.
            return bits + self.value_weight * jnp.sqrt(errors / unit**2 + 1e-6), level

        def decay(path: Any, weight: Array) -> Array:
            remembers = any(part.key.startswith(self.memory_layers) for part in path)
            early = self.early_decay + remembers * self.memory_decay
            return jnp.full_like(weight, self.weight_decay + scarcity(lesson) * early)

        decays = jax.tree.map_with_path(decay, learner.weights)
        learner, mean_loss = learning.descend(learner, lesson, loss, self.learning_rate, decays)
        latest = self._fold(learner.weights, learner.level, unit_of(learner.level, lesson))
        return learning.average(params, latest, learner, lesson, self.averaging), learner, mean_loss
