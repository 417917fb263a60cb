"""The paper's directed history: an agent learns from a recording before it acts."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from planjax.agent import rounds
from planjax.agent.agent import Agent
from planjax.agent.control import wide_open, with_cost
from planjax.agent.state import AgentState
from planjax.envs.protocol import Spec
from planjax.histories.recording import Recording
from planjax.learning import recorded
from planjax.learning.recorded import RecordedExperience, Transcript
from planjax.learning.replay import Replay


def transcribe(
    spec: Spec, agent: Agent, recording: Recording, state: AgentState
) -> tuple[Transcript, AgentState]:
    """The recording in the agent's stream, and its state with codes for the recorded rewards."""
    transcript, codebook = recorded.transcribe(
        recording,
        spec=spec,
        layout=agent.layout,
        codebook=state.weights.codebook,
        controls=with_cost(wide_open(agent.layout)),
    )
    return transcript, state._replace(weights=state.weights._replace(codebook=codebook))


def read(
    agent: Agent, transcript: Transcript, time: Array, state: AgentState
) -> tuple[AgentState, Float[Array, " lanes"]]:
    """Read cycle `time` of each lane's piece. Returns its log loss on inputs too, in bits."""
    buffer, lanes = transcript.buffer, np.arange(agent.training.lanes)
    length = agent.training.piece(buffer.capacity)
    at = lanes * length + time
    where, reset = (time < length) & (at < buffer.capacity), buffer.reset[0, at]
    opens = where & (time > 0) & (buffer.trajectory[0, at] != buffer.trajectory[0, at - 1])
    frame = None
    if agent.layout.frame is not None and buffer.frames is not None:
        frame = agent.layout.frame.unpack(buffer.frames[0, at])
    state, surprise = agent.read(
        agent.new_trajectory(state, opens),
        buffer.chunks[0, at].astype(jnp.int32),
        frame=frame,
        reset=reset,
        output_weight=buffer.output_weight[0, at],
        where=where,
    )
    counted, lived = where & ~reset, (time + 1) * -(-buffer.capacity // length)
    return agent.tally(state, surprise, counted=counted, lived=lived), surprise.inputs * counted


def pretrain(
    agent: Agent,
    stretch: tuple[int, int],
    updates: ArrayLike,
    transcript: Transcript,
    state: AgentState,
    key: PRNGKeyArray,
) -> AgentState:
    """Go through a range of the rounds over which a recording is read and `updates` are taken."""
    steps, total = agent.training.steps, agent.training.rounds(transcript.buffer.capacity)
    whole = Replay(agent.layout, transcript.buffer, recent=1.0, recent_replay=0.0)

    def due(index: Array) -> Array:
        return jnp.round(index / total * updates).astype(jnp.int32)

    def one_round(index: Array, state: AgentState) -> AgentState:
        def step(step: Array, state: AgentState) -> AgentState:
            return read(agent, transcript, index * steps + step, state)[0]

        state = jax.lax.fori_loop(0, steps, step, state)
        planner = agent.planner_for(state.weights)
        round_ = rounds.due(planner, agent.training, state, jax.random.fold_in(key, index))
        round_ = round_._replace(
            experience=RecordedExperience(round_.experience, whole),  # type: ignore[arg-type]
            cycles=agent.training.inherited + transcript.experience,
            updates=due(index + 1) - due(index),
            progress=index / total,
            recorded=True,
        )
        model = planner.model
        return rounds.take(model, agent.training, agent.explorer, state, round_, model.pretrained)[
            0
        ]

    return jax.lax.fori_loop(*stretch, one_round, state)
