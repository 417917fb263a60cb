"""Settings are typed where they are used: a constructor's annotations are its schema."""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal

import pydantic
from annotated_types import Ge, Gt, Le, Lt

from planjax.errors import InputError, nearest

# Counters are 32-bit on the device, and some count tokens rather than cycles.
_LARGEST = 10**9

Count = Annotated[int, Ge(0), Le(_LARGEST)]
Positive = Annotated[int, Ge(1), Le(_LARGEST)]
Probability = Annotated[float, Ge(0), Le(1)]
Share = Annotated[float, Gt(0), Le(1)]
BelowOne = Annotated[float, Ge(0), Lt(1)]
NonNegative = Annotated[float, Ge(0)]

_RULES = pydantic.ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)


def static(default: Any) -> Any:
    """A setting of a `flax.struct` class that shapes the program, so changing it recompiles."""
    return dataclasses.field(default=default, metadata={"pytree_node": False})


@functools.cache
def parameters(target: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The named parameters of a class or function, with their annotations evaluated."""
    found = inspect.signature(target, eval_str=True).parameters
    return {name: p for name, p in found.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


@functools.cache
def _adapter(annotation: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(annotation, config=_RULES)


def coerce(key: str, annotation: Any, value: Any) -> Any:
    """`value` as the annotated type (so 1e5 is a count), or an error that names `key`."""
    if annotation is inspect.Parameter.empty:
        return value
    try:
        checked = _adapter(annotation).validate_python(value)
    except pydantic.ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input should", "it must", 1)
        if typing.get_origin(annotation) is Literal:
            reason += "; " + nearest(str(value), map(str, typing.get_args(annotation)))
        raise InputError(f"{key}={value} is impossible: {reason}") from None
    if isinstance(value, bool) and not isinstance(checked, bool):
        raise InputError(f"{key}={value} is impossible: it must be a number")
    return checked


def check(prefix: str, settings: Any) -> None:
    """Refuse a dataclass that holds a plain value which its annotation rules out."""
    kind: Any = type(settings)
    if hasattr(kind, "__dataclass_fields__"):
        for name, parameter in parameters(kind).items():
            value = getattr(settings, name, None)
            if isinstance(value, int | float | str):
                checked = coerce(prefix + name, parameter.annotation, value)
                if isinstance(checked, int) and not isinstance(value, int):
                    raise InputError(f"{prefix}{name}={value!r} is impossible: it must be an int")
            for part in value if isinstance(value, tuple) else [value]:
                if not isinstance(part, type):
                    check(prefix, part)
