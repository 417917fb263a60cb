"""The cache, its rebuild and tree attention, against a plain forward pass over the whole stream."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from planjax import Agent, Search, Spec, Training, Transformer, control
from planjax.learning.replay import Replay
from planjax.models.transformer import attention, gating
from planjax.models.transformer.attention import Keys, Queries
from planjax.models.transformer.distances import Scores, rows
from tests.commands import slow
from tests.reference import paths

SPEC = Spec(actions=3, observations=(5,), rewards=(-1.0, 1.0), episodic=True)
LANES, CYCLES = 3, 24

DEEP = {"layers": 2, "summary": 0}
CASES = {
    "whole cycles": ({}, 8, None),
    "ages": ({"context": 16}, 4, None),
    "three layers, several chunks": ({"layers": 3}, 3, None),
    "bitwise": (DEEP, 1, None),
    "span": ({"layers": 2, "context": 7}, 4, control.Span(spans=(1, 3))),
    "forget": (DEEP, 12, control.Forget(memory=3)),
    "forget, several chunks": ({}, 4, control.Forget(memory=2)),
}


def normal(random, shape):
    return random.normal(0, 0.5, shape).astype(np.float32)


def make_agent(options, chunk_bits, gate):
    sizes = {"width": 16, "heads": 2, "head_dim": 8, "context": 3, "summary": 4}
    model = Transformer(SPEC.layout(chunk_bits), **sizes | options)
    search = Search(24, 2, mix=0.0, trust=1.0)
    training = Training(lanes=LANES, history=64 * LANES)
    return Agent.create(SPEC, model, control=gate, search=search, training=training)


def shaken(params, seed):
    """Weights under which every token matters."""
    random = np.random.default_rng(seed)
    params = jax.tree.map(lambda leaf: leaf + random.normal(0, 0.3, leaf.shape), params)
    return params._replace(head=8 * params.head)  # peaked predictions grow deep trees


@jax.jit
def lived(agent, params):
    """The state after random cycles, with resets in some lanes."""
    state = agent.init(jax.random.PRNGKey(0))
    state = state._replace(weights=state.weights._replace(params=params))
    fields = [field for field in agent.layout.fields if field.name != "cost"]

    def cycle(state, key):
        *dice, opening = jax.random.uniform(key, (len(fields) + 1, LANES))
        codes = {f.name: (die * f.size).astype(int) for f, die in zip(fields, dice, strict=True)}
        opens = (opening < 0.2) | (state.learning.buffer.length == 0)
        state = agent.observe_reset(state, {"observation.0": codes["observation.0"]}, opens)
        return agent.observe(state, codes)[0], None

    return jax.lax.scan(cycle, state, jax.random.split(jax.random.PRNGKey(1), CYCLES))[0]


def plain(agent, params, state, continuations):
    """The prediction after each lane's whole stream and some more chunks, with no cache."""
    model, layout, history = (
        agent.planner.model,
        agent.layout,
        jax.device_get(state.learning.buffer),
    )
    time = (2 * CYCLES + 12) * layout.chunks
    outcomes, resets, last = np.zeros((len(continuations), time), int), [], []
    for row, (lane, more) in enumerate(continuations):
        stream = [*history.chunks[lane, : history.length[lane]].ravel(), *more]
        outcomes[row, : len(stream)] = stream
        resets.append(np.repeat(history.reset[lane], layout.chunks)[:time])
        last.append(len(stream) - 1)

    @jax.jit
    def forward(outcomes, resets):
        def push(token, read):
            return (layout.push(token, *read),) * 2

        tokens = jax.lax.scan(push, layout.blank(len(outcomes)), (outcomes.T, resets.T))[1]
        tokens = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), tokens)
        position = jnp.cumsum(1 - layout.chunks * layout.forgets(tokens), axis=1) - 1
        return model.forward(params, tokens, position), tokens

    prediction, tokens = jax.device_get(forward(outcomes, np.array(resets)))
    at = np.arange(len(last)), np.array(last)
    return prediction.logits[at], prediction.values[at], jax.tree.map(lambda x: x[at], tokens)


@pytest.mark.parametrize(
    "case", [c if c in ("span", "forget, several chunks") else slow(c) for c in CASES]
)
def test_cache_tree_and_training_equal_a_plain_forward_pass(case):
    agent = make_agent(*CASES[case])
    model, layout = agent.planner.model, agent.layout
    initial = jax.jit(model.init)(jax.random.PRNGKey(0))[0]
    old, new = shaken(initial, 0), shaken(initial, 1)
    state = lived(agent, old)
    replay = Replay(layout, state.learning.buffer, 0.1, 0.25)
    grow = jax.jit(agent.planner.grow)

    # A refresh rebuilds everything but the summary, which goes back to the start of the stream.
    held = lived(agent, new).lanes.context.summary
    updated = jax.jit(model.refresh)(new, state.lanes.context._replace(summary=held), replay)
    for params, context in ((old, state.lanes.context), (new, updated)):
        tree = jax.device_get(grow(params, context, state.lanes.token))
        nodes = [(lane, *item) for lane in range(LANES) for item in paths(tree, lane).items()]
        logits, values, tokens = plain(agent, params, state, [(n[0], n[2]) for n in nodes])
        at = tuple(np.array([node[:2] for node in nodes]).T)
        assert tree.depth[at].max() >= 3
        np.testing.assert_allclose(tree.p_one[at], layout.p_one(logits, tokens), atol=1e-3)
        leaves = tree.frontier[at] > 0
        np.testing.assert_allclose(tree.to_come[at][leaves], values[leaves], atol=1e-3)

    # With the carry from the window before, a training window holds all that its end depends on.
    lanes = np.arange(LANES)
    unroll, carry = jax.jit(model.unroll), model.blank_carry(LANES)
    ending = jax.jit(
        lambda back: replay._windows(lanes, replay.buffer.length - back, *model.window)
    )
    for back in reversed(range(0, 2 * CYCLES, model.window[0] - 1)):
        trained, carry = unroll(new, ending(back), carry)
    roots = logits[[not node[2] for node in nodes]]
    # In a deeper network the summary reads features, which lack context at a window's start.
    if model.layers == 1 or not model.summary:
        np.testing.assert_allclose(trained.logits[:, -1], roots, atol=1e-3)


def test_only_the_widest_span_reads_the_summary():
    model = make_agent({}, 12, control.Span(spans=(1,))).planner.model
    params = shaken(jax.jit(model.init)(jax.random.PRNGKey(0))[0], 0)
    layout, blank = model.layout, model.start(params, 2)
    token = layout.push(layout.blank(2), layout.encode({"span": np.arange(2)})[:, 0])

    @jax.jit
    def logits(summary):
        context = model.advance(params, blank._replace(summary=summary), token)
        return model.predict(params, context).logits

    narrow, wide = abs(logits(blank.summary + 1) - logits(blank.summary)).max(-1)
    assert narrow == 0 < wide


def test_each_age_has_its_own_scores_and_earlier_episodes_share_one():
    span, ages = 6, 4
    age, distance = np.arange(span + 1), np.tile(np.arange(span), (span + 1, 1))

    def moved_by(row):
        variable = jnp.zeros((rows(span=span, ages=ages), 1)).at[row].set(0.01)
        scores = Scores.of(variable, cycles=span, chunks=1, ages=ages).at(distance, age)
        return np.argwhere(scores[..., 0]).tolist()

    assert moved_by(2) == [[a, 2] for a in age]
    assert moved_by(span) == [[a, d] for a in age for d in range(a + 1, span)]
    own = [moved_by(row) for row in range(span + 1, rows(span=span, ages=ages))]
    assert own == [[[a, d]] for a in range(ages) for d in range(a + 1)]


@pytest.mark.slow
def test_bfloat16_is_close_to_float32():
    logits = []
    for dtype in ("float32", "bfloat16"):
        agent = make_agent({"dtype": dtype}, 8, None)
        params = shaken(agent.planner.model.init(jax.random.PRNGKey(0))[0], 0)
        context = lived(agent, params).lanes.context
        assert context.features.dtype == dtype
        logits.append(agent.planner.model.predict(params, context).logits)
    # bfloat16 keeps 8 bits, so each rounding errs by up to 0.4%.
    assert 0 < np.std(logits[0] - logits[1]) < 0.03 * np.std(logits[0])


def test_a_nodes_size_does_not_grow_with_the_context():
    def size(context):
        model = Transformer(SPEC.layout(), context=context)
        params = jax.eval_shape(model.init, jax.random.PRNGKey(0))[0]
        nodes = jax.eval_shape(lambda p: model.plant(p, model.start(p, 1), 64, 8), params)
        return sum(leaf.size for leaf in jax.tree.leaves(nodes))

    assert size(16) == size(4096)


@pytest.mark.parametrize("wide", [0.0, 0.1, 0.9])
def test_gating_equals_masking_and_reads_little_more_than_is_wanted(wide):
    random, lanes, count, spans = np.random.default_rng(0), 32, 16, (4, 200)
    fade = Scores(jnp.asarray(normal(random, (200, 2))), span=200, ages=0)
    position = np.full((lanes, count), 199)
    span = np.where(random.random((lanes, count)) < wide, 200, 4)
    queries = Queries(normal(random, (lanes, count, 2, 8)), position, span, position)
    keys = Keys(*normal(random, (2, lanes, 200, 8)), np.tile(np.arange(200), (lanes, 1)))
    part, reads = jax.jit(gating.attend_history, static_argnums=2)(queries, keys, spans, fade)
    masked = attention.attend(queries, keys, fade)
    np.testing.assert_allclose(attention.normalise(part), attention.normalise(masked), atol=1e-5)
    assert span.mean() - 1e-3 <= reads.mean() <= min(200, 2 * span.mean())


def test_a_long_run_attends_in_blocks_as_it_would_at_once():
    random, count, spans = np.random.default_rng(0), 500, (3, 40)
    fade = Scores(jnp.asarray(normal(random, (40, 2))), span=40, ages=0)
    position = np.tile(np.arange(count), (2, 1))
    span = np.where(random.random((2, count)) < 0.1, 40, 3)
    queries = Queries(normal(random, (2, count, 2, 8)), position, span, position)
    keys = Keys(*normal(random, (2, 2, count, 8)), position)
    blocked = jax.jit(gating.attend_run, static_argnums=2)(queries, keys, spans, fade)
    whole = attention.attend(queries, keys, fade)
    np.testing.assert_allclose(attention.normalise(blocked), attention.normalise(whole), atol=1e-5)
