"""Wide observations, against enumeration."""

import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import planjax
from planjax import Agent, Evaluation, InputError, Part, Search, Spec, Step, Training, Transformer
from planjax.learning.replay import ReplayBuffer
from planjax.models import GRU, Markov
from planjax.runs import checkpoints
from planjax.stream import Frame
from planjax.training import rollouts
from tests.commands import slow

SMALL = {"width": 16, "layers": 1, "heads": 2, "head_dim": 4, "context": 3}
PARTS = (Part((1, 2, 1), "symbol", 2), Part((1,), "symbol", 3, first=-1), Part((1,), "whole", 5, 2))
FRAMES = np.float32(list(itertools.product((0, 1), (0, 1), (-1, 0, 1), range(2, 7))))


def shaken(model):
    random, params = np.random.default_rng(0), jax.jit(model.init)(jax.random.PRNGKey(0))[0]
    return jax.tree.map(lambda leaf: leaf + random.normal(0, 0.2, leaf.shape), params)


@pytest.mark.parametrize("seed", range(4))
def test_frames_are_stored_exactly(seed):
    random = np.random.default_rng(seed)
    parts = [
        Part((3, 2, 2), "symbol", int(random.integers(1, 300)), -7),
        Part((3,), "whole"),
        Part((5,)),
    ]
    numbers = [
        random.integers(-7, parts[0].size - 7, (4, 12)),
        random.integers(-(2**24) + 1, 2**24, (4, 3)),
        random.normal(size=(4, 5)) * 10.0 ** random.integers(-30, 30, (4, 5)),
    ]
    frame, numbers = Frame(tuple(parts)), np.hstack(numbers).astype(np.float32)
    np.testing.assert_array_equal(jax.jit(lambda x: frame.unpack(frame.pack(x)))(numbers), numbers)
    assert frame.holds(numbers).all()
    assert not frame.holds(numbers + np.eye(4, 20) / 2).any()


def test_a_million_cycles_of_the_largest_minatar_game_take_under_200_mb():
    layout = Spec(3, (), (0.0, 1.0), True, frame=(Part((10, 10, 7), "symbol", 2),)).layout()
    buffer = jax.eval_shape(lambda: ReplayBuffer.empty(layout, 8, 125_000))
    assert 87.5e6 < sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(buffer)) < 110e6
    assert layout.chunks == 1


def test_the_layout_chooses_and_refuses():
    assert Spec(2, (2,) * 24, (0.0,)).layout().frame is None
    assert Spec(2, (2,) * 25, (0.0,)).layout().chunks == 1
    with pytest.raises(InputError, match="40,000 numbers is too large"):
        Spec(2, (), (0.0,), frame=(Part((200, 200, 1)),)).layout()
    wide = Spec(2, (), (0.0,), frame=PARTS)
    with pytest.raises(InputError, match="Markov cannot read a frame"):
        Agent.create(wide, Markov(wide.layout()))


def started(agent, params, frame):
    state = agent.open(planjax.agent.state.Weights(params, 0.0), 1)
    return agent.observe_reset(state, {"frame": frame[None]}, np.ones(1, bool))


def test_the_probabilities_of_all_cycles_sum_to_one():
    spec = Spec(actions=3, observations=(), rewards=(-1.0, 0.0, 2.0), frame=PARTS)
    agent = Agent.create(spec, Transformer(spec.layout(), **SMALL))
    params = shaken(agent.planner.model)

    def chance(reward, frame):
        codes = {"action": jnp.array([1]), "reward": reward[None], "frame": frame[None]}
        return 2 ** -agent.observe(started(agent, params, FRAMES[7]), codes)[1].inputs

    chances = jax.jit(jax.vmap(jax.vmap(chance, (None, 0)), (0, None)))(jnp.arange(3), FRAMES)
    assert chances.sum() == pytest.approx(1, abs=1e-4)


def test_the_codes_of_a_real_number_sum_to_one():
    rule = planjax.models.frames.distributions.of(Part((1,), centre=(5.0,), spread=(3.0,)))
    codes = np.float32(7 + 3 * 2.0**-12 * np.arange(-30_000, 30_000))
    outputs, keep = np.reshape([0.7, -1], (1, 2, 1, 1, 1)), np.reshape([-0.2, 0], (2, 1, 1, 1))
    chances = np.exp(rule.log_probability(outputs, keep, jnp.array([7.0]), codes))
    assert chances.sum() == pytest.approx(1, abs=1e-4)
    assert (chances * codes).sum() == pytest.approx(7 + 0.25 * 3 * 0.7 - 0.2 * 2, abs=1e-3)


@pytest.mark.parametrize("masked", [slow(False), True])
def test_a_full_tree_is_expectimax_over_the_model(masked):
    """The reference reads each cycle through `observe`'s path, and uses no tree."""
    spec = Spec(actions=3, observations=(), rewards=(-1.0, 2.0), frame=PARTS, masked=masked)
    search = Search(nodes=32, wave=32, depth=2, trust=1.0)
    agent = Agent.create(spec, Transformer(spec.layout(), **SMALL), search=search, discount=0.9)
    model, layout = agent.planner.model, agent.layout
    params, legal = shaken(model), np.float32([0, 1, 1])[: 3 * masked]
    cycles = np.array(list(itertools.product(range(3), range(2), range(4))))
    outcomes = layout.encode(dict(zip(("action", "reward", "component"), cycles.T, strict=True)))[
        :, 0
    ]

    @jax.jit
    def look(context, token):
        prediction = model.predict(params, context)

        def child(outcome):
            pushed = layout.push(token, outcome[None])
            pushed = pushed.replace(
                frame=model.imagine(params, prediction.latent, pushed, outcome[None])
            )
            return model.advance(params, context, pushed), pushed

        return prediction.logits[0], prediction.values[0], jax.vmap(child)(outcomes)

    def action_values(lanes, left):
        logits, leaves, children = jax.device_get(look(*lanes))
        values, allowed = np.zeros(3), lanes[1].frame[0, -3:] > 0
        for index, ((action, reward, _), outcome) in enumerate(
            zip(cycles, np.array(outcomes), strict=True)
        ):
            signed = [
                logits[(1 << at) + outcome % (1 << at)] * (2 * (outcome >> at & 1) - 1)
                for at in (2, 3, 4)
            ]
            child = jax.tree.map(lambda leaf, index=index: leaf[index], children)
            later = action_values(child, left - 1).max() if left > 1 else leaves[outcome]
            values[action] += np.prod(1 / (1 + np.exp(-np.array(signed)))) * (
                spec.rewards[reward] + 0.9 * later
            )
        return np.where(allowed | (not masked or not allowed.any()), values, -np.inf)

    state = jax.jit(lambda: started(agent, params, np.r_[FRAMES[7], legal]))()
    decision = jax.jit(agent.act)(state, jax.random.PRNGKey(0)).decisions[0]
    found = decision.values[0, layout.encode({"action": np.arange(3)})[:, 0]]
    np.testing.assert_allclose(found, action_values(state.lanes, 2), atol=1e-4)
    assert len(np.unique(decision.tree.token.frame[0], axis=0)) > 2  # chance branches the tree


class NoisyCue:
    """Pays 1 for naming the first of 101 random bits."""

    spec = Spec(actions=2, observations=(2,) * 101, rewards=(0.0, 1.0))

    def reset(self, key):
        bits = jax.random.randint(key, (101,), 0, 2)
        return bits[0], bits

    def step(self, key, cue, action):
        state, bits = self.reset(key)
        return state, Step(bits, jnp.float32(action == cue))


@pytest.mark.slow
def test_lanes_that_are_searched_in_blocks_decide_as_they_do_together(monkeypatch):
    spec = Spec(actions=3, observations=(), rewards=(-1.0, 2.0), frame=PARTS)
    agent = Agent.create(spec, Transformer(spec.layout(), **SMALL), search=Search(nodes=5, wave=2))
    state = agent.open(planjax.agent.state.Weights(shaken(agent.planner.model), 0.0), 6)
    state = jax.jit(agent.observe_reset)(state, {"frame": FRAMES[::10]}, np.ones(6, bool))

    def values(at_once):
        monkeypatch.setattr("planjax.search.planner.FRAMES_AT_ONCE", at_once)
        return jax.jit(lambda: agent.act(state, jax.random.PRNGKey(0)).decisions[0].values)()

    together = values(12)
    assert len(np.unique(together[:, 0])) == 6
    np.testing.assert_allclose(values(4), together, atol=1e-5)


@pytest.mark.slow
def test_noise_neither_hides_a_cue_nor_uses_up_the_search():
    env = NoisyCue()
    trained = planjax.train(env, Agent.create(env.spec), evaluation=Evaluation(1000), intervals=0)
    assert trained.seeds[0]["eval_reward"] > 0.98
    assert trained.seeds[0]["search_depth"] >= 4
    assert trained.metrics[-1]["input_bits"] > 101  # no true code is shorter than the noise


class Doors:
    """A real number says which door is best. That one is locked, and trying it breaks the world."""

    spec = Spec(3, (), (0.0, 1.0), episodic=True, frame=(Part((1,)),), masked=True)

    def reset(self, key):
        locked = jax.random.randint(key, (), 0, 3)
        return locked, Step(jnp.float32(locked)[None], 0.0, legal=jnp.arange(3) != locked)

    def step(self, key, locked, action):
        state, shown = self.reset(key)
        reward = jnp.where(action == locked, 7.0, jnp.float32(action == (locked + 1) % 3))
        return state, shown._replace(reward=reward, truncated=action == 0)


@pytest.mark.slow
@pytest.mark.parametrize("network", [Transformer, GRU])
def test_a_mask_is_obeyed_when_acting_and_exploring(network):
    env = Doors()
    model = network(env.spec.layout(), width=16, context=2)
    agent = Agent.create(env.spec, model, search=Search(4), training=Training(1000))
    life = jax.jit(lambda seed: rollouts.run(env, agent, jax.random.PRNGKey(seed))[1])
    lives = [life(seed) for seed in range(3)]
    for sums in lives:
        assert sums["a reward that spec.rewards does not list"] == 0
        assert sums["explored"] > 200
    assert np.median([sums["reward"] for sums in lives]) > 750  # legal guesses would earn 500


@pytest.mark.parametrize(
    "choice", ["model=tiny", slow("control=span control.spans=[1]"), slow("model=gru")]
)
def test_a_wide_world_runs_resumes_explains_and_starts_from_its_own_export(
    planjax, monkeypatch, choice
):
    pytest.importorskip("gymnax")
    words = f"env=gymnax env.id=Catch-bsuite {choice} model.width=8 model.context=2 search.nodes=4"
    words += " train.cycles=160 train.least_updates=8 train.history=512 eval.cycles=16"
    save = checkpoints.Group.save_state

    def interrupted(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.Group, "save_state", interrupted)
        printed = planjax("run", *words.split(), "log.checkpoint_seconds=0", "out=run", status=130)
    assert "a frame: 10 x 5 x 1 bits" in printed.err
    assert "resuming" in planjax("run", "run").err
    assert "predicted, " in Path(planjax("explain", "run", "--cycle=2").out.strip()).read_text()

    planjax("export", "run", "run.csv")
    boards = pd.read_csv("run.csv").filter(regex=r"^observation").to_numpy().reshape(160, 10, 5)
    assert (boards[:8, 1].sum(-1) == 1).all()  # each lane's ball has fallen one row
    assert (boards[:, -1].sum(-1) >= 1).all()  # the paddle
    if choice == "model=gru":
        planjax("run", *words.split(), "history.file=run.csv", "train.cycles=0", "out=again")
        planjax("export", "again", "again.csv")
        again = pd.read_csv("again.csv").filter(regex=r"^observation").to_numpy()
        assert sorted(map(tuple, again)) == sorted(map(tuple, boards.reshape(160, -1)))
