"""The replay buffer: the cycles that an agent has seen, lane by lane, and windows of them."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, UInt8, UInt16

from planjax import arrays
from planjax.models.protocol import LEAP, Cursor, Window
from planjax.stream import End, Layout

_LEAPS = 2**10  # before positions come round again
_WALKS_ON = 0.75  # the chance that a window goes on from the last


class ReplayBuffer(struct.PyTreeNode):
    """A ring for each lane: once it is full, the oldest cycles are overwritten."""

    chunks: UInt16[Array, "lanes capacity chunks"]
    frames: UInt8[Array, "lanes capacity bytes"] | None  # packed, in a wide layout
    reset: Bool[Array, "lanes capacity"]
    output_weight: Float[Array, "lanes capacity"]  # 0 where the agent did not choose its outputs
    trajectory: UInt16[Array, "lanes capacity"]  # changes where unrelated cycles begin
    length: Int[Array, " lanes"]  # cycles ever written
    # The clock counts remembered cycles: it stands still when a cycle forgets the one before.
    clock: Int[Array, "lanes capacity"]  # its reading at each cycle
    remembered: Int[Array, "lanes capacity"]  # the last cycle at each of its readings

    @classmethod
    def empty(cls, layout: Layout, lanes: int, capacity: int) -> "ReplayBuffer":
        frames: Any = layout.frame and jnp.zeros((lanes, capacity, layout.frame.bytes), jnp.uint8)
        return cls(
            chunks=jnp.zeros((lanes, capacity, layout.chunks), jnp.uint16),
            frames=frames,
            reset=jnp.zeros((lanes, capacity), bool),
            output_weight=jnp.zeros((lanes, capacity)),
            trajectory=jnp.zeros((lanes, capacity), jnp.uint16),
            length=jnp.zeros(lanes, jnp.int32),
            clock=jnp.full((lanes, capacity), -1, jnp.int32),
            remembered=jnp.zeros((lanes, capacity), jnp.int32),
        )

    @property
    def capacity(self) -> int:
        return self.reset.shape[1]

    def append(
        self,
        chunks: Int[Array, "lanes chunks"],
        *,
        frames: UInt8[Array, "lanes bytes"] | None = None,
        reset: ArrayLike,
        forgets: ArrayLike,
        output_weight: Float[Array, " lanes"],
        trajectory: Int[Array, " lanes"],
        where: Bool[Array, " lanes"],
    ) -> "ReplayBuffer":
        """Add a cycle to some lanes."""
        lane = jnp.arange(len(where))
        clock = self.clock[lane, (self.length - 1) % self.capacity] + 1 - forgets
        at, at_clock = (
            (lane, jnp.where(where, t % self.capacity, self.capacity)) for t in (self.length, clock)
        )
        return ReplayBuffer(
            chunks=self.chunks.at[at].set(chunks.astype(jnp.uint16), mode="drop"),
            frames=None if self.frames is None else self.frames.at[at].set(frames, mode="drop"),
            reset=self.reset.at[at].set(reset, mode="drop"),
            output_weight=self.output_weight.at[at].set(output_weight, mode="drop"),
            trajectory=self.trajectory.at[at].set(trajectory.astype(jnp.uint16), mode="drop"),
            length=self.length + where,
            clock=self.clock.at[at].set(clock, mode="drop"),
            remembered=self.remembered.at[at_clock].set(self.length, mode="drop"),
        )

    def truncated(self, layout: Layout) -> "ReplayBuffer":
        """With each lane's episode cut short after its last cycle, if it was under way."""
        at = jnp.arange(len(self.length)), (self.length - 1) % self.capacity
        going = layout.decode(self.chunks[at].astype(jnp.int32)).get("end", 0) == End.CONTINUE
        end = layout.encode({"end": (going & ~self.reset[at]) * int(End.TRUNCATED)})
        return self.replace(chunks=self.chunks.at[at].add(end.astype(jnp.uint16)))


class Replay(struct.PyTreeNode):
    """A buffer as a model's `Experience`.

    Self-prediction must follow current behaviour, so replay leans toward the newest cycles, and the
    weight on predicting outputs fades with age.
    """

    layout: Layout = struct.field(pytree_node=False)
    buffer: ReplayBuffer
    recent: float  # the share of the buffer that counts as recent
    recent_replay: float  # the share of windows that end there

    def _windows(self, lane: Array, end: Int[Array, " batch"], cycles: int, run_in: int) -> Window:
        buffer, per_cycle, lane = self.buffer, self.layout.chunks, lane[:, None]
        length = buffer.length[lane]
        oldest = jnp.maximum(length - buffer.capacity, 0)

        def at(column: Array, time: Array) -> Array:
            return column[lane, time % buffer.capacity]

        def chunks(time: Array) -> Int[Array, "batch time chunks"]:
            return jnp.where((time >= oldest)[..., None], at(buffer.chunks, time), 0).astype(
                jnp.int32
            )

        time = end[:, None] + jnp.arange(-cycles, 0)
        if run_in:
            clock = at(buffer.clock, jnp.maximum(time[:, :1], oldest)) + jnp.arange(-run_in, 0)
            earlier = at(buffer.remembered, clock)
            lost = (clock < 0) | (earlier >= time[:, :1])
            time = jnp.concatenate([jnp.where(lost, -1, earlier), time], axis=1)

        age = (length - 1 - time) / jnp.minimum(length, buffer.capacity)
        fading = jnp.where(self.recent < 1, jnp.exp(-age / self.recent), 1.0)
        position = at(buffer.clock, time)[..., None] * per_cycle + jnp.arange(per_cycle)
        trajectory = at(buffer.trajectory, time).astype(jnp.int32)
        position += (trajectory % _LEAPS * LEAP)[..., None]
        before = chunks(time - 1) * (at(buffer.trajectory, time - 1) == trajectory)[..., None]
        frames: Any = None
        if self.layout.frame is not None and buffer.frames is not None:
            frames = tuple(self.layout.frame.unpack(at(buffer.frames, t)) for t in (time, time - 1))
        weight = jnp.repeat(at(buffer.output_weight, time), per_cycle, axis=1)
        return Window(
            token=self.layout.tokens(chunks(time), before, at(buffer.reset, time), frames),
            outcome=chunks(time).reshape(len(lane), -1),
            position=jnp.where((time >= oldest)[..., None], position, -1).reshape(len(lane), -1),
            run_in=jnp.tile(
                jnp.arange(time.shape[1] * per_cycle) < run_in * per_cycle, (len(lane), 1)
            ),
            output_weight=weight * jnp.repeat(fading, per_cycle, axis=1),
        )

    def latest(self, cycles: int, run_in: int = 0) -> Window:
        length = self.buffer.length
        return self._windows(jnp.arange(len(length)), length, cycles, run_in)

    def _drawn(self, dice: Float[Array, "3 batch"], cycles: int) -> Cursor:
        which, lean, back = dice
        lane = (which * len(self.buffer.length)).astype(jnp.int32)
        length = self.buffer.length[lane]
        stored = jnp.minimum(length, self.buffer.capacity)
        within = stored * jnp.where(lean < self.recent_replay, self.recent, 1.0)
        # Draws that overshoot end at the newest cycle, which few windows would hold otherwise.
        overshoot = cycles // 2
        age = jnp.maximum(back * (within + overshoot) - overshoot, 0).astype(jnp.int32)
        return Cursor(lane, length - age)

    def sample(self, key: PRNGKeyArray, count: int, cycles: int, run_in: int = 0) -> Window:
        drawn = self._drawn(jax.random.uniform(key, (3, count)), cycles)
        return self._windows(*drawn, cycles, run_in)

    def walk(
        self, key: PRNGKeyArray, last: Cursor, cycles: int, run_in: int = 0
    ) -> tuple[Window, Cursor, Bool[Array, " batch"]]:
        dice = jax.random.uniform(key, (4, len(last.lane)))
        length, onward = self.buffer.length[last.lane], last._replace(end=last.end + cycles - 1)
        held = (last.end > jnp.maximum(length - self.buffer.capacity, 0)) & (onward.end <= length)
        goes_on = held & (dice[0] < _WALKS_ON)
        cursor = arrays.where(goes_on, onward, self._drawn(dice[1:], cycles))
        return self._windows(*cursor, cycles, run_in), cursor, goes_on
