"""How well a model predicts a sequence that it learns as it goes, with no environment."""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from planjax.agent.agent import Agent
from planjax.agent.state import AgentState
from planjax.envs.protocol import Spec
from planjax.histories.recording import Recording
from planjax.learning.recorded import Transcript
from planjax.numerics import program
from planjax.training import pretraining

_ROUNDS_PER_CALL = 256


def plain(symbols: int) -> Spec:
    """The spec of a sequence with no actions and no rewards."""
    return Spec(actions=1, observations=(symbols,), rewards=(0.0,))


@functools.partial(program, static_argnums=0)
def init(
    spec: Spec, agent: Agent, recording: Recording, key: Array
) -> tuple[Transcript, AgentState]:
    """An untrained agent with no environment, and a recording in its stream."""
    return pretraining.transcribe(spec, agent, recording, agent.init(key))


@functools.partial(program, donate_argnums=3)
def _predict(
    agent: Agent,
    transcript: Transcript,
    key: Array,
    state: AgentState,
    first: int,
    count: int,
) -> tuple[AgentState, Float[Array, "rounds steps lanes"]]:
    training = agent.training

    def step(state: AgentState, time: Array) -> tuple[AgentState, Array]:
        return pretraining.read(agent, transcript, time, state)

    def one_round(index: Array, carry: tuple[AgentState, Array]) -> tuple[AgentState, Array]:
        times = (first + index) * training.steps + jnp.arange(training.steps)
        state, bits = jax.lax.scan(step, carry[0], times)
        assert state.learning is not None
        learning = state.learning._replace(cycles=state.learning.buffer.length.sum())
        state, _ = agent.learn(state._replace(learning=learning), jax.random.fold_in(key, times[0]))
        return state, carry[1].at[index].set(bits)

    bits = jnp.zeros((_ROUNDS_PER_CALL, training.steps, training.lanes))
    return jax.lax.fori_loop(0, count, one_round, (state, bits))


def predict_online(
    spec: Spec, agent: Agent, recording: Recording, seed: int = 0
) -> Iterator[tuple[AgentState, Float[Array, "cycles lanes"]]]:
    """Yield, a stretch at a time, the bits of log loss on each cycle's inputs before it is learned.

    A yielded state is valid only until the next is asked for.
    """
    cycles = len(recording.reset)
    lanes = -(-cycles // agent.training.piece(cycles))  # that have anything to read
    agent = agent.replace(training=agent.training.replace(cycles=cycles, lanes=lanes))
    weights_key, key = jax.random.split(jax.random.PRNGKey(seed))
    transcript, state = init(spec, agent, recording, weights_key)
    rounds = agent.training.rounds(cycles)
    for first in range(0, rounds, _ROUNDS_PER_CALL):
        count = min(_ROUNDS_PER_CALL, rounds - first)
        state, bits = _predict(agent, transcript, key, state, first, count)
        yield state, jax.device_get(bits)[:count].reshape(-1, agent.training.lanes)
