"""How long do planjax and model-free learners take to reach a mark, compiling included?

planjax runs as the sweep has it. Each rival is tuned on that time, by `tuning.py`, and then runs on
the sweep's own seeds. The curves are stored and drawn in the sweep's folder.
"""

import functools
import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import pandas as pd
import tuning
from tuning import Settings

from planjax import Evaluation
from planjax.envs.vector import World
from planjax.report import scales, style
from planjax.runs import schema, store
from planjax.runs.config import RunConfig
from planjax.training.batch import SeedBatch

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
EPISODES = 32  # in each score
CURVES = "race.csv"
_GROWTH = 1.25  # of the experience, from one score to the next
_SEEDS = 3  # the first of the sweep's
_FIRST_SHARE = 0.25  # of the time that a trial may take, for the first stage of tuning


class Point(NamedTuple):
    cycles: int
    seconds: float  # of compiling and training so far; scoring is left out
    score: float


class Rival(NamedTuple):
    label: str
    choices: tuning.Choices
    # Given a seed and the first seconds that need no score, it goes on for as long as it is asked.
    train: Callable[[World, Settings, int, float], Iterator[Point]]


def grown(done: int) -> int:
    """The rounds of learning after which a learner is next scored."""
    return max(round(done * _GROWTH), done + 1)


def ours(config: RunConfig, env: World, _: Settings, seed: int, __: float = 0) -> Iterator[Point]:
    agent = schema.build(config).agent
    training, scoring = agent.training, Evaluation(cycles=EPISODES, lanes=EPISODES)
    jax.clear_caches()
    started, seconds = time.perf_counter(), 0.0
    batch = SeedBatch(env, agent, scoring, [seed])
    state, done, last = batch.init(), 0, training.cycles // training.lanes
    while done < last:
        start, done = done, min(grown(done // training.steps) * training.steps, last)
        state, _ = batch.train(state, start=start, stop=done)
        seconds += time.perf_counter() - started
        found = batch.evaluate(state.rollout.agent.weights).summary(0)
        score = found["eval_return" if env.spec.episodic else "eval_reward"]
        yield Point(done * training.lanes, seconds, score)
        started = time.perf_counter()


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


def standing(curves: Sequence[tuple[float, Sequence[Point]]]) -> tuple[float, float]:
    """Lower is better: the median time of curves to their marks, then how far short they end."""
    seconds = statistics.median(seconds_to(mark, curve) for mark, curve in curves)
    short = statistics.mean((mark - curve[-1].score) / abs(mark) for mark, curve in curves)
    return seconds, short


class Track(NamedTuple):
    """A task, and the folder that keeps its trials."""

    task: str
    config: RunConfig
    env: World
    folder: Path

    def curve(
        self, rival: Rival, settings: Settings, seed: int, *, seconds: float, unscored: float = 0
    ) -> list[Point]:
        trial = {"label": rival.label, "env": self.task, "seed": seed}
        trial |= {"seconds": seconds, "settings": settings}

        def measure() -> list[Point]:
            points = rival.train(self.env, settings, seed, unscored)
            return until(points, mark=MARKS[self.task], seconds=seconds)

        return [Point(*point) for point in tuning.remembered(self.folder, trial, measure)]


def tuned(rival: Rival, track: Track, among: Sequence[Track], seconds: float) -> Settings:
    """The finalist that does best on a track, of those that are found `among` some tracks.

    Several tracks stand in for seeds, and are scored only late.
    """
    several, finalists = len(among) > 1, []

    def cost(
        settings: Settings, stage: tuning.Stage, tracks: Sequence[Track] = among
    ) -> tuple[float, float]:
        limit = seconds * (1.0 if stage.last else _FIRST_SHARE)
        clock = {"seconds": limit, "unscored": several * limit / 2}
        trials = itertools.product(tracks, stage.seeds[:1] if several else stage.seeds)
        return standing(
            [(MARKS[on.task], on.curve(rival, settings, seed, **clock)) for on, seed in trials]
        )

    def noted(settings: Settings, stage: tuning.Stage) -> tuple[float, float]:
        if stage.last:
            finalists.append(settings)
        return cost(settings, stage)

    winner = tuning.tuned(rival.choices, noted)
    return min(winner, *finalists, key=lambda one: cost(one, tuning.STAGES[-1], [track]))


def _curves(
    track: Track, entrants: Sequence[tuple[Rival, Settings]], seconds: float
) -> Iterator[tuple[str, int, list[Point]]]:
    config = track.config
    seeds = range(config.seed, config.seed + min(config.seeds, _SEEDS))
    own = Rival("planjax", {}, functools.partial(ours, config))
    curves = [track.curve(own, {}, seed, seconds=math.inf) for seed in seeds]
    yield from zip(itertools.repeat(own.label), seeds, curves)
    # Our mark is half a rival's time, so it may run for twice ours.
    longest = max(seconds, 2 * statistics.median(curve[-1].seconds for curve in curves))
    for (rival, settings), seed in itertools.product(entrants, seeds):
        yield rival.label, seed, track.curve(rival, settings, seed, seconds=longest)


def tracks(folder: Path) -> Iterator[Track]:
    """Each of a sweep's tasks that has a mark."""
    for config in (schema.resolve(run.config()) for run in store.require_runs(folder)):
        if (task := config.env.settings.get("id", config.env.name)) in MARKS:
            yield Track(task, config, schema.build_env(config), folder)


def run(
    folder: Path, rivals: Sequence[Rival], *, seconds: float, together: bool = False
) -> pd.DataFrame:
    """Race on a sweep's tracks. `seconds` bounds a trial of tuning, for each or `together`."""
    rows, every = [], list(tracks(folder))
    for track in every:
        among = every if together else [track]
        entrants = [(rival, tuned(rival, track, among, seconds)) for rival in rivals]
        for label, seed, curve in _curves(track, entrants, seconds):
            about = {"env": track.task, "label": label, "seed": seed}
            rows += [about | point._asdict() for point in curve]
        store.write_text(folder / CURVES, pd.DataFrame(rows).to_csv(index=False))
    return pd.DataFrame(rows)


def times(curves: pd.DataFrame) -> pd.DataFrame:
    """The median seed's seconds to the mark, by task and learner."""
    reached = curves["seconds"].where(curves["score"] >= curves["env"].map(MARKS), math.inf)
    by_seed = reached.groupby([curves["env"], curves["label"], curves["seed"]]).min()
    return by_seed.groupby(["env", "label"]).median().unstack()


def draw(curves: pd.DataFrame, x: str, path: Path) -> None:
    """Each seed's score against `cycles` or `seconds`, with a panel for each task."""
    tasks, labels = curves.groupby("env"), list(curves["label"].unique())
    shape = style.grid(len(tasks), None, usual=4)
    with style.styled():
        figure, panels = style.panels(len(tasks), shape, (2.2 * shape[1], 1.8 * shape[0] + 0.3))
        for axes, (task, rows) in zip(panels, tasks, strict=True):
            axes.axhline(MARKS[task], color=style.GREY, linestyle=":")
            axes.set(title=task, xlabel=x.capitalize(), ylabel="Return")
            lines = {
                label: axes.plot(own[x], own["score"], color=style.COLOURS[labels.index(label)])[0]
                for (label, _), own in rows.groupby(["label", "seed"])
            }
            scales.fit(axes, "x", rows[x], log=True, limits=None)
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(lines))
        figure.savefig(path, dpi=110)
