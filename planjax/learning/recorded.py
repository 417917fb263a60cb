"""A recording, as experience to learn from."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from planjax.envs.protocol import Spec, Step
from planjax.histories.recording import Recording
from planjax.learning.replay import Replay, ReplayBuffer
from planjax.models.protocol import Cursor, Window
from planjax.stream import FRAME, JUDGEMENT, Layout
from planjax.stream.scales import Codebook


class Transcript(NamedTuple):
    """A recording in one agent's stream."""

    buffer: ReplayBuffer  # of one lane, in which each recorded lane is a trajectory
    experience: Int[Array, ""]  # cycles that are not resets


def transcribe(
    recording: Recording,
    *,
    spec: Spec,
    layout: Layout,
    codebook: Codebook | None,
    controls: dict[str, Any],
) -> tuple[Transcript, Codebook | None]:
    """The recording as chunks, with the codes of `controls`, and a codebook for its rewards."""
    codes = spec.codes(Step(recording.observation, recording.reward))  # type: ignore[arg-type]
    if codebook is not None:
        # A reset has no reward, so it must not claim a code.
        rewards = jnp.where(recording.reset, codebook.rewards[0], recording.reward)
        codebook = codebook.admit_all(rewards, spec.reward_tolerance)
        codes["reward"] = codebook.nearest(rewards)
    lived: Any = {"action": recording.action, "reward": codes["reward"], JUDGEMENT: recording.right}
    codes |= {name: code * ~recording.reset for name, code in (lived | controls).items()}
    time = jnp.arange(len(recording.reset))[None]
    # Where judgements are in the stream, only what was judged right is imitated.
    weight = ~recording.reset & (recording.right | (JUDGEMENT not in layout))
    buffer = ReplayBuffer(
        chunks=layout.encode(codes | {"end": recording.end}).astype(jnp.uint16)[None],
        frames=layout.pack(codes[FRAME][None]),
        reset=jnp.asarray(recording.reset)[None],
        output_weight=jnp.float32(weight)[None],
        trajectory=jnp.asarray(recording.lane).astype(jnp.uint16)[None],
        length=jnp.array([time.size]),
        clock=time,
        remembered=time,
    )
    return Transcript(buffer, jnp.sum(~recording.reset)), codebook


class RecordedExperience(struct.PyTreeNode):
    """Experience that is read in order, but replayed evenly from the whole recording."""

    read: Replay
    whole: Replay

    def latest(self, cycles: int, run_in: int = 0) -> Window:
        return self.read.latest(cycles, run_in)

    def sample(self, key: PRNGKeyArray, count: int, cycles: int, run_in: int = 0) -> Window:
        return self.whole.sample(key, count, cycles, run_in)

    def walk(
        self, key: PRNGKeyArray, last: Cursor, cycles: int, run_in: int = 0
    ) -> tuple[Window, Cursor, Bool[Array, " batch"]]:
        return self.whole.walk(key, last, cycles, run_in)
