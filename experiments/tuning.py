"""How every baseline is tuned, for each task, on seeds that are not reported.

Settings are drawn at random and sifted in stages, each with more seeds. The winner's learning rate
then moves for as long as that helps, so it never rests at the edge of a grid.
"""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FIRST_SEED = 100
TRIALS = "trials.jsonl"
_RATE_STEP = 3

Settings = dict[str, Any]
Choices = Mapping[str, Sequence[Any]]  # for each setting; the first of each are the usual ones


class Stage(NamedTuple):
    candidates: int
    seeds: range
    last: bool


STAGES = (
    Stage(16, range(FIRST_SEED, FIRST_SEED + 1), last=False),
    Stage(4, range(FIRST_SEED, FIRST_SEED + 3), last=True),
)
THOROUGH = (  # for short runs, which are cheap, and whose seeds differ by more than their settings
    Stage(32, range(FIRST_SEED, FIRST_SEED + 2), last=False),
    Stage(6, range(FIRST_SEED, FIRST_SEED + 8), last=True),
)


def candidates(choices: Choices, count: int) -> list[Settings]:
    """The usual settings, and then others at random."""
    usual, *others = itertools.product(*choices.values())
    drawn = np.random.default_rng(0).permutation(len(others))[: count - 1]
    return [dict(zip(choices, one, strict=True)) for one in (usual, *(others[i] for i in drawn))]


def tuned(
    choices: Choices, cost: Callable[[Settings, Stage], Any], stages: Sequence[Stage] = STAGES
) -> Settings:
    """The settings of least cost. `cost` is asked some questions twice, so it should remember."""
    left = candidates(choices, stages[0].candidates)
    for stage in stages:
        left = sorted(left[: stage.candidates], key=lambda settings: cost(settings, stage))

    def moved(steps: int) -> Settings:
        return left[0] | {"learning_rate": left[0]["learning_rate"] * _RATE_STEP**steps}

    at = 0
    while (best := min(at, at - 1, at + 1, key=lambda steps: cost(moved(steps), stage))) != at:
        at = best
    return moved(at)


def remembered(folder: Path, trial: dict[str, Any], measure: Callable[[], Any]) -> Any:
    """A trial's result. It is measured once and kept in a sweep's folder, so commands resume."""
    log = folder / TRIALS
    log.touch()
    for stored in map(json.loads, log.read_text().splitlines()):
        if stored["trial"] == trial:
            return stored["result"]
    result = measure()
    print(*trial.values(), flush=True)
    with log.open("a") as file:
        print(json.dumps({"trial": trial, "result": result}), file=file)
    return result
