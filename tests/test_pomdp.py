import json
from pathlib import Path

import numpy as np
import pytest

from planjax import InputError, envs
from planjax.models import oracle
from tests.commands import summary
from tests.damage import damaged

HEADER = "discount: 0.9\nvalues: reward\nstates: a b c\nactions: L R\nobservations: 2\n"
TIGER = """\ufeff# A state, an action and an observation may share a table's name.\r
observations: T O  actions: listen L R  Discount : 0.95  states: left right  values: cost\r
T:listen identity T:L uniform T: R : * reset\r
O: * uniform O: listen .85 0.15 # a comment within a matrix\r
  1.5e-1 +0.85\r
R: * : * : * : * -10  R: listen : * 1 1 1 1\r
R: L : left : * 100 100  R: 2 : 1 : * : * 100"""


MDP = """values: Rewards  states: low high  actions: wait work  start: high
T: wait identity  T: work .5 .5 0 1
R: * 1 2 3 4  R: work : low 5 6  R: work : high : high 7  R: wait : low : * : * 8
"""


def read(tmp_path, text):
    (tmp_path / "w.pomdp").write_bytes(text.encode())
    return envs.pomdp(str(tmp_path / "w.pomdp"))


def tables(env, shape):
    """The joint probability, and the reward, of each action, state, next state and observation."""
    odds, pay, b, states = np.zeros(shape), np.zeros(shape), env.branches, np.array(env.states)
    at = b.action, states[b.source], states[b.target], b.step.observation[:, 0]
    odds[at], pay[at] = b.probability, b.step.reward
    return odds, pay


def test_tiger_in_every_form_has_its_published_value(tmp_path):
    env = read(tmp_path, TIGER)
    assert env.spec.rewards == (-100, -1, 10)
    assert env.spec.action_names == ("listen", "L", "R")
    plans = oracle(env, env.spec.layout(), env.spec.discount).plans
    assert plans.mean(1).max() == pytest.approx(19.371, abs=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_entries_rows_matrices_and_wildcards_overwrite_in_order(tmp_path, seed):
    rng, text = np.random.default_rng(seed), HEADER + "T: * uniform O: * uniform\n"
    truth = {
        "T": np.full((2, 3, 3), 1 / 3),
        "O": np.full((2, 3, 2), 0.5),
        "R": np.zeros((2, 3, 3, 2)),
    }
    for name in rng.choice(list("TORR"), 30):
        table = truth[name]
        given = rng.integers(2, 5) if name == "R" else rng.integers(1, 3)
        index = [rng.choice(["*", *map(str, range(size))]) for size in table.shape[:given]]
        numbers = rng.integers(1, 9, table.shape[given:]) * 1.0
        numbers /= 1 if name == "R" else numbers.sum(-1, keepdims=True)
        table[tuple(slice(None) if word == "*" else int(word) for word in index)] = numbers
        text += f"{name}: {' : '.join(index)}\n{' '.join(map(str, np.ravel(numbers)))}\n"
    odds, pay = tables(read(tmp_path, text), (2, 3, 3, 2))
    np.testing.assert_allclose(odds, truth["T"][..., None] * truth["O"][:, None])
    np.testing.assert_array_equal(pay, truth["R"])


@pytest.mark.parametrize(
    ("start", "belief"),
    [
        ("", {0: 1 / 3, 1: 1 / 3, 2: 1 / 3}),
        ("start: uniform", {0: 1 / 3, 1: 1 / 3, 2: 1 / 3}),
        ("start:\n0.25 0\n0.75", {0: 0.25, 2: 0.75}),
        ("start: b", {1: 1}),
        ("start: 2", {2: 1}),
        ("start: a c", {0: 0.5, 2: 0.5}),
        ("start include: 0 b", {0: 0.5, 1: 0.5}),
        ("start exclude: a", {1: 0.5, 2: 0.5}),
    ],
)
def test_every_form_of_start(tmp_path, start, belief):
    env = read(tmp_path, f"{HEADER}{start}\nT: * identity O: * uniform")
    found = zip(env.openings.target, env.openings.probability, strict=True)
    assert {env.states[state]: chance for state, chance in found} == pytest.approx(belief)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "T: * identity\nO: L : d 1 0", "line 7: 'd' is not one of the states"),
        (HEADER + "T: L : 3 : a 1", "line 6: '3' is not one of the states"),
        (HEADER + "T: L : a\n0.5 0.5", "line 6: this T entry needs 3 numbers, not 2"),
        (HEADER + "T: L\n1 0 0\n0 1,0 0\n0 0 1", "line 8: '1,0' is not a number"),
        (HEADER + "T: L : a -1 1 1", "line 6: -1 is not a probability"),
        (
            HEADER + "T: * identity\nT: R : b : a .5\nO: * uniform",
            "line 7: the row 'T: R : b' sums to 1.5",
        ),
        (HEADER + "R: L 1", "line 6: R takes 2 to 4 indices, not 1"),
        (HEADER + "start: .5 .1 .1", "line 6: the start's probabilities sum to 0.7"),
        (HEADER + "T: L :", "line 6: the file ends within"),
        ("states: 2\nT: 0 identity", "line 2: 'actions:' must come first"),
        ("states: 1 actions: 1\nO: * uniform", "line 2: 'observations:' must come first"),
        (
            "states: 1 actions: 1 T: 0 1\nobservations: 2",
            "line 2: 'observations:' must come before",
        ),
        (HEADER + "R: L : a : a : 0 1e39", "line 6: a reward is too large"),
        ("discount: 1.5", "line 1: the discount must be"),
        ("a title\n" + HEADER, "line 1: cannot read 'a title'"),
        (
            "actions: 4\nstates: 100000\nT: : : anything",
            "line 2: a table would have 40,000,000,000",
        ),
    ],
)
def test_an_error_gives_the_line_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError) as refusal:
        read(tmp_path, text)
    assert message in str(refusal.value)


def test_an_mdp_shows_its_state(tmp_path):
    env = read(tmp_path, MDP)
    assert env.spec.observation_names == ("low", "high")
    assert env.openings.step.observation.tolist() == [[1]]
    odds, pay = tables(read(tmp_path, MDP.replace("start: high", "")), (2, 2, 2, 2))
    assert odds.diagonal(0, 2, 3).tolist() == [[[1, 0], [0, 1]], [[0.5, 0.5], [0, 1]]]
    assert pay.diagonal(0, 2, 3).tolist() == [[[8, 0], [0, 4]], [[5, 6], [0, 7]]]
    assert read(tmp_path, MDP.replace("Rewards", "costs")).spec.rewards == (-7, -4)


@pytest.mark.parametrize("text", [TIGER, MDP], ids=["tiger", "mdp"])
def test_random_damage_gives_a_world_or_an_input_error(tmp_path, text):
    rng, loaded = np.random.default_rng(0), 0
    pieces = [b"\n", b" ", b"9" * 5000, b" 1e308 ", b" uniform ", b" reset ", b" start: ", b" R: "]
    for _ in range(60):
        damage = damaged(rng, text.encode(), [*pieces, *b": * # - . 0 7 nan".split()])
        (tmp_path / "w.pomdp").write_bytes(damage)
        try:
            branches = envs.pomdp(str(tmp_path / "w.pomdp")).branches
        except InputError:
            continue
        loaded += 1
        totals = np.bincount(branches.source * 8 + branches.action, branches.probability)
        np.testing.assert_allclose(totals[totals > 0], 1)
        assert np.isfinite(branches.step.reward).all()
    assert 0 < loaded < 60


@pytest.mark.slow
def test_rewards_beyond_the_exact_number_are_quantised_and_the_error_is_reported(planjax):
    rewards = np.random.default_rng(0).uniform(-50, 50, 300).round(3)
    text = "discount: 0.5 states: 1 actions: 2 observations: 150 T: * identity O: * uniform\n"
    for action, row in enumerate(rewards.reshape(2, -1)):
        text += f"R: {action} : 0 : 0 {' '.join(map(str, row))}\n"
    Path("w.pomdp").write_text(text)
    coded = np.array(envs.pomdp("w.pomdp").spec.rewards)
    worst = abs(rewards[:, None] - coded).min(-1).max()
    assert len(coded) == 256
    assert 0 < worst < 100 / 256

    settings = ["model=markov", "train.cycles=2000", "eval.cycles=16", "search.nodes=0"]
    printed = planjax("run", "env=pomdp", "env.file=w.pomdp", *settings, "out=run")
    assert summary("run")[0]["reward_error"] == pytest.approx(worst, abs=1e-4)
    assert "rewards were quantised" in printed.err
    assert "discount: 0.5\n" in Path("run/config.yaml").read_text()
    assert "file w.pomdp" in json.loads(Path("run/run.json").read_text())["attempts"][0]["hashes"]
