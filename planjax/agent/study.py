"""The paper's directed history: an agent reads a recorded life before it lives its own."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from planjax.agent.agent import Agent
from planjax.agent.control import wide_open, with_cost
from planjax.agent.history import History, Replay
from planjax.agent.state import AgentState, Beliefs
from planjax.envs.protocol import Spec, Step
from planjax.models.protocol import Window
from planjax.recording import Recording
from planjax.stream import JUDGEMENT

# Added to positions from one recorded lane to the next, so that no context crosses between them.
_GAP, _GAPS = 2**19, 2**10


class Transcript(NamedTuple):
    """A recording in one agent's stream."""

    history: History  # of one lane
    offset: Int[Array, "1 cycles"]  # of each cycle's positions
    experience: Int[Array, ""]  # cycles that are not resets


def transcribe(
    spec: Spec, agent: Agent, recording: Recording, beliefs: Beliefs
) -> tuple[Transcript, Beliefs]:
    """The recording as chunks, and beliefs that have codes for its rewards."""
    codes = spec.codes(Step(recording.observation, recording.reward))  # type: ignore[arg-type]
    if beliefs.codebook is not None:
        # A reset has no reward, so it must not claim a code.
        rewards = jnp.where(recording.reset, beliefs.codebook.rewards[0], recording.reward)
        codebook = beliefs.codebook.admit(rewards, spec.reward_tolerance)
        beliefs, codes["reward"] = beliefs._replace(codebook=codebook), codebook.nearest(rewards)
    lived: Any = {"action": recording.action, "reward": codes["reward"], JUDGEMENT: recording.right}
    lived = with_cost(lived | wide_open(agent.layout))
    codes |= {name: code * ~recording.reset for name, code in lived.items()}
    time = jnp.arange(len(recording.reset))[None]
    # Only what was judged right is a precedent.
    weight = ~recording.reset & (recording.right | (JUDGEMENT not in agent.layout))
    history = History(
        chunks=agent.layout.encode(codes | {"end": recording.end}).astype(jnp.uint16)[None],
        reset=jnp.asarray(recording.reset)[None],
        output_weight=jnp.float32(weight)[None],
        length=jnp.array([time.size]),
        clock=time,
        remembered=time,
    )
    offset = jnp.asarray(recording.lane % _GAPS * _GAP)[None]
    return Transcript(history, offset, jnp.sum(~recording.reset)), beliefs


def read(
    agent: Agent, transcript: Transcript, time: Array, state: AgentState
) -> tuple[AgentState, Float[Array, " lanes"]]:
    """Read cycle `time` of each lane's piece. Returns its log loss on inputs too, in bits."""
    history, lanes = transcript.history, np.arange(agent.training.lanes)
    length = agent.training.piece(history.capacity)
    at = lanes * length + time
    chunks, reset, weight = (
        column[0, at] for column in (history.chunks, history.reset, history.output_weight)
    )
    where = (time < length) & (at < history.capacity)
    lived = (time + 1) * -(-history.capacity // length)
    state, surprise = agent.read(state, chunks.astype(jnp.int32), reset, weight, where, lived)
    return state, surprise.inputs * (where & ~reset)


class _Directed(struct.PyTreeNode):
    """Experience that is read in order, but replayed evenly from the whole recording."""

    read: Replay
    whole: Replay

    def latest(self, cycles: int, run_in: int = 0) -> Window:
        return self.read.latest(cycles, run_in)

    def sample(self, key: PRNGKeyArray, count: int, cycles: int, run_in: int = 0) -> Window:
        return self.whole.sample(key, count, cycles, run_in)


def study(
    agent: Agent,
    stretch: tuple[int, int],
    updates: ArrayLike,
    transcript: Transcript,
    state: AgentState,
    key: PRNGKeyArray,
) -> AgentState:
    """Go through a range of the rounds over which a recording is read and `updates` are taken."""
    steps, total = agent.training.steps, agent.training.rounds(transcript.history.capacity)
    whole = Replay(agent.layout, transcript.history, 1.0, 0.0, transcript.offset)

    def due(index: Array) -> Array:
        return jnp.round(index / total * updates).astype(jnp.int32)

    def round_(index: Array, state: AgentState) -> AgentState:
        state = jax.lax.fori_loop(
            0,
            steps,
            lambda step, state: read(agent, transcript, index * steps + step, state)[0],
            state,
        )
        lesson = agent.lesson(state, jax.random.fold_in(key, index))
        lesson = lesson._replace(
            experience=_Directed(lesson.experience, whole),  # type: ignore[arg-type]
            cycles=agent.training.inherited + transcript.experience,
            updates=due(index + 1) - due(index),
            progress=index / total,
            recorded=True,
        )
        return agent.take(state, lesson)[0]

    return jax.lax.fori_loop(*stretch, round_, state)
