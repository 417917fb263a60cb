"""`planjax explain`: replay a stored agent up to a decision."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from planjax import settings, store
from planjax.agent import driver, evaluation
from planjax.errors import InputError
from planjax.runs import checkpoints, machine, stored
from planjax.runs.composer import Composer
from planjax.runs.narration import Narrator, reason_in_words, words

_RECENT = 6  # cycles shown before the decision


def explain(
    folder: Path, arguments: Sequence[str], seed: int | None, cycle: int, config_dir: Path | None
) -> dict[str, Any]:
    """The decision after `cycle` cycles of a seed's evaluation, as plain data."""
    settings.coerce("--cycle", settings.Count, cycle)
    variant = stored.vary(Composer(config_dir), store.Run(folder), arguments)
    (env, agent, _), config, cycles = variant.setup, variant.config, variant.checkpoints[-1]
    seed = config["seed"] if seed is None else seed
    groups = [
        group for group in checkpoints.groups(variant.run) if cycles in group.stored("weights")
    ]
    group = next((group for group in groups if seed in group.seeds), None)
    if group is None:
        raise InputError(
            f"--seed {seed} is not stored; "
            f"the seeds are {groups[0].seeds[0]} to {groups[-1].seeds[-1]}"
        )
    weights = stored.load_weights(group, cycles, machine.cohort(config, variant.setup, [seed]))
    beliefs = jax.tree.map(lambda leaf: leaf[0], weights["beliefs"])

    scene, key = jax.jit(lambda b, s: evaluation.open_evaluation(env, agent, b, s, 1))(
        beliefs, np.uint32(seed)
    )
    play = jax.jit(
        lambda agent, scene, time: driver.cycle(env, agent, scene, jax.random.fold_in(key, time))
    )
    recent = []
    for time in range(cycle + 1):
        scene, happened = play(agent, scene, time)
        if time >= cycle - _RECENT:
            names = [field.name for field in agent.layout.fields if field.name in happened.codes]
            recent.append(words(env.spec, {name: int(happened.codes[name][0]) for name in names}))

    searches = [
        {
            "lines": [
                line._asdict() for line in Narrator(env.spec, agent.planner, decision).lines()
            ],
            "nodes": int(decision.effort.nodes[0]),
            "depth": int(decision.effort.depth[0]),
            "stop": reason_in_words(decision.effort.stop[0]),
        }
        for decision in happened.choice.decisions
    ]
    chosen = words(env.spec, {name: int(code[0]) for name, code in happened.choice.outputs.items()})
    about = {"name": folder.resolve().name, "seed": seed, "cycle": cycle, "checkpoint": cycles}
    return about | {"recent": recent[:-1], "chosen": chosen, "searches": searches}
