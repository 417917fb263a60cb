"""From a library's observations to the numbers of a spec, with nothing lost unannounced."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from planjax.envs.adapters import parts, spaces
from planjax.envs.adapters.bins import MOST_DIMENSIONS, exact_scales, to_scales
from planjax.envs.adapters.spaces import Leaf
from planjax.envs.protocol import MOST_CHUNKED_BITS
from planjax.errors import InputError, nearest
from planjax.stream.frames import MOST_NUMBERS, Frame
from planjax.stream.scales import Scale

Real = Literal["boxes", "all"] | None

_ROUNDING = 0.01  # the share of a number's variation that float32 may lose


def _within(leaf: Leaf, key: str) -> bool:
    return f"{leaf.name}.".startswith(f"{key}.")


def _title(leaf: Leaf) -> str:
    return f"the observation's '{leaf.name}'" if leaf.path else "the observation"


class Reader:
    """Flattens the arrays of an observation that `keys` pick, or else all of them."""

    def __init__(self, space: Any, keys: Sequence[str] | None, *, binned: bool) -> None:
        self._space, leaves = space, spaces.walk(space)
        for key in keys or ():
            if not any(_within(leaf, key) for leaf in leaves):
                names = [leaf.name for leaf in leaves if leaf.path]
                hint = nearest(key, names) if names else "it is not a dict or a tuple"
                raise InputError(f"env.keys names '{key}', which the observation lacks; {hint}")
        # Text and the like, which can be left out for as long as they stay the same.
        self.unread: list[Leaf] = []
        if keys is not None:
            leaves = [leaf for leaf in leaves if any(_within(leaf, key) for key in keys)]
        elif numeric := [leaf for leaf in leaves if spaces.kind(leaf.space)]:
            self.unread = [leaf for leaf in leaves if not spaces.kind(leaf.space)]
            leaves = numeric
        self.leaves = [leaf for leaf in leaves if leaf.count]
        self.count = sum(leaf.count for leaf in self.leaves)
        if self.count > (most := MOST_DIMENSIONS if binned else MOST_NUMBERS):
            raise InputError(
                f"an observation of {self.count:,} numbers is too large; {most:,} is the most"
                + " with env.bins" * binned
            )
        self._constants: dict[str, str] = {}

    def flatten(self, observation: Any, xp: Any = np) -> Any:
        """Its numbers: float64 with NumPy, and float32 with `jax.numpy`."""
        arrays, dtype = [], np.float64 if xp is np else np.float32
        for leaf in self.leaves:
            try:
                array = xp.asarray(leaf.of(observation), dtype)
            except LookupError, TypeError, ValueError:
                raise InputError(
                    f"{_title(leaf)} should be a member of {leaf.space}, "
                    f"but the environment gave {observation!r:.80}"
                ) from None
            if array.shape != leaf.shape and array.squeeze().shape != _squeezed(leaf.shape):
                raise InputError(
                    f"{_title(leaf)} has shape {array.shape}, but its space declares {leaf.shape}"
                )
            arrays.append(array.ravel())
        for leaf in self.unread:
            shown = repr(leaf.of(observation))
            if shown != (first := self._constants.setdefault(leaf.name, shown)):
                raise InputError(
                    f"{_title(leaf)} holds no numbers, and changes from {first:.60} to "
                    f"{shown:.60}; encode it with env.wrappers, or leave it out with "
                    f"env.keys=[{','.join(kept.name for kept in self.leaves)}]"
                )
        return xp.concatenate(arrays or [np.zeros(0, dtype)])

    def unflatten(self, numbers: np.ndarray) -> Any:
        """The observation that is nearest to some numbers. What is not read of it is None."""
        found, start = {}, 0
        for leaf in self.leaves:
            own = numbers[start : (start := start + leaf.count)]
            # Simulators stray outside their declared boxes, so a real number is never clipped.
            real = leaf.is_box and not leaf.is_integer
            found[leaf.path] = (
                own.reshape(leaf.space.shape).astype(leaf.space.dtype)
                if real
                else spaces.as_given(leaf.space, own)
            )
        return spaces.assemble(self._space, found)


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)


class Variation(NamedTuple):
    """Where float64 numbers lie and how much they vary, which says what rounding may cost."""

    centre: Float[np.ndarray, " numbers"]
    spread: Float[np.ndarray, " numbers"]

    @classmethod
    def of(cls, seen: Float[np.ndarray, "count numbers"]) -> "Variation":
        centre, spread = seen.mean(0), np.ptp(seen, axis=0)
        # The last digits of a float64 are the noise of its own arithmetic.
        return cls(centre, np.where(spread > 1e-13 * abs(centre), spread, 1))

    def lost(
        self, numbers: Float[np.ndarray, "count numbers"]
    ) -> Bool[np.ndarray, "count numbers"]:
        error, offset = abs(numbers.astype(np.float32) - numbers), abs(numbers - self.centre)
        return np.minimum(error, offset) > _ROUNDING * np.maximum(self.spread, offset)


class Coding(NamedTuple):
    """How flattened observations reach the agent."""

    entries: dict[str, Any]  # of the spec
    order: Int[np.ndarray, " numbers"] | slice = slice(None)  # that puts channels last
    variation: Variation | None = None  # if rounding to float32 must be watched


def _chunked(scales: Sequence[Scale]) -> Coding:
    sizes = tuple(scale.size for scale in scales)
    return Coding({"observations": sizes, "observation_scales": tuple(scales)})


def to_coding(
    leaves: Sequence[Leaf], seen: Float[np.ndarray, "count numbers"], bins: int | None, real: Real
) -> Coding:
    """Bins if they are asked for, exact fields if those are few, and otherwise a frame."""
    if bins is not None:
        return _chunked(to_scales(leaves, bins, seen))
    starts = np.cumsum([0] + [leaf.count for leaf in leaves])
    frame = []
    for leaf, start in zip(leaves, starts, strict=False):
        as_real = real == "all" or (real == "boxes" and leaf.is_box)
        frame.append(parts.to_part(leaf, seen[:, start : start + leaf.count], real=as_real))
    if starts[-1] <= MOST_DIMENSIONS and all(map(parts.is_small, leaves, frame, strict=True)):
        scales = [scale for leaf in leaves for scale in exact_scales(leaf)]
        if sum((scale.size - 1).bit_length() for scale in scales) <= MOST_CHUNKED_BITS:
            return _chunked(scales)
    order = Frame(tuple(frame)).order
    watched = real is None and any(part.kind == "real" for part in frame)
    return Coding(
        {"observations": (), "frame": tuple(frame)},
        order,
        Variation.of(seen[:, order]) if watched else None,
    )
