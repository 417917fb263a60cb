"""A job ends the same in a batch of other jobs as it does alone."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

from planjax import Evaluation, train, train_grid
from planjax.errors import InputError
from planjax.runs import checkpoints, schema
from planjax.runs.composer import Composer
from planjax.runs.store import Run
from planjax.training import batch, cores, packing
from planjax.training.packing import Member
from tests.commands import COUNTS, NETWORK, summary, untimed_metrics
from tests.test_resume import OFTEN, assert_same

RATES = "model.learning_rate=0.001,0.03"


def folders(sweep, key="model.learning_rate"):
    section, name = key.split(".")
    return {Run(run).config()[section][name]: run for run in Path(sweep).glob("[!.]*")}


def setup(*overrides):
    hydra = Composer()
    return schema.build(schema.resolve(hydra.config(hydra.lenient(overrides))))


def interrupt_after(monkeypatch, saves):
    save, count = checkpoints.Group.save_state, iter(range(1, saves + 1))

    def interrupted(*arguments):
        save(*arguments)
        if next(count) == saves:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints.Group, "save_state", interrupted)


@pytest.mark.skipif("jax.default_backend() != 'cpu'")
@pytest.mark.slow
def test_a_grid_is_one_batch_and_each_job_ends_as_it_would_alone(planjax, monkeypatch):
    printed = planjax("run", "-m", *NETWORK, RATES, "out=grid", "log.tensorboard=true").err
    assert printed.count("compiling") == 1
    assert "job 2 of 2: " in printed
    grid = folders("grid")
    assert not untimed_metrics(grid[0.001]).equals(untimed_metrics(grid[0.03]))
    for rate, run in grid.items():
        planjax("run", *NETWORK, f"model.learning_rate={rate}", f"out={rate}")
        assert_same(run, str(rate))
        assert (run / "strip.json").read_text() == Path(f"{rate}/strip.json").read_text()
        assert list(run.glob("tensorboard/seed-0/events*"))

    # Killed after both jobs' checkpoints, and between them.
    for saves in (2, 1):
        command = ("run", "-m", *NETWORK, RATES, OFTEN, f"out=killed-{saves}")
        with monkeypatch.context() as patch:
            interrupt_after(patch, saves)
            planjax(*command, status=130)
        assert planjax(*command).err.count("resuming seeds-0-0 at 32 cycles") == saves
        for rate, run in folders(f"killed-{saves}").items():
            assert_same(run, grid[rate])


@pytest.mark.slow
def test_a_job_of_a_grid_resumes_alone_or_in_another_batch(planjax, monkeypatch):
    command = ("run", "-m", *COUNTS, "seeds=2", OFTEN)
    planjax(*command, "search.risk=-1,0,1", "out=whole")
    with monkeypatch.context() as patch:
        interrupt_after(patch, 3)
        planjax(*command, "search.risk=-1,0,1", "out=grid", status=130)
    assert "resuming" in planjax("run", folders("grid", "search.risk")[0]).err
    assert "training 2 of the 3 jobs" in planjax(*command, "search.risk=1,0,-1", "out=grid").err
    for risk, run in folders("grid", "search.risk").items():
        assert_same(run, folders("whole", "search.risk")[risk])


@pytest.mark.slow
def test_a_job_that_fails_in_a_batch_fails_alone(planjax, monkeypatch):
    save = checkpoints.Group.save_weights

    def unwritable(group, cycles, weights):
        if cycles == 64 and group.run.config()["search"]["risk"] == 1:
            raise OSError("its disk is gone")
        save(group, cycles, weights)

    monkeypatch.setattr(checkpoints.Group, "save_weights", unwritable)
    printed = planjax("run", "-m", *COUNTS, "search.risk=-1,0,0.5,1", "out=grid", status=1).err
    assert "search.risk=1: its disk is gone" in printed.partition("1 failed")[2]
    states = {k: Run(run).record()["status"] for k, run in folders("grid", "search.risk").items()}
    assert states == {-1: "finished", 0: "finished", 0.5: "finished", 1: "failed"}


@pytest.mark.slow
def test_a_grid_too_large_for_memory_is_split(planjax):
    large = (*COUNTS, "train.history=1e6", "runtime.memory_gb=0.05", "search.risk=0,1")
    assert planjax("run", "-m", *large, "out=grid").err.count("100%|") >= 2
    assert all(map(summary, folders("grid", "search.risk").values()))


def test_the_library_trains_a_grid_in_one_call():
    env, agent, scoring = setup(*COUNTS)
    shares = (0.0, 1.0)
    agents = [
        agent.replace(training=agent.training.replace(explore_start=share, explore_end=share))
        for share in shares
    ]
    agents.insert(1, agent.replace(training=agent.training.replace(cycles=32)))
    grid = train_grid(env, agents, seeds=(3, 5), evaluation=scoring)
    assert [{row["exploration"] for row in one.metrics} for one in grid[::2]] == [{0.0}, {1.0}]
    assert [row["cycles"] for row in grid[1].seeds] == [32, 32]
    alone = train(env, agents[2], seeds=(3, 5), evaluation=scoring)
    assert grid[2].seeds == alone.seeds
    jax.tree.map(np.testing.assert_array_equal, grid[2].weights, alone.weights)
    with pytest.raises(InputError, match="explore_end"):
        train_grid(env, [agent, agent.replace(training=agent.training.replace(explore_end=2.0))])


@pytest.mark.slow
def test_under_vmap_what_is_left_of_a_grid_keeps_the_whole_grids_program(monkeypatch):
    for module in (batch, packing):
        monkeypatch.setattr(module, "in_turn", lambda: False)
    env, agent, _ = setup(*COUNTS)
    members = [
        Member(agent.replace(training=agent.training.replace(explore_start=x, explore_end=x)), [0])
        for x in (0.0, 0.5, 1.0)
    ]
    ((whole, _),) = packing.batches(env, Evaluation(), members, among=members)
    ((rest, _),) = packing.batches(env, Evaluation(), members[2:], among=members)
    assert rest._train.result().as_text() == whole._train.result().as_text()
    assert whole.train(whole.init(), 0, 4)[1]["explored"][::2].tolist() == [0, 32]
    assert rest.train(rest.init(), 0, 4)[1]["explored"].tolist() == [32]


@pytest.mark.skipif("jax.default_backend() != 'cpu' or jax.local_device_count() > 1")
@pytest.mark.slow
def test_seeds_run_side_by_side_on_the_cores_and_that_changes_no_result(monkeypatch):
    states = []
    for count in (1, 3):
        monkeypatch.setattr(cores, "allowed", lambda count=count: count)
        seeds = batch.SeedBatch(*setup(*NETWORK), range(3))
        states.append(seeds.to_host(seeds.train(seeds.init(), 0, 8)[0]))
    jax.tree.map(np.testing.assert_array_equal, *states)
    meeting = threading.Barrier(3, timeout=30)
    assert sorted(seeds._run(lambda *_: meeting.wait(), (), ()).arrays) == [0, 1, 2]


@pytest.mark.skipif("jax.default_backend() != 'cpu' or cores.allowed() < 2")
def test_xla_does_not_queue_one_threads_program_behind_anothers():
    @jax.jit
    def spin(count):  # with a product, since a cheap program runs in the caller's thread
        return jax.lax.fori_loop(0, count, lambda _, x: jax.numpy.sin(x @ x), np.eye(32, dtype="f"))

    spin(1).block_until_ready()
    long = spin(100_000)
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: spin(1).block_until_ready()).result()
    assert not long.is_ready()


@pytest.mark.parametrize("start", ["history.file=first", "init=first"])
@pytest.mark.slow
def test_a_grid_starts_from_another_run_as_its_jobs_would_alone(planjax, start):
    planjax("run", *COUNTS, "out=first")
    assert "together" in planjax("run", "-m", *COUNTS, start, "search.risk=0,1", "out=grid").err
    planjax("run", *COUNTS, start, "search.risk=1", "out=alone")
    assert_same(folders("grid", "search.risk")[1], "alone")
