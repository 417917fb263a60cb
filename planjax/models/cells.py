"""Recurrent networks: any Flax cell as a model."""

import abc
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from planjax import arrays
from planjax.models.head import normalise
from planjax.models.network import Carry, Network, Params
from planjax.models.protocol import Experience, Prediction, Window
from planjax.models.recurrent import Recurrent
from planjax.settings import Positive, static
from planjax.stream import Token

State = tuple[Carry, Float[Array, "*batch width"]]  # with the features of the last token


class _Trunk(nn.Module):
    cell: nn.RNNCellBase
    width: int

    def setup(self) -> None:
        self.embed = nn.Dense(self.width)
        self.widen, self.narrow = nn.Dense(4 * self.width), nn.Dense(self.width)

    def read(self, carry: Carry, inputs: Array) -> tuple[Carry, Array]:
        return self.cell(carry, inputs)

    def finish(self, inputs: Array, output: Array) -> Array:
        x = self.embed(inputs) + output
        return normalise(x + self.narrow(nn.relu(self.widen(normalise(x)))))

    def __call__(self, carry: Carry, inputs: Array) -> State:
        carry, output = self.read(carry, inputs)
        return carry, self.finish(inputs, output)


class RecurrentNetwork(Network, Recurrent):
    """A subclass supplies the cell, and gets the learner, frames and the search."""

    context: Positive = static(16)  # cycles that gradients flow back through

    memory_layers: ClassVar[tuple[str, ...]] = ("cell",)

    @abc.abstractmethod
    def cell(self, width: int) -> nn.RNNCellBase:
        """A cell whose output has this many features."""

    @property
    def window(self) -> tuple[int, int]:
        return self.context + 1, 0

    @property
    def _trunk(self) -> Any:
        return _Trunk(self.cell(self.features), self.features)

    def _blank(self, *batch: int) -> Carry:
        shape = (*batch, self.features)
        return self.cell(self.features).initialize_carry(jax.random.PRNGKey(0), shape)

    def new_trunk(self, key: PRNGKeyArray, inputs: Array) -> Any:
        return self._trunk.init(key, self._blank(1), inputs[0])

    def initial(self, params: Params) -> State:
        return self._blank(), jnp.zeros(self.features)

    def step(self, params: Params, state: State, token: Token) -> State:
        return self._trunk.apply(params.trunk, state[0], self.inputs(params, token))

    def forecast(self, params: Params, state: State) -> Prediction:
        return self.prediction(params, state[1])

    def blank_carry(self, count: int) -> Carry:
        return self._blank(count)

    def _run(self, params: Params, window: Window, carry: Carry) -> tuple[Carry, State]:
        """The carry into every token, and the state after it."""
        inputs, blank = self.inputs(params, window.token), self._blank(len(window.position))
        follows = window.follows & (window.position > 0)

        def step(carry: Carry, at: tuple[Array, Array]) -> tuple[Carry, Any]:
            before = arrays.where(at[1], carry, blank)
            carry, output = self._trunk.apply(params.trunk, before, at[0], method="read")
            return carry, (before, carry, output)

        by_time = jax.lax.scan(step, carry, (inputs.swapaxes(0, 1), follows.T))[1]
        before, after, outputs = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), by_time)
        return before, (after, self._trunk.apply(params.trunk, inputs, outputs, method="finish"))

    def unroll(
        self, params: Params, window: Window, carry: Carry, reach: Any = 1.0
    ) -> tuple[Prediction, Carry]:
        before, states = self._run(params, window, carry)
        onward = jax.tree.map(lambda leaf: leaf[:, -self.layout.chunks], before)
        return self.forecast(params, states), onward

    def refresh(self, params: Params, context: Any, experience: Experience) -> State:
        window = experience.latest(self.context)
        states = self._run(params, window, self._blank(len(window.position)))[1]
        return jax.tree.map(lambda leaf: leaf[:, -1], states)


class GRU(RecurrentNetwork):
    def cell(self, width: int) -> nn.RNNCellBase:
        return nn.GRUCell(width)
