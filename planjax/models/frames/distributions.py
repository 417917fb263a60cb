"""How each part of a frame is read, and the distribution of its next value.

Given a component of the mixture, a part's numbers are independent. Each distribution here is over
whole codes, so its probabilities sum to one and its log loss is a true code length.
"""

import abc
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from planjax.stream import Part

Numbers = Float[Array, "channels cells batch"]  # a vector has one cell
Outputs = Float[Array, "*components parameters channels cells batch"]  # of the decoder

_ONE_HOT_UP_TO = 2048  # features of a vector
_STAY = 2.0  # the first logit for a bit's staying as it was
_RESOLUTION = 2.0**-12  # the step of a real number's code, in spreads
_CHANGE = 0.25  # the change that an output of 1 stands for, in spreads


@dataclasses.dataclass(frozen=True)
class Distribution(abc.ABC):
    """`keep` is learned for each channel, and says how much of the last value carries over."""

    part: Part

    @property
    @abc.abstractmethod
    def parameters(self) -> int:
        """Outputs of the decoder for each number."""

    @abc.abstractmethod
    def features(self, numbers: Numbers) -> Float[Array, "features channels cells batch"]:
        """What a network reads."""

    @abc.abstractmethod
    def log_probability(self, outputs: Outputs, keep: Array, last: Numbers, now: Numbers) -> Array:
        """Of the whole part, for each component and each member of the batch."""

    @abc.abstractmethod
    def typical(self, outputs: Outputs, keep: Array, last: Numbers, noise: Outputs) -> Numbers:
        """The numbers that standard logistic `noise` gives. With none, they are the likeliest."""


def _signs(bits: Array) -> Array:
    # On a CPU, only a dear last step such as a division keeps the compiler from unpacking and
    # transposing the frame again in every loop that reads it, which then cannot be vectorised.
    return 1 / jnp.where(bits, 1.0, -1.0)


@jax.custom_jvp
def _log_sigmoid(x: Array) -> Array:
    """Several times quicker than JAX's own, for an absolute error of 1e-7."""
    return jnp.minimum(x, 0) - jnp.log(1 + jnp.exp(-jnp.abs(x)))


@_log_sigmoid.defjvp
def _log_sigmoid_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return _log_sigmoid(*primals), tangents[0] * jax.nn.sigmoid(-primals[0])


def _summed(each: Float[Array, "components *numbers batch"]) -> Float[Array, "components batch"]:
    return each.reshape(len(each), -1, each.shape[-1]).sum(1)


class Bits(Distribution):
    """A logit for each bit of a symbol. A one that would make the code invalid is ruled out."""

    @property
    def parameters(self) -> int:
        return self.part.width

    @property
    def _worths(self) -> np.ndarray:
        return (1 << np.arange(self.part.width)[::-1]).reshape(-1, 1, 1, 1)

    def _codes(self, numbers: Numbers) -> Array:
        return (numbers - self.part.first).astype(jnp.int32)

    def _bits(self, numbers: Numbers) -> Array:
        return self._codes(numbers) & self._worths > 0

    def features(self, numbers: Numbers) -> Array:
        part, bits = self.part, jnp.float32(self._bits(numbers))
        assert part.size is not None
        if len(part.shape) == 3 or part.size == 2 or part.count * part.size > _ONE_HOT_UP_TO:
            return bits
        return jnp.concatenate([bits, 2 * jax.nn.one_hot(self._codes(numbers), part.size, axis=0)])

    def _logits(self, outputs: Outputs, keep: Array, last: Numbers) -> Array:
        return outputs + _signs(self._bits(last)) * _STAY * (1 + keep)

    def log_probability(self, outputs: Outputs, keep: Array, last: Numbers, now: Numbers) -> Array:
        signed = self._logits(outputs, keep, last) * _signs(self._bits(now))
        if (size := self.part.size) and size != 1 << self.part.width:
            free = (self._codes(now) & -2 * self._worths) + self._worths < size
            signed = jnp.where(free, signed, jnp.inf)
        return _summed(_log_sigmoid(signed))

    def typical(self, outputs: Outputs, keep: Array, last: Numbers, noise: Outputs) -> Numbers:
        code = 0
        ones = self._logits(outputs, keep, last) + noise > 0
        for one, worth in zip(ones, self._worths.ravel(), strict=True):
            code += worth * (one & (code + worth < self.part.size))
        return jnp.float32(code + self.part.first)


class Logistic(Distribution):
    """A logistic distribution about the last value. Its CDF gives each code its probability."""

    parameters = 2  # the change, and the logarithm of its scale

    @property
    def _centre(self) -> np.ndarray:
        return np.array(self.part.centre, np.float32)[:, None, None]

    @property
    def _spread(self) -> np.ndarray:
        return np.array(self.part.spread, np.float32)[:, None, None]

    @property
    def _step(self) -> np.ndarray | float:
        return 1.0 if self.part.kind == "whole" else _RESOLUTION * self._spread

    def features(self, numbers: Numbers) -> Array:
        # Linear where numbers usually lie, and logarithmic far outside, so that none is clipped.
        return 3 * jnp.arcsinh((numbers - self._centre) / (3 * self._spread))[None]

    def _change(self, outputs: Outputs, keep: Array, last: Numbers) -> Array:
        return _CHANGE * self._spread * outputs[..., 0, :, :, :] + keep[0] * (last - self._centre)

    def _scale(self, outputs: Outputs) -> Array:
        log_scale = outputs[..., 1, :, :, :].clip(-20, 20)
        return _CHANGE * self._spread * jnp.exp(log_scale) + self._step / 16

    def log_probability(self, outputs: Outputs, keep: Array, last: Numbers, now: Numbers) -> Array:
        part, step, scale = self.part, self._step, self._scale(outputs)
        miss = jnp.round((now - last) / step) * step - self._change(outputs, keep, last)
        below, above = (jax.nn.log_sigmoid((step / 2 + side * miss) / scale) for side in (1, -1))
        each = below + above + jnp.log(-jnp.expm1(-step / scale))
        if part.size is not None:  # the outermost codes take the tails
            least, most = now == part.first, now == part.first + part.size - 1
            each = jnp.where(least, below * ~most, jnp.where(most, above, each))
        # The gradient grows as the scale shrinks, and would come to drown every other loss. So it
        # is weighted, by something that ignores what happened and leaves the best fit as it was.
        weight = jnp.minimum(jax.lax.stop_gradient(scale) / (_CHANGE * self._spread), 1) ** 0.5
        each = weight * each + jax.lax.stop_gradient((1 - weight) * each)
        return _summed(each)

    def typical(self, outputs: Outputs, keep: Array, last: Numbers, noise: Outputs) -> Numbers:
        spread = self._scale(outputs) * noise[0]
        now, part = last + self._change(outputs, keep, last) + spread, self.part
        if part.kind == "real":
            return now
        return (
            now.round()
            if part.size is None
            else now.round().clip(part.first, part.first + part.size - 1)
        )


def of(part: Part) -> Distribution:
    return Bits(part) if part.kind == "symbol" else Logistic(part)
