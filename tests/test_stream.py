import jax
import jax.numpy as jnp
import numpy as np
import pytest

from planjax import Field, InputError, Layout, envs
from planjax.stream import bittree, log_loss
from tests.reference import valid_cycles


def random_layout(seed):
    random = np.random.default_rng(seed)
    sizes = [random.integers(2, 12), *random.integers(1, 7, random.integers(1, 4))]
    fields = (Field(f"f{i}", int(size), output=i == 0) for i, size in enumerate(sizes))
    return Layout(tuple(fields), int(random.integers(1, 9)))


@pytest.mark.parametrize("seed", range(12))
def test_codes_survive_a_round_trip_and_only_valid_ones_have_probability(seed):
    layout = random_layout(seed)
    codes, chunks, _ = zip(*valid_cycles(layout), strict=True)
    chunks = np.array(chunks)
    assert layout.width <= layout.chunk_bits
    assert chunks.max() < layout.outcomes

    @jax.jit
    def read(chunks):
        token, chance, nats = layout.blank(len(chunks)), 1.0, 0.0
        for outcome in chunks.T:
            uniform = jnp.broadcast_to(layout.uniform(token), (len(chunks), layout.outcomes))
            chance *= bittree.outcome_probabilities(uniform)[np.arange(len(chunks)), outcome]
            logits = jax.random.normal(jax.random.PRNGKey(0), (layout.outcomes,)) + 0 * uniform
            nats += sum(log_loss.by_role(layout, logits, token, outcome))
            token = layout.push(token, outcome)
        return layout.decode(chunks), chance, nats

    decoded, chance, nats = read(chunks)
    for name, column in decoded.items():
        assert column.tolist() == [cycle[name] for cycle in codes]
    np.testing.assert_allclose(chance, 1 / len(codes), rtol=1e-5)
    assert np.exp(-np.asarray(nats)).sum() == pytest.approx(1, rel=1e-5)


def test_a_code_is_sent_highest_bit_first():
    layout = Layout((Field("action", 8, output=True), Field("seen", 4)), chunk_bits=1)
    assert layout.encode({"action": 6, "seen": 1}).tolist() == [1, 1, 0, 0, 1]


def test_prefix_logits_invert_the_chain_rule():
    mass = np.random.default_rng(0).dirichlet(np.ones(16))
    p_one = jax.nn.sigmoid(bittree.prefix_logits(jnp.asarray(7 * mass)))
    np.testing.assert_allclose(bittree.outcome_probabilities(p_one), mass, rtol=1e-4)


def test_tiger_is_one_chunk_with_two_reward_bits():
    layout = envs.tiger().spec.layout()
    assert [field.width for field in layout.fields] == [2, 2, 2]
    assert layout.chunks == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ((Field("a", 2), Field("a", 2)), "distinct names"),
        ((Field("a", 2), Field("b", 2, output=True)), "outputs must come before"),
        ((Field("a", 1),), "at least two codes"),
        ((Field("a", 0),), "a.size=0"),
    ],
)
def test_impossible_layouts_are_refused(fields, message):
    with pytest.raises(InputError, match=message):
        Layout(fields)
