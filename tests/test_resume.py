"""A run ends the same however it is interrupted, and wherever it is resumed."""

import resource
import shutil
import signal
import subprocess
import time
import types
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
import pandas as pd
import pytest

from planjax import Agent, envs
from planjax.runs import checkpoints
from planjax.runs.store import Run
from planjax.training import rollouts
from tests.commands import COMMAND, COUNTS, NETWORK, spawn, summary, untimed_metrics

LONG = (*NETWORK, "train.cycles=640")
OFTEN = "log.checkpoint_seconds=0"


def final_state(run):
    (path,) = Path(run).glob("checkpoints/*/state-*/arrays")
    return ocp.PyTreeCheckpointer().restore(path.resolve())


def assert_same(run, other):
    jax.tree.map(np.testing.assert_array_equal, final_state(run), final_state(other))
    pd.testing.assert_frame_equal(untimed_metrics(run), untimed_metrics(other), check_exact=True)
    assert summary(run) == summary(other)


def test_a_killed_run_resumes_bit_equal(planjax, tmp_path):
    planjax("run", *LONG, "out=whole")
    with subprocess.Popen([*COMMAND, "run", *LONG, OFTEN, "out=killed"]) as process:
        while process.poll() is None and len(list(tmp_path.glob("killed/*/*/weights-*"))) < 3:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "resuming" in planjax("run", "killed").err
    assert_same("killed", "whole")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_failed_write_leaves_the_last_checkpoint_usable(planjax, monkeypatch):
    planjax("run", *LONG, "out=whole")
    save, limits = checkpoints.Group.save_state, resource.getrlimit(resource.RLIMIT_FSIZE)

    def cramped(group, cycles, *arguments):
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]) if cycles > 96 else limits)
        try:
            save(group, cycles, *arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.Group, "save_state", cramped)
        assert "File too large" in planjax("run", *LONG, OFTEN, "out=full", status=1).err
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=0))
        assert "No space left" in planjax("run", "full", status=1).err
    assert "resuming seeds-0-0 at 96 cycles" in planjax("run", *LONG, "out=full").err
    assert_same("full", "whole")


@pytest.mark.slow
def test_eleven_seeds_resume_on_eight_devices(planjax, monkeypatch, tmp_path):
    planjax("run", *COUNTS, "seeds=11", "out=one")
    save = checkpoints.Group.save_state

    def interrupted(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints.Group, "save_state", interrupted)
    planjax("run", *COUNTS, "seeds=11", OFTEN, "out=eight", status=130)
    done = spawn("run", "eight", cwd=tmp_path, JAX_NUM_CPU_DEVICES="8", JAX_PLATFORMS="cpu")
    assert "resuming seeds-0-10 at 32 cycles" in done.stderr
    assert '"count": 8' in Path("eight/run.json").read_text()
    assert summary("eight") == summary("one")


def test_only_the_latest_state_is_kept_even_when_many_are_saved_at_one_cycle(tmp_path):
    group = checkpoints.Group(Run(tmp_path), range(1))
    (group.path / "state-7.orbax-checkpoint-tmp").mkdir(parents=True)
    for value, cycles in enumerate([0, 0, 0, 1, 32]):
        group.save_state(cycles, {"a": np.full((1, 2), value)}, {"step": value})
        assert len(list(group.path.iterdir())) == 1
        assert group.progress() == {"step": value}
        assert group.load_state({"a": np.zeros((1, 2))})["a"].tolist() == [[value, value]]
    assert group.stored("state") == [32]


def test_a_damaged_checkpoint_is_named(planjax):
    planjax("run", *COUNTS, "out=run")
    for path in Path("run/checkpoints/seeds-0-0/weights-64/arrays").rglob("*"):
        if path.is_file():
            path.write_bytes(b"")
    assert "weights-64 is damaged" in planjax("eval", "run", status=1).err


def test_the_state_does_not_grow_with_the_length_of_a_run():
    env = envs.tiger()

    def shapes(cycles):
        agent = Agent.create(env.spec)
        agent = agent.replace(training=agent.training.replace(cycles=cycles))
        return jax.eval_shape(lambda: rollouts.init(env, agent, jax.random.PRNGKey(0)))

    assert shapes(5000) == shapes(50_000_000)


def test_an_extended_run_keeps_its_curve_and_replay_and_explores_no_more(planjax, monkeypatch):
    # It ends within a round, at 9 cycles in each lane.
    planjax("run", *COUNTS, "train.cycles=72", "train.explore_end=0", "out=run")
    before, replay = untimed_metrics("run"), final_state("run")
    shutil.copytree("run", "killed")
    assert "extending from 72 to 160" in planjax("run", "run", "train.cycles=160").err
    after = untimed_metrics("run")
    pd.testing.assert_frame_equal(after[: len(before)], before)
    assert after["cycles"].tolist() == [32, 64, 72, 96, 128, 160]
    assert after["exploration"][len(before) :].tolist() == [0, 0, 0]
    assert summary("run")[0]["cycles"] == 160
    (name,) = (name for name in replay if name.endswith("buffer-chunks"))
    np.testing.assert_array_equal(final_state("run")[name][:, :, :10], replay[name][:, :, :10])
    assert Run(Path("run")).record()["extended_from"] == [72]
    assert "is finished" in planjax("run", "run", "train.cycles=160").err
    assert "other settings" in planjax("run", "run", "train.cycles=320", "discount=0", status=1).err

    def interrupted(*_):
        raise KeyboardInterrupt

    # Killed before it has the longer config, and then before it has gone any further.
    for owner, method in ((Run, "write_config"), (checkpoints.Group, "save_weights")):
        with monkeypatch.context() as patch:
            patch.setattr(owner, method, interrupted)
            planjax("run", "killed", "train.cycles=160", status=130)
    assert not Path("killed/summary.json").exists()
    planjax("run", "killed")
    assert_same("killed", "run")
