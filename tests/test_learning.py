"""The learner's parts, against closed forms."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from planjax import (
    Agent,
    Objective,
    Prediction,
    Search,
    Training,
    Transformer,
    bittree,
    control,
    envs,
)
from planjax.agent.explore import Novelty
from planjax.learning import losses
from planjax.learning.learner import Overfitting
from planjax.learning.targets import ValueStats
from planjax.models import Markov
from planjax.models.frames import steadiness
from planjax.models.protocol import Window
from planjax.training import rollouts


def test_the_spread_of_values_ignores_what_they_share():
    """Otherwise a common output would grow with the unit, and the unit with it."""
    target, ones = jnp.array([[1001.0, 999.0]]), jnp.ones((1, 2, 1))
    before = ValueStats(mean=0.0, spread=1.0, error=0.0)
    _, after = losses.value_loss(
        target[..., None], ones, ones[..., 0] > 0, target=target, stats=before, unit=3.0
    )
    assert after == pytest.approx(before)


@pytest.mark.parametrize(
    ("symbolic", "updates", "spread", "unit"),
    [
        (True, 0, 0, 2),
        (True, 5000, 0.01, 2),
        (True, 10_000, 0.01, 2 / 16),
        (True, 10**6, 0, 0.04),
        (True, 10**6, 1, 3),
        (False, 10**6, 0.01, 2),
    ],
)
def test_faint_values_get_a_small_unit_once_symbols_are_learned(symbolic, updates, spread, unit):
    layout, stats = SimpleNamespace(symbolic=symbolic), ValueStats(0.0, spread, 0.0)
    assert stats.unit(layout, 2.0, jnp.int32(updates)) == pytest.approx(unit)


@pytest.mark.parametrize(("rewards", "bounds"), [((1, 2), (0, 20)), ((-3, 1), (-30, 10))])
def test_values_are_bounded_by_what_rewards_could_add_up_to(rewards, bounds):
    objective = Objective({"reward": np.float32(rewards)}, discount=0.9)
    assert objective.value_range == pytest.approx(bounds)


@pytest.mark.parametrize(("often", "windfall"), [(0.1, 0.09), (0.5, 0)])
def test_only_a_rare_reward_is_a_windfall(often, windfall):
    objective = Objective({"reward": np.float32([0, 1])})
    assert objective.windfall(mean=often, excess=often * (1 - often)) == pytest.approx(windfall)


def test_noise_is_read_faintly_only_beside_something_steady():
    random = np.random.default_rng(0)
    features = random.normal(size=(41, 64, 9))
    features[0] = features[0, :, :1]
    gradient = jax.grad(steadiness.loss)
    at_zero, at_one = (gradient(jnp.full(41, start), features) for start in (0.0, 1.0))
    fitted = at_zero / (at_zero - at_one)  # the loss is quadratic
    np.testing.assert_allclose(steadiness.gains(fitted), [1] + [0.1] * 40, atol=0.03)
    np.testing.assert_allclose(steadiness.gains(fitted[1:]), 1, atol=0.2)


@pytest.mark.slow
def test_a_narrow_span_is_not_taught_that_the_wide_ones_answer_is_always_right():
    """Two windows hide opposite bits. In each, the agent saw its bit and answered rightly."""
    layout = Agent.create(envs.Recall().spec, control=control.Span()).layout
    hidden = np.c_[[0, 1]].repeat(4, axis=1)
    chunks = layout.encode({"span": 1, "cost": 1, "action": hidden, "reward": 2})
    never = np.zeros_like(hidden, bool)
    position = np.tile(np.arange(4), (2, 1))
    window = Window(
        layout.tokens(chunks, chunks, never), chunks[..., 0], position, never, 1.0 * never
    )
    codes = layout.decode(np.c_[: layout.outcomes])
    possible = (codes["cost"] == codes["span"]) & (codes["observation.0"] == 0)
    paid = possible & (codes["reward"] == 2 * (codes["action"] == hidden[..., None]))
    wide = Prediction(bittree.prefix_logits(paid + 1e-6))

    def loss(logits):
        def unroll(params, narrowed, carry):
            assert not layout.decode(narrowed.token.chunks)["span"].any()
            return Prediction(jnp.broadcast_to(logits, wide.logits.shape)), carry

        options = {"carry": None, "reach": np.ones((2, 4)), "reward_weight": 1.0}
        network = SimpleNamespace(layout=layout, unroll=unroll)
        return losses.narrowed_loss(network, None, wide, window, key=jax.random.key(0), **options)

    fair, always_right = (possible & np.isin(codes["reward"], each) for each in ([0, 2], [2]))
    assert loss(bittree.prefix_logits(fair + 1e-6)) == pytest.approx(np.log(2), abs=0.01)
    assert loss(bittree.prefix_logits(always_right + 1e-6)) > 5


def test_a_short_life_is_feared_only_if_it_is_noisy():
    layout, round_ = envs.tiger().spec.layout(), SimpleNamespace(cycles=500, surprise=0.0)
    noisy, clean = (Overfitting.of(layout, round_, nats).scarcity for nats in (1.0, 0.1))
    assert (noisy, clean) == pytest.approx((1, 0.15))


def test_a_longer_context_replays_no_more_tokens_for_each_cycle():
    def replayed(context):
        spec = envs.Recall().spec
        agent = Agent.create(spec, Transformer(spec.layout(), context=context))
        model, cycles = agent.planner.model, 10**6
        windows = len(jax.eval_shape(model.init, jax.random.PRNGKey(0))[1].walk.cursor.lane)
        return windows * model.window[0] * int(Training(cycles).updates(cycles, model)) / cycles

    assert [replayed(context) for context in (8, 64, 1024)] == pytest.approx([50] * 3, rel=0.05)


def test_exploration_returns_to_a_best_reward_while_it_is_rare():
    """The agent never searches, so every treasure after the novelty has gone is the explorer's."""
    env = envs.deep_sea(size=14)
    agent = Agent.create(
        env.spec,
        Markov(env.spec.layout(), order=0),
        search=Search(nodes=0),
        explorer=Novelty(),
        training=Training(cycles=30_000, history=1024),
    )
    train = jax.jit(lambda stretch, state: rollouts.train(env, agent, stretch, state))
    state, _ = train((0, 2800), jax.jit(lambda: rollouts.init(env, agent, jax.random.PRNGKey(0)))())
    _, sums = train((2800, 3752), state)
    assert sums["returns"] / sums["episodes"] > 0.1  # one lane of eight
