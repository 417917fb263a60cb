"""How long does a model-free learner take to reach a mark? It is tuned for each task on that time.

The winner of `tuning.py` runs on the sweep's own seeds, and its curves join the sweep's report.
"""

import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import tuning
from tuning import Settings

from planjax.envs.vector import World
from planjax.runs import schema, store

MARKS = {
    "CartPole-v1": 490,
    "Acrobot-v1": -100,
    "Catch-bsuite": 0.99,
    "Taxi-v4": 7,
    "CliffWalking-v1": -15,
    "MiniGrid-DoorKey-5x5-v0": 0.9,
    "Asterix-MinAtar": 15,
    "Breakout-MinAtar": 50,
    "Freeway-MinAtar": 59,
    "SpaceInvaders-MinAtar": 132,
}
_FIRST_SHARE = 0.25  # of the time that a final run may take, for the first stage of tuning


class Point(NamedTuple):
    cycles: int
    seconds: float  # of compiling and training so far; scoring is left out
    score: float


class Rival(NamedTuple):
    label: str
    choices: tuning.Choices
    train: Callable[[World, Settings, int], Iterator[Point]]  # for as long as it is asked


def until(points: Iterable[Point], *, mark: float, seconds: float) -> list[Point]:
    """A curve, up to its first point that is at the mark or out of time."""
    curve = []
    for point in points:
        curve.append(point)
        if point.score >= mark or point.seconds >= seconds:
            break
    return curve


def seconds_to(mark: float, curve: Sequence[Point]) -> float:
    return next((point.seconds for point in curve if point.score >= mark), math.inf)


def standing(curves: Sequence[Sequence[Point]], mark: float) -> tuple[float, float]:
    """Lower is better: the median time to the mark, and then how far short the curves end."""
    time = statistics.median(seconds_to(mark, curve) for curve in curves)
    return time, statistics.mean(mark - curve[-1].score for curve in curves)


class Race(NamedTuple):
    """One rival on one task."""

    rival: Rival
    env: World
    task: str
    seconds: float
    folder: Path

    def curve(self, settings: Settings, seed: int, share: float = 1.0) -> list[Point]:
        seconds = share * self.seconds
        trial = {"label": self.rival.label, "env": self.task, "seed": seed}
        trial |= {"seconds": seconds, "settings": settings}

        def measure() -> list[Point]:
            points = self.rival.train(self.env, settings, seed)
            return until(points, mark=MARKS[self.task], seconds=seconds)

        return [Point(*point) for point in tuning.remembered(self.folder, trial, measure)]

    def cost(self, settings: Settings, stage: tuning.Stage) -> tuple[float, float]:
        share = 1.0 if stage.last else _FIRST_SHARE
        curves = [self.curve(settings, seed, share) for seed in stage.seeds]
        return standing(curves, MARKS[self.task])


def add_references(folder: Path, rivals: Sequence[Rival], *, seconds: float) -> pd.DataFrame:
    """Race on each of a sweep's tasks that has a mark. Returns each seed's seconds to it."""
    configs, times = [schema.resolve(run.config()) for run in store.require_runs(folder)], []
    for config, rival in itertools.product(configs, rivals):
        if (task := config.env.settings.get("id", config.env.name)) not in MARKS:
            continue
        race = Race(rival, schema.build_env(config), task=task, seconds=seconds, folder=folder)
        settings, rows = tuning.tuned(rival.choices, race.cost), []
        for seed in range(config.seed, config.seed + config.seeds):
            curve = race.curve(settings, seed)
            rows += [{"seed": seed} | point._asdict() for point in curve]
            times.append((rival.label, task, seconds_to(MARKS[task], curve)))
        tuning.publish(folder, rows, label=rival.label, env=task)
    return pd.DataFrame(times, columns=["label", "env", "seconds"])
