"""The stream: how a cycle's fields become bits, and its bits chunks.

A field's code is sent highest bit first. `planjax.bittree` says how a chunk numbers its outcomes.
"""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from planjax import settings
from planjax.errors import InputError
from planjax.stream import bittree
from planjax.stream.fields import COMPONENT, FORGET, End, Field, Token
from planjax.stream.frames import Frame

ChunkBits = Annotated[int, Ge(1), Le(12)]


class _Bit(NamedTuple):
    field: int
    worth: int  # what a one adds to the field's code
    chunk: int
    level: int


def _pack(fields: tuple[Field, ...], width: int) -> list[_Bit]:
    """Fill chunks in order, splitting only the fields that no chunk could hold."""
    bits, chunk, level = [], 0, 0
    for index, field in enumerate(fields):
        if field.width <= width < level + field.width:
            chunk, level = chunk + 1, 0
        for shift in reversed(range(field.width)):
            if level == width:
                chunk, level = chunk + 1, 0
            bits.append(_Bit(index, 1 << shift, chunk, level))
            level += 1
    return bits


@dataclasses.dataclass(frozen=True)
class Layout:
    """The fields of a cycle in order, outputs first, cut into chunks of at most `chunk_bits`."""

    fields: tuple[Field, ...]
    chunk_bits: ChunkBits = 8
    frame: Frame | None = None  # a wide observation, which follows the cycle's last chunk

    def __post_init__(self) -> None:
        for field in self.fields:
            settings.check(f"{field.name}.", field)
        settings.check("", self)
        if len(self._index) < len(self.fields):
            raise InputError("a layout's fields need distinct names")
        outputs = [field.output for field in self.fields]
        if outputs != sorted(outputs, reverse=True):
            raise InputError("a layout's outputs must come before its inputs")
        if not any(field.width for field in self.fields):
            raise InputError("a layout needs a field with at least two codes")
        if self.masked and any(self.output_bits[1:]):
            raise InputError(f"with a mask, the outputs must fit {self.chunk_bits} bits")

    def __str__(self) -> str:
        chunks = f"{self.chunks} chunk{'s' * (self.chunks > 1)}"
        bits = f"a cycle is {chunks} of {' + '.join(map(str, self.chunk_widths))} bits"
        return bits if self.frame is None else f"{bits}, and a frame: {self.frame}"

    # Shape

    @cached_property
    def _index(self) -> dict[str, int]:
        return {field.name: index for index, field in enumerate(self.fields)}

    @cached_property
    def _bits(self) -> list[_Bit]:
        # Work per node grows with 2**width, so take the narrowest chunks that are no more numerous.
        bits = _pack(self.fields, self.chunk_bits)
        widest = min(max(field.width for field in self.fields), self.chunk_bits)
        narrower = (_pack(self.fields, width) for width in range(widest, self.chunk_bits + 1))
        return next(packed for packed in narrower if packed[-1].chunk <= bits[-1].chunk)

    @cached_property
    def chunks(self) -> int:
        """Chunks in a cycle."""
        return self._bits[-1].chunk + 1

    @cached_property
    def width(self) -> int:
        """Bits in the widest chunk. Narrower ones are padded with zeros."""
        return max(bit.level for bit in self._bits) + 1

    @property
    def outcomes(self) -> int:
        return 1 << self.width

    @cached_property
    def output_bits(self) -> tuple[int, ...]:
        """How many bits at the start of each chunk are outputs."""
        places = [bit.chunk for bit in self._bits if self.fields[bit.field].output]
        return tuple(places.count(chunk) for chunk in range(self.chunks))

    @cached_property
    def chunk_widths(self) -> tuple[int, ...]:
        return tuple(np.bincount([bit.chunk for bit in self._bits]).tolist())

    def __contains__(self, name: str) -> bool:
        return name in self._index

    def size(self, name: str) -> int:
        return self.fields[self._index[name]].size

    def last_chunk(self, name: str) -> int:
        """The chunk after which a field's code is known."""
        return max((bit.chunk for bit in self._bits if bit.field <= self._index[name]), default=0)

    def levels(self, name: str) -> list[int]:
        """The places of a field's bits in their chunks."""
        return [bit.level for bit in self._bits if bit.field == self._index[name]]

    # Codes

    @cached_property
    def _columns(self) -> _Bit:
        return _Bit(*np.array(self._bits, dtype=np.int32).T)

    def encode(self, codes: Mapping[str, ArrayLike]) -> Int[Array, "*batch chunks"]:
        """The chunks of a cycle. A field that is left out has code 0."""
        field, worth, chunk, level = self._columns
        stacked = jnp.stack(jnp.broadcast_arrays(*(codes.get(name, 0) for name in self._index)), -1)
        ones = (stacked.astype(jnp.int32)[..., field] & worth) > 0
        return (ones[..., None, :] * ((chunk == np.c_[: self.chunks]) << level)).sum(-1)

    def _codes(self, chunks: Int[Array, "*batch chunks"]) -> Int[Array, "*batch fields"]:
        field, worth, chunk, level = self._columns
        ones = (chunks[..., chunk] >> level) & 1
        return (ones[..., None, :] * ((field == np.c_[: len(self.fields)]) * worth)).sum(-1)

    def decode(self, chunks: Int[Array, "*batch chunks"]) -> dict[str, Int[Array, "*batch"]]:
        """The code of every field of a cycle."""
        codes = self._codes(chunks)
        return {name: codes[..., index] for name, index in self._index.items()}

    # Tokens

    @cached_property
    def _readable(self) -> Int[np.ndarray, " chunks"]:
        # Truncation reads as "continue": a time limit is no part of the task, so what follows a
        # truncated cycle must be predicted and valued as if the episode went on. A component
        # is never observed, and the frame says all that it would.
        mask = np.full(self.chunks, self.outcomes - 1, dtype=np.int32)
        for bit in self._bits:
            name = self.fields[bit.field].name
            if name == COMPONENT or (name == "end" and bit.worth == End.TRUNCATED):
                mask[bit.chunk] -= 1 << bit.level
        return mask

    def blank(self, *batch: int) -> Token:
        """The token that stands before a stream's first chunk."""
        return Token(
            chunks=jnp.zeros((*batch, self.chunks), jnp.int32),
            phase=jnp.full(batch, self.chunks - 1, jnp.int32),
            reset=jnp.zeros(batch, bool),
            frame=None if self.frame is None else jnp.zeros((*batch, self.frame.count)),
        )

    def next_phase(self, token: Token) -> Int[Array, "*batch"]:
        return (token.phase + 1) % self.chunks

    def push(self, token: Token, outcome: Int[Array, "*batch"], reset: ArrayLike = False) -> Token:
        """The token after one more chunk. It has the frame before it until it is `shown` one."""
        phase = self.next_phase(token)
        here = phase[..., None] == np.arange(self.chunks)
        chunks = jnp.where(here, outcome[..., None] & self._readable, token.chunks)
        return Token(chunks, phase, jnp.broadcast_to(reset, phase.shape), token.frame)

    def tokens(
        self,
        cycles: Int[Array, "*batch time chunks"],
        before: Int[Array, "*batch time chunks"],
        reset: Bool[Array, "*batch time"],
        frames: tuple[Array, Array] | None = None,
    ) -> Token:
        """One token for each chunk of every cycle, given the cycle before each, and frames."""
        written = np.tri(self.chunks, dtype=bool)
        chunks = jnp.where(written, cycles[..., None, :], before[..., None, :]) & self._readable
        reset = jnp.repeat(reset, self.chunks, axis=-1)
        phase = jnp.broadcast_to(jnp.arange(reset.shape[-1]) % self.chunks, reset.shape)
        token = Token(chunks.reshape(*reset.shape, self.chunks), phase, reset)
        if frames is None:
            return token
        now, last = (jnp.repeat(frame, self.chunks, axis=-2) for frame in frames)
        return self.shown(token.replace(frame=last), now)

    # Frames

    @property
    def components(self) -> int:
        return self.size(COMPONENT) if self.frame else 1

    @property
    def masked(self) -> bool:
        return self.frame is not None and self.frame.masked

    @property
    def symbolic(self) -> bool:
        """Whether it has a frame with no real numbers."""
        return self.frame is not None and not self.frame.has_reals

    def pack(self, frame: Any) -> Any:
        """Frames as replay stores them, or None if the layout has none."""
        return self.frame and self.frame.pack(frame)

    def closes(self, token: Token) -> Bool[Array, "*batch"]:
        """Whether a token is its cycle's last."""
        return (
            jnp.full(token.phase.shape, True)
            if self.chunks == 1
            else token.phase == self.chunks - 1
        )

    def shown(self, token: Token, frame: Float[Array, "*batch numbers"] | None) -> Token:
        """A token with its cycle's frame, if it closes the cycle."""
        if token.frame is None or frame is None:
            return token
        return token.replace(frame=jnp.where(self.closes(token)[..., None], frame, token.frame))

    @cached_property
    def _by_component(self) -> Int[np.ndarray, " components"]:
        """What each component adds to the outcome of a cycle's last chunk."""
        codes = self._adds[self._index[COMPONENT], -1]
        return np.array([np.argmax(codes == code) for code in range(self.components)])

    def component(self, outcome: Int[Array, "*batch"]) -> Int[Array, "*batch"]:
        """That of an outcome of a cycle's last chunk."""
        return jnp.asarray(self._adds[self._index[COMPONENT], -1])[outcome]

    def variants(self, token: Token, outcome: Array) -> Int[Array, "*batch components"]:
        """An outcome of the next chunk as it was seen, once with each component."""
        if self.frame is None:
            return outcome[..., None]
        last = np.c_[: self.chunks] == self.chunks - 1
        return outcome[..., None] + self.by_phase(last * self._by_component, token)

    def legal(self, token: Token) -> Bool[Array, "*batch actions"]:
        """The actions that may follow a token. A mask that allows none is ignored."""
        assert token.frame is not None
        legal = token.frame[..., -self.size("action") :] > 0
        return legal | ~legal.any(-1, keepdims=True)

    # What a token says

    def forgets(self, token: Token) -> Bool[Array, "*batch"]:
        """Whether this token orders the cycle before its own to be forgotten."""
        if FORGET not in self:
            return jnp.zeros_like(token.reset)
        return (token.phase == 0) & (self.decode(token.chunks)[FORGET] == 1)

    def terminated(self, token: Token) -> Bool[Array, "*batch"]:
        """Whether the token's cycle has already said that the episode is over."""
        if "end" not in self:
            return jnp.zeros_like(token.reset)
        said = self.decode(token.chunks)["end"] == End.TERMINATED
        return said & (token.phase >= self.last_chunk("end"))

    # The chunk that follows a token. Results broadcast against its outcomes or prefixes.

    def by_phase(self, table: ArrayLike, token: Token) -> Array:
        """The row of a table, which has one for each place in the cycle, for the next chunk."""
        table = jnp.asarray(table)
        return table[0] if self.chunks == 1 else table[self.next_phase(token)]

    @cached_property
    def _adds(self) -> Int[np.ndarray, "fields chunks outcomes"]:
        """What each outcome of each chunk adds to each field's code."""
        adds = np.zeros((len(self.fields), self.chunks, self.outcomes), np.int32)
        for bit in self._bits:
            adds[bit.field, bit.chunk] += (np.arange(self.outcomes) >> bit.level & 1) * bit.worth
        return adds

    @cached_property
    def _worths(self) -> Int[np.ndarray, "fields chunks prefixes"]:
        """What a one after each prefix of each chunk adds to each field's code."""
        worths = np.zeros_like(self._adds)
        for bit in self._bits:
            worths[bit.field, bit.chunk, 1 << bit.level : 2 << bit.level] = bit.worth
        return worths

    def _of_field(self, index: int, token: Token, rule: Callable[..., Any], *tables: Any) -> Array:
        """`rule(code, *rows)`: a field's code so far after each outcome, and rows of `tables`."""
        tables = (self._adds[index], *tables)
        if np.count_nonzero(self._adds[index].any(-1)) <= 1:
            return self.by_phase(rule(*tables), token)
        earlier = np.arange(self.chunks) < self.next_phase(token)[..., None]
        carried = self._codes(token.chunks * earlier)[..., index, None]
        adds, *rows = (self.by_phase(table, token) for table in tables)
        return rule(carried + adds, *rows)

    def lookup(self, name: str, table: ArrayLike, token: Token) -> Array:
        """`table[code]` for each outcome if the next chunk completes the field, else zeros."""
        completes = np.c_[: self.chunks] == self.last_chunk(name)

        def rule(code: Array, completes: Array) -> Array:
            return jnp.asarray(table).at[code].get(mode="clip") * completes

        return self._of_field(self._index[name], token, rule, completes)

    def uniform(self, token: Token) -> Float[Array, "*batch prefixes"]:
        """P(one) after each prefix if valid codes are equally likely; 0 where a one is invalid."""
        sizes = [field.size for field in self.fields]
        worths = self._worths

        def share(code: Any, worth: Any, size: int) -> Any:
            ones = (size - code).clip(0, worth)
            return ones / (ones + worth).clip(1, None)

        # Only a split field whose size is no power of two depends on the chunks before.
        split = (self._adds.any(-1).sum(-1) > 1) & [size & (size - 1) > 0 for size in sizes]
        fixed = np.zeros((self.chunks, self.outcomes), np.float32)
        for index in np.flatnonzero(~split):
            fixed += share(self._adds[index], worths[index], sizes[index])
        result = self.by_phase(fixed, token)
        for index in np.flatnonzero(split):
            size = np.full((self.chunks, 1), sizes[index], np.int32)
            result += self._of_field(int(index), token, share, worths[index], size)
        return self._obeying(result, token) if self.masked else result

    def _obeying(self, uniform: Array, token: Token) -> Float[Array, "*batch prefixes"]:
        """`uniform` with illegal actions ruled out, so that it is 1 where a zero is illegal."""
        outputs, legal = 1 << self.output_bits[0], self.legal(token)
        valid = bittree.outcome_probabilities(uniform, self.output_bits[0])
        action = self._adds[self._index["action"], 0, :outputs].clip(0, legal.shape[-1] - 1)
        zero, one = bittree.by_bit(valid * legal[..., action])
        uniform = jnp.broadcast_to(uniform, (*zero.shape[:-1], self.outcomes))
        applies = (zero + one > 0) & self.closes(token)[..., None]
        return uniform.at[..., :outputs].set(
            jnp.where(applies, one / (zero + one), uniform[..., :outputs])
        )

    def is_output(self, token: Token) -> Bool[Array, "*batch prefixes"]:
        """Whether the bit after each prefix is the agent's to choose."""
        return self.by_phase(np.arange(self.outcomes) < 1 << np.c_[list(self.output_bits)], token)

    def is_in(self, name: str, token: Token) -> Bool[Array, "*batch prefixes"]:
        """Whether the bit after each prefix belongs to a field."""
        return self.by_phase(self._worths[self._index[name]] > 0, token)

    def p_one(
        self, logits: Float[Array, "*batch prefixes"], token: Token
    ) -> Float[Array, "*batch prefixes"]:
        """A model's probability of a one after each prefix, with invalid codes ruled out."""
        uniform = self.uniform(token)
        return jnp.where((uniform > 0) & (uniform < 1), jax.nn.sigmoid(logits), uniform)
