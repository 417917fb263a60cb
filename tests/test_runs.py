"""`planjax run`, `eval` and `explain` on single runs."""

import json
import math
import shutil
import sys
from pathlib import Path

import filelock
import jax
import pytest

from planjax.errors import InputError
from planjax.runs import job, launch, provenance
from planjax.runs.store import Run
from tests.commands import COUNTS, NETWORK, slow, snapshot, spawn, summary, untimed_metrics

WORLD = """
from planjax.envs import Branch, Tabular
from prizes import PRIZE

def world(rules):
    return Tabular([Branch(1, 0)], lambda _, action: [Branch(1, 0, (), PRIZE * action)], actions=2)
"""
REGISTERS = "import gymnasium; gymnasium.register('Endless-v0', 'endless:Endless')"
ENDLESS = """
import gymnasium

class Endless(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        from pay import PAY
        return 0, PAY, False, False, {}
"""


def test_a_run_says_where_it_is_and_fills_its_folder(planjax):
    printed = planjax("run", *COUNTS, "seed=3", "seeds=2", "out=a b", "log.tensorboard=true")
    assert printed.out == ""
    assert printed.err.startswith("run a b\nto resume: planjax run 'a b'\n")
    assert jax.devices()[0].device_kind in printed.err.partition("device: ")[2].split("\n")[0]
    assert "\nlayout: " in printed.err
    assert "bits/cycle" in printed.err
    seeds = summary("a b")
    assert [(seed["seed"], seed["cycles"]) for seed in seeds] == [(3, 64), (4, 64)]
    assert {"eval_reward", "eval_stderr", "attended_keys"} < seeds[0].keys()
    assert untimed_metrics("a b")[["seed", "cycles"]].values.tolist() == [
        [seed, cycles] for seed in (3, 4) for cycles in (32, 64)
    ]
    assert "jax" in json.loads(Path("a b/run.json").read_text())["attempts"][0]["versions"]
    assert len(list(Path("a b/tensorboard").glob("seed-*/events*"))) == 2


def test_repeats_skip_more_seeds_add_and_refusals_change_nothing(planjax):
    planjax("run", *COUNTS, "out=run")
    before, first = snapshot("run"), summary("run")
    assert "is finished" in planjax("run", *COUNTS, "out=run", "log.intervals=3").err
    refused = planjax("run", *COUNTS, "out=run", "search.risk=-1", "discount=0.5", status=1).err
    assert "search.risk: 0.0 -> -1.0" in refused
    assert "discount: 0.95 -> 0.5" in refused
    planjax("run", "run", "train.cycles=32", status=1)
    assert "extend it" in planjax("run", *COUNTS, "out=run", "train.cycles=128", status=1).err
    planjax("run", *COUNTS, "out=run", "search.node=1", status=1)
    with filelock.FileLock("run/.lock"):
        assert "another process" in planjax("run", "run", "seeds=2", status=1).err
    assert snapshot("run") == before

    shutil.move("run", "moved")
    planjax("run", "moved", "seeds=2")
    planjax("run", *COUNTS, "out=whole", "seeds=2")
    assert summary("moved") == summary("whole")
    assert summary("moved")[:1] == first


@pytest.mark.parametrize(
    "name",
    [
        "config.yaml",
        "run.json",
        "strip.json",
        ".lock",
        "evaluations/a",
        "tensorboard/a",
        "explain/a",
    ],
)
def test_a_folder_that_holds_other_files_of_our_names_is_left_alone(planjax, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text('{"format": 1}')
    before = snapshot(".")
    assert f"already has {Path(name).parts[0]}" in planjax("run", *COUNTS, "out=.", status=1).err
    assert snapshot(".") == before


def test_a_finished_run_gains_a_label_and_keeps_it(planjax):
    Path("tiny-8").mkdir()
    Path("tiny-8/.notes.partial").write_text("mine")
    command = ("run", *COUNTS, "out=tiny-${train.lanes}")
    planjax(*command)
    assert Path("tiny-8/.notes.partial").read_text() == "mine"
    planjax(*command, "label=new", "references=[[theirs,10,0.5]]")
    planjax(*command)
    config = Run(Path("tiny-8")).config()
    assert (config["label"], config["references"]) == ("new", [["theirs", 10, 0.5]])
    planjax("run", "tiny-8", "label=null")
    assert Run(Path("tiny-8")).config()["label"] is None


def test_an_evaluation_by_other_code_is_stored_beside_the_first(planjax, monkeypatch):
    command = ("run", *COUNTS, "out=run", "evaluations=['search.risk=0']", "allow_stale=true")
    planjax(*command)
    first = snapshot("run/evaluations")
    monkeypatch.setattr(provenance, "_planjax_digest", lambda: "edited")
    planjax(*command)
    assert first.items() < snapshot("run/evaluations").items()


def test_explain_writes_through_no_link(tmp_path):
    (tmp_path / "explain").mkdir()
    (tmp_path / "explain/tree.png").symlink_to(tmp_path / "thesis.png")
    with pytest.raises(InputError, match="is a link"):
        Run(tmp_path).explanation()


@pytest.mark.slow
def test_editing_ones_own_gymnasium_environment_makes_its_run_stale(planjax, monkeypatch):
    pytest.importorskip("gymnasium")
    Path("registers.py").write_text(REGISTERS)
    Path("endless.py").write_text(ENDLESS)
    Path("pay.py").write_text("PAY = 1e-6")
    command = ("run", *COUNTS[1:], "env=gymnasium", "env.id=registers:Endless-v0", "out=run")
    command += ("eval.overtime=5", "eval.lanes=2", "search.nodes=1")

    # Its episodes never end, so it has no return.
    unfinished = "no return, as 2 episodes did not end within eval.overtime=5; eval_reward 1e-06"
    printed = planjax(*command).err
    assert unfinished in printed
    assert "episodes did not end, reward 1e-06/cycle" in printed
    assert unfinished in planjax("eval", "run").err

    for module in ("endless", "pay"):
        monkeypatch.delitem(sys.modules, module)
    assert math.isnan(launch.run(command[1:]))
    Path("pay.py").write_text("PAY = 2")
    assert "module pay changed since" in planjax(*command, status=1).err
    assert "endless" not in sys.modules  # nothing was probed


def test_returns_are_never_averaged_with_rewards():
    ended, endless = ({"eval_return": score, "eval_reward": 0.5} for score in (3.0, None))
    assert job.mean_score([ended, ended | {"eval_return": 5.0}]) == 4
    assert math.isnan(job.mean_score([ended, endless]))
    assert math.isnan(job.mean_score([endless, ended]))


def test_the_users_jax_settings_change_no_result(planjax, tmp_path):
    planjax("run", *COUNTS, "out=usual")
    variables = {"JAX_ENABLE_X64": "1", "JAX_DEFAULT_PRNG_IMPL": "rbg"}
    done = spawn("run", *COUNTS, "out=other", cwd=tmp_path, **variables)
    assert done.returncode == 0, done.stderr
    assert summary("other") == summary("usual")


def test_seeds_that_do_not_fit_run_in_groups(planjax):
    large = (*COUNTS, "seeds=2", "train.history=1e6")
    planjax("run", *large, "out=groups", "runtime.memory_gb=0.05")
    assert sorted(p.name for p in Path("groups/checkpoints").iterdir()) == [
        "seeds-0-0",
        "seeds-1-1",
    ]
    planjax("run", *COUNTS, "seeds=2", "out=together")
    assert summary("groups") == summary("together")


@pytest.mark.parametrize(
    ("changed", "named"), [("mine/prizes.py", "module prizes"), ("rules.txt", "file rules.txt")]
)
def test_results_of_changed_modules_or_files_are_not_reused(planjax, monkeypatch, changed, named):
    for module in ("worlds", "prizes"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    Path("mine/env").mkdir(parents=True)
    Path("mine/env/own.yaml").write_text("_target_: worlds.world\nrules: rules.txt")
    Path("mine/worlds.py").write_text(WORLD)
    Path("mine/prizes.py").write_text("PRIZE = 2")
    Path("rules.txt").write_text("old")
    command = ("run", "-cd", "mine", *COUNTS[1:], "env=own", "out=run")
    planjax(*command)
    assert summary("run")[0]["eval_reward"] == 2

    Path(changed).write_text("PRIZE = 3")
    assert f"{named} changed since" in planjax(*command, status=1).err
    assert "is finished" in planjax(*command, "allow_stale=true").err


def test_eval_starts_from_the_stored_config(planjax):
    planjax("run", *NETWORK, "out=run")
    assert json.loads(planjax("eval", "run").out)["seeds"] == summary("run")

    printed = planjax("eval", "run", "search.risk=0,1", "-m", "checkpoint=all")
    results = [json.loads(line) for line in printed.out.splitlines()]
    assert [(r["changes"], r["checkpoint"]) for r in results] == [
        (changes, cycles) for changes in ({}, {"search.risk": 1.0}) for cycles in (32, 64)
    ]
    assert "search.risk: 0.0 -> 1.0" in printed.err
    assert len(list(Path("run/evaluations").iterdir())) == 4

    replaced = planjax("eval", "run", "search=prediction", "evaluator=reward")
    assert "evaluator.name: value -> reward" in replaced.err
    assert json.loads(replaced.out)["seeds"][0]["search_nodes"] == 0

    before = snapshot("run")
    for override, message in {
        "model.width=16": "model.width: 8 -> 16",
        "case=forget": "does not apply to a stored run",
        "env=tiger": "layout cannot change",
        "search.node=3": "did you mean 'search.nodes'?",
        "chekpoint=32": "did you mean 'checkpoint'?",
        "checkpoint=33": "one of [32, 64]",
    }.items():
        assert message in planjax("eval", "run", override, status=1).err
    assert snapshot("run") == before


@pytest.mark.slow
def test_eval_refuses_a_value_head_that_was_never_trained(planjax):
    planjax("run", *NETWORK, "evaluator=reward", "out=run")
    assert "never trained" in planjax("eval", "run", "evaluator=value", status=1).err


@pytest.mark.slow
def test_a_diverged_run_is_marked(planjax):
    assert "diverged at" in planjax("run", *NETWORK, "model.learning_rate=1e30", "out=run").err
    assert summary("run")[0]["diverged"]


def test_explain_names_the_play_and_shows_the_oracles_values(planjax):
    planjax("run", "env=tiger", "model=oracle", "train.cycles=0", "eval.cycles=16", "out=<b>_50%&")
    page = Path(planjax("explain", "<b>_50%&", "--cycle=0", "search.cutoff=0.01").out.strip())
    text = page.read_text()
    assert "It chose <b>listen</b>" in text
    assert "sees growl left" in text
    assert "<span>19.37</span>" in text  # the published value of the uniform belief
    assert "<span>cutoff</span>" in text
    assert "<h1>&lt;b&gt;_50%&amp;</h1>" in text
    assert text.count("<details") == text.count("</details>") > 3
    assert page.with_name("tree.pdf").exists()


@pytest.mark.parametrize("name", ["a[1]", "a\\b", *map(slow, ["a*?", "a%20b#c", "é {x}"])])
def test_checkpoints_are_whole_in_a_folder_of_any_name(planjax, name):
    planjax("run", *COUNTS, f"out={name}")
    assert json.loads(planjax("eval", name).out)["seeds"] == summary(name)
    assert [path.name for path in Path().iterdir()] == [name]
    shutil.move(name, "plain")
    assert json.loads(planjax("eval", "plain").out)["seeds"] == summary("plain")


def test_with_no_intervals_there_is_only_the_final_score(planjax):
    planjax("run", *COUNTS, "out=run", "log.intervals=0")
    assert untimed_metrics("run")["cycles"].tolist() == [64]
    assert json.loads(planjax("eval", "run").out)["seeds"] == summary("run")


def test_an_adapters_discount_is_known_without_making_its_environment(planjax):
    assert "discount: 0.99" in planjax("run", "--show", "env=gymnasium", "env.id=No-v0").out
