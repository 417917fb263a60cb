import jax
import jax.numpy as jnp
import numpy as np
import pytest

from planjax import Prediction, RewardEvaluator, Search, Spec
from planjax.search import Stop
from planjax.stream.bittree import outcome_probabilities
from tests.reference import (
    decide,
    expectimax,
    following,
    paper_search,
    paths,
    planner,
    random_table,
    valid_cycles,
)

# Counts that are no powers of two, so that some codes are invalid.
UNEVEN = Spec(actions=3, observations=(3,), rewards=(-1.0, 0.5, 2.0))
EPISODIC = Spec(actions=3, observations=(2,), rewards=(-1.0, 2.0), episodic=True)
COIN = Spec(actions=2, observations=(), rewards=(0.0, 0.0))
STARTS = np.arange(0, 60, 10)


def logit(p):
    return np.log(p / (1 - p))


def table_along(bits, p_ones):
    """A table that gives these probabilities of a one along this path from state 0."""
    table, state = np.zeros((2, 997, 2), np.float32), 0
    for bit, p in zip(bits, p_ones, strict=True):
        table[0, state, 1], state = logit(p), following(state, bit)
    return table


@pytest.mark.parametrize("spec", [UNEVEN, EPISODIC])
@pytest.mark.parametrize("wave", [1, 4])
def test_one_bit_chunks_give_the_papers_search(spec, wave):
    for seed, risk in enumerate([0.0, -1.0, 1.0, -0.4, 0.7]):
        search = Search(nodes=600, wave=wave, cutoff=0.03, mix=0.0, risk=risk, floor=0.0)
        subject = planner(spec, 1, search)
        table = random_table(subject.model.layout, seed)
        decision = jax.device_get(decide(subject, table, STARTS))
        for lane, state in enumerate(STARTS):
            value, expanded = paper_search(subject, spec, table, state)
            assert sorted(paths(decision.tree, lane).values()) == sorted(expanded)
            assert decision.values[lane].max() == pytest.approx(value, abs=1e-4)
            assert decision.effort.nodes[lane] == len(expanded)
            assert decision.effort.depth[lane] == 1 + max(map(len, expanded))
        assert (decision.effort.stop == Stop.CUTOFF).all()


def test_the_papers_sequence_has_probability_0_050():
    bits = (1, 1, 0, 1, 0)
    table = table_along(bits, (0.75, 0.20, 0.56, 0.85, 0.1))
    tree = jax.device_get(decide(planner(COIN, 1, Search(64, 1, 6, mix=0.0)), table, [0]).tree)
    slot = {path: slot for slot, path in paths(tree, 0).items()}[bits]
    assert tree.probability[0, slot] == pytest.approx(0.050, abs=5e-4)


def test_the_papers_cut_off_stops_at_0_0112():
    search = Search(600, 1, cutoff=0.017, mix=0.0)
    table = table_along((1, 0, 1), (0.8, 0.72, 0.05))
    tree = jax.device_get(decide(planner(COIN, 1, search), table, [0]).tree)
    slots = {path: slot for slot, path in paths(tree, 0).items()}
    assert tree.probability[0, slots[1, 0]] == pytest.approx(0.224)
    assert tree.frontier[0, slots[1, 0], 1] == pytest.approx(0.0112)
    assert (1, 0, 1) not in slots
    assert (1, 0, 0) in slots


@pytest.mark.parametrize(("risk", "expected"), [(0, 26.9), (-1, 25), (1, 30), (-0.5, 25.95)])
def test_the_papers_backup(risk, expected):
    subject = planner(COIN, 1, Search(risk=risk), discount=0.5)
    layout = subject.model.layout
    after_action = layout.push(layout.blank(), jnp.int32(0))
    value = subject.values(after_action, jnp.array([0, 0.62]), jnp.array([30.0, 25.0]) / 0.5)
    assert value[0] == pytest.approx(expected)


@pytest.mark.parametrize("action", range(3))
def test_a_backup_through_a_taken_action_is_its_mean_value(action):
    subject = planner(UNEVEN, 8, Search(), discount=0.5)
    layout, random = subject.model.layout, np.random.default_rng(action)
    logits, to_come = jnp.float32(random.normal(size=(2, layout.outcomes)))
    odds = outcome_probabilities(layout.p_one(logits, layout.blank()))
    own = [
        (codes, chunks[0]) for codes, chunks, _ in valid_cycles(layout) if codes["action"] == action
    ]
    worth = [UNEVEN.rewards[codes["reward"]] + 0.5 * to_come[outcome] for codes, outcome in own]
    expected = np.average(worth, weights=[odds[outcome] for _, outcome in own])
    found = subject.back_up(Prediction(logits, to_come), layout.blank(), jnp.int32(own[-1][1]))
    assert found == pytest.approx(expected, abs=1e-5)


def test_an_input_under_the_floor_is_not_a_case():
    subject = planner(COIN, 1, Search(risk=-1.0, floor=0.01), discount=0.5)
    token = subject.model.layout.push(subject.model.layout.blank(), jnp.int32(0))
    worst = [
        subject.values(token, jnp.array([0, p]), jnp.array([2.0, -200.0]))[0]
        for p in (0.009, 0.011)
    ]
    assert worst == pytest.approx([1, -100])


@pytest.mark.parametrize("spec", [UNEVEN, EPISODIC])
@pytest.mark.parametrize("chunk_bits", [1, 2, 3, 8])
def test_a_full_tree_is_expectimax(spec, chunk_bits):
    layout = spec.layout(chunk_bits)
    for risk in (-1.0, 0.0, 1.0):
        search = Search(nodes=1500, wave=32, depth=2 * layout.chunks, risk=risk, floor=0.0)
        subject, table = planner(spec, chunk_bits, search), random_table(layout, chunk_bits)
        decision = jax.device_get(decide(subject, table, STARTS[:3]))
        assert (decision.effort.stop == Stop.DEPTH).all()
        # Actions that share the first chunk's output bits are worth the best of them.
        first = {c["action"]: chunks[0] for c, chunks, _ in valid_cycles(layout)}
        for lane, state in enumerate(STARTS[:3]):
            expected = np.full(1 << layout.output_bits[0], -np.inf)
            for action, value in enumerate(expectimax(subject, spec, table, state, 2)):
                np.maximum.at(expected, first[action] % len(expected), value)
            np.testing.assert_allclose(decision.values[lane], expected, atol=1e-4)
            assert expected[decision.outcome[lane]] == expected.max()


@pytest.mark.parametrize("chunk_bits", [1, 3, 8])
def test_no_invalid_code_at_any_depth(chunk_bits):
    subject = planner(UNEVEN, chunk_bits, Search(nodes=200))
    layout = subject.model.layout
    table = random_table(layout, 0)
    table[0] += 3  # ones are likely, and the invalid codes are all ones
    tree = jax.device_get(decide(subject, table, STARTS).tree)
    valid = {tuple(c[:n]) for _, c, _ in valid_cycles(layout) for n in range(1, len(c) + 1)}
    found = [path for lane in range(len(STARTS)) for path in paths(tree, lane).values()]
    assert max(map(len, found)) > 2 * layout.chunks
    for path in found:
        for start in range(0, len(path), layout.chunks):
            assert path[start : start + layout.chunks] in valid


@pytest.mark.parametrize("priority", ["predicted", "levin", "flat"])
def test_strict_best_first_expands_the_best_nodes(priority):
    subject = planner(UNEVEN, 1, Search(nodes=40, wave=1, mix=0.0, priority=priority))
    table = random_table(subject.model.layout, 3)
    decision = jax.device_get(decide(subject, table, [0]))
    _, every = paper_search(subject.replace(search=Search(cutoff=1e-4, depth=25)), UNEVEN, table, 0)
    rank = {
        "predicted": lambda path: -every[path],
        "levin": lambda path: -every[path] / max(len(path), 1),
        "flat": len,
    }[priority]
    found = [rank(path) for path in paths(decision.tree, 0).values()]
    assert found == pytest.approx(sorted(map(rank, every))[:40])
    assert decision.effort.stop[0] == Stop.BUDGET


@pytest.mark.parametrize("priority", ["uniform", "flat"])
def test_the_controls_use_no_self_prediction_even_for_ties(priority):
    subject = planner(COIN, 8, Search(nodes=16, priority=priority))
    table = random_table(subject.model.layout, 0)
    table[1] = 0
    opinionated = table.copy()
    opinionated[0, :, 1] = 9
    lanes = np.zeros(400, int)
    plain, other = decide(subject, table, lanes), decide(subject, opinionated, lanes)
    np.testing.assert_array_equal(plain.tree.outcome, other.tree.outcome)
    np.testing.assert_array_equal(plain.outcome, other.outcome)
    assert 0.4 < other.outcome.mean() < 0.6


def test_ties_go_to_the_expected_output_and_then_to_chance():
    subject, lanes = planner(COIN, 8, Search(nodes=4)), np.zeros(400, int)
    table = np.zeros((2, 997, 4), np.float32)
    assert 0.4 < decide(subject, table, lanes).outcome.mean() < 0.6
    table[0, 0, 1] = 0.1
    assert decide(subject, table, lanes).outcome.all()


def test_the_mix_keeps_a_shunned_output_on_the_frontier():
    table = table_along([0], [1e-9])
    tree = decide(planner(COIN, 1, Search(nodes=1, mix=0.04)), table, [0]).tree
    assert tree.frontier[0, 0].tolist() == pytest.approx([0.98, 0.02])


def test_no_nodes_samples_the_prediction():
    subject = planner(UNEVEN, 8, Search(nodes=0))
    layout = subject.model.layout
    table = random_table(layout, 1)
    decision = decide(subject, table, np.zeros(8000, int))
    expected = outcome_probabilities(layout.p_one(table[0, 0], layout.blank()), 2)
    np.testing.assert_allclose(
        np.bincount(decision.outcome, minlength=4) / 8000, expected, atol=0.02
    )
    assert not decision.effort.nodes.any()


@pytest.mark.parametrize(("nodes", "wave"), [(1, None), (7, 4), (33, 8), (100, None)])
def test_a_certain_path_is_bounded_by_the_budget(nodes, wave):
    table = np.full((2, 997, 4), 20, np.float32)
    effort = decide(planner(COIN, 8, Search(nodes, wave, cutoff=0.5)), table, [0]).effort
    plan = Search(nodes, wave).plan(COIN.layout())
    assert effort.nodes[0] <= nodes
    assert effort.depth[0] == min(plan.waves + 1, 35)  # 0.98 ** 35 is below the cut-off


def test_the_reward_evaluator_is_indifferent_to_depth():
    """Where every cycle pays the mean, each action is worth the same, however deep its subtree."""
    spec = Spec(actions=3, observations=(3,), rewards=(2.0, 2.0))
    subject = planner(spec, 2, Search(nodes=64)).replace(evaluator=RewardEvaluator())
    layout = subject.model.layout
    table, key = jnp.asarray(random_table(layout, 0)), jax.random.PRNGKey(0)
    decision = subject.decide(table, STARTS, layout.blank(len(STARTS)), key, mean_utility=2.0)
    np.testing.assert_allclose(decision.values[:, :3], 2 / (1 - 0.9), rtol=1e-5)


def test_a_lane_does_not_depend_on_its_neighbours():
    subject = planner(EPISODIC, 3, Search(nodes=50, cutoff=0.02))
    table = random_table(subject.model.layout, 5)
    together = decide(subject, table, STARTS).values
    for lane in range(len(STARTS)):
        alone = decide(subject, table, STARTS[lane : lane + 1]).values
        np.testing.assert_allclose(together[lane], alone[0], rtol=1e-6)


def test_outputs_are_drawn_by_prediction_tilted_by_value_over_error():
    spec, lanes = Spec(actions=3, observations=(), rewards=(0.0, 1.0)), 20_000
    subject = planner(spec, 8, Search(nodes=1, mix=0.0, temperature=0.5))
    subject = subject.replace(evaluator=RewardEvaluator(), windfall=0.4)
    decision = decide(subject, random_table(subject.model.layout, 0), np.zeros(lanes, int))
    expected = outcome_probabilities(decision.tree.p_one[0, 0], 2)
    odds = expected * np.exp(decision.values[0] / (0.5 * 0.4))
    drawn = np.bincount(decision.outcome, minlength=4) / lanes
    np.testing.assert_allclose(drawn, odds / odds.sum(), atol=0.012)


def test_a_windfall_does_not_make_a_shallow_leaf_better_than_a_deep_one():
    """The mean is all windfall, and no cycle in the tree pays."""
    subject = planner(COIN, 8, Search(nodes=16)).replace(evaluator=RewardEvaluator(), windfall=2.0)
    layout = subject.model.layout
    table, key = jnp.asarray(random_table(layout, 0)), jax.random.PRNGKey(0)
    decision = subject.decide(table, STARTS, layout.blank(len(STARTS)), key, mean_utility=2.0)
    horizon = 1 + subject.search.plan(layout).depth
    np.testing.assert_allclose(decision.values, 0.9**horizon * 2 / (1 - 0.9), rtol=1e-5)
