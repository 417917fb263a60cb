"""The parts of a cycle, and the token in which a model reads them."""

import dataclasses
import enum

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from planjax import settings

# Output fields that act on a model's attention. Code 0 is the narrowest span, or remembers.
SPAN, FORGET = "span", "forget"
COST = "cost"  # the input by which the agent feels what its attention cost
SCRATCH = "scratch"  # an output that acts on nothing: a note to self
JUDGEMENT = "judgement"  # an input: 1 if the cycle was judged right
COMPONENT = "component"  # an input: which of a model's few guesses the next frame is drawn from
FRAME = "frame"  # beside a cycle's codes: the numbers of its observation


class End(enum.IntEnum):
    """The codes of the `end` field."""

    CONTINUE = 0
    TRUNCATED = 1
    TERMINATED = 2


@dataclasses.dataclass(frozen=True)
class Field:
    """A named part of a cycle. Its valid codes are `range(size)`."""

    name: str
    size: settings.Positive
    output: bool = False

    @property
    def width(self) -> int:
        return (self.size - 1).bit_length()


class Token(struct.PyTreeNode):
    """What a predictor reads: the chunk just fixed, together with the cycle's worth before it."""

    chunks: Int[Array, "*batch chunks"]  # the latest outcome in each of the cycle's places
    phase: Int[Array, "*batch"]  # the place just written; later places are from the cycle before
    reset: Bool[Array, "*batch"]  # whether this cycle opens an episode
    frame: Float[Array, "*batch numbers"] | None = None  # the latest, in a wide layout

    @property
    def outcome(self) -> Int[Array, "*batch"]:
        return jnp.take_along_axis(self.chunks, self.phase[..., None], axis=-1)[..., 0]
