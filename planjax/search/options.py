"""The search's settings."""

import math
from typing import Literal, NamedTuple

from flax import struct

from planjax.search.backup import Floor, Risk
from planjax.settings import BelowOne, Count, NonNegative, Positive, Probability, static
from planjax.stream import Layout

Priority = Literal["predicted", "levin", "uniform", "flat"]

_CYCLES_IN_REACH = 3


class Plan(NamedTuple):
    """The static shape of a search."""

    wave: int
    waves: int
    depth: int  # the most chunks between the root and a node

    @property
    def slots(self) -> int:
        return 1 + self.wave * self.waves


class Search(struct.PyTreeNode):
    nodes: Count | None = static(None)  # the root is one; 0 samples the predicted outputs
    wave: Positive | None = static(None)  # nodes per model call; None derives it from `nodes`
    depth: Positive | None = static(None)  # chunks on the longest path; None sets no limit
    priority: Priority = static("predicted")
    cutoff: Probability = 0.0
    mix: Probability = 0.04  # the uniform share in the priority of each output bit
    risk: Risk = 0.0
    floor: Floor = 0.01  # an input bit this unlikely is not a worst or best case
    trust: Probability | None = None  # in a subtree's value against a leaf's; None asks the model
    # In units of the evaluator's error: the advantage that makes an output e times likelier.
    temperature: NonNegative | None = None
    support: BelowOne | None = None  # of its uniform share, that the model must give an output bit

    @property
    def self_predicting(self) -> bool:
        """Whether predictions of the agent's own outputs steer the search."""
        return self.priority in ("predicted", "levin")

    def softness(self, layout: Layout) -> float:
        """The temperature. Frames that differ little have values that err alike, so it is lower."""
        usual = 0.3 if layout.frame is None else 0.05
        return usual if self.temperature is None else self.temperature

    def budget(self, layout: Layout) -> int:
        """The most nodes. By default there are fewer where each must predict a frame."""
        return (32 if layout.frame is None else 16) if self.nodes is None else self.nodes

    def plan(self, layout: Layout) -> Plan:
        """The wave width and the number of waves. They depend on no device and no batch size."""
        nodes = self.budget(layout)
        below_root = 0 if self.depth == 1 else max(nodes - 1, 0)
        # A wave deepens the tree by one chunk at most, so the default leaves room for whole cycles.
        waves = max(math.isqrt(nodes), _CYCLES_IN_REACH * layout.chunks)
        wave = max(1, min(self.wave or 1 << max(nodes // waves, 1).bit_length() - 1, below_root))
        waves = math.ceil(below_root / wave)
        return Plan(wave, waves, min(waves, self.depth - 1) if self.depth else waves)
