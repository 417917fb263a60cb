"""A loaded player, against the environments' own tables and against `planjax eval`."""

import collections
import itertools
import re
import shutil

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Text, Tuple
from gymnasium.utils.env_checker import data_equivalence
from PIL import Image

import planjax as pj
from planjax import InputError, envs
from planjax.agent.state import Weights
from planjax.envs.adapters.codec import codec
from planjax.models.bayes import oracle
from planjax.player import watch
from planjax.training.library import Trained
from tests.commands import ROOT, summary
from tests.test_simulators import Scripted, adapted, short_probes  # noqa: F401

SHALLOW = pj.Search(nodes=1)


def untrained(env, model, **settings):
    agent = pj.Agent.create(env.spec, model, search=SHALLOW, **settings)
    weights = jax.jit(lambda key: Weights(agent.planner.model.init(key)[0], 0.0, agent.codebook))
    weights = jax.jit(jax.vmap(weights))(jax.random.PRNGKey(0)[None])
    trained = Trained([{"seed": 0, "cycles": 0}], [], jax.device_get(weights))
    return pj.load(trained, env=env, agent=agent)


def knowing(env, chunk_bits=8):
    return untrained(env, oracle(env, env.spec.layout(chunk_bits), points=8))


def random_world(seed, states=4):
    """Episodic, with noisy observations of two parts."""
    rng = np.random.default_rng(seed)

    def rules(state, action):
        for odds in rng.dirichlet(np.ones(4)):
            seen = int(rng.integers(3)), int(rng.integers(2))
            paid, over = float(rng.integers(-1, 2)), bool(rng.random() < 0.2)
            yield envs.Branch(odds, int(rng.integers(states)), seen, paid, over)

    return envs.Tabular([envs.Branch(1, 0, (0, 0))], rules, actions=3, observations=(3, 2))


def told(row):
    return tuple(row.observation.tolist()), row.reward, row.terminated


@pytest.mark.parametrize("chunk_bits", [12, 3])
def test_the_oracle_predicts_the_true_probabilities(chunk_bits):
    env, rng = random_world(chunk_bits), np.random.default_rng(0)
    player, table = knowing(env, chunk_bits), env.branches
    assert (player.agent.layout.chunks > 1) == (chunk_bits == 3)
    step = table.step
    events = list(zip(map(tuple, step.observation.tolist()), *step[1:3], strict=True))
    ended = True
    for action in rng.integers(3, size=12):
        if ended:
            belief = np.eye(len(env.states))[0]
            player.reset([0, 0])
        odds = belief[table.source] * table.probability * (table.action == action)
        truth = collections.Counter()
        for event, mass in zip(events, odds, strict=True):
            truth[event] += mass
        found = player.predict(action)
        assert {told(row): row.probability for row in found.itertuples()} == pytest.approx(
            dict(+truth), abs=1e-5
        )
        assert found["probability"].is_monotonic_decreasing

        seen, reward, ended = event = events[rng.choice(len(odds), p=odds / odds.sum())]
        player.observe(action, seen, reward, ended)
        belief = np.bincount(table.target, odds * [e == event for e in events], len(belief))
        belief /= belief.sum()


def test_imagined_futures_have_the_true_frequencies():
    player = knowing(envs.tiger())
    player.reset([0])
    player.observe(0, [1], -1)  # a growl on the left, where the tiger is with probability 0.85
    futures = player.imagine(2, futures=800, actions=[0, 1])
    first, second = (futures[futures["cycle"] == cycle] for cycle in (0, 1))
    assert first["future"].tolist() == second["future"].tolist() == list(range(800))
    assert np.mean(np.stack(first["observation"]) == 1) == pytest.approx(0.745, abs=0.05)
    assert np.mean(second["reward"] == -100) == pytest.approx(0.85, abs=0.05)
    assert player.act() == 0  # imagining has changed nothing

    player.observe(0, [1], -1)
    player.observe(0, [1], -1)
    assert player.act() == 2 == player.values()["value"].idxmax()
    assert set(player.imagine(1)["action"]) == {2}
    explanation = player.explain()
    assert explanation["chosen"] == "open right"
    assert explanation["recent"] == ["listen, reward -1, sees growl left"] * 3
    assert "open right (chosen)" in explanation.html()


def test_a_watched_oracle_sees_what_it_predicted():
    def rules(cell, action):
        cell = min(cell + action, 2)
        return [envs.Branch(1, cell, (cell,), -1.0, terminated=cell == 2)]

    env = envs.Tabular([envs.Branch(1, 0, (0,))], rules, actions=2, observations=(3,))
    moments = list(watch.play(knowing(env), watch.stage_of(env, 0), episodes=2))
    assert [(m.chosen, m.ends) for m in moments] == [("1", False), ("1", True)] * 2
    for panels in ([m.predicted for m in moments], [m.seen for m in moments]):
        assert [panel["parts"][0]["values"].item() for panel in panels] == [1, 2, 1, 2]
    assert dict(moments[0].values) == pytest.approx({"0": -2.8525, "1": -1.95}, abs=1e-3)


def test_a_new_reward_is_valued_as_the_true_dynamics_say():
    env = envs.maze(size=3)
    player, table = knowing(env, chunk_bits=4), env.branches
    cells = np.zeros(len(env.states), int)
    cells[table.target] = table.step.observation[:, 0]
    player.reset(cells[0])
    for goal in cells[:2]:
        paid, values = (cells[table.target] == goal) - 0.1 * table.action, np.zeros((len(cells), 4))
        for _ in range(400):
            worth, values = paid + 0.95 * values.max(-1)[table.target], np.zeros_like(values)
            np.add.at(values, (table.source, table.action), table.probability * worth)
        seeker = player.with_reward(lambda a, seen, goal=goal: (seen == goal) - 0.1 * a)
        for state, cell in enumerate(cells):
            seeker.reset(cell)
            np.testing.assert_allclose(seeker.values()["value"], values[state], atol=2e-3)
    assert player.values()["value"].max() < 12  # it seeks the old goal still


def test_an_end_that_is_unlikely_and_was_never_seen_does_not_count_against_a_new_goal():
    """A network gives every end some probability, and most where the old task never went."""

    def rules(state, action):
        return [envs.Branch(0.99, 0, (0,)), envs.Branch(0.01, 0, (0,), terminated=action == 1)]

    player = knowing(envs.Tabular([envs.Branch(1, 0, (0,))], rules, actions=2, observations=(2,)))
    player.reset(0)
    seeker = player.with_reward(lambda action, seen: 1 + 0.01 * action)
    assert seeker.values()["value"].tolist() == pytest.approx([20.19, 20.2], abs=1e-3)


def test_a_new_reward_counts_on_the_step_that_ends_an_episode():
    def rules(state, action):
        return [envs.Branch(1, 0, (1 + action,), float(action == 0), terminated=action < 2)]

    env = envs.Tabular([envs.Branch(1, 0, (0,))], rules, actions=3, observations=(4,))
    player = knowing(env, chunk_bits=3)
    assert player.agent.layout.last_chunk("end") < player.agent.layout.chunks - 1
    player.reset(0)
    seeker = player.with_reward(lambda action, seen: 2.0 * (seen == 2))
    assert seeker.values()["value"].tolist() == pytest.approx([0, 2, 1.9], abs=1e-3)
    assert (player.act(), seeker.act()) == (0, 1)
    assert seeker.predict(1)["reward"].tolist() == [2]
    assert seeker.imagine(5, futures=3)["cycle"].tolist() == [0, 0, 0]

    for wrong in (None, np.nan, "1", [1, 2]):
        with pytest.raises(InputError, match="one finite number"):
            player.with_reward(lambda action, seen, wrong=wrong: wrong)
    refused = {
        "not one of the environment's": lambda: player.predict(3),
        "reward 7 is not": lambda: player.observe(0, 1, 7),
        "number 0 of the observation": lambda: player.observe(0, 4, 0),
        "must hold 1 numbers": lambda: player.reset([0, 0]),
        "trained without masks": lambda: player.reset(0, legal=[1, 0, 1]),
    }
    for message, call in refused.items():
        with pytest.raises(InputError, match=message):
            call()
    player.observe(0, 1, 1, terminated=True)
    with pytest.raises(InputError, match="call reset"):
        player.act()


def test_observations_and_actions_come_back_as_they_went():
    image, real = Box(0, 255, (2, 3, 3), np.uint8), Box(-1, 1, (2,))
    space = Dict(image=image, pair=Tuple([Discrete(3, start=-1), real]), note=Text(3))
    space.seed(0)
    samples = [space.sample() | {"note": "hi"} for _ in range(8)]
    actions = Dict(push=Box(-2, 2, (1,)), pick=Discrete(2, start=5))
    own = codec(adapted(space, lambda time: samples[time % 8], actions=actions))
    for sample in samples:
        back = own.observation(own.seen(sample))
        assert data_equivalence(back["image"], sample["image"]) and back["note"] is None
        assert back["pair"][0] == sample["pair"][0]
        assert data_equivalence(back["pair"][1], sample["pair"][1])
    every = [own.action(code) for code in range(own.spec.actions)]
    assert [(a["pick"], *a["push"]) for a in every] == [*itertools.product((5, 6), range(-2, 3))]
    assert all(map(actions.contains, every))
    assert list(map(own.code, every)) == list(range(10))


class Masked(Scripted):
    def info(self):
        return {"action_mask": np.arange(3) != self.time % 3}


@pytest.mark.slow
def test_a_wide_world_with_masks_and_control_outputs():
    space = Dict(grid=Box(0, 1, (3, 3), np.int8), speed=Box(-9, 9, (2,)))

    def show(time):
        return {
            "grid": np.eye(9, dtype=np.int8)[time % 9].reshape(3, 3),
            "speed": np.sin([time, 1]),
        }

    env = adapted(space, show, Masked, Discrete(3))
    model = pj.Transformer(env.spec.layout(), width=8, layers=1, heads=2, head_dim=4)
    player, world = untrained(env, model, control=pj.control.Span()), env.make()
    seen, info = world.reset()
    with pytest.raises(InputError, match="pass legal="):
        player.reset(seen)
    player.reset(seen, legal=info["action_mask"])
    for _ in range(2):
        action = player.act()
        assert info["action_mask"][action]
        *step, info = world.step(action)
        player.observe(action, *step, legal=info["action_mask"])

    assert player.values()["action"].tolist() == [0, 1]
    with pytest.raises(InputError, match="not legal"):
        player.predict(2)
    found = player.predict(0)
    assert found["probability"].sum() == pytest.approx(1) and set(found["reward"]) == {1}
    assert all(space["grid"].contains(seen["grid"]) for seen in found["observation"])
    futures = player.imagine(1, actions=[1])
    assert len({seen["speed"][0] for seen in futures["observation"]}) == 8
    assert player.explain()["frames"][0]["parts"][0]["values"][0] == [[0], [0], [1]]
    for wanted in (0, 1):
        assert player.with_reward(lambda action, _, a=wanted: 9 * (action == a)).act() == wanted


def by_hand(player, world, seed):
    seen, earned, ended = world.reset(seed=seed)[0], 0.0, False
    player.reset(seen)
    while not ended:
        action = player.act()
        seen, reward, terminated, truncated, _ = world.step(action)
        player.observe(action, seen, reward, terminated, truncated)
        earned, ended = earned + reward, terminated or truncated
    return earned


def test_a_run_plays_by_hand_as_it_is_evaluated_and_can_be_watched(planjax, monkeypatch):
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    options = {"desc": ["SF", "HG"], "success_rate": 0.9, "max_episode_steps": 4}
    written = "+env.options={desc:[SF,HG],success_rate:0.9,max_episode_steps:4}"
    agent = "model=stella", "search.nodes=1", "train.cycles=2048", "train.history=4096"
    lake = "env=gymnasium", "env.id=FrozenLake-v1", written
    planjax("run", *lake, *agent, "seeds=2", "eval.cycles=1000", "log.intervals=1", "out=run")
    scored = summary("run")[1]  # which `planjax eval` repeats
    player, world = pj.load("run", seed=1), gymnasium.make("FrozenLake-v1", **options)
    returns = [by_hand(player, world, seed) for seed in range(150)]
    noise = np.hypot(scored["eval_return_stderr"], np.std(returns) / len(returns) ** 0.5)
    assert np.mean(returns) == pytest.approx(scored["eval_return"], abs=3 * noise)
    assert scored["eval_return"] > 0.5  # random play earns a sixth

    seeker = player.with_reward(lambda action, cell: cell == 2)
    assert np.mean([by_hand(seeker, world, seed) for seed in range(20)]) < 0.3

    assert repr(pj.load("run", checkpoint=32)) == "<Player of FrozenLake-v1: seed 0, 32 cycles>"
    for wrong, message in [({"seed": 2}, "is not stored"), ({"checkpoint": 5}, "is not stored")]:
        with pytest.raises(InputError, match=message):
            pj.load("run", **wrong)

    assert planjax("watch", "run", "--episodes", 9, "--cycles", 3).out == "run/watch.gif\n"
    with Image.open("run/watch.gif") as gif:
        assert gif.n_frames == 3
    assert "exists" in planjax("watch", "run", "--out", "run/watch.gif", status=1).err


def test_a_strangers_code_is_not_loaded(tmp_path):
    config = (ROOT / "tests/data/format-2/span/config.yaml").read_text()
    run = shutil.copytree(ROOT / "tests/data/format-2/span", tmp_path / "run")
    (run / "config.yaml").write_text(re.sub(r"planjax\.envs\.\w+", "stranger.world", config))
    with pytest.raises(InputError, match="planjax trust"):
        pj.load(run)
