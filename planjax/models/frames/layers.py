"""From a frame to features, and from features to a mixture over the next frame.

Grids go through convolutions, so that a rule seen in one cell holds in all. In here the batch is
the last axis. Channels are too few to fill a CPU's vectors, and no gradient then needs a transpose.
"""

import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from planjax.models.frames import distributions, steadiness
from planjax.models.frames.distributions import Numbers, Outputs
from planjax.models.head import normalise
from planjax.stream import Frame, Part

Grid = Float[Array, "channels rows columns batch"]

_MOST_CELLS = 256  # a larger grid is folded, with blocks of cells as channels
_MOST_CHANNELS = 12  # that a convolution reads; more are first projected down to this many
_READ, _RULES, _MAP = 16, 24, 2  # channels: of the encoder, of the decoder, and from the features
_TILE = 2  # cells of a column that share a patch: more waste products, and fewer copy more


def split(frame: Frame, numbers: Float[Array, "batch numbers"]) -> list[Numbers]:
    each = zip(frame.parts, frame.split(numbers), strict=True)
    return [own.reshape(len(own), -1, part.shape[-1]).T for part, own in each]


def join(parts: Sequence[Numbers]) -> Float[Array, "batch numbers"]:
    return jnp.concatenate([own.T.reshape(own.shape[-1], -1) for own in parts], axis=-1)


def _block(part: Part) -> int:
    return math.ceil(math.sqrt(part.shape[0] * part.shape[1] / _MOST_CELLS))


def _folded(grid: Grid, block: int) -> Grid:
    channels, rows, columns, batch = grid.shape
    grid = jnp.pad(grid, [(0, 0), (0, -rows % block), (0, -columns % block), (0, 0)])
    rows, columns = -(-rows // block), -(-columns // block)
    grid = grid.reshape(channels, rows, block, columns, block, batch)
    return grid.transpose(0, 2, 4, 1, 3, 5).reshape(-1, rows, columns, batch)


def _unfolded(grid: Grid, part: Part) -> Grid:
    (_, rows, columns, batch), block = grid.shape, _block(part)
    grid = grid.reshape(-1, block, block, rows, columns, batch).transpose(0, 3, 1, 4, 2, 5)
    grid = grid.reshape(-1, rows * block, columns * block, batch)
    return grid[:, : part.shape[0], : part.shape[1]]


def _features(frame: Frame, parts: Sequence[Numbers]) -> list[Array]:
    """Of each part: `features batch`, or a folded grid."""
    found = []
    for part, own in zip(frame.parts, parts, strict=True):
        x = distributions.of(part).features(own).reshape(-1, *part.shape[:-1], own.shape[-1])
        found.append(x if x.ndim == 2 else _folded(x, _block(part)))
    return found


class _Dense(nn.Module):
    """Over the first axis."""

    features: int
    use_bias: bool = True
    scale: float = 1.0  # of the first weights' variance

    @nn.compact
    def __call__(self, x: Array) -> Array:
        init: Any = nn.initializers.variance_scaling(self.scale, "fan_in", "uniform", -1, -2)
        y = self.param("kernel", init, (self.features, len(x))) @ x.reshape(len(x), -1)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features, 1))
        return y.reshape(-1, *x.shape[1:])


def _few_channels(grid: Grid, name: str) -> Grid:
    if len(grid) <= _MOST_CHANNELS:
        return grid
    return _Dense(_MOST_CHANNELS, use_bias=False, name=name)(grid)


class _Convolution(nn.Module):
    """As one matrix product, whose columns are the patches about a few neighbouring cells.

    XLA's own is thirty times slower to differentiate inside a loop on a CPU, and becomes a grouped
    convolution once it is batched over seeds.
    """

    channels: int
    size: int

    @nn.compact
    def __call__(self, grid: Grid) -> Grid:
        (inputs, rows, columns, batch), size, half = grid.shape, self.size, self.size // 2
        shape = (size, size, inputs, self.channels)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        shifts = ([(cell, _TILE - 1 - cell), (0, 0), (0, 0), (0, 0)] for cell in range(_TILE))
        band = jnp.stack([jnp.pad(kernel, shift) for shift in shifts], axis=-1)

        tiles, spanned = -(-rows // _TILE), (size + _TILE - 1) // _TILE
        padded = jnp.pad(grid, [(0, 0), (half, half + -rows % _TILE), (half, half), (0, 0)])
        padded = padded.reshape(inputs, -1, _TILE, (columns + 2 * half) * batch)
        padded = padded.transpose(2, 0, 1, 3)
        across = [padded[..., at * batch : (at + columns) * batch] for at in range(size)]
        strips = jnp.stack(across, axis=1).reshape(_TILE * size * inputs, -1, columns * batch)
        patches = jnp.concatenate([strips[:, at : at + tiles] for at in range(spanned)])
        result = band.reshape(len(patches), -1).T @ patches.reshape(len(patches), -1)
        result = result.reshape(self.channels, _TILE, tiles, columns, batch).swapaxes(1, 2)
        return result.reshape(self.channels, -1, columns, batch)[:, :rows]


class Encoder(nn.Module):
    frame: Frame
    width: int

    @nn.compact
    def __call__(self, numbers: Float[Array, "batch numbers"]) -> Float[Array, "batch width"]:
        # A constant input keeps the size of the others from being normalised away.
        total = self.param("bias", nn.initializers.normal(0.5), (self.width, 1))
        for index, x in enumerate(_features(self.frame, split(self.frame, numbers))):
            if x.ndim == 4:
                x = _Convolution(_READ, 3, name=f"patches{index}")(
                    _few_channels(x, f"channels{index}")
                )
                x += self.param(f"threshold{index}", nn.initializers.zeros, (_READ, 1, 1, 1))
                x = nn.relu(normalise(x.reshape(-1, len(numbers)), axis=0))
            else:
                turnover = self.param(f"turnover{index}", nn.initializers.zeros, (len(x),))
                x *= steadiness.gains(turnover)[:, None]
            total += _Dense(self.width, use_bias=False, name=f"read{index}")(x)
        return nn.relu(normalise(total.T))

    def steadiness(self, frames: Float[Array, "batch time numbers"]) -> tuple[Array, Array]:
        """The loss by which consecutive frames teach it what is noise, and the gain on that."""
        loss, faintness = jnp.zeros(()), jnp.ones(())
        each = _features(self.frame, split(self.frame, jax.lax.collapse(frames, 0, 2)))
        for index, x in enumerate(each):
            if x.ndim == 2:
                turnover: Any = self.get_variable("params", f"turnover{index}")
                loss += steadiness.loss(turnover, x.reshape(-1, *frames.shape[:2]))
                faintness = jnp.minimum(faintness, steadiness.faintness(turnover))
        return loss, faintness


class Decoder(nn.Module):
    frame: Frame
    width: int
    components: int

    def _cells(self, grid: Grid, hidden: Array, index: int) -> Grid:
        """Each cell's features: from its neighbours, its place, and what is known of the whole."""
        _, rows, columns, batch = grid.shape
        x = _Convolution(_RULES, 5, name=f"rules{index}")(grid)
        x += _Dense(_RULES, name=f"everywhere{index}")(hidden)[:, None, None]
        x += self.param(f"places{index}", nn.initializers.zeros, (_RULES, rows, columns, 1))
        hint = _Dense(_MAP * rows * columns, name=f"map{index}")(hidden)
        return jnp.concatenate([nn.relu(x), hint.reshape(_MAP, rows, columns, batch)])

    @nn.compact
    def __call__(
        self, given: Float[Array, "batch features"], last: Sequence[Numbers]
    ) -> list[tuple[Outputs, Array]]:
        """For each part: the outputs of each component, and its `keep`."""
        features = _features(self.frame, last)
        vectors = jnp.concatenate([given.T, *(x for x in features if x.ndim == 2)])
        hidden, found = nn.relu(_Dense(self.width, name="given")(vectors)), []
        for index, (x, part) in enumerate(zip(features, self.frame.parts, strict=True)):
            each = (distributions.of(part).parameters, part.shape[-1])
            count = self.components * math.prod(each) * (1 if x.ndim == 2 else _block(part) ** 2)
            # Components that began alike would stay alike, so their weights are small but not zero.
            write = _Dense(count, scale=0.1, name=f"write{index}")
            if x.ndim == 2:
                outputs = write(hidden)
            else:
                cells = self._cells(_few_channels(x, f"channels{index}"), hidden, index)
                outputs = _unfolded(write(cells), part)
            keep = self.param(f"keep{index}", nn.initializers.zeros, (*each, 1, 1))
            found.append((outputs.reshape(self.components, *each, -1, len(given)), keep))
        return found
