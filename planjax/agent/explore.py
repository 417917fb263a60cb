"""How an agent explores. An explorer knows no model, so each works with all of them."""

import math
from typing import Annotated, Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from annotated_types import Gt
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from planjax.models.counts import table
from planjax.models.protocol import Round
from planjax.settings import BelowOne, Positive, Probability, static
from planjax.stream import Layout, Token

_MOST_ACTIONS = 256  # that novelty counts; with more, exploration is random
_FULL = 0.5  # of the table
_FAINTEST = 1e-3  # pull that is worth following
_RARE = 0.01  # of cycles: a best reward that comes on fewer is a goal


class Proposal(NamedTuple):
    outputs: dict[str, Int[Array, " lanes"]]
    explores: Bool[Array, " lanes"]  # where they take the place of the search's


class Explorer(Protocol):
    """A pytree, like a predictor."""

    def init(self, layout: Layout) -> Any: ...

    def propose(
        self, layout: Layout, state: Any, token: Token, share: ArrayLike, key: PRNGKeyArray
    ) -> Proposal:
        """Outputs to follow each lane's `token`, for about a `share` of cycles."""

    def learn(self, layout: Layout, state: Any, round_: Round) -> Any: ...


def _legal(layout: Layout, token: Token) -> Bool[Array, "*batch actions"]:
    everywhere = jnp.ones((*token.phase.shape, layout.size("action")), bool)
    return layout.legal(token) if layout.masked else everywhere


class Random(struct.PyTreeNode):
    """Each cycle tosses a coin for whether its outputs are uniformly random."""

    def init(self, layout: Layout) -> Any:
        return None

    def propose(
        self, layout: Layout, state: Any, token: Token, share: ArrayLike, key: PRNGKeyArray
    ) -> Proposal:
        fields = [field for field in layout.fields if field.output]
        coin, *dice = jax.random.uniform(key, (1 + len(fields), len(token.phase)))
        rolled = zip(fields, dice, strict=True)
        outputs = {field.name: (die * field.size).astype(jnp.int32) for field, die in rolled}
        if layout.masked:
            legal = jnp.log(layout.legal(token))
            outputs["action"] = jax.random.categorical(jax.random.fold_in(key, 1), legal)
        return Proposal(outputs, coin < share)

    def learn(self, layout: Layout, state: Any, round_: Round) -> Any:
        return None


class Visits(NamedTuple):
    """A row for each observation that has found room."""

    tags: table.Tags
    times: Float[Array, "rows actions"]
    leads_to: Int[Array, "rows actions"]  # the row that last followed; out of bounds if none did
    pull: Float[Array, "rows actions"]
    paid: Float[Array, "rows actions"]  # the utility that last followed


def _observation_key(layout: Layout, token: Token) -> table.Key:
    if token.frame is None:
        codes = [
            c for name, c in layout.decode(token.chunks).items() if name.startswith("observation")
        ]
        words = jnp.stack([jnp.ones_like(token.phase), *codes], -1).astype(jnp.uint32)
    else:
        words = jax.lax.bitcast_convert_type(token.frame, jnp.uint32)
    return table.scramble(words + table.salts(words.shape[-1])).sum(-1, dtype=jnp.uint32)


class Novelty(Random):
    """Andreae's novelty goals: what is new is worth reaching again until it is familiar.

    Each action after each observation is a goal, which weakens every time that it is taken, and
    whose pull leaks back along the ways that have led to it. Some lanes follow the strongest pull
    from one cycle to the next, because a distant goal is lost if every other step is the search's.
    The best reward is a goal too while it is rare, as one lucky episode teaches a network little.
    Where nothing pulls, or the observation has never been seen, exploration is random.
    """

    curious: Probability = 0.4  # of the exploration, the share that whole lanes spend on goals
    familiar: Annotated[float, Gt(0)] = 2.0  # occurrences over which a goal weakens by e
    leak: BelowOne = 0.95  # the share of a goal's strength that crosses each link
    rows: Positive = static(4096)  # observations
    sweeps: Positive = static(4)  # of leakback, in each round of learning

    def init(self, layout: Layout) -> Visits | None:
        if layout.size("action") > _MOST_ACTIONS:
            return None
        tags = table.empty(rows=self.rows)
        zeros = jnp.zeros((table.rows(tags), layout.size("action")))
        return Visits(tags, zeros, zeros.astype(jnp.int32), zeros, zeros)

    def propose(
        self,
        layout: Layout,
        state: Visits | None,
        token: Token,
        share: ArrayLike,
        key: PRNGKeyArray,
    ) -> Proposal:
        outputs, explores = super().propose(layout, state, token, share, key)
        if state is None:
            return Proposal(outputs, explores)
        row = table.find(state.tags, (), _observation_key(layout, token))
        pull = state.pull.at[row].get(mode="fill", fill_value=0) * _legal(layout, token)
        strongest, lanes = pull.max(-1), len(row)
        best = jax.random.categorical(
            jax.random.fold_in(key, 2), jnp.log(pull == strongest[:, None])
        )
        follows = (jnp.arange(lanes) < share * self.curious * lanes) & (strongest > _FAINTEST)
        # A world that fills the table is too large to count, and always has something new nearby.
        follows &= (state.tags > 0).mean() < _FULL
        return Proposal(
            outputs | {"action": jnp.where(follows, best, outputs["action"])}, explores | follows
        )

    def learn(self, layout: Layout, state: Visits | None, round_: Round) -> Visits | None:
        if state is None:
            return None
        window = round_.experience.latest(round_.most_fresh + 1)
        token = jax.tree.map(lambda leaf: leaf[:, layout.chunks - 1 :: layout.chunks], window.token)
        fresh = jnp.arange(-round_.most_fresh - 1, 0) >= -round_.fresh[:, None]
        keys, alive = _observation_key(layout, token), ~layout.terminated(token)
        tags, _ = table.claim(state.tags, (), keys, fresh & alive)
        row, nowhere = table.find(tags, (), keys), table.rows(tags)

        source = jnp.where((fresh & ~token.reset)[:, 1:], row[:, :-1], nowhere)
        codes = layout.decode(token.chunks[:, 1:])
        at = source, codes["action"]
        paid = state.paid.at[at].set(round_.utility(codes), mode="drop")
        times = state.times.at[at].add(1, mode="drop")
        if layout.masked:  # what may not be done is no goal
            times = times.at[row].add(jnp.where(layout.legal(token), 0, math.inf), mode="drop")
        leads_to = state.leads_to.at[at].set(jnp.where(alive, row, nowhere)[:, 1:], mode="drop")
        tried = (times > 0) & (times < math.inf)
        best = tried & (paid == paid.max(where=tried, initial=-math.inf))
        rare = best & (times.sum(where=best) < _RARE * times.sum(where=tried))
        strength = jnp.where(rare, 1, jnp.exp(-times / self.familiar) * (tags.reshape(-1, 1) > 0))

        def sweep(_: Array, pull: Array) -> Array:
            onward = jnp.append(pull.max(-1), 0)[leads_to]
            return jnp.maximum(strength, self.leak * onward * tried)

        pull = jax.lax.fori_loop(0, self.sweeps, sweep, state.pull)
        return Visits(tags=tags, times=times, leads_to=leads_to, pull=pull, paid=paid)
