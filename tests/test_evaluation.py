import jax
import jax.numpy as jnp
import numpy as np
import pytest

import planjax
from planjax import Agent, Evaluation, InputError, Objective, Search, Spec, Step, Training, envs
from planjax.models import Markov
from planjax.training import evaluation, rollouts, scoring
from planjax.training.evaluation import Schedule, Tally


class Late:
    """Each episode pays 1 at its last step, and nothing before."""

    spec = Spec(actions=2, observations=(), rewards=(0.0, 1.0), episodic=True)

    def __init__(self, length):
        self.length = length

    def reset(self, key):
        return jnp.int32(0), jnp.zeros(0, jnp.int32)

    def step(self, key, time, action):
        last = time + 1 == self.length
        return time + 1, Step(jnp.zeros(0, jnp.int32), jnp.float32(last), terminated=last)


def counter(env, cycles=0, nodes=0):
    model = Markov(env.spec.layout(), order=0, rows=1)
    return Agent.create(
        env.spec, model, search=Search(nodes), training=Training(cycles, history=64)
    )


def test_a_long_episode_is_played_to_its_end():
    env = Late(2000)
    (result,) = planjax.train(env, counter(env), evaluation=Evaluation(16)).seeds
    assert (result["eval_return"], result["eval_unfinished_episodes"]) == (1, 0)
    assert result["eval_reward"] == 1 / 2000


def test_an_episode_that_never_ends_has_no_return_and_is_waited_for_once_on_the_curve():
    env, scoring = Late(-1), Evaluation(cycles=160, curve_cycles=160, overtime=1500)
    trained = planjax.train(env, counter(env, 128), evaluation=scoring)
    assert [row["eval_cycles"] // 16 for row in trained.metrics] == [1010, 20, 20, 1510]
    assert {(row["eval_return"], row["eval_reward"]) for row in trained.metrics} == {(None, 0)}
    assert trained.seeds[0]["eval_unfinished_episodes"] == 16


def test_sums_go_on_past_the_integers_of_float32():
    tally = Tally(Schedule(0, 101, 0), seeds=1, lanes=1, episodic=False)
    played = np.zeros((1, 101, len(evaluation._COLUMNS), 1), np.float32)
    played[0, :, 0, 0] = [2**24, *[1] * 100]
    tally.add(played)
    assert tally.summary(0)["eval_reward"] == (2**24 + 100) / 101


class Open:
    """The reward is the action, and the spec does not list it."""

    spec = Spec(actions=2, observations=(), rewards=(0.0,), spare_rewards=1)

    def reset(self, key):
        return jnp.int32(0), jnp.zeros(0, jnp.int32)

    def step(self, key, state, action):
        return state, Step(jnp.zeros(0, jnp.int32), jnp.float32(action))


def test_a_replaced_objective_stands_beside_a_codebook():
    env, brief = Open(), Evaluation(64, 16)
    agent = counter(env, 256, nodes=1)
    trained = planjax.train(env, agent, evaluation=brief)
    assert trained.seeds[0]["eval_reward"] == 1
    shunning = Objective({"reward": np.float32([0, -1])})
    agent = agent.replace(planner=agent.planner.replace(objective=shunning))
    assert planjax.evaluate(env, agent, trained, brief)[0]["eval_reward"] == 0


def test_no_context_crosses_the_lanes_of_a_scored_recording():
    spec, symbols = scoring.plain(2), np.c_[np.zeros(600, int), np.arange(600) % 2]
    model = Markov(spec.layout(), order=3)
    agent = Agent.create(spec, model, training=Training(lanes=1, steps=1, history=64))
    stretches = scoring.predict_online(spec, agent, planjax.histories.Recording.of_symbols(symbols))
    assert sum(bits.sum() for _, bits in stretches) / 600 == pytest.approx(1, abs=0.02)


@pytest.mark.slow
def test_results_do_not_depend_on_the_users_settings_of_jax():
    def result():
        env = envs.biased_rps()
        return planjax.train(env, counter(env, 64, nodes=2), evaluation=Evaluation(64, 16)).seeds

    with jax.enable_x64(True), jax.default_prng_impl("rbg"):
        unusual = result()
    assert unusual == result()


@pytest.mark.slow
def test_training_is_a_pure_function_that_maps_over_settings():
    env = envs.maze_1d()
    agents = [
        counter(env, 64).replace(training=Training(64, history=64, explore_end=e))
        for e in (0.0, 1.0)
    ]
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *agents)
    sums = jax.jit(jax.vmap(lambda agent: rollouts.run(env, agent, jax.random.PRNGKey(0))[1]))(
        stacked
    )
    assert sums["explored"][0] < 40 < sums["explored"][1] == 64


def test_a_hook_that_would_be_ignored_is_refused():
    class Misspelt(Late):
        def next_epsiode(self, key, state): ...

    class Bonus(jax.tree_util.Partial):
        needs_values = False

        def utility(self, situation): ...

    with pytest.raises(InputError, match="did you mean 'next_episode'"):
        planjax.check_env(Misspelt(3))
    with pytest.raises(InputError, match=r"must subclass planjax\.Evaluator to have utility"):
        Agent.create(Late.spec, evaluator=Bonus(print))
