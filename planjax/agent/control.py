"""The paper's prioritization control: outputs that act on the model instead of the world.

A control adds its fields to the stream and their price to the objective. From there on they are
ordinary bits: predicted, searched and fed back like actions, with no controller or extra loss.
"""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, Protocol

import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le, MinLen
from jaxtyping import Array, ArrayLike

from planjax import settings
from planjax.errors import InputError
from planjax.search import Objective, Planner
from planjax.settings import NonNegative, Positive
from planjax.stream import COST, FORGET, SCRATCH, SPAN, Field, Layout


class Control(Protocol):
    def install(self, planner: Planner) -> Planner:
        """The planner with this control's fields, gates and prices."""


def _with_output(layout: Layout, name: str, size: int, *, priced: bool) -> Layout:
    """Put an output first in the cycle and, if it is priced, a cost first among the inputs."""
    outputs = [Field(name, size, output=True), *(field for field in layout.fields if field.output)]
    inputs = [Field(COST, size)] * priced + [field for field in layout.fields if not field.output]
    return dataclasses.replace(layout, fields=(*outputs, *inputs))


def _with_prices(planner: Planner, prices: Any) -> Planner:
    utilities = planner.objective.utilities | {COST: -np.asarray(prices, np.float32)}
    return planner.replace(objective=planner.objective.replace(utilities=utilities))


@dataclasses.dataclass(frozen=True)
class Off:
    """Full attention over the model's context."""

    def install(self, planner: Planner) -> Planner:
        return planner


@dataclasses.dataclass(frozen=True)
class Fixed:
    """One span, always: the baseline."""

    span: Positive = 3  # cycles

    def install(self, planner: Planner) -> Planner:
        settings.check("control.", self)
        return planner.replace(model=planner.model.gated(planner.model.layout, context=self.span))


@dataclasses.dataclass(frozen=True)
class Span:
    """Each cycle chooses how far back its tokens attend: one of `spans`, or the whole context."""

    spans: Annotated[tuple[Positive, ...], MinLen(1)] = (3,)  # cycles
    price: NonNegative = 0.002  # for each key that a token attends to

    def install(self, planner: Planner) -> Planner:
        settings.check("control.", self)
        layout = _with_output(planner.model.layout, SPAN, len(self.spans) + 1, priced=True)
        model = planner.model.gated(layout, spans=self.spans)
        spans = np.array([*self.spans, model.longest_span])
        if len(spans) < 2 or np.diff(spans, prepend=0).min() <= 0:
            raise InputError(
                f"control.spans={list(self.spans)} must rise "
                f"and stay below model.context={model.longest_span}"
            )
        # Only keys beyond the narrowest span are charged. The rest cannot be avoided, and a fixed
        # charge for each cycle would make an agent hurry to end its episodes.
        keys_per_token = (spans - spans[0]) * layout.chunks
        prices = self.price * keys_per_token * layout.chunks
        return _with_prices(planner.replace(model=model), prices)


@dataclasses.dataclass(frozen=True)
class Forget:
    """Each cycle chooses, for good, whether the one before enters a memory of fixed size.

    A token sees its own cycle and the memory. When the memory is full, its oldest cycle leaves.
    """

    memory: Positive = 8  # cycles
    price: NonNegative = 0.01  # for each cycle that is kept

    def install(self, planner: Planner) -> Planner:
        settings.check("control.", self)
        layout = _with_output(planner.model.layout, FORGET, 2, priced=True)
        model = planner.model.gated(layout, context=self.memory + 1)
        return _with_prices(planner.replace(model=model), [self.price, 0])


@dataclasses.dataclass(frozen=True)
class Scratch:
    """Output bits that the world ignores, for notes to self (Andreae's auxiliary actions)."""

    # With no notes to spare, two states often settle on the same one.
    bits: Annotated[int, Ge(1), Le(8)] = 3

    def install(self, planner: Planner) -> Planner:
        settings.check("control.", self)
        layout = _with_output(planner.model.layout, SCRATCH, 2**self.bits, priced=False)
        search = planner.search
        if planner.evaluator.needs_values:
            # A model takes any note for a true one, so its tree is a poor guide to what to write.
            # The value head learns that from real outcomes, whose luck swells its error.
            usual = {"trust": 0.3, "temperature": 0.05}
            search = search.replace(
                **{k: x for k, x in usual.items() if getattr(search, k) is None}
            )
        return planner.replace(model=planner.model.replace(layout=layout), search=search)


def with_cost(codes: Mapping[str, Any]) -> dict[str, Any]:
    """A cycle's codes, with the cost that its control output incurs."""
    priced = codes.get(SPAN, codes.get(FORGET))
    return dict(codes) if priced is None else {**codes, COST: priced}


def price(objective: Objective, codes: Mapping[str, Array]) -> ArrayLike:
    """What a cycle's attention cost, in units of reward."""
    if COST not in objective.utilities:
        return 0.0
    return -jnp.asarray(objective.utilities[COST])[with_cost(codes)[COST]]


def wide_open(layout: Layout) -> dict[str, int]:
    """The codes of a layout's control outputs that let the model see most."""
    codes = {field.name: field.size - 1 for field in layout.fields if field.name == SPAN}
    return codes | ({FORGET: 0} if FORGET in layout else {})


def is_on(codes: Mapping[str, Array]) -> ArrayLike:
    """Whether a cycle widened its attention, or kept the cycle before."""
    return codes[SPAN] > 0 if SPAN in codes else codes.get(FORGET, 1) == 0
