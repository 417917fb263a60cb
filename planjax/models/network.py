"""What every neural network shares: a trunk gives features, and a head turns them into bits."""

import abc
import math
from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from planjax.models import head
from planjax.models.frames import Decoder, Encoder, distributions, layers
from planjax.models.protocol import LearnerState, Prediction, Predictor, Round, Window
from planjax.settings import Positive, static
from planjax.stream import Frame, Token

Variables = dict[str, Any]  # Flax's, as an optimiser sees them
Carry = Any  # what passes from one training window to the next; every leaf starts with their axis

_UNDECIDED = 0.6  # a child's bit is drawn if its logit is this near 0, and is the likeliest if not


class Params(NamedTuple):
    """The variables in the form that is quickest to act with."""

    trunk: Any
    head: Float[Array, "2 width outcomes"]  # folded, with values in units of utility
    offset: Float[Array, ""]  # added to every value
    frames: Any = None  # the encoder's and the decoder's
    error: Float[Array, ""] | float = 0.0  # of the values, lately


class NetworkLearner(Protocol):
    """What trains a network. `planjax.Learner` is the one that ships."""

    def update_cost(self, network: "Network") -> float: ...

    def init(self, network: "Network", key: PRNGKeyArray) -> tuple[Params, LearnerState]: ...

    def learn(
        self, network: "Network", params: Params, state: LearnerState, round_: Round
    ) -> tuple[Params, LearnerState, Array]: ...


class Network(Predictor):
    """Subclasses supply a trunk, from `inputs` to features. They know no loss and no optimiser."""

    width: Positive | None = static(None)  # None derives it from the observation
    learner: Any = struct.field(default=None, kw_only=True)  # a `NetworkLearner`

    has_values: ClassVar[bool] = True
    trust: ClassVar[float] = 0.6
    reads_frames: ClassVar[bool] = True
    # How the names of the layers that carry anything from earlier tokens begin.
    memory_layers: ClassVar[tuple[str, ...]] = ()
    undecayed: ClassVar[tuple[str, ...]] = ()  # variables that only scarce experience shrinks

    @property
    def features(self) -> int:
        """The width of the trunk."""
        frame = self.layout.frame
        return self.width or (48 if frame is None else 64 if frame.count <= 64 else 96)

    @property
    @abc.abstractmethod
    def window(self) -> tuple[int, int]:
        """The cycles in a training window, and those before them that are only context."""

    @abc.abstractmethod
    def new_trunk(self, key: PRNGKeyArray, inputs: Float[Array, "1 1 inputs"]) -> Any:
        """The trunk's first variables."""

    @abc.abstractmethod
    def blank_carry(self, count: int) -> Carry:
        """What so many windows start from, if nothing is known of the cycles before them."""

    @abc.abstractmethod
    def unroll(
        self,
        params: Params,
        window: Window,
        carry: Carry,
        reach: Float[ArrayLike, "batch time"] = 1.0,
    ) -> tuple[Prediction, Carry]:
        """The prediction after every token of some windows, and the carry into their last cycles.

        Each token sees the share `reach` of its context.
        """

    def forward(
        self, params: Params, token: Token, position: Int[Array, "batch time"]
    ) -> Prediction:
        """The prediction after every token of whole sequences, with no cache."""
        window = Window(token, token.outcome, position, token.reset & False, position * 0.0)
        return self.unroll(params, window, self.blank_carry(len(position)))[0]

    def queries(self, layer: str, variable: Array) -> ArrayLike:
        """Which entries of a variable let attention go by content, rather than by distance."""
        return False

    # The two ends

    def inputs(self, params: Params, token: Token) -> Float[Array, "*batch inputs"]:
        """What the trunk reads of a token."""
        bits = head.inputs(self.layout, token)
        if token.frame is None:
            return jnp.concatenate([bits, head.one_hots(self.layout, token)], axis=-1)
        numbers = token.frame.reshape(-1, self._frame.count)
        seen: Any = Encoder(self._frame, self.features).apply(params.frames["encoder"], numbers)
        return jnp.concatenate([bits, seen.reshape(*bits.shape[:-1], -1)], axis=-1)

    def prediction(self, params: Params, features: Array, reads: Array | float = 0.0) -> Prediction:
        logits, values = (
            jnp.matmul(features, matrix.astype(features.dtype), preferred_element_type=jnp.float32)
            for matrix in params.head
        )
        latent = self.layout.frame and features.astype(jnp.float32)
        error = jnp.broadcast_to(params.error, logits.shape[:-1])
        return Prediction(logits, values + params.offset, reads, latent, error)

    # Frames

    @property
    def _frame(self) -> Frame:
        assert self.layout.frame is not None
        return self.layout.frame

    @property
    def _decoder(self) -> Decoder:
        return Decoder(self._frame, 2 * self.features, self.layout.components)

    def _decoded(self, params: Params, latent: Array, token: Token) -> list[tuple[Any, ...]]:
        """For each part, over one flat batch: its distribution, outputs, `keep` and last value."""
        given = jnp.concatenate([latent, head.inputs(self.layout, token)], axis=-1)
        last = self._parts(token.frame)
        decoded: Any = self._decoder.apply(
            params.frames["decoder"], given.reshape(token.phase.size, -1), last
        )
        each = zip(self._frame.parts, decoded, last, strict=True)
        return [(distributions.of(part), *own, numbers) for part, own, numbers in each]

    def steadiness(self, params: Params, frames: Float[Array, "batch time numbers"]) -> Any:
        encoder = Encoder(self._frame, self.features)
        return encoder.apply(params.frames["encoder"], frames, method="steadiness")

    def _parts(self, frames: Any) -> list[Array]:
        return layers.split(self._frame, frames.reshape(-1, self._frame.count))

    def frame_log_probabilities(
        self, params: Params, latent: Array, token: Token, frame: Array
    ) -> Float[Array, "*batch components"]:
        each = zip(self._decoded(params, latent, token), self._parts(frame), strict=True)
        total = sum(rule.log_probability(*own, now) for (rule, *own), now in each)
        return jnp.transpose(total).reshape(*token.phase.shape, -1)

    def imagine(
        self,
        params: Params,
        latent: Array,
        token: Token,
        outcome: Int[Array, "*batch"],
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "*batch numbers"]:
        component = self.layout.component(outcome).ravel()

        def chosen(each: Array) -> Array:
            return jax.lax.select_n(jnp.broadcast_to(component, each.shape[1:]), *each)

        fixed, parts = np.random.default_rng(0), []
        for index, (rule, outputs, keep, last) in enumerate(self._decoded(params, latent, token)):
            noise = jnp.zeros(outputs.shape[1:])
            if key is not None:
                noise = jax.random.logistic(jax.random.fold_in(key, index), noise.shape)
            elif rule.part.kind == "symbol":
                # Noise must look like noise, or the network would be asked about a frame unlike
                # any that it has seen. Each component always draws the same, so trees repeat.
                drawn = fixed.uniform(-_UNDECIDED, _UNDECIDED, (*outputs.shape[:-1], 1))
                outputs += drawn.astype(np.float32)
            parts.append(rule.typical(chosen(outputs), keep, last, noise))
        return layers.join(parts).reshape(*outcome.shape, -1)

    # Variables

    def new_variables(self, key: PRNGKeyArray) -> Variables:
        token, variables, zero = self.layout.blank(1, 1), {}, jnp.zeros(())
        if token.frame is not None:
            keys, last = jax.random.split(jax.random.fold_in(key, 1)), token.frame[0]
            given = jnp.zeros((1, self.features + math.prod(head.inputs(self.layout, token).shape)))
            variables["frames"] = {
                "encoder": Encoder(self._frame, self.features).init(keys[0], last),
                "decoder": self._decoder.init(keys[1], given, self._parts(last)),
            }
        inputs = self.inputs(Params(None, zero, zero, variables.get("frames")), token)
        variables["head"] = head.Head(self.layout, self.features).init(key)  # type: ignore[assignment]
        return variables | {"trunk": self.new_trunk(key, inputs)}

    def fold(
        self, variables: Variables, *, offset: ArrayLike, unit: ArrayLike, error: ArrayLike = 0.0
    ) -> Params:
        """Params whose values are `offset`, plus `unit` times the head's outputs."""
        matrices: Any = head.Head(self.layout, self.features).apply(variables["head"])
        matrices *= jnp.array([1.0, unit])[:, None, None]
        trunk, frames = variables["trunk"], variables.get("frames")
        return Params(trunk, matrices, jnp.float32(offset), frames, jnp.float32(error))

    # Learning is the learner's

    def trained_by(self, learner: NetworkLearner) -> "Network":
        return self.replace(learner=self.learner or learner)

    @property
    def update_cost(self) -> float:
        return self.learner.update_cost(self)

    def init(self, key: PRNGKeyArray) -> tuple[Params, LearnerState]:
        if self.learner is None:
            return self.fold(self.new_variables(key), offset=0.0, unit=1.0), None
        return self.learner.init(self, key)

    def learn(
        self, params: Params, learner: LearnerState, round_: Round
    ) -> tuple[Params, LearnerState, Array]:
        return self.learner.learn(self, params, learner, round_)

    def losses(self, learner: LearnerState) -> dict[str, Float[Array, ""]]:
        return learner.losses
