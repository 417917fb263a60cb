import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import planjax
from planjax import Agent, Evaluation, Search, Training, Transformer, control, envs
from planjax.learning.replay import Replay, ReplayBuffer
from planjax.training import rollouts
from tests.commands import ONE_LANE, slow


@pytest.mark.slow
def test_attention_is_bought_when_it_is_worth_its_price_and_only_then():
    env = envs.Recall(distance=4, rate=0.2)
    model, training = Transformer(env.spec.layout(), summary=0), Training(cycles=12_000)

    def result(price):
        """The median of three seeds, since finding the bit that matters takes some luck."""
        gate = control.Span(spans=(2,), price=price)
        agent = Agent.create(env.spec, model, control=gate, search=Search(4), training=training)
        seeds = planjax.train(env, agent, seeds=range(3), evaluation=Evaluation(4000, 16)).seeds
        return sorted(seeds, key=lambda seed: seed["eval_reward"])[1]

    cheap, dear = result(0.05), result(0.5)  # six more keys cost 0.3 and 3; an answer earns 1
    assert cheap["eval_reward"] == pytest.approx(0.2, abs=0.02)
    assert cheap["control_on"] == pytest.approx(0.2, abs=0.03)
    assert cheap["price"] == pytest.approx(0.3 * cheap["control_on"])
    assert dear["control_on"] == 0
    assert dear["eval_reward"] == pytest.approx(0, abs=0.03)


@pytest.mark.slow
def test_notes_solve_what_one_cycle_of_context_cannot():
    env = envs.relay()
    model, training = Transformer(env.spec.layout(), context=1, summary=0), Training(30_000)
    agent = Agent.create(env.spec, model, control=control.Scratch(), training=training)
    trained = planjax.train(env, agent, seeds=range(3), evaluation=Evaluation(1000), intervals=0)
    assert np.median([seed["eval_reward"] for seed in trained.seeds]) > 0.95


def test_no_policy_that_sees_one_cycle_earns_over_a_half_in_relay():
    """All 256 of them, each a table from the last action, reward and bit to the next action."""
    tables, bits = np.arange(256), np.random.default_rng(0).integers(2, size=20_000)
    action, right, earned = np.zeros((3, 256), int)
    for before, shown in itertools.pairwise(bits):
        action = tables >> (4 * action + 2 * right + shown) & 1
        right = 1 * (action == before)
        earned += 2 * right - 1
    assert 0.2 < earned.max() / len(bits) < 0.52


@pytest.mark.parametrize(
    ("gate", "fields"),
    [
        (control.Fixed(), ["action", "reward"]),
        (control.Span(), ["span", "action", "cost", "reward"]),
        (control.Forget(), ["forget", "action", "cost", "reward"]),
        (control.Scratch(), ["scratch", "action", "reward"]),
    ],
)
def test_controls_are_ordinary_fields(gate, fields):
    agent = Agent.create(envs.maze_1d().spec, control=gate)
    assert [field.name for field in agent.layout.fields] == fields


def test_replay_sees_the_memory_that_a_queue_would_hold():
    layout = Agent.create(envs.maze(8).spec, control=control.Forget()).layout
    forgets = np.random.default_rng(0).random(60) < 0.7
    forgets[0] = False

    def append(history, time):
        chunks, drop = layout.encode({"observation.0": time[None]}), jnp.asarray(forgets)[time]
        return history.append(chunks, reset=False, forgets=drop, **ONE_LANE), None

    history = jax.lax.scan(append, ReplayBuffer.empty(layout, 1, 64), jnp.arange(60))[0]
    window = Replay(layout, history, 0.1, 0.25).latest(1, run_in=8)
    seen = layout.decode(window.outcome.reshape(-1, layout.chunks))["observation.0"]
    assert seen.tolist() == [*np.flatnonzero(~forgets[1:])[-8:], 59]


@pytest.mark.parametrize("gate", [control.Span(), slow(control.Forget())])
def test_training_lowers_for_gpus_and_tpus(gate):
    env = envs.TMaze()
    model = Transformer(env.spec.layout(), dtype="bfloat16")
    agent = Agent.create(env.spec, model, control=gate)

    @jax.jit
    @jax.vmap
    def train_state(seed):
        return rollouts.train(
            env, agent, (0, 8), rollouts.init(env, agent, jax.random.PRNGKey(seed))
        )[1]

    exported = jax.export.export(train_state, platforms=["cuda", "tpu"])(np.arange(2))
    assert exported.platforms == ("cuda", "tpu")
    assert "callback" not in exported.mlir_module()  # nothing leaves the device
