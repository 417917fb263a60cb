"""A cohort's life from birth to its final scores, with a learning curve on the way."""

import dataclasses
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from planjax import settings
from planjax.agent import footprint
from planjax.agent.agent import Agent
from planjax.agent.cohort import Cohort
from planjax.agent.driver import Life
from planjax.agent.evaluation import Evaluation, Played, summarise
from planjax.agent.state import Beliefs
from planjax.agent.training import Training
from planjax.envs.batch import World
from planjax.errors import InputError
from planjax.models.protocol import overflow
from planjax.recording import Recording

Row = dict[str, Any]

BY_EPISODE = "eval_returns_by_episode"

_STUDY_CALLS = 100
_ROUNDS_PER_CALL = 32  # between chances to show progress or to save
_LANDMARKS = 10
_EARLIEST_LANDMARK = 1 / 100  # of the life


@dataclasses.dataclass
class Progress:
    """The host's side of a cohort's state. It holds plain data, and is stored as JSON."""

    step: int = 0  # of each lane
    studied: float = 0.0  # the share of a recorded history that has been read
    seconds: float = 0.0  # spent training, without compiling, evaluating or saving
    sums: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # since the last row
    rows: list[Row] = dataclasses.field(default_factory=list)  # one for each seed and interval
    results: list[Row] | None = None  # each seed's final scores, once it has them
    strip: dict[str, list[float]] | None = None  # the start of the first seed's final evaluation


def last_step(training: Training) -> int:
    return training.cycles // training.lanes


def _steps_at(training: Training, shares: np.ndarray) -> set[int]:
    """The ends of the rounds at some shares of the life. Stopping there changes no result."""
    last = last_step(training)
    return {
        min(math.ceil(share * last / training.steps) * training.steps, last) for share in shares
    }


def landmarks(training: Training) -> set[int]:
    """About ten steps, evenly spaced on a log scale and ending with the last."""
    return _steps_at(training, np.geomspace(_EARLIEST_LANDMARK, 1, _LANDMARKS))


def scores(cohort: Cohort, played: Played, diverged_at: np.ndarray, lived: int) -> list[Row]:
    """Each seed's entry in `summary.json`. A diverged seed has no scores."""
    rows = []
    for index, (seed, stop) in enumerate(zip(cohort.seeds, diverged_at.tolist(), strict=True)):
        result = summarise(
            {name: lanes[index] for name, lanes in played.measures.items()},
            cohort.env.spec.episodic,
        )
        if hasattr(cohort.env, "next_episode"):
            means = played.returns[index].mean(0)
            result[BY_EPISODE] = means[~np.isnan(means)].tolist()
        about = {"seed": seed, "cycles": lived if stop < 0 else stop, "diverged": stop >= 0}
        rows.append(about | (result if stop < 0 else dict.fromkeys(result)))
    return rows


def divergence(cohort: Cohort, life: Life) -> np.ndarray:
    """The cycles at which each seed diverged, or -1."""
    assert life.scene.agent.memory is not None
    return cohort.to_host(life.scene.agent.memory.diverged_at)


def _training_means(sums: dict[str, float], episodic: bool) -> Row:
    def mean(name: str, count: float) -> float | None:
        return sums[name] / count if count and math.isfinite(sums[name]) else None

    cycles = sums["cycles"]
    return {
        "train_reward": mean("reward", cycles),
        **({"train_return": mean("returns", sums["episodes"])} if episodic else {}),
        "input_bits": mean("input_bits", cycles),
        "output_bits": mean("output_bits", cycles - sums["explored"]),
        "exploration": mean("explored", cycles),
        "loss": mean("loss", sums["rounds"]),
    }


def _limits(cohort: Cohort, beliefs: Beliefs) -> dict[str, np.ndarray]:
    """What each seed has lost to a codebook or a memory of bounded size, if it has one."""
    limits = {
        "reward_error": beliefs.codebook and beliefs.codebook.error,
        "model_overflow": overflow(cohort.agent.planner.model, beliefs.params),
    }
    return cohort.to_host({name: column for name, column in limits.items() if column is not None})


def _record(cohort: Cohort, life: Life, progress: Progress) -> None:
    """Evaluate, and close an interval with a row for each seed."""
    training, scoring = cohort.agent.training, cohort.scoring
    final, lived = progress.step == last_step(training), progress.step * training.lanes
    cycles = scoring.cycles if final else min(scoring.curve_cycles, scoring.cycles)
    started = time.perf_counter()
    played = cohort.evaluate(life.scene.agent.beliefs, cycles)
    decisions = int(played.steps.max()) * scoring.lanes * len(cohort.seeds)
    timing = {"decision_seconds": (time.perf_counter() - started) / decisions}
    results = scores(cohort, played, divergence(cohort, life), lived)
    limits = _limits(cohort, life.scene.agent.beliefs)
    for index, result in enumerate(results):
        result |= {name: float(column[index]) for name, column in limits.items()}
        sums = {name: column[index] for name, column in progress.sums.items()}
        means = _training_means(sums, cohort.env.spec.episodic) if sums else {}
        when = {"seed": result["seed"], "cycles": lived, "seconds": progress.seconds}
        progress.rows.append(when | result | means | when | timing)
        progress.rows[-1].pop(BY_EPISODE, None)
    progress.sums = {}
    if final:
        progress.results = results
        lived_through = played.strip["cycles"][0] > 0
        progress.strip = {
            name: played.strip[name][0, lived_through].tolist() for name in ("control_on", "reward")
        }


class Direction(NamedTuple):
    """A recorded history to start from."""

    recording: Recording
    updates: int | None = None  # None takes as many as living through it would have given


def direct(cohort: Cohort, life: Life, progress: Progress, direction: Direction) -> Iterator[Life]:
    """Read what is left of a recorded history. It yields as `follow` does."""
    (recording, updates), training = direction, cohort.agent.training
    if updates is None:
        updates = int(training.replace(cycles=recording.experience).updates(recording.experience))
    rounds = training.rounds(len(recording.reset))
    stride = -(-rounds // _STUDY_CALLS)
    starts = range(round(progress.studied * rounds), rounds, stride)
    stretches = [(start, min(start + stride, rounds)) for start in starts]
    started = time.perf_counter()
    for life, (start, stop) in zip(  # noqa: B020
        cohort.study(life, recording, updates, stretches), stretches, strict=True
    ):
        # The first stretch is left out of the time, since it compiles.
        progress.seconds += (start > starts[0]) * (time.perf_counter() - started)
        progress.studied = stop / rounds
        yield life if stop < rounds else cohort.restart(life, 0)
        started = time.perf_counter()


def follow(
    cohort: Cohort,
    life: Life,
    progress: Progress,
    intervals: int,
    direction: Direction | None = None,
) -> Iterator[Life]:
    """Train to the end, updating `progress`, and yield whenever the two could be saved together.

    A yielded life is valid only until the next is asked for.
    """
    if direction and progress.studied < 1:
        for life in direct(cohort, life, progress, direction):  # noqa: B020
            yield life
    training = cohort.agent.training
    marks = landmarks(training) | _steps_at(training, np.linspace(0, 1, intervals + 1)[1:])
    stride = _ROUNDS_PER_CALL * training.steps
    while progress.results is None:
        if progress.step < last_step(training):
            mark = min(mark for mark in marks if mark > progress.step)
            stop = min(mark, progress.step + stride)
            started = time.perf_counter()
            life, sums = cohort.live(life, progress.step, stop)
            progress.seconds += time.perf_counter() - started
            progress.step = stop
            for name, column in sums.items():
                progress.sums[name] = (column.astype(float) + progress.sums.get(name, 0.0)).tolist()
        if progress.step in marks:
            _record(cohort, life, progress)
        yield life


class Trained(NamedTuple):
    seeds: list[Row]  # final scores, as in `summary.json`
    metrics: list[Row]  # the rows of `metrics.csv`
    beliefs: Beliefs  # NumPy arrays whose first axis is the seed
    recorded: int = 0  # cycles of the history that it started from


def _cohort(
    env: World, agent: Agent, scoring: Evaluation, seeds: Sequence[int], recorded: int
) -> Cohort:
    if not seeds:
        raise InputError("seeds must name at least one seed")
    agent = agent.directed(recorded) if recorded else agent
    footprint.check(agent, scoring)
    return Cohort(
        env, agent, scoring, [settings.coerce("seed", settings.Count, seed) for seed in seeds]
    )


def train(
    env: World,
    agent: Agent,
    *,
    seeds: Sequence[int] = (0,),
    evaluation: Evaluation = Evaluation(),  # noqa: B008 (it is frozen)
    intervals: int = 10,
    history: Recording | None = None,
    history_updates: int | None = None,
) -> Trained:
    """Train and evaluate one agent for each seed, as `planjax run` does, but in memory."""
    recorded, direction = (
        (history.experience, Direction(history, history_updates)) if history else (0, None)
    )
    cohort, progress = _cohort(env, agent, evaluation, seeds, recorded), Progress()
    cohort.peak_bytes()
    *_, life = follow(cohort, cohort.begin(), progress, intervals, direction)
    assert progress.results is not None
    beliefs = cohort.to_host(life.scene.agent.beliefs)
    return Trained(progress.results, progress.rows, beliefs, recorded)


def evaluate(
    env: World,
    agent: Agent,
    trained: Trained,
    evaluation: Evaluation = Evaluation(),  # noqa: B008 (it is frozen)
) -> list[Row]:
    """Score trained seeds again, perhaps under another search, as `planjax eval` does."""
    cohort = _cohort(
        env, agent, evaluation, [row["seed"] for row in trained.seeds], trained.recorded
    )
    diverged_at = np.array([row["cycles"] if row["diverged"] else -1 for row in trained.seeds])
    lived = max(row["cycles"] for row in trained.seeds)
    played = cohort.evaluate(cohort.to_device(trained.beliefs), evaluation.cycles)
    return scores(cohort, played, diverged_at, lived)
