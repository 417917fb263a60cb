"""Several models as one, each trusted with the bits that it has lately predicted best."""

from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import MinLen
from jaxtyping import Array, Float, PRNGKeyArray

from planjax import arrays
from planjax.errors import InputError
from planjax.models.protocol import Experience, Prediction, Predictor, Round, Wave
from planjax.settings import Positive
from planjax.stream import Token, bittree, log_loss

_LEAST = 1e-4  # of the weight, so that no member's misplaced certainty costs more than 13 bits

Losses = Float[Array, "*batch chunks members bits"]  # in nats


class Params(NamedTuple):
    members: tuple[Any, ...]
    record: Losses  # summed, with the older ones faded
    total: Losses  # over all of training. It only shows how each member did


class Context(NamedTuple):
    members: tuple[Any, ...]
    token: Token
    losses: Losses  # since the last round of learning


class Mixture(Predictor):
    """Bayes' rule over the members, for each bit of the cycle, with evidence that fades.

    Values come from the members that have them, weighted by their record on all input bits.
    """

    members: Annotated[tuple[Any, ...], MinLen(1)]  # predictors
    memory: Positive = 2000  # cycles over which the record fades by a factor of e

    def __post_init__(self) -> None:
        if any(member.layout != self.layout for member in self.members):
            raise InputError("a mixture's members must share its layout")

    @property
    def has_values(self) -> bool:  # type: ignore[override]
        return any(member.has_values for member in self.members)

    @property
    def may_diverge(self) -> bool:  # type: ignore[override]
        return any(member.may_diverge for member in self.members)

    @property
    def trust(self) -> float:  # type: ignore[override]
        return min(member.trust for member in self.members)

    @property
    def update_cost(self) -> float:
        return max(member.update_cost for member in self.members)

    def trained_by(self, learner: Any) -> "Mixture":
        return self.replace(members=tuple(member.trained_by(learner) for member in self.members))

    def _each(self, *parts: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        return list(zip(self.members, *parts, strict=True))

    def _mix(self, record: Losses, token: Token, predictions: Any) -> Prediction:
        layout = self.layout
        weights = layout.by_phase(jax.nn.softmax(-record, axis=1) + _LEAST, token)
        weights = weights[..., bittree.prefix_levels(layout.width)]
        logits = jnp.stack([prediction.logits for prediction in predictions], -2)
        zero, one = (
            (weights * jax.nn.sigmoid(sign * logits)).sum(-2).clip(1e-30) for sign in (-1, 1)
        )
        values: Any = None
        error: Any = 0.0
        if valued := [index for index, member in enumerate(self.members) if member.has_values]:
            is_input = np.arange(layout.width) >= np.c_[list(layout.output_bits)]
            trust = jax.nn.softmax(-(record * is_input[:, None]).sum((0, 2))[np.array(valued)])
            values = sum(w * predictions[i].values for w, i in zip(trust, valued, strict=True))
            error = sum(w * predictions[i].error for w, i in zip(trust, valued, strict=True))
        keys = sum(prediction.keys for prediction in predictions)
        return Prediction(jnp.log(one) - jnp.log(zero), values, keys, error=error)

    def init(self, key: PRNGKeyArray) -> tuple[Params, tuple[Any, ...]]:
        params, learners = zip(*(member.init(key) for member in self.members), strict=True)
        record = jnp.zeros((self.layout.chunks, len(self.members), self.layout.width))
        return Params(params, record, record), learners

    def start(self, params: Params, lanes: int) -> Context:
        members = tuple(member.start(own, lanes) for member, own in self._each(params.members))
        return Context(members, self.layout.blank(lanes), jnp.zeros((lanes, *params.record.shape)))

    def restart(self, params: Params, context: Context, where: Array) -> Context:
        return super().restart(params, context, where)._replace(losses=context.losses)

    def advance(self, params: Params, context: Context, token: Token) -> Context:
        each = self._each(params.members, context.members)
        losses = [
            log_loss.by_bit(self.layout, member.predict(*own).logits, context.token, token.outcome)
            for member, *own in each
        ]
        here = (token.phase[:, None] == np.arange(self.layout.chunks)) & ~token.reset[:, None]
        latest = arrays.where(here, jnp.stack(losses, 1)[:, None], jnp.zeros(()))
        members = tuple(member.advance(*own, token) for member, *own in each)
        return Context(members, token, context.losses + latest)

    def predict(self, params: Params, context: Context) -> Prediction:
        each = self._each(params.members, context.members)
        return self._mix(params.record, context.token, [m.predict(*own) for m, *own in each])

    def plant(self, params: Params, context: Context, slots: int, depth: int) -> tuple[Any, ...]:
        each = self._each(params.members, context.members)
        return tuple(member.plant(*own, slots, depth) for member, *own in each)

    def expand(
        self, params: Params, context: Context, nodes: tuple[Any, ...], wave: Wave
    ) -> tuple[tuple[Any, ...], Prediction]:
        each = self._each(params.members, context.members, nodes)
        nodes, predictions = zip(*(m.expand(*own, wave) for m, *own in each), strict=True)
        return nodes, self._mix(params.record, wave.token, predictions)

    def learn(
        self, params: Params, learner: tuple[Any, ...], round_: Round
    ) -> tuple[Params, tuple[Any, ...], Any]:
        each = self._each(params.members, learner, round_.context.members)
        learned = (member.learn(*own, round_._replace(context=c)) for member, *own, c in each)
        members, learner, losses = zip(*learned, strict=True)
        record = params.record * jnp.exp(-round_.fresh.sum() / self.memory)
        latest = round_.context.losses.sum(0)
        return Params(members, record + latest, params.total + latest), learner, sum(losses)

    def refresh(self, params: Params, context: Context, experience: Experience) -> Context:
        each = self._each(params.members, context.members)
        members = tuple(member.refresh(*own, experience) for member, *own in each)
        return Context(members, context.token, jnp.zeros_like(context.losses))

    def losses(self, learner: tuple[Any, ...]) -> dict[str, Any]:
        named = [member.losses(own) for member, own in self._each(learner)]
        return {name: sum(part.get(name, 0) for part in named) for own in named for name in own}

    def overflow(self, params: Params) -> Any:
        shares = [member.overflow(own) for member, own in self._each(params.members)]
        known = [share for share in shares if share is not None]
        return np.max(known, axis=0) if known else None
