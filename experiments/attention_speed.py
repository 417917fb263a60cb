"""What gating saves: time per decision with `control=span`, beside `control=off`.

The real search runs, and caches are rebuilt as often as in training, with no gradient steps.
The weights are random, so the benchmark itself sets which cycles are wide, and makes the model
predict that share of wide cycles, as a trained one would.
"""

import dataclasses
import itertools
import json
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import timing

from planjax import Agent, Layout, Prediction, Transformer
from planjax.agent import rounds
from planjax.agent.state import AgentState
from planjax.stream import SPAN

CONTEXTS, LANES, WIDE = (256, 1024, 4096), (1, 32), 0.1
ROUNDS = 10  # of learning in one timed call, so that one lane meets wide cycles too


class Expecting(Transformer):
    """It expects a set share of cycles to be wide. The span is a cycle's first bit."""

    wide: float = 0.0

    def prediction(self, *arguments: Any, **options: Any) -> Prediction:
        prediction = super().prediction(*arguments, **options)
        logit = jax.scipy.special.logit(jnp.clip(self.wide, 1e-6, 1 - 1e-6))
        return prediction.replace(logits=prediction.logits.at[..., 1].set(logit))


def random_codes(layout: Layout, shape: tuple[int, ...], *, wide: float) -> dict[str, np.ndarray]:
    order = np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape)
    spans = {SPAN: (order < round(wide * order.size)).astype(int)} if SPAN in layout else {}
    return timing.random_codes(layout, *shape) | spans


@jax.jit
def with_history(agent: Agent, params: Any, script: dict[str, jax.Array]) -> AgentState:
    """An agent with these weights, and these cycles in its replay buffer."""
    state = agent.init(jax.random.PRNGKey(0))
    state = state._replace(weights=state.weights._replace(params=params))

    def holding(buffer: Any) -> AgentState:
        return state._replace(learning=state.learning._replace(buffer=buffer))

    def store(buffer: Any, codes: dict[str, jax.Array]) -> Any:
        # Only the buffer is kept, so the compiler drops the network's work.
        return agent.observe(holding(buffer), codes)[0].learning.buffer, None

    return holding(jax.lax.scan(store, state.learning.buffer, script)[0])


@jax.jit
def decisions(agent: Agent, state: AgentState, script: dict[str, jax.Array]) -> jax.Array:
    def cycle(state: AgentState, codes: dict[str, jax.Array]) -> Any:
        choice = agent.act(state, jax.random.PRNGKey(0))
        state, _ = agent.observe(state, codes | {"action": choice.outputs["action"]})
        return state, choice.decisions[0].effort.keys

    def round_(state: AgentState, codes: dict[str, jax.Array]) -> Any:
        replay = rounds.due(agent.planner, agent.training, state, jax.random.PRNGKey(0)).experience
        context = agent.planner.model.refresh(state.weights.params, state.lanes.context, replay)
        return jax.lax.scan(
            cycle, state._replace(lanes=state.lanes._replace(context=context)), codes
        )

    return jax.lax.scan(round_, state, script)[1].mean()


def program(
    *overrides: str, control: str, context: int, lanes: int, wide: float
) -> tuple[Callable[[], Any], int]:
    """A program that returns the mean of the keys read, and the number of its decisions."""
    agent = timing.configured(
        *f"env=recall control={control} model.context={context} train.lanes={lanes}".split(),
        f"train.history={lanes * 2 * context}",
        *overrides,
    ).agent
    model, layout = agent.planner.model, agent.layout
    params = timing.peaked(model)
    if SPAN in layout:
        fields = {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}
        agent = agent.replace(planner=agent.planner.replace(model=Expecting(**fields, wide=wide)))
    state = with_history(agent, params, random_codes(layout, (2 * context, lanes), wide=wide))
    shape = ROUNDS if lanes == 1 else 2, agent.training.steps, lanes
    arguments = jax.device_put((agent, state, random_codes(layout, shape, wide=wide)))
    return lambda: decisions(*arguments), int(np.prod(shape))


def measure(*overrides: str, context: int, lanes: int) -> dict[str, Any]:
    cases = {"off": ("off", 1.0), "span": ("span", WIDE), "always_wide": ("span", 1.0)}
    made = {
        name: program(*overrides, control=control, context=context, lanes=lanes, wide=wide)
        for name, (control, wide) in cases.items()
    }
    seconds = timing.side_by_side({name: run for name, (run, _) in made.items()})
    each = {name: seconds[name]["median"] / count for name, (_, count) in made.items()}
    return {
        "context": context,
        "lanes": lanes,
        "span_over_off": each["span"] / each["off"],
        "always_wide_over_off": each["always_wide"] / each["off"],
        "microseconds": {name: round(1e6 * time) for name, time in each.items()},
        "keys": {name: round(float(run()), 1) for name, (run, _) in made.items()},
        "seconds": seconds,
    }


def main() -> None:
    cells = []
    for context, lanes in itertools.product(CONTEXTS, LANES):
        cells.append(measure(context=context, lanes=lanes))
        timing.show(cells[-1])
    print(json.dumps(timing.machine() | {"cells": cells}))


if __name__ == "__main__":
    main()
