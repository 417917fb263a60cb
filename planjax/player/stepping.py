"""The model, one chunk at a time, over any number of hypothetical histories kept on the host."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Num, PRNGKeyArray

from planjax.agent.state import Lanes, Weights
from planjax.models.protocol import Params, Predictor
from planjax.numerics import program
from planjax.stream import End, Layout, Token, bittree


def rows[T](tree: T, index: Any) -> T:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def joined[T](trees: list[T]) -> T:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


def in_batches[T](function: Callable[..., T], size: int, *columns: Any) -> T:
    """Call a compiled function on batches of one size, so that it is compiled only once."""
    count, results = len(jax.tree.leaves(columns)[0]), []
    for start in range(0, count, size):
        index = np.arange(start, start + size).clip(max=count - 1)
        results.append(function(*rows(columns, index)))
    return rows(joined(jax.device_get(results)), slice(count))


def odds(
    layout: Layout, token: Token, logits: Float[Array, "*batch prefixes"]
) -> Float[Array, "*batch outcomes"]:
    """Of the next chunk, were its outputs random: the world's part without the agent's habits."""
    p_one = jnp.where(layout.is_output(token), layout.uniform(token), layout.p_one(logits, token))
    return bittree.outcome_probabilities(p_one)


def seen(layout: Layout, token: Token) -> Num[np.ndarray, "count numbers"]:
    """The observations of tokens that close their cycles, each with its mask if there is one."""
    if token.frame is not None:
        return np.asarray(token.frame)
    codes = layout.decode(token.chunks)
    parts = [code for name, code in codes.items() if name.startswith("observation")]
    return np.reshape(parts, (len(parts), len(token.phase))).T


def terminated(layout: Layout, token: Token) -> Bool[np.ndarray, " count"]:
    """Whether a token's cycle has said that the episode is over."""
    if "end" not in layout:
        return np.zeros(len(token.phase), bool)
    said = layout.decode(token.chunks)["end"] == End.TERMINATED
    return np.asarray(said & (token.phase >= layout.last_chunk("end")))


class Nodes(NamedTuple):
    """Some histories, and what the model expects after each."""

    lanes: Lanes
    odds: Float[np.ndarray, "count outcomes"]
    known: Bool[np.ndarray, "count outcomes"]  # false for a reward code that has no meaning yet
    latent: Any

    @property
    def token(self) -> Token:
        return self.lanes.token


@program
def _look(model: Predictor, weights: Weights, lanes: Lanes) -> tuple[Array, Array, Any]:
    prediction, book = model.predict(weights.params, lanes.context), weights.codebook
    found = odds(model.layout, lanes.token, prediction.logits)
    spare: Any = False
    if book is not None:
        spare = jnp.arange(len(book.rewards)) >= book.used
        spare = model.layout.lookup("reward", spare, lanes.token)
    return found, jnp.broadcast_to(spare, found.shape) == 0, prediction.latent


@program
def _frames(
    model: Predictor, params: Params, key: Any, latent: Any, token: Token, outcome: Array
) -> Float[Array, "count numbers"]:
    return model.imagine(params, latent, model.layout.push(token, outcome), outcome, key)


@program
def _advance(
    model: Predictor, params: Params, lanes: Lanes, outcome: Array, reset: Array, frame: Any
) -> Lanes:
    token = model.layout.shown(model.layout.push(lanes.token, outcome, reset), frame)
    return Lanes(model.advance(params, lanes.context, token), token)


@functools.partial(program, static_argnums=2)
def blank(model: Predictor, params: Params, count: int) -> Lanes:
    """Lanes that have read nothing."""
    return Lanes(model.start(params, count), model.layout.blank(count))


class Stepper(NamedTuple):
    model: Predictor
    weights: Weights
    batch: int

    @property
    def layout(self) -> Layout:
        return self.model.layout

    def look(self, lanes: Lanes) -> Nodes:
        lanes, look = jax.device_get(lanes), functools.partial(_look, self.model, self.weights)
        return Nodes(lanes, *in_batches(look, self.batch, lanes))

    def read(self, lanes: Lanes, outcome: np.ndarray, reset: np.ndarray, frame: Any) -> Nodes:
        """After a chunk that happened. The frame counts only if the chunk closes its cycle."""
        advance = functools.partial(_advance, self.model, self.weights.params)
        return self.look(in_batches(advance, self.batch, lanes, np.int32(outcome), reset, frame))

    def imagine(
        self, nodes: Nodes, outcome: Int[np.ndarray, " count"], key: PRNGKeyArray | None = None
    ) -> Nodes:
        """After a chunk that might happen, with a typical frame or, given a key, a random one."""
        frame, calls = None, iter(range(len(outcome)))

        def frames(*columns: Any) -> Array:
            own = None if key is None else jax.random.fold_in(key, next(calls))
            return _frames(self.model, self.weights.params, own, *columns)

        if self.layout.frame is not None:
            frame = in_batches(frames, self.batch, nodes.latent, nodes.token, np.int32(outcome))
        return self.read(nodes.lanes, outcome, np.zeros(len(outcome), bool), frame)
