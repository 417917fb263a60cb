"""What an agent carries from one cycle to the next. These names are those in checkpoints."""

from typing import Any, NamedTuple

from jaxtyping import Array, Float, Int

from planjax.agent.history import History
from planjax.envs.scales import Codebook
from planjax.models.protocol import Context, Learner, Params
from planjax.stream import Token


class Beliefs(NamedTuple):
    """What an agent has learned: all that it needs to act."""

    params: Params
    mean_utility: Float[Array, ""]
    codebook: Codebook | None = None  # None if the spec lists every reward


class Lanes(NamedTuple):
    """Where each lane's stream has got to."""

    context: Context
    token: Token


class Memory(NamedTuple):
    """What an agent needs only to go on learning."""

    learner: Learner
    history: History
    learned: Int[Array, " lanes"]  # the history's length at the last round
    cycles: Int[Array, ""]  # of its own experience
    updates: Int[Array, ""]
    diverged_at: Int[Array, ""]  # cycles when the loss turned non-finite; -1 if it has not
    surprise: Float[Array, ""]  # nats on a token's inputs before learning them, lately
    explorer: Any = None


class AgentState(NamedTuple):
    beliefs: Beliefs
    lanes: Lanes
    memory: Memory | None  # None for an agent that does not learn
