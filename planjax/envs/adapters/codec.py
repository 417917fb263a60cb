"""Between an environment's own observations and actions, one at a time, and a spec's codes."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int, Num

from planjax.envs.adapters import spaces
from planjax.envs.adapters.adapter import Adapter
from planjax.envs.conformance import refuse_misfits
from planjax.envs.protocol import Spec
from planjax.envs.vector import World
from planjax.errors import InputError
from planjax.stream import scales


def _numbers(member: Any, count: int, what: str) -> Float[np.ndarray, " count"]:
    try:
        numbers = spaces.flatten(member) if count else np.zeros(0)
    except TypeError, ValueError:
        raise InputError(f"{what} must hold numbers, but it is {member!r:.80}") from None
    if len(numbers) != count:
        raise InputError(f"{what} must hold {count} numbers, but it is {member!r:.80}")
    return numbers


class Codec:
    """For an environment whose action is an integer, and whose observation is a vector.

    What the agent has `seen` is as in a `Step`: codes, or the numbers of a frame, with no mask.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.width = len(spec.observations) + sum(part.count for part in spec.frame)
        self._actions, self._observations = spec.scales("action"), spec.scales("observation")

    def _flat(self, observation: Any) -> Float[np.ndarray, " numbers"]:
        numbers = _numbers(observation, self.width, "an observation")
        refuse_misfits(self.spec, numbers[None])
        return numbers

    def _whole(self, numbers: np.ndarray) -> Any:
        if self.spec.frame or (numbers != numbers.round()).any():
            return numbers
        return numbers.astype(np.int32)

    def _act(self, numbers: np.ndarray) -> Any:
        return numbers if self.spec.action_scales else int(numbers[0])

    def seen(self, observation: Any) -> Num[np.ndarray, " numbers"]:
        numbers = self._flat(observation)
        if self.spec.frame:
            return numbers.astype(np.float32)
        return scales.encode(self._observations, numbers)

    def observation(self, seen: Num[np.ndarray, " numbers"]) -> Any:
        return self._whole(seen if self.spec.frame else scales.decode(self._observations, seen))

    def code(self, action: Any) -> Int[np.ndarray, ""]:
        """An action's code. One from a continuous space takes the nearest."""
        numbers = _numbers(action, len(self._actions), "an action")
        if not all(map(scales.Scale.contains, self._actions, numbers[:, None], strict=True)):
            raise InputError(f"the action {action!r:.80} is not one of the environment's")
        return np.int32(scales.join(self._actions, scales.encode(self._actions, numbers)))

    def action(self, code: int) -> Any:
        return self._act(scales.to_numbers(self._actions, np.array(code)))


class _Spaces(Codec):
    """For an environment of another library, whose spaces say what these look like."""

    def __init__(self, adapter: Adapter) -> None:
        super().__init__(adapter.spec)
        self._adapter = adapter

    def _flat(self, observation: Any) -> Float[np.ndarray, " numbers"]:
        return self._adapter.flatten(observation)

    def _whole(self, numbers: np.ndarray) -> Any:
        return self._adapter.unflatten(numbers)

    def _act(self, numbers: np.ndarray) -> Any:
        return spaces.as_given(self._adapter.action_space, numbers)


def codec(env: World) -> Codec:
    return _Spaces(env) if isinstance(env, Adapter) else Codec(env.spec)
