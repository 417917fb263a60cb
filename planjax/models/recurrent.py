"""A predictor from three small functions, for any model with a fixed-size state."""

import abc
from typing import Any

import jax

from planjax import arrays
from planjax.models.protocol import Context, Nodes, Params, Prediction, Predictor, Wave
from planjax.stream import Token

State = Any


class Recurrent(Predictor):
    """Subclasses write `initial`, `step` and `forecast` for one stream; this class batches them.

    Each tree node holds a whole state. A model that learns also overrides `init` and `learn`.
    """

    @abc.abstractmethod
    def initial(self, params: Params) -> State:
        """The state before the first token."""

    @abc.abstractmethod
    def step(self, params: Params, state: State, token: Token) -> State:
        """The state after one more token."""

    @abc.abstractmethod
    def forecast(self, params: Params, state: State) -> Prediction:
        """The prediction of the next chunk."""

    def start(self, params: Params, lanes: int) -> Context:
        return jax.vmap(lambda: self.initial(params), axis_size=lanes)()

    def advance(self, params: Params, context: Context, token: Token) -> Context:
        return jax.vmap(self.step, (None, 0, 0))(params, context, token)

    def predict(self, params: Params, context: Context) -> Prediction:
        return jax.vmap(self.forecast, (None, 0))(params, context)

    def plant(self, params: Params, context: Context, slots: int, depth: int) -> Nodes:
        return arrays.with_room(context, slots)

    def expand(
        self, params: Params, context: Context, nodes: Nodes, wave: Wave
    ) -> tuple[Nodes, Prediction]:
        parents = arrays.take(nodes, wave.parent)
        states = jax.vmap(self.advance, (None, 0, 0))(params, parents, wave.token)
        prediction = jax.vmap(self.predict, (None, 0))(params, states)
        return arrays.write(nodes, wave.first, states), prediction
