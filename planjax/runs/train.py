"""Training runs' seeds, batch by batch, with checkpoints and readable files along the way."""

import contextlib
import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from planjax.runs import checkpoints, inherit, machine, monitor, schema, store, trackers
from planjax.runs.checkpoints import Group
from planjax.runs.config import RunConfig
from planjax.runs.monitor import say
from planjax.runs.store import Run
from planjax.training import loop, packing
from planjax.training.batch import SeedBatch
from planjax.training.loop import Part, Pretraining, Progress
from planjax.training.packing import Member
from planjax.training.rollouts import TrainState


@dataclasses.dataclass(kw_only=True, eq=False)
class Trainer:
    """One run's side of training. Its maker holds the lock, and `check_lock` raises once lost."""

    run: Run
    config: RunConfig
    setup: schema.Setup
    check_lock: Callable[[], None]
    progresses: dict[Group, Progress] = dataclasses.field(default_factory=dict)

    def open(self) -> None:
        """Read what the checkpoints hold, and clear away what a killed job left."""
        self.run.remove_partial_files()
        checkpoints.remove_unstarted(self.run)
        for group in checkpoints.groups(self.run):
            progress = self.progresses[group] = Progress(**group.progress())
            if progress.step < loop.last_step(self.config.train):  # it may have been extended
                progress.results = progress.strip = None
        self.publish()

    @property
    def new_seeds(self) -> range:
        first = self.config.seed
        held = max((group.seeds.stop for group in self.progresses), default=first)
        return range(held, first + self.config.seeds)

    def publish(self) -> None:
        """Rewrite the readable files. Checkpoints are the truth, so no row is lost or doubled."""
        path, progresses = self.run.path, list(self.progresses.values())
        if rows := [row for progress in progresses for row in progress.rows]:
            self.run.write_metrics(rows)
        if finished := [progress for progress in progresses if progress.results]:
            results = [result for progress in finished for result in progress.results or ()]
            store.write_json(path / store.SUMMARY, {"seeds": results})
            store.write_json(path / store.STRIP, finished[0].strip)
        else:
            for name in (store.SUMMARY, store.STRIP):
                (path / name).unlink(missing_ok=True)


class _Seat(NamedTuple):
    """A group of a run's seeds, and its rows in a batch."""

    trainer: Trainer
    group: Group
    rows: slice

    @property
    def progress(self) -> Progress:
        return self.trainer.progresses[self.group]


def finish(
    trainers: Sequence[Trainer], recorded_start: Pretraining | None, among: Sequence[Member] = ()
) -> None:
    """Resume the unfinished groups of runs that can share a batch, and then train new seeds."""
    config, setup = trainers[0].config, trainers[0].setup
    # A kill between two runs' checkpoints leaves them at different steps, and so apart.
    in_step: dict[Any, list[Member]] = defaultdict(list)
    for trainer in trainers:
        trainer.open()
        for group, progress in trainer.progresses.items():
            if progress.results is None:
                say(f"resuming {group.path.name} at {progress.step * config.train.lanes} cycles")
                member = Member(trainer.setup.agent, group.seeds, (trainer, group))
                in_step[progress.step, progress.pretrained].append(member)
    new = [Member(t.setup.agent, [seed], (t, None)) for t in trainers for seed in t.new_seeds]
    if new:
        say("compiling")

    for members in filter(None, [*in_step.values(), new]):
        for batch, shares in machine.batches(config, setup, members, training=True, among=among):
            seats = []
            for (trainer, group), rows in shares:
                seeds = batch.seeds[rows]
                group = group or Group(trainer.run, range(seeds[0], seeds[-1] + 1))
                trainer.progresses.setdefault(group, Progress())
                seats.append(_Seat(trainer, group, rows))
            _train(batch, seats, recorded_start)


def _first_state(batch: SeedBatch, seats: Sequence[_Seat]) -> TrainState:
    if seats[0].group.stored("state"):
        stored = packing.join([seat.group.load_state(batch.shapes) for seat in seats])
        state = batch.to_device(stored)
        return batch.restart(state, seats[0].progress.step) if batch.on_host else state
    config, state = seats[0].trainer.config, batch.init()
    return inherit.inherit(config, batch, state) if config.init else state


def _weights(batch: SeedBatch, state: TrainState) -> dict[str, Any]:
    weights = batch.to_host(state.rollout.agent.weights)
    return {"weights": weights, "diverged_at": loop.divergence(batch, state)}


def _save_weights(seats: Sequence[_Seat], arrays: dict[str, Any], cycles: int) -> None:
    for seat in seats:
        seat.trainer.check_lock()
        seat.group.save_weights(cycles, packing.take(arrays, seat.rows))


def _save_state(batch: SeedBatch, seats: Sequence[_Seat], state: TrainState, cycles: int) -> None:
    arrays = batch.to_host(state)
    for seat in seats:
        notes = dataclasses.asdict(seat.progress)
        seat.group.save_state(cycles, packing.take(arrays, seat.rows), notes)


def _train(batch: SeedBatch, seats: Sequence[_Seat], recorded_start: Pretraining | None) -> None:
    training, log, first = batch.agent.training, seats[0].trainer.config.log, seats[0].progress
    parts = [Part(seat.rows, seat.progress) for seat in seats]
    states = loop.follow(batch, _first_state(batch, seats), parts, log.intervals, recorded_start)
    span = training.lanes, loop.last_step(training)
    whole = Progress(step=first.step)  # the batch as one, for the bar
    with contextlib.ExitStack() as stack:
        watched: list[tuple[monitor.Monitor | trackers.Feed, Progress]]
        watched = [(monitor.Monitor(*span, whole), whole)]
        for kind in trackers.chosen(log):
            for seat in seats:
                cycles = seat.progress.step * training.lanes
                own = {seed: kind(seat.trainer.run, seed, cycles) for seed in seat.group.seeds}
                watched.append((trackers.Feed(own, seat.progress), seat.progress))
        for watch, _ in watched:
            stack.callback(watch.close)

        # A grid has many folders, so weights are written while training goes on. Orbax can only
        # write one checkpoint at a time.
        writer, writes = stack.enter_context(ThreadPoolExecutor(1)), list[Future[None]]()
        saved_at, published = time.monotonic(), len(first.rows)
        for state in states:
            for seat in seats:
                seat.trainer.check_lock()
            cycles, measured = first.step * training.lanes, len(first.rows) > published
            if measured and first.step in loop.landmarks(training):
                writes.append(writer.submit(_save_weights, seats, _weights(batch, state), cycles))
            if first.results or time.monotonic() - saved_at >= log.checkpoint_seconds:
                for write in writes:  # a run that resumes from this state will not repeat them
                    write.result()
                _save_state(batch, seats, state, cycles)
                saved_at = time.monotonic()
            for seat in seats if measured else ():
                seat.trainer.publish()
                whole.rows += seat.progress.rows[-len(seat.group.seeds) :]
            published, whole.step, whole.pretrained = len(first.rows), first.step, first.pretrained
            for watch, progress in watched:
                watch.update(progress)
