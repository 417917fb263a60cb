"""The schedules of learning and exploration."""

import math

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float

from planjax.models.protocol import Predictor
from planjax.settings import Count, NonNegative, Positive, Probability, Share, static

_SHORTEST_PIECE = 256  # cycles; a piece starts without its context
_EXPLORING = 10_000  # cycles at most in a wide world, where random play soon shows nothing new


class Training(struct.PyTreeNode):
    cycles: Count = 5000  # of experience, summed over lanes
    lanes: Positive = static(8)
    steps: Positive = static(4)  # cycles in each lane between rounds of learning
    updates_per_cycle: NonNegative | None = None  # None derives it from the model
    least_updates: Count = 600  # in all of training, however short
    inherited: Count = 0  # cycles that its first weights have already learned from
    history: Positive = static(2**17)  # cycles kept, summed over lanes
    recent: Share = 0.1
    recent_replay: Probability = 0.25
    explore_start: Probability = 1.0
    explore_end: Probability = 0.03
    explore_share: Share | None = None  # of training, over which it falls; None asks the model
    explore_weight: Probability = 0.0  # on predicting the outputs that exploration chose
    open_share: Probability = 0.3  # of training, for which control outputs are held wide open

    def progress(self, lived: ArrayLike) -> Float[Array, ""]:
        return jnp.minimum(lived / jnp.maximum(self.cycles, 1), 1.0)

    def _update_rate(self, model: Predictor) -> Float[Array, ""]:
        each = self.updates_per_cycle
        if each is None:  # a frame is dearer to learn from, and teaches more
            each = (0.25 if model.layout.frame is None else 0.125) / model.update_cost
        least = self.least_updates * (each > 0) / jnp.maximum(self.cycles, 1)
        return jnp.maximum(each, least)

    def updates(self, lived: ArrayLike, model: Predictor) -> Array:
        """The gradient steps that are due after some cycles. With none per cycle, none are."""
        return (self._update_rate(model) * lived).astype(jnp.int32)

    def most_updates(self, model: Predictor) -> int:
        """In a round. It cannot run under `jit`, where the settings are traced."""
        return math.ceil(self._update_rate(model) * self.lanes * self.steps)

    def falling(self, model: Predictor) -> ArrayLike:
        """The share of training over which exploration falls."""
        if self.explore_share is not None:
            return self.explore_share
        if model.layout.frame is None:
            return model.explores_for
        return jnp.minimum(model.explores_for, _EXPLORING / jnp.maximum(self.cycles, 1))

    def exploration(self, lived: ArrayLike, model: Predictor) -> Float[Array, ""]:
        """The share of cycles that explore."""
        fallen = jnp.minimum(self.progress(lived) / self.falling(model), 1.0)
        return self.explore_start + fallen * (self.explore_end - self.explore_start)

    def piece(self, recorded: int) -> int:
        """How many of a recording's cycles, resets included, each lane reads."""
        return max(-(-recorded // self.lanes), min(recorded, _SHORTEST_PIECE))

    def rounds(self, recorded: int) -> int:
        """The rounds of learning over which they are read."""
        return -(-self.piece(recorded) // self.steps)
