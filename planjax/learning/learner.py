"""The one learner, which trains any network by gradient descent on windows from replay."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PRNGKeyArray

from planjax import arrays
from planjax.learning import losses, optimiser, targets
from planjax.learning.losses import Losses
from planjax.learning.targets import ValueStats
from planjax.models.network import Carry, Network, Params, Variables
from planjax.models.protocol import Cursor, Round, Window
from planjax.settings import BelowOne, NonNegative, Positive, Probability, static
from planjax.stream import SCRATCH, SPAN, Layout

_LOSSES = ("inputs", "outputs", "frame", "values")
_SCARCE, _DOUBTFUL, _AMPLE = 500, 1500, 5000  # cycles
_NOISY = 0.85  # nats on a token's inputs; with far fewer, there is little luck to memorise
_QUERY_DOUBT = 120.0  # attention by content can single out any one history
_DROPOUT_PER_NAT = 6.0  # of overfitting; at 1, `context_dropout` applies in full
_NARROWED_WEIGHT = 4.0
_FEWEST_WINDOWS = 4  # in a batch


class Overfitting(NamedTuple):
    """How much to fear that replay is being memorised."""

    scarcity: Float[Array, ""]  # a little noisy experience is easily memorised
    doubt: Float[Array, ""]  # that the past matters. It fades as slowly as a Bayesian's prior
    # Every new cycle is held out until it is learned. This is how many more nats it costs than a
    # replayed one. Noise that is not being memorised adds nothing, so faint evidence stays in view.
    gap: Float[Array, ""]

    @classmethod
    def of(cls, layout: Layout, round_: Round, fit: Float[Array, ""]) -> "Overfitting":
        scarcity = jnp.minimum((_SCARCE / round_.cycles) ** 2, 1.5)
        if layout.frame is None:  # `fit` knows nothing of a frame's noise
            scarcity *= jnp.clip((fit / _NOISY) ** 4, 0.15, 1)
        doubt = jnp.minimum(_DOUBTFUL / round_.cycles, 1) / 2
        return cls(scarcity=scarcity, doubt=doubt, gap=jnp.maximum(round_.surprise - fit, 0))


class Walk(NamedTuple):
    """Where each window of the last batch ended, and what the network had made of all before it.

    Windows that go on from there teach it to use a memory that is longer than they are.
    """

    cursor: Cursor
    carry: Carry


class State(NamedTuple):
    variables: Any  # within a round, they are one vector
    optimiser: optax.OptState
    updates: Int[Array, ""]
    stats: ValueStats
    fit: Float[Array, ""]  # nats on a replayed token's inputs, lately
    losses: Losses  # means over the last round
    walk: Walk


class Learner(struct.PyTreeNode):
    """On the command line, these are keys of `model`."""

    # None derives these five from the layout.
    batch_tokens: Positive | None = static(None)
    learning_rate: NonNegative | None = None
    value_weight: NonNegative | None = None
    trace: Probability | None = None  # lambda, per cycle
    on_policy: Probability | None = None  # of a target, the share that follows the agent's choice

    weight_decay: NonNegative = 0.1
    averaging: BelowOne = 0.97  # per update, of the weights that act
    reward_weight: NonNegative = 8.0  # on the reward's bits in the end; other inputs have 1
    query_decay: NonNegative = 1.0  # more weight decay, for attention by content
    # While experience is scarce: more weight decay, and more again for the layers that carry
    # anything from earlier tokens.
    early_decay: NonNegative | None = None  # None derives it from the layout
    memory_decay: NonNegative = 20.0
    gap_decay: NonNegative = 1.0  # more weight decay for each nat of overfitting
    context_dropout: Probability = 0.8  # the most tokens that see only part of their context

    def init(self, network: Network, key: PRNGKeyArray) -> tuple[Params, State]:
        variables, zero = network.new_variables(key), jnp.zeros(())
        nowhere = jnp.zeros(self._windows(network), jnp.int32)
        state = State(
            variables=variables,
            optimiser=optimiser.adamw().init(ravel_pytree(variables)[0]),
            updates=jnp.zeros((), jnp.int32),
            stats=ValueStats(zero, zero, zero),
            fit=zero,
            losses=dict.fromkeys(_LOSSES, zero),
            walk=Walk(Cursor(nowhere, nowhere), network.blank_carry(len(nowhere))),
        )
        # The head starts as constants, which the compiler would take seconds to multiply out.
        return network.fold(jax.lax.optimization_barrier(variables), offset=zero, unit=1.0), state

    def _setting(self, name: str, layout: Layout, *, recorded: bool = False) -> Any:
        if (given := getattr(self, name)) is not None:
            return given
        wide, real = layout.frame is not None, layout.frame is not None and layout.frame.has_reals
        return {
            "batch_tokens": 128 if wide else 200,
            "learning_rate": 1.5e-3 if real else 3e-3 if wide else 1e-2,
            "early_decay": 3.0 if wide else 10.0,
            "value_weight": 1.0 if real else 2.0,
            "trace": 0.95 if SCRATCH in layout else 0.65,
            "on_policy": 0.5 if wide or recorded else None,
        }[name]

    def update_cost(self, network: Network) -> float:
        """A batch's size over the usual. Long windows make it larger, so that it holds a few."""
        wanted = _FEWEST_WINDOWS * network.window[0] / self._setting("batch_tokens", network.layout)
        return 1.0 if self.batch_tokens else max(wanted, 1.0)

    def _windows(self, network: Network) -> int:
        """In a batch."""
        tokens = self._setting("batch_tokens", network.layout) * self.update_cost(network)
        return max(1, round(tokens / (network.window[0] * network.layout.chunks)))

    def _reach(self, window: Window, fear: Overfitting, key: PRNGKeyArray) -> Array:
        """The share of its context that each token sees: all, or more often little than much."""
        coin, kept = jax.random.uniform(key, (2, *window.position.shape))
        share = self.context_dropout * jnp.minimum(fear.scarcity + _DROPOUT_PER_NAT * fear.gap, 1)
        return jnp.where(coin < share, kept**2, 1.0)

    def losses(
        self, network: Network, variables: Variables, state: State, round_: Round, key: PRNGKeyArray
    ) -> State:
        """The state with each weighted loss on one batch, and with its statistics moved by it."""
        layout, stats, (last, carry) = network.layout, state.stats, state.walk
        window, cursor, goes_on = round_.experience.walk(key, last, *network.window)
        carry = arrays.where(goes_on, carry, network.blank_carry(len(goes_on)))
        unit = stats.unit(layout, round_.utility_scale, state.updates)
        params = network.fold(variables, offset=stats.mean, unit=unit)
        fear = Overfitting.of(layout, round_, state.fit)
        reach = self._reach(window, fear, jax.random.fold_in(key, 1))
        prediction, onward = network.unroll(params, window, carry, reach)

        # A rare reward is faint evidence and needs weight, but a few noisy ones are soon memorised.
        reward_weight = 1 + (self.reward_weight - 1) * round_.cycles / (round_.cycles + _AMPLE)
        found, fit = losses.chunk_losses(layout, prediction, window, reward_weight)
        if SPAN in layout:
            narrowed = losses.narrowed_loss(
                network,
                params,
                prediction,
                window,
                carry=carry,
                reach=reach,
                reward_weight=reward_weight,
                key=jax.random.fold_in(key, 2),
            )
            # It comes late, since it would distract the wide span from finding what it must teach.
            found["inputs"] += _NARROWED_WEIGHT * jnp.maximum(2 * round_.progress - 1, 0) * narrowed
        found["frame"], posterior = jnp.zeros(()), jnp.ones((*window.position.shape, 1))
        if layout.frame is not None:
            found["frame"], posterior = losses.frame_loss(network, params, prediction, window)
        error = jnp.zeros(())
        if round_.needs_values:
            values, target, counted = targets.values_and_targets(
                layout,
                round_,
                prediction,
                window,
                posterior=posterior,
                trace=self._setting("trace", layout),
                on_policy=self._setting("on_policy", layout, recorded=round_.recorded),
                # A model takes any note for a true one, so only real outcomes show up a false one.
                luck=SCRATCH in layout,
            )
            error, stats = losses.value_loss(
                values, posterior, counted, target=target, stats=stats, unit=unit
            )
        return state._replace(
            stats=stats,
            fit=state.fit + (fit - state.fit) * jnp.maximum(0.05, 1 / (1 + state.updates)),
            losses=found | {"values": self._setting("value_weight", layout) * error},
            walk=Walk(cursor, onward),
        )

    def _weight_decay(self, network: Network, state: State, round_: Round) -> Array:
        fear = Overfitting.of(network.layout, round_, state.fit)
        early = self._setting("early_decay", network.layout)

        def decay(path: Any, variable: Array) -> Array:
            remembers = any(part.key.startswith(network.memory_layers) for part in path)
            rate = fear.scarcity * (early + remembers * self.memory_decay)
            if path[-1].key not in network.undecayed:
                rate += remembers * self.memory_decay * fear.doubt
                rate += self.weight_decay + self.gap_decay * fear.gap
            by_content = jnp.asarray(network.queries(path[-2].key, variable))
            rate += by_content * self.query_decay * (1 + _QUERY_DOUBT * fear.doubt)
            return jnp.broadcast_to(rate, variable.shape)

        return ravel_pytree(jax.tree.map_with_path(decay, state.variables))[0]

    def learn(
        self, network: Network, params: Params, state: State, round_: Round
    ) -> tuple[Params, State, Float[Array, ""]]:
        """Take the round's updates, and average them into `params`. Returns the mean loss too."""
        flat, unravel = ravel_pytree(state.variables)
        weight_decay = self._weight_decay(network, state, round_)
        rate = self._setting("learning_rate", network.layout)

        def total(variables: Variables, state: State, key: PRNGKeyArray) -> tuple[Array, Any]:
            state = self.losses(network, variables, state, round_, key)
            return jnp.asarray(sum(state.losses.values())), state

        def update(index: Array, state: State) -> State:
            gradient, after = jax.grad(total, has_aux=True)(
                unravel(state.variables), state, jax.random.fold_in(round_.key, index)
            )
            share = optimiser.schedule(
                progress=round_.progress, updates=state.updates, cycles=round_.cycles
            )
            adamw = optimiser.adamw(rate=rate * share, weight_decay=weight_decay)
            step, moments = adamw.update(
                ravel_pytree(gradient)[0], state.optimiser, state.variables
            )
            return after._replace(
                variables=state.variables + step,
                optimiser=moments,
                updates=state.updates + 1,
                losses=optax.incremental_update(after.losses, state.losses, 1 / (index + 1)),
            )

        state = state._replace(variables=flat)
        state = arrays.repeat(round_.updates, update, state, most=round_.most_updates)
        # The last update's loss was taken before it, so it cannot show that the update went wrong.
        loss = jnp.where(jnp.isfinite(state.variables).all(), sum(state.losses.values()), jnp.nan)
        state = state._replace(variables=unravel(state.variables))
        stats = state.stats
        unit = stats.unit(network.layout, round_.utility_scale, state.updates)
        latest = network.fold(state.variables, offset=stats.mean, unit=unit, error=stats.error)
        params = optimiser.average(
            params, latest, decay=self.averaging, updates=state.updates, latest=round_.updates
        )
        return params, state, loss
