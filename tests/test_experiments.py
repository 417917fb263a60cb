"""The scripts that measure learning, at toy sizes, on cases whose answers are known."""

import itertools
import json
import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from planjax import envs
from planjax.agent.state import Weights
from planjax.runs import schema, store
from planjax.runs.composer import Composer
from tests import scripts  # noqa: F401
from tests.commands import COUNTS

# isort: split
import ablations
import baseline
import bsuite
import calibration
import delusion
import durability
import lookahead
import mixture
import panel
import race
import timing
import tree_sources
import tuning

SPAN = (*timing.TINY.split(), "env=recall", "env.rate=0.5", "control=span", "search.nodes=1")


def test_calibration_sets_attention_as_each_setting_says():
    env, agent, _ = timing.configured(*SPAN)
    params = jax.jit(agent.planner.model.init)(jax.random.PRNGKey(0))[0]
    weights = Weights(params=params, mean_utility=0.0)
    rows = calibration.by_setting(env, agent, weights, seed=0, lanes=16, steps=100)
    shares = {row["setting"]: row["open_share"] for row in rows}
    assert shares == pytest.approx({"closed": 0, "random": 0.5, "open": 1}, abs=0.05)
    # An untrained network gives a half to the reward's first bit, and random answers are right
    # half of the time.
    assert all(row["distance_from_a_half"] < 1e-6 for row in rows)
    assert all(row["answers"] > 300 and row["calibration_error"] < 0.08 for row in rows)


def test_errors_in_different_bins_do_not_cancel():
    found = calibration.reliability(chance=np.repeat([0.2, 0.8], 2), right=np.array([1, 0, 1, 0]))
    assert found["calibration_error"] == pytest.approx(0.3)


@pytest.mark.slow
def test_calibration_plays_each_stored_seed(planjax):
    planjax("run", *SPAN, "seeds=2", "train.cycles=64", "eval.cycles=16", "out=run")
    rows = calibration.measure(store.Run(Path("run")), lanes=4, steps=32)
    assert [row["seed"] for row in rows] == [0, 0, 0, 1, 1, 1]
    assert rows[0]["distance_from_a_half"] != rows[3]["distance_from_a_half"]


@pytest.mark.slow
def test_a_teacher_deludes_a_model_that_counts():
    sizes = "model=markov", "model.order=0", "search.nodes=1", "train.history=256"
    (wins,) = delusion.expected_wins(*sizes, cycles=0, seeds=range(1), taught=100)
    assert wins == pytest.approx([1, 1], abs=0.03)  # each box won about fifty times in fifty


def test_a_mixture_and_its_members_pay_a_bit_for_a_fair_coin():
    members = "model.members=[{name:markov,order:0}]"
    (row,) = mixture.bits_per_cycle("env=two_boxes", members, cycles=500, seeds=range(1))
    assert row == pytest.approx({"markov": 1, "mixture": 1}, abs=0.06)


def test_tree_sources_give_the_chances_that_they_draw_by():
    drawn = next(tree_sources.samples(np.random.default_rng(3), depth=3, length=4000))
    of_one = np.where(drawn.bits, drawn.chances, 1 - drawn.chances)
    assert len(np.unique(of_one.round(9))) > 1
    for chance in np.unique(of_one.round(9)):
        bits = drawn.bits[np.isclose(of_one, chance)]
        assert bits.mean() == pytest.approx(chance, abs=2 / len(bits) ** 0.5)


@pytest.mark.slow
def test_a_transformer_learns_tree_sources_and_ctw_is_better():
    sizes = {"sources": 100, "length": 16, "sequences": 2000, "width": 16, "layers": 1}
    before, after = (tree_sources.regrets(range(1), updates=n, **sizes) for n in (0, 300))
    assert 0 < after["ctw"] < after["transformer"][0] + 0.3 < before["transformer"][0] - 2


@pytest.mark.slow
def test_every_task_of_the_panel_is_a_valid_config():
    hydra = Composer()
    for task in panel.TASKS.values():
        config = schema.resolve(hydra.config(hydra.lenient(task.settings.split())))
        assert f"train.cycles={config.train.cycles}" in task.settings


@pytest.mark.slow
def test_every_ablation_changes_the_agent_and_is_run():
    usual = timing.configured()[1]
    for overrides in ablations.OFF.values():
        assert repr(timing.configured(*overrides.split())[1]) != repr(usual)
    assert set(itertools.chain(*ablations.WITHOUT.values())) == set(ablations.OFF)


@pytest.mark.slow
def test_the_panel_obeys_overrides_and_resumes(monkeypatch, tmp_path, capsys):
    overrides, out = " ".join(COUNTS[1:]), tmp_path / "panel.jsonl"
    monkeypatch.setattr(sys, "argv", ["panel.py", str(out), "maze_1d", overrides, "--seeds=1"])
    panel.main()
    panel.main()
    (cell,) = map(json.loads, out.read_text().splitlines())
    first, second = capsys.readouterr().out.splitlines()
    assert first == second
    assert len(cell["scores"]) == 1
    assert 0 <= cell["scores"][0] <= 0.5 + 1e-6  # the optimum
    assert 1 <= cell["search_depth"] <= 4  # of four nodes


@pytest.mark.slow
def test_search_improves_on_a_noisy_teacher_and_does_not_loop():
    assert panel.measure("log", "", range(5))["scores"] == pytest.approx([0.1] * 5, abs=0.01)


@pytest.fixture
def run(planjax):
    planjax("run", *COUNTS, "out=sweep/run")
    return Path("sweep/run").resolve()


def test_durability_notices_a_different_outcome(planjax, run, tmp_path):
    planjax("run", *COUNTS, "seed=1", "out=other")
    copy = shutil.copytree(run, tmp_path / "copy")
    assert set(durability.same_outcome(run, copy).values()) == {True}
    assert set(durability.same_outcome(run, tmp_path / "other").values()) == {False}


@pytest.mark.slow
def test_durability_kills_and_watches_real_runs(tmp_path):
    toy = [word for word in COUNTS if not word.startswith("train.cycles")]
    found = durability.kills(tmp_path, *toy, cycles=640, times=2, within=0.3)
    assert (found["kills"], found["state_equal"], found["metrics_equal"]) == (2, True, True)
    assert min(durability.flatness(tmp_path, *toy, cycles=64_000)["megabytes"]) > 100
    durability.large_report(original=tmp_path / "long", folder=tmp_path / "grid", side=2)
    assert len(pd.read_csv(tmp_path / "grid/report/scores.csv")) == 8


def test_a_baseline_sees_its_action_and_is_scored_in_the_units_of_the_task():
    env, seen = envs.tiger(), []

    def listen(sight, state):
        seen.append(sight)
        return np.full(len(sight), env.spec.action_names.index("listen")), state

    assert baseline.evaluate(listen, env, seed=0, steps=2) == pytest.approx(-1)
    actions, rewards = np.split(seen[-1][0], np.cumsum([3, len(env.spec.rewards)]))[:2]
    assert env.spec.action_names[actions.argmax()] == "listen"
    assert env.spec.rewards[rewards.argmax()] == -1


def test_tuning_leaves_the_edge_of_its_grid():
    def cost(settings, stage):
        return abs(np.log(settings["learning_rate"] / 27)) + settings["size"]

    found = tuning.tuned({"learning_rate": (0.01, 0.1, 1.0), "size": (2, 1)}, cost)
    assert found == {"learning_rate": 27, "size": 1}


def test_a_baseline_is_tuned_on_seeds_of_its_own_and_resumes(run):
    calls = []

    def score(env, settings, *, cycles, seed, eval_steps):
        calls.append((settings["learning_rate"], seed))
        return -abs(settings["learning_rate"] - 3) + seed

    for _ in range(2):
        baseline.add_references(run.parent, baseline.Rival("toy", {"learning_rate": (1, 3)}, score))
    assert sorted(calls) == sorted([*itertools.product((1, 3, 9), range(100, 108)), (3, 0)])
    (row,) = pd.read_csv(run.parent / store.REFERENCES).drop(columns="seconds").to_dict("records")
    assert row == {"label": "toy", "env": "maze_1d", "cycles": 64, "seed": 0, "score": 0}


def test_a_rival_is_tuned_for_time_to_the_mark_on_seeds_of_its_own_and_resumes(run, monkeypatch):
    """A rate of 1 gains a point of score each second. The fastest stall short of the mark."""
    seeds = []

    def train(env, settings, seed, unscored):
        seeds.append(seed)
        rate = settings["learning_rate"]
        for second in itertools.count(1):
            yield race.Point(100 * second, second, min(second * rate, 19 if rate > 4 else np.inf))

    monkeypatch.setattr(race, "MARKS", {"maze_1d": 20})
    monkeypatch.setattr(race, "ours", lambda *_: iter([race.Point(64, 3, 0)]))
    rival = race.Rival("toy", {"learning_rate": (1, 2, 4, 8, 0.5)}, train)
    for _ in range(2):
        curves = race.run(run.parent, [rival], seconds=12)
        assert race.times(curves).to_dict("records") == [{"planjax": np.inf, "toy": 5}]
    assert seeds == [100] * 5 + [100, 101, 102] * (4 + 2) + [0]
    assert pd.read_csv(run.parent / race.CURVES)["score"].tolist() == [0, 4, 8, 12, 16, 20]


def test_tasks_are_sifted_together_and_each_takes_its_best_finalist(tmp_path, monkeypatch):
    """A rate of 1 loses 50 of 1,000, and any other 5 of 10. So 1 wins, and is the one moved."""
    trials, rates = set(), set()

    def train(env, settings, seed, unscored):
        trials.add((seed, unscored))
        rates.add(settings["learning_rate"])
        scores = {"large": 950, "small": 9} if settings["learning_rate"] == 1 else {}
        yield race.Point(1, 99, scores.get(env, {"large": 999, "small": 5}[env]))

    monkeypatch.setattr(race, "MARKS", {"large": 1000, "small": 10})
    tracks = [race.Track(name, None, name, tmp_path) for name in race.MARKS]
    rival = race.Rival("toy", {"learning_rate": (2, 1)}, train)
    chosen = [race.tuned(rival, track, tracks, seconds=8) for track in tracks]
    assert chosen == [{"learning_rate": 2}, {"learning_rate": 1}]
    assert rates == {2, 1, 1 / 3, 3}
    assert trials == {(100, 1), (100, 4)}


@pytest.mark.slow
def test_our_own_curve_in_a_race_covers_the_runs_budget(run):
    config = schema.resolve(store.Run(run).config())
    points = list(race.ours(config, schema.build_env(config), {}, 0))
    assert [point.cycles for point in points] == [32, 64]
    assert 0 < points[0].seconds < points[1].seconds
    assert all(0 <= point.score <= 1 for point in points)


def test_bsuite_scores_count_the_whole_life():
    curve = pd.DataFrame({"cycles": [10, 30, 100], "train_return": [np.nan, -1, 1]})
    assert bsuite.running_return(curve).iloc[-1] == pytest.approx((70 - 20) / 90)
    life = pd.DataFrame({"lane": [0, 1] * 10, "reward": range(20), "terminated": [0, 1] * 10})
    assert bsuite.last_rewards(life) == 18


def test_search_is_worse_or_better_only_beyond_the_noise():
    def scores(*each):
        index = pd.MultiIndex.from_product([[0], [1, 2, 3]], names=["seed", "cycles"])
        return pd.DataFrame({"score": each, "error": 1.0}, index)

    found = lookahead.compare(scores(0, 0, 9), scores(5, 4, 0))  # the noise is 3 x 1.41
    assert list(found.values()) == [3, 1, 1, 9, 0]
