"""A batch of seeds from its first weights to its final scores, with a learning curve on the way."""

import dataclasses
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from planjax.agent.schedule import Training
from planjax.agent.state import Weights
from planjax.envs.vector import vectorised
from planjax.histories.recording import Recording
from planjax.training.batch import SeedBatch
from planjax.training.evaluation import STEPS_PER_CALL, Schedule, Tally
from planjax.training.rollouts import TrainState

Row = dict[str, Any]

BY_EPISODE = "eval_returns_by_episode"

_ALL = slice(None)
_PRETRAINING_CALLS = 100
_ROUNDS_PER_CALL = 32  # between chances to show progress or to save
_LANDMARKS = 10
_EARLIEST_LANDMARK = 1 / 100  # of training


@dataclasses.dataclass
class Progress:
    """The host's side of a group of seeds. It holds plain data, and is stored as JSON."""

    step: int = 0  # of each lane
    pretrained: float = 0.0  # the share of a recorded history that has been read
    seconds: float = 0.0  # spent training, without compiling, evaluating or saving
    sums: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # since the last row
    rows: list[Row] = dataclasses.field(default_factory=list)  # one for each seed and interval
    results: list[Row] | None = None  # each seed's final scores, once it has them
    strip: dict[str, list[float]] | None = None  # the start of the first seed's final evaluation


class Part(NamedTuple):
    """Seeds of a batch that belong to one run. Every part of a batch is at the same step."""

    rows: slice
    progress: Progress


def last_step(training: Training) -> int:
    return training.cycles // training.lanes


def _steps_at(training: Training, shares: np.ndarray) -> set[int]:
    """The ends of the rounds at some shares of training. Stopping there changes no result."""
    last = last_step(training)
    return {
        min(math.ceil(share * last / training.steps) * training.steps, last) for share in shares
    }


def landmarks(training: Training) -> set[int]:
    """About ten steps, evenly spaced on a log scale and ending with the last."""
    return _steps_at(training, np.geomspace(_EARLIEST_LANDMARK, 1, _LANDMARKS))


def scores(
    batch: SeedBatch, tally: Tally, diverged_at: np.ndarray, lived: int, of: slice = _ALL
) -> list[Row]:
    """Each seed's entry in `summary.json`. A diverged seed has no scores."""
    rows, stops = [], diverged_at[of].tolist()
    for index, (seed, stop) in enumerate(zip(batch.seeds[of], stops, strict=True)):
        result = tally.summary(index)
        if vectorised(batch.env).shares_task:
            result[BY_EPISODE] = tally.by_episode(index)
        about = {"seed": seed, "cycles": lived if stop < 0 else stop, "diverged": stop >= 0}
        rows.append(about | (result if stop < 0 else dict.fromkeys(result)))
    return rows


def divergence(batch: SeedBatch, train_state: TrainState) -> np.ndarray:
    """The cycles at which each seed diverged, or -1."""
    assert train_state.rollout.agent.learning is not None
    return batch.to_host(train_state.rollout.agent.learning.diverged_at)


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
        **{name: mean(name, sums["rounds"]) for name in sums if name.startswith("loss")},
    }


def _limits(batch: SeedBatch, weights: Weights) -> dict[str, np.ndarray]:
    """What each seed has lost to a codebook or a memory of bounded size, if it has one."""
    weights = batch.to_host(weights)
    limits = {
        "reward_error": weights.codebook and weights.codebook.error,
        "model_overflow": batch.agent.planner.model.overflow(weights.params),
    }
    return {name: np.asarray(column) for name, column in limits.items() if column is not None}


def _record(batch: SeedBatch, train_state: TrainState, parts: Sequence[Part]) -> None:
    """Evaluate, and close an interval with a row for each seed."""
    training, scoring, spec = batch.agent.training, batch.scoring, batch.env.spec
    step, weights = parts[0].progress.step, train_state.rollout.agent.weights
    final, lived = step == last_step(training), step * training.lanes

    def schedule(part: Part) -> Schedule:
        latest = part.progress.rows[-len(batch.seeds[part.rows]) :]
        stuck = any(row.get("eval_unfinished_episodes") for row in latest)
        return scoring.final(spec) if final else scoring.on_the_curve(spec, stuck=stuck)

    started = time.perf_counter()
    tallies = batch.tallies(weights, [(part.rows, schedule(part)) for part in parts])
    steps = math.ceil(max(tally.steps for tally in tallies) / STEPS_PER_CALL) * STEPS_PER_CALL
    decisions = steps * scoring.lanes * len(batch.seeds)
    timing = {"decision_seconds": (time.perf_counter() - started) / decisions}
    diverged_at, limits = divergence(batch, train_state), _limits(batch, weights)
    for (rows, progress), tally in zip(parts, tallies, strict=True):
        results = scores(batch, tally, diverged_at, lived, rows)
        for index, result in enumerate(results):
            result |= {name: float(column[rows][index]) for name, column in limits.items()}
            sums = {name: column[index] for name, column in progress.sums.items()}
            means = _training_means(sums, spec.episodic) if sums else {}
            when = {"seed": result["seed"], "cycles": lived, "seconds": progress.seconds}
            progress.rows.append(when | result | means | when | timing)
            progress.rows[-1].pop(BY_EPISODE, None)
        progress.sums = {}
        if final:
            progress.results, progress.strip = results, tally.strip()


class Pretraining(NamedTuple):
    """A recorded history to start from."""

    recording: Recording
    updates: int | None = None  # None takes as many as living through it would have given


def pretrain(
    batch: SeedBatch, train_state: TrainState, parts: Sequence[Part], recorded_start: Pretraining
) -> Iterator[TrainState]:
    """Read what is left of a recorded history. It yields as `follow` does."""
    (recording, updates), training = recorded_start, batch.agent.training
    if updates is None:
        updates = int(
            training.replace(cycles=recording.experience).updates(
                recording.experience, batch.agent.planner.model
            )
        )
    rounds = training.rounds(len(recording.reset))
    stride = -(-rounds // _PRETRAINING_CALLS)
    starts = range(round(parts[0].progress.pretrained * rounds), rounds, stride)
    stretches = [(start, min(start + stride, rounds)) for start in starts]
    started = time.perf_counter()
    for train_state, (start, stop) in zip(  # noqa: B020
        batch.pretrain(train_state, recording, updates, stretches), stretches, strict=True
    ):
        # The first stretch is left out of the time, since it compiles.
        seconds = (start > starts[0]) * (time.perf_counter() - started)
        for _, progress in parts:
            progress.seconds += seconds
            progress.pretrained = stop / rounds
        yield train_state if stop < rounds else batch.restart(train_state, 0)
        started = time.perf_counter()


def follow(
    batch: SeedBatch,
    train_state: TrainState,
    parts: Sequence[Part],
    intervals: int,
    recorded_start: Pretraining | None = None,
) -> Iterator[TrainState]:
    """Train to the end, and yield whenever the state and each part's progress could be saved.

    A yielded state is valid only until the next is asked for.
    """
    training, first = batch.agent.training, parts[0].progress
    if recorded_start and first.pretrained < 1:
        for train_state in pretrain(batch, train_state, parts, recorded_start):  # noqa: B020
            yield train_state
    marks = {last_step(training)}
    if intervals:
        marks = landmarks(training) | _steps_at(training, np.linspace(0, 1, intervals + 1)[1:])
    while first.results is None:
        if (start := first.step) < last_step(training):
            # A run that was extended may have ended within a round, and first completes it.
            stride = -start % training.steps or _ROUNDS_PER_CALL * training.steps
            stop = min(start + stride, *(mark for mark in marks if mark > start))
            started = time.perf_counter()
            train_state, sums = batch.train(train_state, start, stop)
            seconds = time.perf_counter() - started
            for rows, progress in parts:
                progress.seconds += seconds
                progress.step = stop
                for name, column in sums.items():
                    total = column[rows].astype(float) + progress.sums.get(name, 0.0)
                    progress.sums[name] = total.tolist()
        if first.step in marks:
            _record(batch, train_state, parts)
        yield train_state
