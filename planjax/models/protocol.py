"""What the search and the agent ask of a model, and what they hand it."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from planjax import arrays
from planjax.errors import InputError
from planjax.stream import Layout, Token

# Pytrees that only the predictor looks into.
Params = Any  # everything that predicting needs
LearnerState = Any  # whatever else learning needs, such as an optimiser's state
Context = Any  # what has been read of each lane; every leaf starts with the lane axis
Nodes = Any  # what has been read of the hypothetical chunks in each lane's tree

# Positions leap by this much between trajectories, so that no context crosses from one to the next.
LEAP = 2**19


class Prediction(struct.PyTreeNode):
    """A model's view of the next chunk, indexed as `planjax.bittree` describes."""

    logits: Float[Array, "*batch prefixes"]  # of a one after each prefix
    values: Float[Array, "*batch outcomes"] | None = None  # discounted utility after each outcome
    keys: Float[Array, "*batch"] | float = 0.0  # history keys read to make this prediction
    latent: Any = None  # in a wide layout, what the model needs to predict the frame that follows
    error: Float[Array, "*batch"] | float = 0.0  # how far `values` typically are from their targets


class Wave(NamedTuple):
    """Nodes to evaluate together. They take consecutive slots; slot 0 is the root."""

    first: Int[Array, ""]  # the first slot
    parent: Int[Array, "lanes wave"]
    depth: Int[Array, "lanes wave"]  # in chunks, 1 for a child of the root
    token: Token
    real: Bool[Array, "lanes wave"]  # false for padding, whose prediction is ignored


class Window(NamedTuple):
    """Runs of whole cycles from the replay buffer, chunk by chunk."""

    token: Token
    outcome: Int[Array, "batch time"]  # as it happened; the token shows truncation as "continue"
    # In chunks; negative for padding. It leaps between trajectories, and a
    # forgotten cycle's positions are reused.
    position: Int[Array, "batch time"]
    run_in: Bool[Array, "batch time"]  # true where a token is there only as context
    output_weight: Float[Array, "batch time"]  # how much predicting these outputs matters

    @property
    def follows(self) -> Bool[Array, "batch time"]:
        """Whether each token goes on from the one before it. The first is taken to."""
        step = jnp.diff(self.position, prepend=self.position[:, :1])
        return (self.position >= 0) & (abs(step) < LEAP // 2)


class Cursor(NamedTuple):
    """Where some windows of replay ended."""

    lane: Int[Array, " batch"]
    end: Int[Array, " batch"]  # in cycles


class Experience(Protocol):
    """The replay buffer, as a model sees it."""

    def latest(self, cycles: int, run_in: int = 0) -> Window:
        """The last `cycles` of every lane, after the `run_in` remembered cycles before them."""

    def sample(self, key: PRNGKeyArray, count: int, cycles: int, run_in: int = 0) -> Window:
        """Windows of the same form, drawn for replay."""

    def walk(
        self, key: PRNGKeyArray, last: Cursor, cycles: int, run_in: int = 0
    ) -> tuple[Window, Cursor, Bool[Array, " batch"]]:
        """Windows that mostly begin with the cycle that ended the `last` ones, and which do."""


class Round(NamedTuple):
    """What a model is given for one round of learning."""

    key: PRNGKeyArray
    experience: Experience
    fresh: Int[Array, " lanes"]  # cycles at the end of each lane that no round has seen yet
    most_fresh: int  # a static bound on `fresh`
    cycles: Int[Array, ""]  # that there are to learn from, over all lanes
    updates: Int[Array, ""]  # gradient steps due, for a model that takes them
    most_updates: int | None  # a static bound on them, where loops must have a known length
    progress: Float[Array, ""]  # the share of training that has passed
    utility_scale: Float[Array, ""]  # the size of the largest utility of one cycle
    value_range: tuple[Array, Array]  # that no future's discounted utility can leave
    utility: Callable[[dict[str, Array]], Float[Array, "*batch"]]  # of a cycle, from its codes
    mean_utility: Float[Array, ""]
    surprise: Float[Array, ""]  # the mean log loss on a token's inputs, before learning them
    discount: ArrayLike
    context: Context  # of the lanes, as they stand before this round
    discounts: Callable[[Token], Float[Array, "*batch"]]  # of the chunk after a token
    needs_values: bool  # whether the search will read values
    # The value of a prediction's own position, by the search's backup through one chunk. Given
    # an outcome too, it takes that outcome's outputs in place of the best.
    back_up: Callable[..., Float[Array, "*batch"]]
    # How far each outcome's value is above the one predicted for the outputs of a given outcome.
    luck: Callable[[Prediction, Token, Array], Float[Array, "*batch outcomes"]]
    recorded: bool = False  # whether the experience is a recording, which tests no value


class Predictor(struct.PyTreeNode, abc.ABC):
    """A sequence model of the stream. `Recurrent` builds one from a step function.

    A predictor is a pytree: its leaves are settings that can change without recompiling.
    """

    layout: Layout = struct.field(pytree_node=False)

    has_values: ClassVar[bool] = False  # whether predictions carry `values`
    explores_for: ClassVar[float] = 0.25  # the share of training over which exploration falls
    trust: ClassVar[float] = 1.0  # in a search over the model, against those values themselves
    leaks_back: ClassVar[bool] = False  # whether those come from an association network
    reads_frames: ClassVar[bool] = False  # whether it takes a wide layout
    may_diverge: ClassVar[bool] = True  # whether to keep the last round's weights to fall back on

    # Predicting

    @abc.abstractmethod
    def start(self, params: Params, lanes: int) -> Context:
        """The context of lanes that have read nothing."""

    @abc.abstractmethod
    def advance(self, params: Params, context: Context, token: Token) -> Context:
        """Read one real token in each lane."""

    @abc.abstractmethod
    def predict(self, params: Params, context: Context) -> Prediction: ...

    @abc.abstractmethod
    def plant(self, params: Params, context: Context, slots: int, depth: int) -> Nodes:
        """Storage for trees of `slots` nodes, none more than `depth` chunks from the root."""

    @abc.abstractmethod
    def expand(
        self, params: Params, context: Context, nodes: Nodes, wave: Wave
    ) -> tuple[Nodes, Prediction]:
        """Read a wave of hypothetical tokens, each after its parent, and predict what follows."""

    def restart(self, params: Params, context: Context, where: Bool[Array, " lanes"]) -> Context:
        """The context with some lanes as if they had read nothing."""
        return arrays.where(where, self.start(params, len(where)), context)

    # Frames. Each `token` has the chunk that closes a cycle, and still the frame before it.

    def frame_log_probabilities(
        self, params: Params, latent: Any, token: Token, frame: Float[Array, "*batch numbers"]
    ) -> Float[Array, "*batch components"]:
        """Of the cycle's frame, under each component. `latent` is from before the chunk."""
        raise NotImplementedError

    def imagine(
        self,
        params: Params,
        latent: Any,
        token: Token,
        outcome: Int[Array, "*batch"],
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "*batch numbers"]:
        """A frame from the component in the chunk's `outcome`: a typical one, or a random draw."""
        raise NotImplementedError

    # Learning. By default there is none.

    @property
    def update_cost(self) -> float:
        """Of a gradient step, over the usual. By default, so many times fewer are taken."""
        return 1.0

    def init(self, key: PRNGKeyArray) -> tuple[Params, LearnerState]:
        return None, None

    def learn(
        self, params: Params, learner: LearnerState, round_: Round
    ) -> tuple[Params, LearnerState, ArrayLike]:
        """Learn for one round. The last result is a loss, which must stay finite."""
        return params, learner, 0.0

    def refresh(self, params: Params, context: Context, experience: Experience) -> Context:
        """Bring a context up to date with parameters that have just changed."""
        return context

    def pretrained(self, params: Params) -> Params:
        """Called after each round that learned from a recording, not the agent's own cycles."""
        return params

    def losses(self, learner: LearnerState) -> dict[str, Float[Array, ""]]:
        """The parts of the last round's loss, by name, for the log."""
        return {}

    def overflow(self, params: Params) -> Float[Array, "*batch"] | None:
        """The share of contexts that found no room, if the model's memory can fill."""
        return None

    # Being put together with other parts

    def trained_by(self, learner: Any) -> "Predictor":
        """This model, with `learner` in each of its networks that has none."""
        return self

    def gated(self, layout: Layout, context: int | None = None, spans: Any = ()) -> "Predictor":
        """This model over a layout with control outputs, which choose among `spans` of cycles."""
        raise InputError(f"this control gates attention, and {type(self).__name__} has none")

    @property
    def longest_span(self) -> int:
        """The most cycles that a token can attend to."""
        return 0
