"""What an agent carries from one cycle to the next."""

from typing import Any, NamedTuple

from jaxtyping import Array, Float, Int

from planjax.learning.replay import ReplayBuffer
from planjax.models.protocol import Context, LearnerState, Params
from planjax.stream import Token
from planjax.stream.scales import Codebook


class Weights(NamedTuple):
    """What an agent has learned: all that it needs to act."""

    params: Params
    mean_utility: Float[Array, ""]
    codebook: Codebook | None = None  # None if the spec lists every reward
    excess: Float[Array, ""] | float = 0.0  # the mean of what cycles earn above `mean_utility`


class Lanes(NamedTuple):
    """Where each lane's stream has got to."""

    context: Context
    token: Token


class LearningState(NamedTuple):
    """What an agent needs only to go on learning."""

    learner: LearnerState
    buffer: ReplayBuffer
    trajectory: Int[Array, " lanes"]  # the number of each lane's current one
    learned: Int[Array, " lanes"]  # the buffer's length at the last round
    cycles: Int[Array, ""]  # of its own experience
    updates: Int[Array, ""]
    diverged_at: Int[Array, ""]  # cycles when the loss turned non-finite; -1 if it has not
    surprise: Float[Array, ""]  # nats on a token's inputs before learning them, lately
    explorer: Any


class AgentState(NamedTuple):
    weights: Weights
    lanes: Lanes
    learning: LearningState | None  # None for an agent that does not learn
