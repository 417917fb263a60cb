"""How well a model predicts a sequence that it learns as it goes, with no environment."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from planjax.agent import study
from planjax.agent.agent import Agent
from planjax.agent.state import AgentState
from planjax.envs.protocol import Spec
from planjax.recording import Recording

_ROUNDS_PER_CALL = 256


def plain(symbols: int) -> Spec:
    """The spec of a sequence with no actions and no rewards."""
    return Spec(actions=1, observations=(symbols,), rewards=(0.0,))


@jax.jit(static_argnums=0)
def begin(
    spec: Spec, agent: Agent, recording: Recording, key: Array
) -> tuple[study.Transcript, AgentState]:
    """A newborn with no environment, and a recording in its stream."""
    state = agent.init(key)
    transcript, beliefs = study.transcribe(spec, agent, recording, state.beliefs)
    return transcript, state._replace(beliefs=beliefs)


@jax.jit(donate_argnums=3)
def _predict(
    agent: Agent,
    transcript: study.Transcript,
    key: Array,
    state: AgentState,
    first: int,
    count: int,
) -> tuple[AgentState, Float[Array, "rounds steps lanes"]]:
    training = agent.training

    def step(state: AgentState, time: Array) -> tuple[AgentState, Array]:
        return study.read(agent, transcript, time, state)

    def round_(index: Array, carry: tuple[AgentState, Array]) -> tuple[AgentState, Array]:
        times = (first + index) * training.steps + jnp.arange(training.steps)
        state, bits = jax.lax.scan(step, carry[0], times)
        assert state.memory is not None
        memory = state.memory._replace(cycles=state.memory.history.length.sum())
        state, _ = agent.learn(state._replace(memory=memory), jax.random.fold_in(key, times[0]))
        return state, carry[1].at[index].set(bits)

    bits = jnp.zeros((_ROUNDS_PER_CALL, training.steps, training.lanes))
    return jax.lax.fori_loop(0, count, round_, (state, bits))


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
    transcript, state = begin(spec, agent, recording, weights_key)
    rounds = agent.training.rounds(cycles)
    for first in range(0, rounds, _ROUNDS_PER_CALL):
        count = min(_ROUNDS_PER_CALL, rounds - first)
        state, bits = _predict(agent, transcript, key, state, first, count)
        yield state, jax.device_get(bits)[:count].reshape(-1, agent.training.lanes)
