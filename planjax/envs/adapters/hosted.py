"""Environments that run in Python, called from inside the compiled agent."""

import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Num, PRNGKeyArray, UInt32

from planjax.envs.adapters.keeper import Keeper
from planjax.envs.conformance import refuse_misfits, refuse_unless_finite
from planjax.envs.protocol import Spec, Step
from planjax.envs.vector import Opening, VectorEnv
from planjax.errors import InputError
from planjax.stream import scales

_LARGEST_SEED = 2**31 - 1  # that a C int holds
_REMEMBERED_ACTIONS = 4096
_NUMBERS = (int, float, np.bool_)  # which need no unwrapping


class Copy(Protocol):
    """One lane's world. Actions and observations are vectors of numbers, in the spec's scales.

    If the spec is `masked`, each observation is followed by the mask. A `close` method is called
    at the end, if there is one.
    """

    def reset(self, seed: int | None) -> np.ndarray: ...

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool]: ...


class Handle(NamedTuple):
    """Stands for copies on the host. Each call takes the last one's, which keeps them in order."""

    name: UInt32[Array, "2"]  # the key that opened them
    first: Float[Array, "lanes numbers"]  # the next episode's observation, where one has just ended


def _scalar(value: Any, name: str) -> float:
    try:
        return float(np.asarray(value).item())
    except TypeError, ValueError:
        raise InputError(
            f"the environment gave {value!r:.60} for {name}, which must be one number"
        ) from None


def as_scalars(reward: Any, terminated: Any, truncated: Any) -> tuple[float, bool, bool]:
    """From Python's numbers or NumPy's, or any array that holds only one."""
    if (
        isinstance(reward, _NUMBERS)
        and isinstance(terminated, _NUMBERS)
        and isinstance(truncated, _NUMBERS)
    ):
        return float(reward), bool(terminated), bool(truncated)
    return (
        _scalar(reward, "the reward"),
        bool(_scalar(terminated, "terminated")),
        bool(_scalar(truncated, "truncated")),
    )


class Hosted(VectorEnv):
    """Lanes made by `make`. A key opens the same copies again, so their number stays bounded.

    One thread makes, calls and closes them all. They are closed by `close`, or at the latest when
    the process exits.
    """

    on_host = True
    # That define the simulator, for telling when its code has changed.
    modules: tuple[str, ...] = ()

    def __init__(self, spec: Spec, make: Callable[[], Copy]) -> None:
        self.spec, self._make = spec, make
        self._keeper: Keeper | None = None
        self._numbers = len(spec.observations) + sum(part.count for part in spec.frame)
        self._width = self._numbers + spec.actions * spec.masked
        actions = spec.scales("action")
        self._action = functools.lru_cache(_REMEMBERED_ACTIONS)(
            lambda code: scales.to_numbers(actions, np.array(code))
        )

    def close(self) -> None:
        """Close every copy. Lanes that are opened later get new ones."""
        if self._keeper is not None:
            self._keeper = None
            self._finalise()

    # On the host. A lane's row holds its reward, its two flags, and two observations: the step's
    # and the one that the next action answers.

    def _check(self, numbers: Float[np.ndarray, "count numbers"]) -> None:
        refuse_misfits(self.spec, numbers)

    def _stacked(self, observations: list[Any]) -> Float[np.ndarray, "lanes numbers"]:
        try:
            return np.array(observations, float).reshape(len(observations), self._width)
        except ValueError:
            sizes = " or ".join(sorted({str(np.size(seen)) for seen in observations}))
            raise InputError(
                f"an observation has {sizes} numbers, but the spec calls for {self._width}"
            ) from None

    def _open(self, copies: list[Copy], seeds: np.ndarray, rows: np.ndarray) -> None:
        seen = [
            np.array(copy.reset(seed)) for copy, seed in zip(copies, seeds.tolist(), strict=True)
        ]
        rows[:, 3:] = np.tile(self._stacked(seen), 2)

    def _step(self, copies: list[Copy], codes: np.ndarray, rows: np.ndarray) -> None:
        last, first, scalars = [], [], []
        for copy, code in zip(copies, codes.tolist(), strict=True):
            seen, reward, terminated, truncated = copy.step(self._action(code).copy())
            scalars.append(step := as_scalars(reward, terminated, truncated))
            last.append(np.array(seen))  # a copy, since a simulator may use its array again
            first.append(np.array(copy.reset(None)) if step[1] or step[2] else last[-1])
        np.concatenate([scalars, self._stacked(last), self._stacked(first)], axis=1, out=rows)
        refuse_unless_finite(rows[:, 0], "a reward")

    def _serve(self, work: Callable[..., None], kept: Any, asked: Any, rows: np.ndarray) -> None:
        copies = []
        for which in map(tuple, asked[:, :3].tolist()):
            if which not in kept:
                kept[which] = self._make()
            copies.append(kept[which])
        work(copies, asked[:, 3], rows)
        self._check(rows[:, 3:].reshape(2 * len(rows), self._width)[:, : self._numbers])

    def _on_host(self, work: Callable[..., None], request: Any) -> np.ndarray:
        """After a failure it answers with zeros, so that the program ends and can report it."""
        asked = np.asarray(request).reshape(-1, 4)
        answer = np.zeros((len(asked), 5 + 2 * self._width), np.uint32)
        answer[:, :2] = asked[:, :2]
        try:
            if self.failure is None:
                if self._keeper is None:
                    self._keeper = Keeper()
                    self._finalise = weakref.finalize(self, self._keeper.close)
                rows = np.zeros(answer[:, 2:].shape)
                kept = self._keeper.kept
                self._keeper.run(functools.partial(self._serve, work, kept, asked, rows))
                answer[:, 2:].view(np.float32)[:] = rows
        except BaseException as error:
            self.failure = error
        return answer.reshape(*request.shape[:-1], -1)

    # On the device

    def _call(self, work: Callable[..., None], name: Array, column: Array) -> tuple[Handle, Step]:
        """One array goes to the host and one comes back, since each adds to the cost of a call."""
        lanes = jnp.arange(len(column), dtype=jnp.uint32)
        request = jnp.stack(jnp.broadcast_arrays(*name, lanes, jnp.uint32(column)), axis=-1)
        like = jax.ShapeDtypeStruct((len(lanes), 5 + 2 * self._width), jnp.uint32)
        on_host = functools.partial(self._on_host, work)
        answer = jax.pure_callback(on_host, like, request, vmap_method="broadcast_all")
        rows = jax.lax.bitcast_convert_type(answer[:, 2:], jnp.float32)
        last, first = jnp.split(rows[:, 3:], 2, axis=-1)
        step = Step(self._see(last), rows[:, 0], rows[:, 1] > 0, rows[:, 2] > 0)
        return Handle(answer[0, :2], first), step

    def _see(self, numbers: Float[Array, "lanes numbers"]) -> Num[Array, "lanes numbers"]:
        if self.spec.frame:
            return numbers
        codes = scales.encode(self.spec.scales("observation"), numbers[:, : self._numbers])
        return jnp.concatenate([codes, jnp.int32(numbers[:, self._numbers :])], axis=-1)

    def open(self, key: PRNGKeyArray, lanes: int) -> Opening:
        seeds = jax.random.bits(key, (lanes,), jnp.uint32) & _LARGEST_SEED
        worlds, step = self._call(self._open, jax.random.key_data(key)[:2], seeds)
        return worlds, step.observation

    def step(self, key: PRNGKeyArray, worlds: Handle, action: Array) -> tuple[Handle, Step]:
        return self._call(self._step, worlds.name, action)

    def reopen(self, key: PRNGKeyArray, worlds: Handle, ended: Bool[Array, " lanes"]) -> Opening:
        return worlds, self._see(worlds.first)
