import json
import math
import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest
import submitit  # here, as importing it within a test closes the stream that pytest captures
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from omegaconf import OmegaConf

from planjax import load_sweep
from planjax.runs import job, launch, machine, submitted
from planjax.runs.train import Trainer
from planjax.training import cores
from tests.commands import COMMAND, COUNTS, NETWORK, spawn, summary

GRID = """# @package _global_
evaluations: ["search.risk=-1,1"]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      discount: 0.5,0.9
"""


def runs(folder):
    return sorted(path.parent for path in Path(folder).glob("*/summary.json"))


@pytest.mark.slow
def test_a_wider_grid_runs_only_what_is_new(planjax):
    planjax("run", *COUNTS, "-m", "discount=0.5,0.9", "out=it's a $grid, [x]")
    old = runs("it's a $grid, [x]")
    printed = planjax("run", "-m", *COUNTS, "discount=0.1,0.5,0.9", "out=it's a $grid, [x]")
    assert printed.err.count("is finished") == 2
    assert set(old) < set(runs("it's a $grid, [x]"))
    assert sorted(load_sweep("it's a $grid, [x]")["discount"].unique()) == [0.1, 0.5, 0.9]
    assert len(planjax("eval", "it's a $grid, [x]").out.splitlines()) == 3


def test_failures_stop_no_other_job_are_all_listed_and_are_retried(planjax, monkeypatch):
    command = ("run", "-m", *COUNTS, "discount=1,0.5,2,0.9", "out=grid")
    publish = Trainer.publish

    def exiting(trainer):
        return sys.exit("unplugged") if trainer.config.discount == 0.5 else publish(trainer)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "publish", exiting)
        listed = planjax(*command, status=1).err.partition("3 failed")[2]
    for cause in ("discount=1 is impossible", "discount=2 is impossible", "unplugged"):
        assert cause in listed
    assert len(runs("grid")) == 1
    assert "2 failed" in planjax(*command, status=1).err
    assert len(runs("grid")) == 2


def test_a_stored_experiment_sweeps_without_m_and_runs_its_evaluations(planjax):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/grid.yaml").write_text(GRID)
    planjax("run", "--config-dir", "mine", "experiment=grid", *COUNTS)
    assert len(list(Path("runs/grid").glob("*/evaluations/*.json"))) == 4
    planjax("run", "--config-dir", "mine", "experiment=grid", *COUNTS, "discount=0.1")
    assert len(runs("runs/grid")) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "launcher", ["hydra/launcher=joblib hydra.launcher.n_jobs=2", "hydra/launcher=submitit_local"]
)
def test_a_real_sweep_on_each_launcher(planjax, launcher, tmp_path):
    planjax("run", "-m", *COUNTS, "discount=0.5,0.9", "out=here")
    command = ("run", "-m", *COUNTS, "discount=0.5,0.9", "out=a", *launcher.split())
    done = spawn(*command, cwd=tmp_path, JAX_ENABLE_X64="1", JAX_DEFAULT_PRNG_IMPL="rbg")
    assert done.returncode == 0, done.stderr
    assert list(map(summary, runs("a"))) == list(map(summary, runs("here")))
    assert len(runs("a")) == 2


def test_a_glob_picks_choices_and_out_may_name_each_jobs_settings(planjax, monkeypatch):
    folders = []
    monkeypatch.setattr(job, "complete", lambda _, config, folder: folders.append(folder) or 0.0)
    assert "report runs" in planjax("run", "-m", "env=glob(*tiger)", "out=runs/${env.name}").err
    assert [str(folder.parent) for folder in folders] == ["runs/extended_tiger", "runs/tiger"]
    (plan,) = Path("runs").glob(".launches/*/plan.json")
    assert [Path("runs", name) for name in json.loads(plan.read_text())] == folders


def test_a_sweeps_parent_starts_no_jax_backend(tmp_path):
    pytest.importorskip("gymnax")
    script = (
        "import sys; from planjax import cli; from planjax.runs import job;"
        "job.complete = lambda *_: 0.0; sys.exit(cli.main())"
    )
    words = ("run", "-m", "env=gymnax", "env.id=CartPole-v1", "search.nodes=1,2")
    # With a platform that does not exist, starting a backend would fail.
    done = spawn("-c", script, *words, command=[sys.executable], cwd=tmp_path, JAX_PLATFORMS="no")
    assert done.returncode == 0, done.stderr


class Optimiser(Sweeper):
    """Like Optuna's plug-in, it minimises unless it is told, and gives up at a NaN."""

    __module__ = "hydra_plugins.optimiser"

    def __init__(self, direction):
        self.direction = direction

    def setup(self, *, hydra_context, task_function, config):
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context, task_function, config
        )

    def sweep(self, arguments):
        trials = [[*arguments, f"discount={discount}"] for discount in (0.1, 0.5, 0.9)]
        scores = [self.launcher.launch([t], i)[0].return_value for i, t in enumerate(trials)]
        Path("told.json").write_text(json.dumps([self.direction, scores]))


def test_an_optimiser_maximises_and_is_given_the_worst_score_for_none(planjax, monkeypatch):
    scores = {0.1: 1.0, 0.5: math.nan, 0.9: 2.0}
    monkeypatch.setattr(job, "complete", lambda _, config, folder: scores[config.discount])
    Plugins.instance().register(Optimiser)
    monkeypatch.setitem(sys.modules, Optimiser.__module__, sys.modules[__name__])
    Path("mine/hydra/sweeper").mkdir(parents=True)
    Path("mine/hydra/sweeper/own.yaml").write_text(
        "_target_: hydra_plugins.optimiser.Optimiser\ndirection: minimize"
    )
    printed = planjax("run", "-m", "-cd", "mine", "hydra/sweeper=own")
    assert json.loads(Path("told.json").read_text()) == ["maximize", [1, -math.inf, 2]]
    assert "best score 2.0000: discount=0.9" in printed.err


KILLER = """
import os, pathlib, signal, time
from planjax.envs import maze_1d

def world(fatal):
    if fatal:
        os.kill(os.getpid(), signal.SIGKILL)
    while "waiting for" not in pathlib.Path("log").read_text():  # outlast the launcher's patience
        time.sleep(0.1)
    return maze_1d()
"""


@pytest.mark.slow
def test_a_killed_submitit_job_is_the_only_one_to_fail(tmp_path):
    (tmp_path / "killer.py").write_text(KILLER)
    words = ("-m", *COUNTS, "env._target_=killer.world", "env.fatal=true,false", "out=grid")
    with (tmp_path / "log").open("w") as log:
        command = [*COMMAND, "run", *words, "hydra/launcher=submitit_local"]
        assert subprocess.run(command, cwd=tmp_path, stderr=log, timeout=300).returncode == 1
    listed = (tmp_path / "log").read_text().partition("1 failed")[2]
    assert "env.fatal=True: it was killed" in listed
    assert "env.fatal=False" not in listed
    assert len(runs(tmp_path / "grid")) == 1


def test_a_repeated_sweep_waits_for_its_jobs_in_slurms_queue(planjax, monkeypatch):
    events, states = [], iter(["PENDING", "RUNNING", "FAILED"])
    monkeypatch.setattr(job, "complete", lambda *_: events.append("job") or 0.0)
    planjax("run", "-m", "discount=0.5", "out=grid")
    (earlier,) = Path("grid/.launches").iterdir()
    earlier = earlier.rename(earlier.with_name("earlier"))
    launcher = {"_target_": "SlurmLauncher", "submitit_folder": f"{earlier}/.submitit/%j"}
    submitted.note(earlier, OmegaConf.create(launcher))
    (earlier / ".submitit/12_0").mkdir(parents=True)
    (earlier / ".submitit/12_0/12_0_submitted.pkl").touch()

    def state(slurm_job):
        events.append(f"{slurm_job.job_id} {next(states)}")
        return events[-1].split()[1]

    monkeypatch.setattr(submitit.SlurmJob, "state", property(state))
    monkeypatch.setattr(submitted, "_POLL_SECONDS", 0)
    planjax("run", "-m", "discount=0.9", "out=grid")  # other jobs need not wait
    planjax("run", "-m", "discount=0.5", "out=grid")
    assert events == ["job", "job", "12_0 PENDING", "12_0 RUNNING", "12_0 FAILED", "job"]


def test_workers_claim_distinct_gpus(tmp_path):
    script = (
        "import os, pathlib, sys; from planjax.runs import machine;"
        "machine.claim_gpu(pathlib.Path(), tuple(machine.visible_gpus()));"
        "print(os.environ['CUDA_VISIBLE_DEVICES'], flush=True); sys.stdin.read()"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
    options["env"] = os.environ | {"CUDA_VISIBLE_DEVICES": "4,6"}
    with (
        subprocess.Popen([sys.executable, "-c", script], **options) as first,
        subprocess.Popen([sys.executable, "-c", script], **options) as second,
    ):
        assert {worker.stdout.readline() for worker in (first, second)} == {"4\n", "6\n"}


def test_a_job_returns_its_score(planjax):
    assert launch.run([*COUNTS, "out=run"]) == summary("run")[0]["eval_reward"]


@pytest.mark.slow
def test_traced_numbers_compile_nothing(planjax, tmp_path):
    planjax("run", *NETWORK, "model.learning_rate=0.02", "out=first")  # null is another program
    jax.clear_caches()
    events = []
    jax.monitoring.register_event_listener(lambda event, **_: events.append(Path(event).name))
    changes = "model.learning_rate=0.01 discount=0.5 search.risk=-1 seed=7 train.cycles=96"
    planjax("run", *NETWORK, *changes.split(), "out=second")
    assert "cache_hits" in events
    assert "cache_misses" not in events
    assert json.loads(Path("second/run.json").read_text())["status"] == "finished"


def test_a_launchers_job_knows_its_number_and_its_share_of_the_cores(planjax, monkeypatch):
    shares = []
    monkeypatch.setattr(job, "complete", lambda *_: shares.append(cores.own()) or 0.0)
    monkeypatch.setattr(cores, "allowed", lambda: 8)
    monkeypatch.setattr(machine, "claim_gpu", lambda *_: None)
    monkeypatch.setattr(machine, "visible_gpus", lambda: ["0"])  # so one worker, in this process
    assert "job 2 of 2: " in planjax("run", "-m", "discount=0.5,0.9", "hydra/launcher=joblib").err
    assert shares == [8, 8]
