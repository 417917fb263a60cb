"""`planjax tune` finds a known optimum, and reports it on seeds that did not choose it."""

import math
import shlex
from pathlib import Path

import numpy as np
import pytest

from planjax.runs import grid, job, store, tune
from tests.commands import COUNTS, summary

pytest.importorskip("cmaes")

RANGES = ("model.learning_rate=tag(log,interval(1e-5,1e-1))", "search.nodes=interval(2,102)")


@pytest.fixture
def asked(monkeypatch):
    """Jobs that score by a formula, whose top is at a rate of 1e-4 and 80 nodes."""
    configs = []

    def complete(_, config, folder):
        configs.append(config)
        rate, nodes = config.model.settings["learning_rate"], config.search.nodes
        if rate > 3e-3:
            raise RuntimeError("it blew up")
        score = -(((math.log10(rate) + 4) / 4) ** 2) - ((nodes - 80) / 100) ** 2
        folder.mkdir(exist_ok=True)
        store.write_json(folder / store.SUMMARY, {"seeds": [{"eval_reward": score}] * config.seeds})
        return score

    monkeypatch.setattr(job, "complete", complete)
    monkeypatch.setattr(grid, "train", lambda *_: None)
    return configs


def test_it_climbs_past_failed_trials_and_prints_a_command(planjax, asked):
    printed = planjax("tune", "env=tiger", "seeds=2", *RANGES, "--generations=6", "--population=6")
    assert "it blew up" in printed.err
    score, command = printed.out.splitlines()
    assert "on 5 fresh seeds" in score
    words = shlex.split(command)
    assert words[:4] == ["planjax", "run", "env=tiger", "seeds=2"]
    best = dict(word.split("=") for word in words[4:])
    assert 4e-5 < float(best["model.learning_rate"]) < 2.5e-4
    assert 70 <= int(best["search.nodes"]) <= 90
    assert f"nodes: {best['search.nodes']}" in planjax(*words[1:], "--show").out
    assert {(config.seed, config.seeds) for config in asked[:-1]} == {(0, 2), (2, 2)}
    assert (asked[-1].seed, asked[-1].seeds) == (4, 5)


def test_every_trial_runs_in_each_environment(planjax, asked):
    printed = planjax("tune", "env=tiger,maze_1d", *RANGES, "--generations=1", "--population=4")
    assert [config.env.name for config in asked[:8]] == ["tiger", "maze_1d"] * 4
    assert printed.out.startswith("# env=tiger: ")
    assert "planjax run -m env=tiger,maze_1d model.learning_rate=" in printed.out


def test_no_tasks_scale_outweighs_the_others_and_a_failure_is_last():
    scores = np.array([[1000, 0.1, 0.1], [0, 0.2, 0.2], [2000, 0.3, np.nan]])
    assert np.argsort(-tune.fitness(scores)).tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("env=tiger", "needs a range"),
        ("search.mix=interval(0.2,0.1)", "must rise"),
        ("search.mix=tag(log,interval(0,1))", "above 0"),
        ("search.mix=interval(0,2)", "search.mix=2.0 is impossible"),
        ("search.mixx=interval(0,1)", "did you mean 'search.mix'"),
        ("search.mix=interval(0,1) --population=2", "at least 4"),
        ("search.mix=interval(0,1) hydra/launcher=joblib", "in this process"),
    ],
)
def test_bad_ranges_are_refused_before_anything_runs(planjax, words, cause):
    assert cause in planjax("tune", *words.split(), status=1).err
    assert not Path("runs").exists()


def test_a_search_in_which_nothing_scores_stops(planjax, asked):
    words = ("model.learning_rate=interval(0.1,1)", "--population=4")
    assert "no trial has a score" in planjax("tune", *words, status=1).err
    assert len(asked) == 4


@pytest.mark.slow
def test_a_real_generation_is_one_batch_and_a_repeat_trains_nothing(planjax):
    command = ("tune", *COUNTS, "search.risk=interval(-1,1)", "--generations=1", "--population=4")
    first = planjax(*command, "--fresh-seeds=2")
    assert "training 4 of the 4 jobs together" in first.err
    (best,) = Path("runs/tune/best-1").glob("[!.]*")
    assert [seed["seed"] for seed in summary(best)] == [2, 3]
    assert f"{np.mean([seed['eval_reward'] for seed in summary(best)]):.4f}" in first.out
    again = planjax(*command, "--fresh-seeds=2")
    assert "compiling" not in again.err
    assert again.out == first.out
