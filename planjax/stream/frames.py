"""Frames: observations too wide for chunks, which a model reads whole and predicts in parallel."""

import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from planjax.errors import InputError

MOST_NUMBERS = 2**15  # in an observation
LARGEST_WHOLE = 2**24  # beyond it, float32 cannot tell neighbouring integers apart
LEGAL = "legal"  # the name of the part that says which actions may be taken next


@dataclasses.dataclass(frozen=True)
class Part:
    """One array of an observation: a vector `(n,)`, or a grid `(rows, columns, channels)`.

    A `symbol` is one of `size` values from `first`, and a model reads it as a category. A `whole`
    number may have such bounds too, and a `real` one is any finite float32. Both are read as
    numbers.
    """

    shape: tuple[int, ...]
    kind: Literal["symbol", "whole", "real"] = "real"
    size: int | None = None
    first: int = 0
    # Where numbers usually lie: one value, or one for each entry of the last axis. They only
    # condition the network's inputs, and nothing outside them is clipped.
    centre: tuple[float, ...] = (0.0,)
    spread: tuple[float, ...] = (1.0,)
    name: str = ""
    channels_first: bool = False  # whether the environment's own arrays, and its logs, have them so

    def __post_init__(self) -> None:
        if len(self.shape) not in (1, 3) or min(self.shape) < 1:
            raise InputError(f"a part's shape is (n,) or (rows, columns, channels): {self.shape}")
        if self.kind not in ("symbol", "whole", "real"):
            raise InputError(f"a part's kind is symbol, whole or real, not '{self.kind}'")
        if self.kind != "whole" and (self.size is None) != (self.kind == "real"):
            raise InputError("symbols need a size, and real numbers have none")
        if self.size is not None and not 0 < self.size <= LARGEST_WHOLE - abs(self.first):
            raise InputError(f"a part cannot hold {self.size:,} values from {self.first:,}")
        if {len(self.centre), len(self.spread)} - {1, self.shape[-1]} or min(self.spread) <= 0:
            raise InputError(f"a part needs 1 or {self.shape[-1]} centres and positive spreads")

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def width(self) -> int:
        """The bits in which each number is stored."""
        return 32 if self.size is None else max(self.size - 1, 1).bit_length()

    @property
    def places(self) -> Int[np.ndarray, " count"]:
        """Where each of its numbers is in the environment's own array, flattened."""
        index = np.arange(self.count)
        return index.reshape(self.shape[-1], -1).T.ravel() if self.channels_first else index

    def holds(self, numbers: Any) -> Any:
        """Which NumPy or JAX numbers this part can hold exactly."""
        if self.kind == "real":
            return abs(numbers) < np.inf
        low, high = -LARGEST_WHOLE, LARGEST_WHOLE
        if self.size is not None:
            low, high = self.first - 1, self.first + self.size
        return (low < numbers) & (numbers < high) & (numbers == numbers.round())

    def bits(self, numbers: Float[Array, "*batch"]) -> Bool[Array, "*batch width"]:
        """Of a part with a `size`, highest first."""
        codes = (numbers - self.first).astype(jnp.int32)
        return codes[..., None] & (1 << np.arange(self.width))[::-1] > 0

    def from_bits(self, bits: Bool[Array, "*batch width"]) -> Float[Array, "*batch"]:
        return (bits * 2.0 ** np.arange(self.width)[::-1]).sum(-1) + self.first


@dataclasses.dataclass(frozen=True)
class Frame:
    """The parts of a wide observation. Its numbers travel as one flat float32 vector."""

    parts: tuple[Part, ...]

    def __post_init__(self) -> None:
        if (count := sum(part.count for part in self.parts if part.name != LEGAL)) > MOST_NUMBERS:
            raise InputError(
                f"an observation of {count:,} numbers is too large; {MOST_NUMBERS:,} is the most"
            )

    @cached_property
    def count(self) -> int:
        return sum(part.count for part in self.parts)

    @property
    def has_reals(self) -> bool:
        return any(part.kind == "real" for part in self.parts)

    @property
    def masked(self) -> bool:
        """Whether its last numbers say which actions are legal."""
        return self.parts[-1].name == LEGAL

    @cached_property
    def order(self) -> Int[np.ndarray, " numbers"] | slice:
        """The index that makes a frame of the environment's own numbers."""
        if not any(part.channels_first for part in self.parts):
            return slice(None)
        starts = np.cumsum([0] + [part.count for part in self.parts[:-1]])
        return np.concatenate([at + p.places for at, p in zip(starts, self.parts, strict=True)])

    def as_given(self, numbers: np.ndarray) -> np.ndarray:
        """Flat frames in the environment's own order."""
        return numbers if isinstance(self.order, slice) else numbers[..., self.order.argsort()]

    def split(self, numbers: Any) -> list[Any]:
        """Each part of some flat frames, in its own shape."""
        ends = np.cumsum([part.count for part in self.parts])
        return [
            numbers[..., end - part.count : end].reshape(*numbers.shape[:-1], *part.shape)
            for part, end in zip(self.parts, ends, strict=True)
        ]

    def join(self, parts: Sequence[Array]) -> Float[Array, "*batch numbers"]:
        flat = (
            numbers.reshape(*numbers.shape[: -len(part.shape)], part.count)
            for part, numbers in zip(self.parts, parts, strict=True)
        )
        return jnp.concatenate(list(flat), axis=-1, dtype=jnp.float32)

    def holds(self, numbers: Float[Array, "*batch numbers"]) -> Bool[Array, "*batch"]:
        each = zip(self.parts, self.split(numbers), strict=True)
        return self.join([part.holds(own) for part, own in each]).all(-1)

    # Storage

    @cached_property
    def _bytes(self) -> list[int]:
        return [-(-part.count * part.width // 8) for part in self.parts]

    @property
    def bytes(self) -> int:
        return sum(self._bytes)

    def pack(self, numbers: Float[Array, "*batch numbers"]) -> UInt8[Array, "*batch bytes"]:
        batch, packed = numbers.shape[:-1], []
        for part, own in zip(self.parts, self.split(jnp.float32(numbers)), strict=True):
            if part.size is None:
                packed.append(jax.lax.bitcast_convert_type(own, jnp.uint8).reshape(*batch, -1))
            else:
                packed.append(jnp.packbits(part.bits(own).reshape(*batch, -1), axis=-1))
        return jnp.concatenate(packed, axis=-1)

    def unpack(self, packed: UInt8[Array, "*batch bytes"]) -> Float[Array, "*batch numbers"]:
        batch, parts = packed.shape[:-1], []
        stored = jnp.split(packed, np.cumsum(self._bytes)[:-1], axis=-1)
        for part, own in zip(self.parts, stored, strict=True):
            if part.size is None:
                words = own.reshape(*batch, *part.shape, 4)
                parts.append(jax.lax.bitcast_convert_type(words, jnp.float32))
            else:
                bits = jnp.unpackbits(own, axis=-1, count=part.count * part.width)
                parts.append(part.from_bits(bits.reshape(*batch, *part.shape, part.width)))
        return self.join(parts)

    def __str__(self) -> str:
        def words(part: Part) -> str:
            kind = "bits" if part.size == 2 else f"{part.kind} numbers"
            kind = f"symbols of {part.size}" if part.kind == "symbol" and part.size != 2 else kind
            return f"{part.name} {' x '.join(map(str, part.shape))} {kind}".strip()

        return ", ".join(map(words, self.parts))
