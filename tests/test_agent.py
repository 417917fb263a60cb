import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import planjax
from planjax import Agent, Evaluation, InputError, Search, Spec, Step, Training, Transformer, envs
from planjax.agent import Random
from planjax.envs import Branch, Tabular
from planjax.learning.replay import Replay, ReplayBuffer
from planjax.models import Markov, oracle
from planjax.models.protocol import Cursor
from planjax.training import rollouts
from tests.commands import ONE_LANE, slow

QUICK = Evaluation(cycles=2000, curve_cycles=16)


def play_untrained(env, agent, cycles):
    agent = agent.replace(training=Training(cycles=0, history=64))
    return planjax.train(env, agent, evaluation=Evaluation(cycles, lanes=64)).seeds[0]


@pytest.mark.parametrize(
    ("name", "optimum", "chunk_bits"),
    [
        ("tiger", 1.0838, 8),
        slow("extended_tiger", 4.7794, 8),
        slow("cheese_maze", 67 / 43, 8),
        slow("biased_rps", 0.25, 1),
    ],
)
def test_the_oracle_earns_the_optimum(name, optimum, chunk_bits):
    env = getattr(envs, name)()
    model = oracle(env, env.spec.layout(chunk_bits))
    result = play_untrained(env, Agent.create(env.spec, model, search=Search(8)), 100_000)
    assert result["eval_stderr"] < 0.04 * optimum
    assert result["eval_reward"] == pytest.approx(optimum, abs=3.5 * result["eval_stderr"])


def test_the_oracle_has_the_published_value_of_tiger():
    """pomdp-solve values the uniform belief at 19.371 under a discount of 0.95."""
    env = envs.tiger()
    plans = oracle(env, env.spec.layout()).plans
    assert plans.mean(1).max() == pytest.approx(19.371, abs=0.01)


def stay_or_leave(pay):
    def rules(state, action):
        return [Branch(1, state, (), pay, terminated=action == 1)]

    return Tabular([Branch(1, 0)], rules, actions=2, time_limit=10)


@pytest.mark.slow
@pytest.mark.parametrize("evaluator", [planjax.ValueEvaluator(), planjax.RewardEvaluator()])
@pytest.mark.parametrize(("pay", "best"), [(1.0, 10), (-1.0, -1)])
def test_it_stays_alive_when_steps_pay_and_hurries_when_they_cost(pay, best, evaluator):
    env = stay_or_leave(pay)
    model = Transformer(env.spec.layout(), width=16, layers=1, context=2)
    agent = Agent.create(env.spec, model, evaluator=evaluator, training=Training(cycles=1500))
    assert planjax.train(env, agent, evaluation=QUICK).seeds[0]["eval_return"] == best


class Fork:
    """One step, which pays 1 and shows 0 or 1. Showing 0 terminates, and showing 1 truncates."""

    spec = Spec(actions=2, observations=(3,), rewards=(0.0, 1.0), episodic=True)

    def reset(self, key):
        return jnp.int32(0), jnp.array([2])

    def step(self, key, state, action):
        return state, Step(action[None], jnp.float32(1), action == 0, action == 1)


@pytest.mark.slow
def test_truncation_bootstraps_from_the_true_last_observation_and_termination_does_not():
    env = Fork()
    model = Transformer(env.spec.layout(), width=16, layers=1, context=1)
    agent = Agent.create(env.spec, model, training=Training(cycles=2000), discount=0.5)
    train_state = jax.jit(
        lambda: rollouts.train(
            env, agent, (0, 250), rollouts.init(env, agent, jax.random.PRNGKey(0))
        )[0]
    )()

    history = train_state.rollout.agent.learning.buffer
    codes = agent.layout.decode(history.chunks[0, :500].astype(int))
    assert history.reset[0, :500].tolist() == [True, False] * 250
    np.testing.assert_array_equal(codes["observation.0"][1::2], codes["action"][1::2])
    assert train_state.rollout.agent.learning.cycles == 2000

    terminate, truncate = (
        agent.act(train_state.rollout.agent, jax.random.PRNGKey(0)).decisions[0].values[0]
    )
    assert terminate == pytest.approx(1, abs=0.05)
    assert truncate > 1.3


def test_returns_are_not_biased_toward_short_episodes():
    """Half of the episodes pay 1 at once, and half pay 0 after 40 steps."""

    def rules(left, action):
        return [Branch(1, max(left - 1, 1), (), float(left == 0), terminated=left <= 1)]

    env = Tabular([Branch(0.5, 0), Branch(0.5, 40)], rules, actions=2)
    agent = Agent.create(
        env.spec, Markov(env.spec.layout()), search=Search(0), training=Training(0, history=64)
    )
    result = planjax.train(env, agent, evaluation=Evaluation(30 * 2000, lanes=2000)).seeds[0]
    assert result["eval_return"] == pytest.approx(0.5, abs=0.02)


def test_the_default_agent_learns_the_cheese_maze_and_prediction_follows_it():
    env = envs.cheese_maze()
    agent = Agent.create(env.spec)
    trained = planjax.train(env, agent, evaluation=QUICK)
    assert trained.seeds[0]["eval_reward"] > 1.4
    assert trained.seeds[0]["cycles"] == 5000
    assert trained.metrics[-1]["output_bits"] < 0.3 < trained.metrics[0]["input_bits"]
    unsearched = Agent.create(env.spec, search=Search(nodes=0))
    assert planjax.evaluate(env, unsearched, trained, QUICK)[0]["eval_reward"] > 0.5


@pytest.mark.slow
def test_counts_learn_rock_paper_scissors():
    env = envs.biased_rps()
    agent = Agent.create(env.spec, Markov(env.spec.layout(), order=1), training=Training(2003))
    trained = planjax.train(env, agent, seeds=range(5), evaluation=Evaluation(5000, 16))
    # Random play earns 0, and the best 0.25. One seed in ten or so is still under 0.15.
    assert np.median([seed["eval_reward"] for seed in trained.seeds]) > 0.15
    assert trained.seeds[0]["cycles"] == 2000
    # Each cycle of experience is counted once, at each of its four input bits.
    assert trained.weights.params[..., 4:].sum() == 5 * 4 * 2000


class Unlucky(Markov):
    """Its loss turns non-finite halfway through the lives of about half of the seeds."""

    may_diverge = True

    def init(self, key):
        return super().init(key)[0], jax.random.bernoulli(key)

    def learn(self, params, doomed, round_):
        spoil = jnp.where(doomed & (round_.progress >= 0.5), jnp.nan, 0)
        return super().learn(params, None, round_)[0] + spoil, doomed, spoil


@pytest.mark.slow
def test_a_diverged_seed_is_frozen_and_the_others_do_not_notice():
    env = envs.maze_1d()
    agent = Agent.create(env.spec, Unlucky(env.spec.layout()), training=Training(cycles=640))
    trained = planjax.train(env, agent, seeds=range(6), evaluation=QUICK)
    diverged = [seed for seed in trained.seeds if seed["diverged"]]
    assert 0 < len(diverged) < 6
    assert all(seed["cycles"] == 320 and seed["eval_reward"] is None for seed in diverged)
    assert np.isfinite(trained.weights.params).all()

    healthy = [seed for seed in trained.seeds if not seed["diverged"]][-1]
    assert planjax.train(env, agent, seeds=[healthy["seed"]], evaluation=QUICK).seeds == [healthy]


def test_a_full_history_serves_only_what_it_still_holds():
    layout = Spec(actions=2, observations=(64,), rewards=(0.0,)).layout()

    def append(history, time):
        chunks = layout.encode({"observation.0": time[None]})
        return history.append(chunks, reset=False, forgets=0, **ONE_LANE), None

    history = jax.lax.scan(append, ReplayBuffer.empty(layout, 1, 10), jnp.arange(37))[0]
    window = Replay(layout, history, 0.1, 0.25).sample(jax.random.PRNGKey(0), 200, 4)
    seen, held = layout.decode(window.token.chunks)["observation.0"], window.position >= 0
    np.testing.assert_array_equal(seen[held], window.position[held])
    assert set(seen[held].tolist()) == set(range(27, 37))

    replay, keys = Replay(layout, history, 0.1, 0.25), jax.random.split(jax.random.PRNGKey(0))
    first, cursor, _ = replay.walk(keys[0], Cursor(*np.zeros((2, 200), int)), 3)
    second, _, goes_on = replay.walk(keys[1], cursor, 3)
    assert 0.3 < goes_on.mean() < 0.75
    np.testing.assert_array_equal(second.position[goes_on, 0], first.position[goes_on, -1])
    assert second.position.max() == 36


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"search": Search(risk=2.0)}, "search.risk=2.0 is impossible"),
        ({"training": Training(lanes=0)}, "train.lanes=0 is impossible"),
        ({"discount": 1.0}, "discount=1.0 is impossible"),
        ({"model": Transformer(envs.maze_1d().spec.layout())}, "another layout"),
    ],
)
def test_the_library_refuses_what_the_command_line_would(options, message):
    with pytest.raises(InputError, match=message):
        Agent.create(envs.tiger().spec, **options)


@pytest.mark.slow
@pytest.mark.parametrize("updates", [0.3, 0.05])
def test_loops_of_known_length_train_alike(updates):
    """As on an accelerator. The stretch ends within a round, and the replay has come round."""
    env = stay_or_leave(1.0)
    training = Training(64, lanes=2, updates_per_cycle=updates, least_updates=0, history=16)
    model = Transformer(env.spec.layout(), width=8, heads=1, context=2, summary=0)
    agent = Agent.create(env.spec, model, search=Search(1), training=training, explorer=Random())
    start = jax.jit(functools.partial(rollouts.init, env))(agent, jax.random.PRNGKey(0))
    train = jax.jit(functools.partial(rollouts.train, env), static_argnums=3)
    most = training.most_updates(agent.planner.model)
    free, fixed = (train(agent, (0, 22), start, bound) for bound in (None, most))
    assert fixed[1]["cycles"] == 44
    assert fixed[0].rollout.agent.learning.learner.updates == int(44 * updates)
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), fixed, free)
