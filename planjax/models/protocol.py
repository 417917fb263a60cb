"""What the search and the agent ask of a model, and what they hand it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from planjax.stream import Layout, Token

# Pytrees that only the predictor looks into.
Params = Any  # everything that predicting needs
Learner = Any  # whatever else learning needs, such as an optimiser's state
Context = Any  # what has been read of each lane; every leaf starts with the lane axis
Nodes = Any  # what has been read of the hypothetical chunks in each lane's tree


class Prediction(struct.PyTreeNode):
    """A model's view of the next chunk, indexed as `planjax.bittree` describes."""

    logits: Float[Array, "*batch prefixes"]  # of a one after each prefix
    values: Float[Array, "*batch outcomes"] | None = None  # discounted utility after each outcome
    keys: Float[Array, "*batch"] | float = 0.0  # history keys read to make this prediction
    precedent: Float[Array, "*batch prefixes"] | None = None  # the logits of a frozen model


class Wave(NamedTuple):
    """Nodes to evaluate together. They take consecutive slots; slot 0 is the root."""

    first: Int[Array, ""]  # the first slot
    parent: Int[Array, "lanes wave"]
    depth: Int[Array, "lanes wave"]  # in chunks, 1 for a child of the root
    token: Token
    real: Bool[Array, "lanes wave"]  # false for padding, whose prediction is ignored


class Window(NamedTuple):
    """Runs of whole cycles from the history, chunk by chunk."""

    token: Token
    outcome: Int[Array, "batch time"]  # as it happened; the token shows truncation as "continue"
    # Chunks since the lane opened; negative for padding. A forgotten cycle's positions are reused.
    position: Int[Array, "batch time"]
    run_in: Bool[Array, "batch time"]  # true where a token is there only as context
    output_weight: Float[Array, "batch time"]  # how much predicting these outputs matters


class Experience(Protocol):
    """The history, as a model sees it."""

    def latest(self, cycles: int, run_in: int = 0) -> Window:
        """The last `cycles` of every lane, after the `run_in` remembered cycles before them."""

    def sample(self, key: PRNGKeyArray, count: int, cycles: int, run_in: int = 0) -> Window:
        """Windows of the same form, drawn for replay."""


class Lesson(NamedTuple):
    """One round of learning."""

    key: PRNGKeyArray
    experience: Experience
    fresh: Int[Array, " lanes"]  # cycles at the end of each lane that no round has seen yet
    most_fresh: int  # a static bound on `fresh`
    cycles: Int[Array, ""]  # that there are to learn from, over all lanes
    updates: Int[Array, ""]  # gradient steps due, for a model that takes them
    progress: Float[Array, ""]  # the share of the agent's life that has passed
    utility_scale: Float[Array, ""]  # the size of the largest utility of one cycle
    utility: Callable[[dict[str, Array]], Float[Array, "*batch"]]  # of a cycle, from its codes
    mean_utility: Float[Array, ""]
    surprise: Float[Array, ""]  # the mean log loss on a token's inputs, before learning them
    discount: ArrayLike
    context: Context  # of the lanes, as they stand before this round
    recorded: bool  # whether the experience is from a recorded history, not the agent's own
    # The value of a prediction's own position, one chunk ahead. None if values are not wanted.
    back_up: Callable[[Prediction, Token], Float[Array, "*batch"]] | None


class Predictor(Protocol):
    """A sequence model of the stream. `Recurrent` builds one from a step function.

    A predictor is a pytree: its leaves are settings that can change without recompiling. One
    whose memory can fill also has `overflow(params)`: the share of contexts that found no room.
    """

    @property
    def layout(self) -> Layout: ...

    @property
    def has_values(self) -> bool:
        """Whether predictions carry `values`."""

    def init(self, key: PRNGKeyArray) -> tuple[Params, Learner]: ...

    def start(self, params: Params, lanes: int) -> Context:
        """The context of lanes that have read nothing."""

    def advance(self, params: Params, context: Context, token: Token) -> Context:
        """Read one real token in each lane."""

    def predict(self, params: Params, context: Context) -> Prediction: ...

    def plant(self, params: Params, context: Context, slots: int, depth: int) -> Nodes:
        """Storage for trees of `slots` nodes, none more than `depth` chunks from the root."""

    def expand(
        self, params: Params, context: Context, nodes: Nodes, wave: Wave
    ) -> tuple[Nodes, Prediction]:
        """Read a wave of hypothetical tokens, each after its parent, and predict what follows."""

    def learn(
        self, params: Params, learner: Learner, lesson: Lesson
    ) -> tuple[Params, Learner, ArrayLike]:
        """Learn for one round. The last result is a loss, which must stay finite.

        A model that cannot diverge returns a plain 0.0, so that no copy is kept to fall back on.
        """

    def refresh(self, params: Params, context: Context, experience: Experience) -> Context:
        """Bring a context up to date with parameters that have just changed."""


def overflow(model: Predictor, params: Params) -> Any:
    """The model's `overflow`, or None if its memory cannot fill."""
    return getattr(model, "overflow", lambda _: None)(params)
