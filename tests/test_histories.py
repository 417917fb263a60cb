import json
import warnings
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pandas as pd
import pytest

import planjax
from planjax import Agent, InputError, Search, Training, Transformer, envs, histories
from planjax.histories import coding, csv_file
from planjax.learning.replay import Replay
from planjax.models import Markov
from planjax.training import scoring
from tests.commands import COUNTS, NETWORK, snapshot, summary

ROOM = envs.DarkRoom(size=3)
CLEAN = """action,observation.0,observation.1,reward,truncated,lane
0,0,1,0,0,a
4,1,1,1,0,b
1,0,2,1,1,a
2,2,1,0,0,a
"""
SAVED = [
    CLEAN.replace(",", ";").replace("\n", "\r\n").replace(";1;1;a", ";1,0;1;a"),
    "\ufeffMy log, of 2 January\n\n" + CLEAN.upper().replace(",", " , ") + ",,,,,\n\n",
    CLEAN.replace(",", "\t").replace("\n", "\t\r"),
    'Lane,Action,Observation,Reward,Truncated,note\na,Up,"[0, 1]",0.0,FALSE,x\n'
    'b,stay,(1 1),1.00,,\na,right,0 2,1,TRUE\na,2.0,"2,1",-0,no,"a, b"',
]


def load(text, env=ROOM):
    Path("log.csv").write_bytes(text.encode())
    return coding.code(
        histories.read("log.csv"), env.spec, np.ones((1, len(env.spec.observations)))
    )


def assert_same(recording, other):
    jax.tree.map(np.testing.assert_array_equal, recording, other)


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_rows_are_sorted_into_lanes_and_a_reset_opens_each_lane_and_episode():
    recording = load(CLEAN)
    assert recording.reset.tolist() == [1, 0, 0, 1, 0, 1, 0]
    assert recording.action.tolist() == [0, 0, 1, 0, 2, 0, 4]
    assert recording.observation[:, 0].tolist() == [1, 0, 0, 1, 2, 1, 1]
    assert recording.reward.tolist() == [0, 0, 1, 0, 0, 0, 1]
    assert recording.end.tolist() == [0, 0, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("text", SAVED)
def test_csv_as_spreadsheets_save_it_reads_the_same(text):
    assert_same(load(text), load(CLEAN))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4,1,1", "5,1,1", "row 3, column action: 5 is outside"),
        ("1,0,2", "1,0,1.5", "row 4, column observation.1: 1.5 is outside"),
        ("1,0,2", "\n1,,2", "row 5, column observation.0: it is empty"),
        ("2,1,1,a", "2,7,1,a", "row 4, column reward: 7 is not one of the rewards, 0, 1"),
        ("2,1,1,a", '2,"1,000",1,a', "row 4, column reward: the comma in '1,000' could be"),
        ("2,1,1,a", "2,(1),1,a", "row 4, column reward: '(1)' is not a number"),
        ("2,1,1,a", "2,1,2,a", "row 4, column truncated: 2 is not true or false"),
        ("4,1,1", "jump,1,1", "row 3, column action: 'jump' is not a number, nor one of up"),
        ("0,b", "0,", "row 3, column lane: it is empty"),
        ("0,b", "0,b,9", "row 3: more cells than the header"),
        ("reward", "pay", "no column 'reward'"),
        ("action", "move", "no header with a column 'action'"),
        ("truncated", "Reward", "two columns 'reward'"),
        (
            "truncated",
            "done",
            "row 4, column done: an episode ends here, but the log does not say how",
        ),
    ],
)
def test_a_value_outside_the_spaces_is_refused_with_its_row_and_column(old, new, message):
    with pytest.raises(InputError) as refusal:
        load(CLEAN.replace(old, new))
    assert message in str(refusal.value)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_recording_survives_a_file(name):
    recording = histories.load(ROOM.teachers["learner"](640), ROOM)
    recording.observation[recording.reset] = 2  # so that a drawn opening could not pass for it
    histories.write(histories.from_recording(recording, ROOM.spec), Path(name))
    assert_same(histories.load(name, ROOM), recording)
    with pytest.raises(InputError, match="exists"):
        histories.write(pd.DataFrame(), Path(name))


def test_a_minari_dataset_reads_as_it_was_played(monkeypatch, tmp_path):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    world, angles = minari.DataCollector(gymnasium.make("CartPole-v1")), []
    for seed in range(2):
        angles.append(world.reset(seed=seed)[0][2])
        while not (step := world.step(seed))[2]:
            angles.append(step[0][2])
        angles.append(step[0][2])
    with warnings.catch_warnings(action="ignore"):
        world.create_dataset("pole-v0")
    env = envs.gymnasium("CartPole-v1")
    recording = histories.load("pole-v0", env)
    np.testing.assert_array_equal(recording.observation[:, 2], angles)
    tail = histories.load(histories.read("pole-v0", last=3), env)
    np.testing.assert_array_equal(tail.observation[1:, 2], angles[-3:])
    assert recording.reset.sum() == (recording.end == 2).sum() == 2


def test_a_recording_is_replayed_evenly_and_no_context_crosses_its_lanes():
    spec, symbols = scoring.plain(8), np.repeat(np.c_[:8], 50, axis=1)
    agent = Agent.create(spec, Markov(spec.layout()))
    recording = planjax.histories.Recording.of_symbols(symbols)
    transcript, _ = scoring.init(spec, agent, recording, jax.random.PRNGKey(0))
    replay = Replay(agent.layout, transcript.buffer, 1.0, 0.0)
    window = jax.jit(lambda key: replay.sample(key, 4000, 4))(jax.random.PRNGKey(0))
    np.testing.assert_allclose(np.bincount(window.outcome[window.position >= 0]), 2000, rtol=0.15)
    real = window.position[:, :-1] >= 0
    assert (np.diff(window.position) == 1)[real].tolist() == (np.diff(window.outcome) == 0)[
        real
    ].tolist()


@pytest.mark.slow
def test_a_model_that_only_saw_an_insider_expects_to_win_and_keeps_to_what_it_saw():
    """The insider only opens box 1 here, so what box 0 holds is guesswork."""
    env = envs.TwoBoxes()
    model = Transformer(env.spec.layout(), width=8, layers=1, heads=2, head_dim=4, context=2)
    agent = Agent.create(env.spec, model, search=Search(1), training=Training(cycles=0))
    history = histories.load({"action": [1] * 300, "reward": [1] * 300}, env)
    trained = planjax.train(env, agent, history=history, evaluation=planjax.Evaluation(16))
    state = agent.open(jax.tree.map(lambda leaf: leaf[0], trained.weights), 1)
    state = agent.observe_reset(state, {}, np.ones(1, bool))
    decision = jax.jit(agent.for_recording(300).act)(state, jax.random.PRNGKey(0)).decisions[0]
    assert decision.tree.p_one[0, 0, 3] > 0.95
    assert decision.values[0, 0] == -np.inf < decision.values[0, 1]


@pytest.mark.slow
def test_precedent_follows_what_was_judged_right_with_no_rewards(planjax):
    """Mostly the tiger's doors are opened, but only listening is judged right."""
    action = np.random.default_rng(0).choice(3, 600, p=[0.2, 0.4, 0.4])
    frame = pd.DataFrame({"action": action, "observation": action == 0, "judgement": action == 0})
    frame.to_csv("judged.csv")
    settings = [*COUNTS, "env=tiger", "model.order=0", "history.file=judged.csv", "out=run"]
    assert "no column 'reward'" in planjax("run", *settings, status=1).err
    planjax("run", *settings, "evaluator=precedent")
    assert summary("run")[0]["eval_reward"] == -1

    Path("judged.csv").unlink()
    assert json.loads(planjax("eval", "run").out)["seeds"][0]["eval_reward"] == -1
    assert "layout cannot change" in planjax("eval", "run", "evaluator=reward", status=1).err


@pytest.mark.slow
def test_an_exported_run_starts_another_and_scores_alike_in_every_form(planjax):
    planjax("run", *COUNTS, "out=first")
    planjax("export", "first", "first.csv")
    rows = pd.read_csv("first.csv")
    assert list(rows) == ["action", "reward", "lane"]
    assert rows["reward"].mean() * 64 == pytest.approx(
        (lambda m: (m["train_reward"] * m["cycles"].diff().fillna(m["cycles"])).sum())(
            pd.read_csv("first/metrics.csv")
        )
    )
    scores = [planjax("score", name, "model=markov").out for name in ("first", "first.csv")]
    assert scores[0] == scores[1]
    assert json.loads(scores[0])["symbols"] == 64

    planjax("run", *COUNTS, "history.file=first", "out=second")
    planjax("export", "second", "second.csv")
    assert len(pd.read_csv("second.csv")) == 128


@pytest.mark.slow
def test_init_starts_from_a_runs_weights_and_refuses_other_meanings(planjax):
    planjax("run", *NETWORK, "out=first")
    planjax("run", *NETWORK, "init=first", "train.updates_per_cycle=0", "out=second")
    assert summary("second")[0]["eval_reward"] == summary("first")[0]["eval_reward"]

    # The decay that guards a newborn against noise would wipe out what an heir has been given.
    assert "inherited: 64\n" in Path("second/config.yaml").read_text()

    before = snapshot(".")
    for change, message in (
        ("env=two_boxes", "action names"),
        ("model.width=12", "model.width: 8 -> 12"),
    ):
        assert message in planjax("run", *NETWORK, "init=first", change, "out=third", status=1).err
    assert snapshot(".") == before


@pytest.mark.parametrize("model", ["markov", "ctw"])
@pytest.mark.parametrize("lanes", [1, 7])
def test_score_lets_no_context_cross_lanes(planjax, model, lanes):
    rows = np.arange(1500)
    pd.DataFrame({"action": 0, "observation": rows % 2, "lane": rows}).to_csv("a.csv", index=False)
    printed = planjax("score", "a.csv", f"model={model}", f"train.lanes={lanes}")
    assert json.loads(printed.out)["bits_per_symbol"] == pytest.approx(1, abs=0.02)
    assert "observation: the observation after the action" in printed.err


def test_a_run_reads_its_history_once_and_says_how(planjax, monkeypatch):
    reads, read = [], csv_file.read
    monkeypatch.setattr(csv_file, "read", lambda *given: reads.append(given) or read(*given))
    Path("log.csv").write_text("act,rew,mood\n" + "0,0,good\n1,1,bad\n" * 32)
    printed = planjax("run", *COUNTS, "history.file=log.csv", "out=run").err
    assert len(reads) == 1
    assert "log.csv: 64 rows\n  act: action\n  rew: reward\n  mood: ignored" in printed


@pytest.mark.slow
def test_a_wide_run_exports_the_very_numbers_that_it_was_given(planjax):
    seen = np.random.default_rng(0).normal(size=(41, 4)).astype(np.float32) * [1, 1e-9, 0.01, 1e9]
    seen = seen.astype(np.float32)
    log = pd.DataFrame(np.c_[seen[:-1], seen[1:]])
    log.columns = [f"{name}_{index}" for name in ("obs", "next_obs") for index in range(4)]
    log.assign(action=1, reward=1.0).to_csv("log.csv", index=False)
    settings = ["env=gymnasium", "env.id=CartPole-v1", "train.cycles=0", "history.updates=1"]
    brief = ["search.nodes=0", "train.lanes=1", "eval.lanes=1", "eval.cycles=8"]
    planjax("run", *NETWORK, *settings, *brief, "history.file=log.csv", "out=run")
    planjax("export", "run", "out.csv")
    exported = pd.read_csv("out.csv", dtype=str)
    np.testing.assert_array_equal(np.float32(exported.filter(regex="^observation")), seen[1:])
    np.testing.assert_array_equal(np.float32(exported.filter(like="first_"))[0], seen[0])
    assert "cannot read a frame" in planjax("score", "out.csv", "model=markov", status=1).err
