"""The transformer as a Predictor: its KV cache, its tree attention and what it trains on."""

from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from planjax import arrays
from planjax.errors import InputError
from planjax.models.network import Network, Params
from planjax.models.protocol import Experience, Prediction, Wave, Window
from planjax.models.transformer import attention, distances, gating, summary
from planjax.models.transformer.attention import NOWHERE, Keys, Queries
from planjax.models.transformer.summary import Fold
from planjax.models.transformer.trunk import Attend, Summarise, Trunk
from planjax.settings import Count, Positive, static
from planjax.stream import FORGET, SPAN, Layout, Token

_HOLDS_EPISODES = 16  # cycles of context; a shorter one seldom reaches an episode's opening


class Cache(NamedTuple):
    """Each lane's last keys, oldest first, and what is known of its newest token."""

    layers: tuple[Keys, ...]
    features: Float[Array, "lanes width"]
    position: Int[Array, " lanes"]
    reads: Float[Array, " lanes"]
    summary: Float[Array, "lanes size"] | None
    opened: Int[Array, " lanes"] | None  # the position of the episode's first token, if that counts


class Nodes(NamedTuple):
    """A node keeps its own key, value and summary, and shares the lane's cache with the others."""

    layers: tuple[Float[Array, "lanes slots 2*dim"], ...]
    line: Int[Array, "lanes slots depth"]  # a node's slot, its parent's, and so on; then zeros
    position: Int[Array, "lanes slots"]
    summary: Float[Array, "lanes slots size"] | None


class Transformer(Network):
    """A causal transformer with one token per chunk. The defaults are `model=tiny`."""

    layers: Positive = static(1)
    heads: Positive = static(4)
    head_dim: Positive = static(16)
    context: Positive | None = static(None)  # cycles that each layer looks back
    summary: Count = static(32)  # numbers into which all that it reads is folded
    spans: tuple[int, ...] = static(())  # the shorter contexts that a `span` field can choose
    dtype: Literal["float32", "bfloat16"] = static("float32")

    memory_layers: ClassVar[tuple[str, ...]] = ("project", "merge", "distances")
    undecayed: ClassVar[tuple[str, ...]] = ("distances",)

    def __post_init__(self) -> None:
        if self.head_dim % 2:
            raise InputError(f"model.head_dim={self.head_dim} is impossible: it must be even")

    def gated(self, layout: Layout, context: int | None = None, spans: Any = ()) -> "Transformer":
        return self.replace(layout=layout, context=context or self.context, spans=tuple(spans))

    @property
    def longest_span(self) -> int:
        return self.context or (8 if self.layout.frame is None else 4)

    @property
    def reach(self) -> int:
        """Cycles that can affect a prediction: each layer adds its context to those below."""
        return self.layers * self.longest_span

    @property
    def _spans(self) -> list[int]:
        """In tokens, rising. The last is the whole context."""
        return [cycles * self.layout.chunks for cycles in (*self.spans, self.longest_span)]

    @property
    def _forgetful(self) -> bool:
        return FORGET in self.layout

    @property
    def _kept(self) -> int:
        """Keys in the cache. Forgetting a cycle can bring older keys back into view."""
        return self._spans[-1] + self._forgetful * (self.layout.chunks - 1)

    @property
    def _ages(self) -> int:
        """How many of an episode's first tokens are told apart."""
        counts = "end" in self.layout and self.longest_span >= _HOLDS_EPISODES
        # A memory may forget the opening itself.
        return min(self._spans[-1], distances.AGES) * (counts and not self._forgetful)

    def _age(self, position: Array, opened: Array | None) -> Array | None:
        """Tokens since the episode opened. All that is beyond the context is one age."""
        return None if opened is None else (position - opened).clip(0, self._spans[-1])

    def _opened(self, window: Window) -> Int[Array, "batch time"] | None:
        if not self._ages:
            return None
        position = window.position
        opens = window.token.reset & (window.token.phase == 0) & (position >= 0)
        latest = jax.lax.cummax(jnp.where(opens, jnp.arange(position.shape[1]), -1), axis=1)
        return jnp.where(latest < 0, NOWHERE, jnp.take_along_axis(position, latest, axis=1))

    def _scores(self, params: Params, layer: int) -> distances.Scores:
        sizes = {"cycles": self.longest_span, "chunks": self.layout.chunks, "ages": self._ages}
        return distances.Scores.of(params.trunk["distances"][layer], **sizes)

    # The network

    @property
    def _trunk(self) -> Trunk:
        sizes: Any = {key: getattr(self, key) for key in ("layers", "heads", "head_dim", "summary")}
        return Trunk(width=self.features, dtype=self.dtype, **sizes)

    def _features(
        self, params: Params, token: Token, position: Array, attend: Attend, summarise: Summarise
    ) -> Any:
        turn = attention.rotation(position, self.head_dim, self._spans[-1])
        inputs = self.inputs(params, token)

        def gated(fold: Fold) -> Array:
            """The summary lies beyond every key, so only the widest span reads it."""
            found = summarise(fold)
            widest = self._span(token)[:, -found.shape[1] :, None] == self._spans[-1]
            return found * widest if self.spans else found

        return self._trunk.apply({"params": params.trunk["params"]}, inputs, turn, attend, gated)

    def _step_features(
        self, params: Params, token: Token, position: Array, attend: Attend, before: Any
    ) -> tuple[Any, Any]:
        """The features of tokens that each follow a summary of their own, and what it becomes."""
        after = [before]

        def summarise(fold: Fold) -> Array:
            after.append(fold(before))
            return after[-1]

        return self._features(params, token, position, attend, summarise), after[-1]

    def blank_carry(self, count: int) -> Any:
        return jnp.zeros((count, self.summary)) if self.summary else None

    def _span(self, token: Token) -> Int[Array, "*batch"]:
        """How far each token attends. Acting, searching and training all ask here."""
        if not self.spans:
            return jnp.full_like(token.phase, self._spans[0])
        return jnp.array(self._spans).at[self.layout.decode(token.chunks)[SPAN]].get(mode="clip")

    def _step(self, token: Token) -> Int[Array, "*batch"]:
        """How far each token's position is from its predecessor's."""
        return 1 - self.layout.forgets(token) * self.layout.chunks

    def unroll(
        self, params: Params, window: Window, carry: Any, reach: Any = 1.0
    ) -> tuple[Prediction, Any]:
        token, position, carries = window.token, window.position, [carry]
        span, age = self._span(token), self._age(position, self._opened(window))
        span = jnp.minimum(span, 1 + (reach * span).astype(jnp.int32))

        def attend(layer: int, query: Array, key: Array, value: Array) -> Array:
            queries = Queries(query, position, span, position, age)
            keys = Keys(key, value, jnp.where(position < 0, NOWHERE, position))
            if self._forgetful:
                return attention.normalise(
                    attention.attend(
                        queries, keys, self._scores(params, layer), self._unforgotten(position)
                    )
                )
            # Gates only mask here, because the loops that skip keys have no gradient.
            return attention.normalise(
                gating.attend_run(queries, keys, self._spans[-1:], self._scores(params, layer))
            )

        def summarise(folds: Fold) -> Array:
            reads, follows = (position >= 0) & ~window.run_in, window.follows | window.run_in
            before, after = summary.along(folds, carry, reads=reads, follows=follows)
            carries.append(before[:, -self.layout.chunks])
            return after * (jnp.asarray(reach) >= 1)[..., None]

        features = self._features(params, token, position, attend, summarise)
        return self.prediction(params, features), carries[-1]

    def _unforgotten(self, position: Array) -> Bool[Array, "batch queries keys"]:
        """Which tokens came no later than each, and had not yet been forgotten."""
        chunks, time = self.layout.chunks, jnp.arange(position.shape[1])
        replaced = jnp.roll(position, -chunks, axis=1) == position
        age = time[:, None] - time
        return (age >= 0) & ~(replaced[:, None] & (age >= chunks))

    # Acting

    def start(self, params: Params, lanes: int) -> Cache:
        empty = jnp.zeros((lanes, self._kept, self.head_dim), self.dtype)
        keys = Keys(empty, empty, jnp.full((lanes, self._kept), NOWHERE, jnp.int32))
        features = jnp.zeros((lanes, self.features), self.dtype)
        return Cache(
            layers=(keys,) * self.layers,
            features=features,
            position=jnp.full(lanes, -1, jnp.int32),
            reads=jnp.zeros(lanes),
            summary=self.blank_carry(lanes),
            opened=jnp.full(lanes, NOWHERE, jnp.int32) if self._ages else None,
        )

    def advance(self, params: Params, context: Cache, token: Token) -> Cache:
        position = context.position + self._step(token)
        past, opened = context.layers, context.opened
        if opened is not None:
            opened = jnp.where(token.reset & (token.phase == 0), position, opened)
        if self._forgetful:
            shifted = jax.tree.map(lambda leaf: jnp.roll(leaf, self.layout.chunks, axis=1), past)
            erased = tuple(
                keys._replace(position=keys.position.at[:, : self.layout.chunks].set(NOWHERE))
                for keys in shifted
            )
            past = arrays.where(self.layout.forgets(token), erased, past)
        newest = token, position, self._age(position, opened), context.summary
        token, at, age, before = jax.tree.map(lambda leaf: leaf[:, None], newest)
        layers, reads = [], []

        def attend(layer: int, query: Array, key: Array, value: Array) -> Array:
            keys = jax.tree.map(
                lambda old, new: jnp.concatenate([old[:, 1:], new], 1),
                past[layer],
                Keys(key, value, at),
            )
            part, read = gating.attend_history(
                Queries(query, at, self._span(token), at, age),
                keys,
                self._spans,
                self._scores(params, layer),
            )
            layers.append(keys)
            reads.append(read[:, 0])
            return attention.normalise(part)

        stepped = self._step_features(params, token, at, attend, before)
        features, after = jax.tree.map(lambda leaf: leaf[:, 0], stepped)
        return Cache(tuple(layers), features, position, reads[0], after, opened)

    def predict(self, params: Params, context: Cache) -> Prediction:
        return self.prediction(params, context.features, context.reads)

    def refresh(self, params: Params, context: Cache, experience: Experience) -> Cache:
        window = experience.latest(1, run_in=self.reach - 1 + self._forgetful)
        position, span, layers = window.position, self._span(window.token), []
        opened = self._opened(window)
        age = self._age(position, opened)

        def attend(layer: int, query: Array, key: Array, value: Array) -> Array:
            keys = Keys(key, value, jnp.where(position < 0, NOWHERE, position)[:, -key.shape[1] :])
            layers.append(jax.tree.map(lambda leaf: leaf[:, -self._kept :], keys))
            # Only the tokens that the layers above will cache or attend to are worked out.
            above = self.layers - 1 - layer
            needed = self._kept + (above - 1) * (self._spans[-1] - 1) if above else 1
            queries = jax.tree.map(
                lambda leaf: leaf[:, -needed:], Queries(query, position, span, position, age)
            )
            return attention.normalise(
                gating.attend_run(queries, keys, self._spans, self._scores(params, layer))
            )

        # The summary has no beginning to be rebuilt from, so it stays as earlier weights left it.
        held: Any = context.summary
        features = self._features(params, window.token, position, attend, lambda _: held[:, None])
        return context._replace(
            layers=tuple(layers),
            features=features[:, -1],
            position=position[:, -1],
            opened=None if opened is None else opened[:, -1],
        )

    # Searching

    def plant(self, params: Params, context: Cache, slots: int, depth: int) -> Nodes:
        lanes = len(context.position)
        empty = jnp.zeros((lanes, slots, 2 * self.head_dim), self.dtype)
        line = jnp.zeros((lanes, slots, min(depth, self._kept)), jnp.int32)
        position, summaries = arrays.with_room((context.position, context.summary), slots)
        return Nodes((empty,) * self.layers, line, position, summaries)

    def expand(
        self, params: Params, context: Cache, nodes: Nodes, wave: Wave
    ) -> tuple[Nodes, Prediction]:
        above, position, before = arrays.take(nodes[1:], wave.parent)
        position += self._step(wave.token)
        if self._forgetful:
            chunks = self.layout.chunks
            shortened = jnp.pad(above, [(0, 0), (0, 0), (0, chunks)])[..., chunks:]
            above = arrays.where(self.layout.forgets(wave.token), shortened, above)
        slot = jnp.broadcast_to(wave.first + jnp.arange(position.shape[1]), position.shape)
        line = jnp.concatenate([slot[..., None], above[..., :-1]], axis=-1)
        # The root is the cache's newest token, so the cache takes over where a line reaches slot 0.
        line_position = jnp.where(
            line > 0, position[..., None] - jnp.arange(line.shape[-1]), NOWHERE
        )
        newest_cached = position - (line > 0).sum(-1)
        span = self._span(wave.token) * wave.real
        age = self._age(position, None if context.opened is None else context.opened[:, None])
        layers, reads = [], []

        def attend(layer: int, query: Array, key: Array, value: Array) -> Array:
            store = arrays.write(nodes.layers[layer], wave.first, jnp.concatenate([key, value], -1))
            line_key, line_value = jnp.split(arrays.take(store, line), 2, axis=-1)
            ancestors = Keys(line_key, line_value, line_position)
            alone = jax.tree.map(
                lambda leaf: leaf[:, :, None], Queries(query, position, span, position, age)
            )
            own = jax.tree.map(
                lambda leaf: leaf[:, :, 0],
                attention.attend(alone, ancestors, self._scores(params, layer)),
            )
            queries = Queries(query, position, span, newest_cached, age)
            shared, read = gating.attend_history(
                queries, context.layers[layer], self._spans, self._scores(params, layer)
            )
            layers.append(store)
            reads.append(read)
            return attention.normalise(attention.add(shared, own))

        features, after = self._step_features(params, wave.token, position, attend, before)
        written = arrays.write(nodes[1:], wave.first, (line, position, after))
        return Nodes(tuple(layers), *written), self.prediction(params, features, reads[0])

    # Learning

    @property
    def window(self) -> tuple[int, int]:
        # A window covers every context that acting and the search can meet, and what follows it,
        # and at least half of its tokens see as far as they would in acting.
        # A memory can hold cycles from long before, so those come first, as a run-in.
        return max(self.reach, 2 * self.longest_span) + 1, self.reach * self._forgetful

    def queries(self, layer: str, variable: Array) -> Any:
        columns = np.arange(variable.shape[-1]) < self.heads * self.head_dim
        return columns & layer.startswith("project")

    def new_trunk(self, key: PRNGKeyArray, inputs: Array) -> Any:
        turn = attention.rotation(jnp.zeros((1, 1), jnp.int32), self.head_dim, self._spans[-1])
        variables: Any = self._trunk.init(
            key, inputs, turn, lambda _, query, *__: query, lambda fold: fold.added
        )
        rows = distances.rows(span=self._spans[-1], ages=self._ages)
        return variables | {"distances": jnp.zeros((self.layers, rows, self.heads))}
