"""Andreae's PURR-PUSS: associations from several kinds of context, with leakback for values."""

import dataclasses
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Gt, MinLen
from jaxtyping import Array, Float, Int, PRNGKeyArray

from planjax.errors import InputError, nearest
from planjax.models.counts import table
from planjax.models.counts.associations import Networks, event_keys
from planjax.models.counts.counting import Counting, Events, Recent, in_turn
from planjax.models.protocol import Prediction, Round
from planjax.settings import Count, Positive, static
from planjax.stream import Token, bittree

_STANDARD = ("cycle", "action", "reward", "end", "observation")


@dataclasses.dataclass(frozen=True)
class Template:
    """A kind of context: the text's cortical area.

    An event type is a field's name, `observation` for all of its parts, or `cycle` for every field.
    Naming one again goes one event further back.
    """

    timing: tuple[str, ...] = ()  # types that have an event in every cycle
    threading: tuple[str, ...] = ()  # types for which code 0 is no event, so only order matters
    kind: Literal["choice", "replacement"] = "choice"  # keep all that has followed, or the latest

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid"}


class Memory(NamedTuple):
    networks: Networks
    discount: Float[Array, ""]
    typical: Float[Array, ""]  # the mean value of the contexts met: that of an unknown outcome


class PurrPuss(Counting):
    """Each template's counts refine the estimate of those before it, so list the general first."""

    templates: Annotated[tuple[Template, ...], MinLen(1)] = static(
        (
            Template(("observation",)),
            Template(("cycle",)),
            Template(("cycle",) * 2),
            Template(("cycle",) * 4),
            Template(("action",), ("observation",) * 4, "replacement"),
        )
    )
    span: Positive = static(16)  # cycles over which a threading event is held
    rows: Positive = static(1024)  # contexts for each template
    slots: Positive = static(12)  # associations for each context and choice of outputs
    sweeps: Count = static(4)  # of leakback, in each round of learning
    # Weights, in counts: of the earlier templates' estimate, and of the uniform one before them.
    # The search would take much weight on what has never happened for a short cut.
    prior: Annotated[float, Gt(0)] = 4.0
    unseen: Annotated[float, Gt(0)] = 0.05

    has_values: ClassVar[bool] = True
    leaks_back: ClassVar[bool] = True

    def __post_init__(self) -> None:
        known = [*_STANDARD, *(field.name for field in self.layout.fields)]
        for template in self.templates:
            for name in {*template.timing, *template.threading} - {*known}:
                raise InputError(f"a template names no event type '{name}'; {nearest(name, known)}")

    @property
    def reach(self) -> int:
        timed = max(t.timing.count(name) for t in self.templates for name in (*t.timing, ""))
        # One more, for the cycle in progress.
        return 1 + max(1, timed, self.span * any(t.threading for t in self.templates))

    def _cycles(self, recent: Recent) -> tuple[Int[Array, "cycles chunks"], Int[Array, " chunks"]]:
        """The whole cycles in a register, newest first, and the start of the one in progress."""
        chunks = self.layout.chunks
        padded = jnp.pad(recent.outcomes, (0, chunks))
        start = chunks - self.next_phase(recent)
        cycles = jax.lax.dynamic_slice_in_dim(padded, start, self.reach * chunks)
        cycles = cycles.reshape(-1, chunks)[::-1]
        return cycles[1:], cycles[0]

    def _keys(self, cycles: Int[Array, "cycles chunks"]) -> table.Key:
        """Each template's context."""

        def latest(name: str, count: int, threading: bool) -> Array:
            events = event_keys(self.layout, cycles, name)
            if not threading:
                return events[:count]
            rank = jnp.cumsum(events[: self.span] > 0) - 1
            return (events[: self.span] * (rank == np.c_[:count])).sum(-1, dtype=jnp.uint32)

        def key(template: Template) -> Array:
            events = [
                latest(name, names.count(name), threading)
                for threading, names in ((False, template.timing), (True, template.threading))
                for name in dict.fromkeys(names)
            ]
            parts = table.scramble(jnp.concatenate([jnp.ones(1, jnp.uint32), *events]))
            return (parts * table.salts(len(parts))).sum(dtype=jnp.uint32)

        return jnp.stack([key(template) for template in self.templates])

    def init(self, key: PRNGKeyArray) -> tuple[Memory, None]:
        networks = Networks.empty(self.layout, len(self.templates), self.rows, self.slots)
        return Memory(networks, jnp.zeros(()), jnp.zeros(())), None

    def forecast(self, params: Memory, state: Recent) -> Prediction:
        layout, phase = self.layout, self.next_phase(state)
        cycles, so_far = self._cycles(state)
        token = Token(so_far, state.phase, jnp.zeros((), bool))
        found = params.networks.at(self._keys(cycles))
        fits = ((found.cycle == so_far) | (np.arange(layout.chunks) >= phase)).all(-1)
        onward = found.onward(params.typical)
        unpaid = phase < layout.last_chunk("reward")
        worth = jnp.where(unpaid, found.utility + params.discount * onward, onward)

        def by_outcome(weight: Array) -> Float[Array, "templates outcomes"]:
            empty = jnp.zeros((len(self.templates), layout.outcomes))
            each = np.arange(len(self.templates))[:, None, None]
            return empty.at[each, found.cycle[..., phase]].add(weight * fits)

        count, chosen, worth = map(by_outcome, (found.times, found.chosen, found.times * worth))
        bits = jnp.where(layout.is_output(token), bittree.by_bit(chosen), bittree.by_bit(count))
        one = layout.uniform(token)
        odds = jnp.stack([1 - one, one])
        for index, own in enumerate(bits.swapaxes(0, 1)):
            weight = self.prior if index else self.unseen
            odds = (own + weight * odds) / (own.sum(0) + weight)
        strongest = jnp.where(count > 0, worth / count, -jnp.inf).max(0)
        values = jnp.where(count.any(0), strongest, params.typical)
        odds = jnp.log(odds.clip(1e-30))
        return Prediction(odds[1] - odds[0], values)

    def learn(self, params: Memory, learner: None, round_: Round) -> tuple[Memory, None, float]:
        replaces = np.array([template.kind == "replacement" for template in self.templates])

        def associate(networks: Networks, event: Events) -> Networks:
            cycles = event.after.outcomes.reshape(-1, self.layout.chunks)[::-1]
            return networks.associate(
                self.layout,
                (self._keys(cycles[1:]), self._keys(cycles[:-1])),
                cycles[0],
                where=event.fresh,
                utility=round_.utility(self.layout.decode(cycles[0])),
                chosen=event.output_weight,
                replaces=replaces,
            )

        events = self.events(round_).closing(self.layout.chunks)
        networks = in_turn(associate, params.networks, events)
        discount = jnp.float32(round_.discount)
        untried = round_.mean_utility / (1 - discount)
        networks = networks.leak(self.sweeps, lambda networks: networks.worth(discount, untried))
        visits = networks.times.sum((2, 3))
        typical = (visits * networks.value).sum() / visits.sum().clip(1)
        return Memory(networks, discount, typical), None, 0.0

    def overflow(self, params: Memory) -> Float[Array, "*batch"]:
        return table.overflow(params.networks.visits)
