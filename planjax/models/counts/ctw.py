"""Context tree weighting (Willems, Shtarkov and Tjalkens, 1995), with a tree for each bit."""

from functools import cached_property
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Gt, Le
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from planjax.models.counts import table
from planjax.models.counts.counting import Counting, Events, Recent, in_turn
from planjax.models.protocol import Prediction, Round
from planjax.settings import Positive, static
from planjax.stream import bittree


class Trees(NamedTuple):
    """Each depth has its own rows, so that deep contexts never crowd out shallow ones."""

    tags: table.Tags  # by depth, and by the bit's place in its chunk
    # Zeros and ones seen, and the log odds that the node is a leaf rather than a fork.
    nodes: Float[Array, "depths bits rows 3"]
    visits: Float[Array, "2"]  # to nodes that found no room, and to all


class CTW(Counting):
    """Bayes' mixture of every tree source whose contexts are at most `depth` bits.

    A bit's context is the bits before it, newest first. The stream is taken to begin after zeros.
    """

    depth: Annotated[int, Ge(0), Le(512)] = static(32)
    rows: Positive = static(2048)  # nodes at each depth, for each bit of a chunk
    prior: Annotated[float, Gt(0)] = 0.5  # added to both counts; 0.5 is the KT estimator

    @property
    def reach(self) -> int:
        return max(1, -(-self.depth // sum(self.layout.chunk_widths)))

    @cached_property
    def _places(self) -> Int[np.ndarray, "2 chunks depth"]:
        """Before each chunk of a cycle: the symbol, and the bit of it, at each step back."""
        widths = self.layout.chunk_widths
        places = [
            [
                (-back, level)
                for back in range(1, 1 + self.reach * len(widths))
                for level in reversed(range(widths[(phase - back) % len(widths)]))
            ][: self.depth]
            for phase in range(len(widths))
        ]
        return np.moveaxis(np.array(places, np.int32).reshape(len(widths), self.depth, 2), -1, 0)

    def _keys(self, recent: Recent, prefix: Any, level: np.ndarray) -> table.Key:
        """The contexts, at every depth, of the bits that follow some prefixes of the next chunk."""
        phase, width, back = self.next_phase(recent), self.layout.width, np.arange(self.depth)
        symbol, shift = jnp.asarray(self._places)[:, phase]
        older = (recent.outcomes[symbol] >> shift & 1).astype(jnp.uint32)
        salts = table.salts(1 + self.depth)

        def sums(bits: Any) -> Any:
            xp = bits.__array_namespace__()
            return xp.cumulative_sum(
                bits * salts[1:], axis=-1, dtype=np.uint32, include_initial=True
            )

        shifted = jnp.stack([jnp.pad(older, (own, 0))[: self.depth] for own in range(width)])
        beyond = level[:, None] - 1 - back
        own = (prefix[:, None] >> beyond.clip(0) & (beyond >= 0)).astype(np.uint32)
        return (sums(shifted)[level] + sums(own) + (1 + phase.astype(jnp.uint32)) * salts[0]).T

    def _weigh(self, forked: Array, node: Float[Array, "*batch 3"]) -> tuple[Array, Array]:
        """A node's probabilities of a zero and a one, given its child's; and its own estimate's."""
        counts = jnp.stack([node[..., 0], node[..., 1]]) + self.prior
        own, leaf = counts / counts.sum(0), jax.nn.sigmoid(node[..., 2])
        return (1 - leaf) * forked + leaf * own, own

    def init(self, key: PRNGKeyArray) -> tuple[Trees, None]:
        tags = table.empty(1 + self.depth, self.layout.width, rows=self.rows)
        return Trees(tags, jnp.zeros((*tags.shape[:2], table.rows(tags), 3)), jnp.zeros(2)), None

    def forecast(self, params: Trees, state: Recent) -> Prediction:
        prefix = np.arange(self.layout.outcomes)
        level = bittree.prefix_levels(self.layout.width)

        def rise(forked: Array, at: tuple[Array, Array]) -> tuple[Array, None]:
            depth, key = at
            row = table.find(params.tags, (depth, level), key)
            node = params.nodes.at[depth, level, row].get(mode="fill", fill_value=0)
            # Nothing is below the deepest nodes, so they are leaves for certain.
            weighted, own = self._weigh(forked, node)
            return jnp.where(depth == self.depth, own, weighted), None

        path = jnp.arange(1 + self.depth), self._keys(state, prefix, level)
        (zero, one), _ = jax.lax.scan(rise, jnp.full((2, len(prefix)), 0.5), path, reverse=True)
        return Prediction(jnp.log(one / zero))

    def _count(self, trees: Trees, event: Events) -> Trees:
        level, depth = np.arange(self.layout.width), np.c_[: 1 + self.depth]
        prefix, one = bittree.path(event.outcome, self.layout.width)
        real = level < jnp.array(self.layout.chunk_widths)[event.after.phase]
        weight = self.bit_weights(event) * real
        tags, row = table.claim(
            trees.tags, (depth, level), self._keys(event.before, prefix, level), weight > 0
        )
        nodes = trees.nodes.at[depth, level, row].get(mode="fill", fill_value=0)

        def rise(forked: Array, at: tuple[ArrayLike, Array]) -> tuple[Array, Array]:
            weighted, own = self._weigh(forked, at[1])
            evidence = jnp.log(jnp.where(one, own[1] / forked[1], own[0] / forked[0]))
            return jnp.where(at[0] == self.depth, own, weighted), evidence

        start = jnp.full((2, len(level)), 0.5)
        _, evidence = jax.lax.scan(rise, start, (depth[:, 0], nodes), reverse=True)
        change = jnp.stack(jnp.broadcast_arrays(~one, one, evidence), -1) * weight[:, None]
        full = jnp.maximum(nodes[..., :1], nodes[..., 1:2]) >= table.FULL
        change -= nodes * full * jnp.array([0.5, 0.5, 0])
        nodes = trees.nodes.at[depth, level, row].add(change, mode="drop")
        return Trees(tags, nodes, table.tally(trees.visits, row == table.rows(tags), weight > 0))

    def learn(self, params: Trees, learner: None, round_: Round) -> tuple[Trees, None, float]:
        return in_turn(self._count, params, self.events(round_)), None, 0.0

    def overflow(self, params: Trees) -> Float[Array, "*batch"]:
        return table.overflow(params.visits)
