"""How long does a model-free learner take to reach a mark? It is tuned for each task on that time.

Settings are drawn at random and sifted in stages, each with more time and more seeds. The winner
then runs on the sweep's own seeds, and its curves join the sweep's report. Everything finished is
kept in the sweep's folder, so the command resumes.
"""

import itertools
import json
import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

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
TUNING_SEED = 100
TRIALS = "race.jsonl"

Settings = dict[str, Any]


class Point(NamedTuple):
    cycles: int
    seconds: float  # of compiling and training so far; scoring is left out
    score: float


class Rival(NamedTuple):
    label: str
    choices: Mapping[str, Sequence[Any]]  # for each setting; the first are its authors' usual ones
    train: Callable[[World, Settings, int], Iterator[Point]]  # for as long as it is asked


class Stage(NamedTuple):
    candidates: int
    seeds: int
    share: float  # of the time that a final run may take


STAGES = (Stage(16, 1, 0.25), Stage(4, 3, 1.0))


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


def candidates(choices: Mapping[str, Sequence[Any]], count: int) -> list[Settings]:
    """The usual settings, and then others at random."""
    usual, *others = itertools.product(*choices.values())
    drawn = np.random.default_rng(0).permutation(len(others))[: count - 1]
    return [dict(zip(choices, one, strict=True)) for one in (usual, *(others[i] for i in drawn))]


class Race:
    """One rival on one task."""

    def __init__(self, rival: Rival, env: World, *, task: str, seconds: float, log: Path) -> None:
        self.rival, self.env, self.task, self.seconds, self.log = rival, env, task, seconds, log

    def curve(self, settings: Settings, seed: int, share: float = 1.0) -> list[Point]:
        seconds, lines = share * self.seconds, self.log.read_text().splitlines()
        trial = {"label": self.rival.label, "env": self.task, "seed": seed}
        trial |= {"seconds": seconds, "settings": settings}
        for stored in map(json.loads, lines):
            if stored["trial"] == trial:
                return [Point(*point) for point in stored["curve"]]
        points = self.rival.train(self.env, settings, seed)
        curve = until(points, mark=MARKS[self.task], seconds=seconds)
        print(*trial.values(), curve[-1], flush=True)
        with self.log.open("a") as file:
            print(json.dumps({"trial": trial, "curve": curve}), file=file)
        return curve

    def tuned(self, stages: Sequence[Stage] = STAGES) -> Settings:
        left = candidates(self.rival.choices, stages[0].candidates)
        for count, seeds, share in stages:
            curves = [
                [self.curve(settings, TUNING_SEED + seed, share) for seed in range(seeds)]
                for settings in left[:count]
            ]
            ranks = [standing(each, MARKS[self.task]) for each in curves]
            left = [left[index] for index in sorted(range(len(ranks)), key=ranks.__getitem__)]
        return left[0]


def add_references(folder: Path, rivals: Sequence[Rival], *, seconds: float) -> pd.DataFrame:
    """Race on each of a sweep's tasks that has a mark. Returns each seed's seconds to it."""
    path, log, times = folder / store.REFERENCES, folder / TRIALS, []
    configs = [schema.resolve(run.config()) for run in store.require_runs(folder)]
    log.touch()
    for config, rival in itertools.product(configs, rivals):
        if (task := config.env.settings.get("id", config.env.name)) not in MARKS:
            continue
        race = Race(rival, schema.build_env(config), task=task, seconds=seconds, log=log)
        settings, rows = race.tuned(), []
        for seed in range(config.seed, config.seed + config.seeds):
            curve, about = race.curve(settings, seed), {"label": rival.label, "env": task}
            rows += [about | {"seed": seed} | point._asdict() for point in curve]
            times.append(about | {"seconds": seconds_to(MARKS[task], curve)})
        before = pd.read_csv(path).to_dict("records") if path.exists() else []
        others = [row for row in before if (row["label"], row["env"]) != (rival.label, task)]
        store.write_text(path, pd.DataFrame(others + rows).to_csv(index=False))
    return pd.DataFrame(times, columns=["label", "env", "seconds"])
