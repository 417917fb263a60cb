import json
import math
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import planjax
from experiments import tree_sources
from planjax import Agent, InputError, Search, Training, check_model, envs
from planjax.histories.recording import Recording
from planjax.models import CTW, Markov, Mixture, PurrPuss, Template
from planjax.runs import schema
from planjax.stream import bittree
from planjax.training import scoring
from tests.commands import COUNTS, slow, summary
from tests.test_config import resolved

SMALL = "model.width=16 model.context=2"


@pytest.mark.parametrize(
    "settings",
    [
        f"model=tiny {SMALL} model.layers=1",
        slow(f"model=gru {SMALL}"),
        "model=oracle",
        "model=markov model.order=0",
        slow("model=mixture model.members=[{name:ctw,depth:12},{name:purr_puss,rows:64,span:4}]"),
    ],
    ids=lambda settings: settings.split()[0],
)
def test_every_model_conforms(settings):
    """In episodes, and with two chunks to a cycle. The mixture fails if a member does."""
    config = resolved("env=deep_sea", "env.size=2", "model.chunk_bits=4", *settings.split())
    env, agent, _ = schema.build(config)
    check_model(env, agent.planner.model, learns="oracle" not in settings)


class Forgetful(Markov):
    def expand(self, params, context, nodes, wave):
        return super().expand(params, context, nodes, wave._replace(parent=0 * wave.parent))


def test_the_suite_names_a_broken_promise():
    env = envs.maze_1d()
    with pytest.raises(InputError, match="Forgetful predicts otherwise in the tree"):
        check_model(env, Forgetful(env.spec.layout()), learns=False)


@pytest.mark.parametrize(
    ("bits", "count", "probability"),
    [("01001101000", 7, 95 / 32768), ("11001001100", 7, 7 / 2048), ("11001001100", 8, 153 / 65536)],
)
def test_ctw_gives_the_published_probabilities(bits, count, probability):
    chances = tree_sources.ctw_chances(np.array(list(bits), int), depth=3, past=3)
    assert chances[:count].prod() == pytest.approx(probability, rel=1e-5)


def weighted(events, depth, level=0):
    """The log of CTW's probability of (context, bit) pairs, by its recursive definition."""
    ones, total = sum(bit for _, bit in events), len(events)
    own = math.lgamma(ones + 0.5) + math.lgamma(total - ones + 0.5) - math.lgamma(total + 1)
    own -= math.log(math.pi)
    if level == depth or not events:
        return own
    sides = ([event for event in events if event[0][level] == side] for side in (0, 1))
    return np.logaddexp(own, sum(weighted(side, depth, level + 1) for side in sides)) - math.log(2)


def learn(model, spec, symbols):
    """The final state, and the bits of log loss on each symbol."""
    agent = Agent.create(spec, model, training=Training(lanes=1, steps=1, history=256))
    recording = Recording.of_symbols(np.r_[0, symbols][None])
    states, bits = zip(*scoring.predict_online(spec, agent, recording), strict=True)
    return states[-1], np.concatenate(bits)[1:, 0]


def test_ctw_at_depth_100_is_one_exact_tree_for_each_bit_of_uneven_chunks():
    spec, depth = scoring.plain(32), 100
    symbols = np.tile(np.random.default_rng(0).integers(32, size=23), 4)
    stream = [0] * depth + [int(bit) for symbol in symbols for bit in f"{symbol:05b}"]
    trees = [
        [(stream[at - depth : at][::-1], stream[at]) for at in range(depth + place, len(stream), 5)]
        for place in range(5)
    ]
    state, bits = learn(CTW(spec.layout(3), depth, rows=8192), spec, symbols)
    assert state.weights.params.visits[0] == 0
    exact = -sum(weighted(events, depth) for events in trees) / math.log(2)
    assert bits.sum() == pytest.approx(exact, rel=1e-4)


def test_ctw_stays_within_its_redundancy_bound_and_solomonoffs():
    shares = tree_sources.against_bounds(sources=8, paths=10, depth=5, length=250)
    assert 0.3 < shares["regret"] < 1
    assert 0.1 < shares["squared_error"] < 1


def test_score_learns_a_plain_file_and_says_when_memory_is_full(planjax):
    Path("a.txt").write_bytes(b"abc" * 200 + np.random.default_rng(0).bytes(200))
    printed = planjax("score", "a.txt", "model=ctw", "model.rows=64", "model.depth=16")
    result = json.loads(printed.out)
    assert result["symbols"] == 800
    assert 2 < result["bits_per_symbol"] < 2.6  # a quarter of the file costs 8 bits a byte
    assert result["model_overflow"] > 0
    assert "memory is full" in printed.err


WORDS = ["", "two", "three", "times", "equals", "four", "six"]


def after_equals(model, pause):
    """The chance given to each sum's answer once both are learned, with pauses between words."""
    rng, spec, symbols, answers = np.random.default_rng(0), scoring.plain(len(WORDS)), [], []
    for sentence in rng.choice(["two times two equals four", "three times two equals six"], 80):
        for word in sentence.split():
            answer = word in ("four", "six")
            symbols += [0] * rng.integers(1 + pause * (not answer)) + [WORDS.index(word)]
        answers.append(len(symbols) - 1)
    config = resolved(f"model={model}").model
    _, bits = learn(schema.build_model(config, spec.layout()), spec, symbols)
    return (2 ** -bits[answers[-20:]]).mean()


@pytest.mark.slow
def test_stella_confuses_the_two_sums_and_purr_puss_does_not():
    assert after_equals("stella", pause=0) == pytest.approx(0.5, abs=0.06)
    assert after_equals("purr_puss", pause=0) > 0.95


def test_threading_events_span_pauses():
    assert after_equals("purr_puss", pause=3) > 0.85


@pytest.mark.parametrize(("kind", "chance"), [("choice", 1 / 31), ("replacement", 1)])
def test_a_replacement_association_keeps_only_the_latest_event(kind, chance):
    spec = scoring.plain(4)
    model = PurrPuss(spec.layout(), (Template(kind=kind),), rows=4, unseen=1e-4)
    assert 2 ** -learn(model, spec, [1] * 30 + [2, 2])[1][-1] == pytest.approx(chance, rel=0.01)


class Coin(planjax.Recurrent):
    one: float = 0.5

    def initial(self, params):
        return jnp.zeros(())

    def step(self, params, state, token):
        return state

    def forecast(self, params, state):
        return planjax.Prediction(bittree.prefix_logits(jnp.array([1 - self.one, self.one])))


def test_the_mixture_is_bayes_rule_and_follows_the_recent_record():
    spec = scoring.plain(2)
    members, symbols = (Coin(spec.layout(), 0.2), Coin(spec.layout(), 0.7)), [1] * 5 + [0] * 5
    bits = learn(Mixture(spec.layout(), members, memory=10**9), spec, symbols * 30)[1]
    assert 2 ** -bits[:10].sum() == pytest.approx((0.16**5 + 0.21**5) / 2, rel=0.01)
    bits = learn(Mixture(spec.layout(), members, memory=20), spec, [1] * 270 + [0] * 30)[1]
    assert 2 ** -bits[[269, -1]] == pytest.approx([0.7, 0.8], abs=0.01)


@pytest.mark.slow
def test_novelty_solves_a_deep_sea_and_leakback_finds_its_exact_values():
    env, discount = envs.deep_sea(12), 0.95
    model = PurrPuss(env.spec.layout(), (Template(("observation",)),), prior=1e-4)
    training = Training(cycles=12 * 600, history=512)
    agent = Agent.create(
        env.spec, model, search=Search(1), training=training, explorer=planjax.Novelty()
    )
    trained = planjax.train(env, agent, evaluation=planjax.Evaluation(16, 16))
    assert trained.seeds[0]["eval_return"] == pytest.approx(0.99)  # at random, 1 dive in 4,096 pays
    state = agent.open(jax.tree.map(lambda leaf: leaf[0], trained.weights), 1)

    @jax.jit
    def first_values(state):
        state = agent.observe_reset(state, {}, np.ones(1, bool))
        return agent.act(state, jax.random.PRNGKey(0)).decisions[0].values

    exact = discount**11 - sum(discount**step for step in range(12)) * 0.01 / 12
    assert first_values(state).max() == pytest.approx(exact, abs=1e-3)


@pytest.mark.slow
def test_a_mixture_runs_resumes_reports_and_explains(planjax):
    members = "model.members=[{name:gru,width:8,context:2},{name:ctw,depth:4,rows:32},markov]"
    planjax("run", *COUNTS, "model=mixture", members, "out=run")
    planjax("run", "run", "seeds=2")
    assert [seed["cycles"] for seed in summary("run")] == [64, 64]
    pages = [
        Path(planjax(command, "run").out.strip()).read_text() for command in ("report", "explain")
    ]
    assert all(word in page for page, word in zip(pages, ("Final scores", "left"), strict=True))


@pytest.mark.slow
def test_score_takes_more_lanes_than_a_file_can_fill(planjax):
    Path("a.txt").write_bytes(b"ab" * 120)
    settings = ["model=gru", "model.width=8", "model.context=2", "train.lanes=8"]
    settings.append("model.early_decay=3")  # or so few bytes would leave it in doubt
    assert json.loads(planjax("score", "a.txt", *settings).out)["bits_per_symbol"] < 1.5
