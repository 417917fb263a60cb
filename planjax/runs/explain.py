"""`planjax explain`: replay a stored agent up to a decision."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from planjax import settings
from planjax.numerics import program
from planjax.runs import checkpoints, machine, store, stored, tree_text
from planjax.runs.composer import Composer
from planjax.runs.config import RunConfig
from planjax.runs.tree_text import words
from planjax.training import evaluation, rollouts

_RECENT = 6  # cycles shown before the decision


def explain(
    folder: Path, arguments: Sequence[str], seed: int | None, cycle: int, config_dir: Path | None
) -> dict[str, Any]:
    """The decision after `cycle` cycles of a seed's evaluation, as plain data."""
    settings.coerce("--cycle", settings.Count, cycle)
    variant = stored.vary(Composer(config_dir), store.Run(folder), arguments)
    (env, agent, _), config, cycles = variant.setup, variant.config, variant.checkpoints[-1]
    groups = [
        group for group in checkpoints.groups(variant.run) if cycles in group.stored("weights")
    ]
    group, seed = checkpoints.holding(groups, seed)
    weights = stored.load_weights(group, cycles, machine.batch(config, variant.setup, [seed]))
    weights = jax.tree.map(lambda leaf: leaf[0], weights["weights"])

    rollout, key = program(lambda b, s: evaluation.open_evaluation(env, agent, b, s, 1))(
        weights, np.uint32(seed)
    )
    play = program(
        lambda agent, rollout, time: rollouts.cycle(
            env, agent, rollout, jax.random.fold_in(key, time)
        )
    )
    recent, spec = [], agent.planner.evaluator.senses(env.spec)
    for time in range(cycle + 1):
        rollout, happened = play(agent, rollout, time)
        if book := rollout.agent.weights.codebook:
            spec = dataclasses.replace(spec, rewards=book.rewards[: book.used].tolist())
        if time >= cycle - _RECENT:
            names = [f.name for f in agent.layout.fields if f.name in happened.codes and f.width]
            recent.append(words(spec, {name: int(happened.codes[name][0]) for name in names}))

    planner = agent.planner_for(rollout.agent.weights)
    story = tree_text.story(spec, planner, happened.choice.decisions)
    chosen = words(env.spec, {name: int(code[0]) for name, code in happened.choice.outputs.items()})
    about = {"name": folder.resolve().name, "seed": seed, "cycle": cycle, "checkpoint": cycles}
    about |= {"env": _env_name(config), "overrides": list(arguments)}
    return about | story | {"recent": recent[:-1], "chosen": chosen}


def _env_name(config: RunConfig) -> str:
    return str(config.env.settings.get("id", config.env.name))
