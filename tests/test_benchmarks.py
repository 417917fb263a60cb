"""The benchmarks of speed compare like with like, and count rightly. No test depends on a time."""

import functools
import itertools
import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest

from planjax import Search, bittree, check_env
from planjax.training.batch import SeedBatch
from tests import jobs, scripts  # noqa: F401
from tests.commands import COUNTS, ROOT, slow, spawn

# isort: split
import accelerator
import attention_speed
import exactness
import hlo
import kernels
import latency
import regret
import speed
import throughput
import timed_worlds
import timing
import wide
import workers
from peer import Peer

TINY = timing.TINY.split()


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr(timing, "SECONDS", 0.0)


def tiny_cell(world, overrides=""):
    sizes = {"model": "tiny", "context": 4, "lanes": 2, "nodes": 4}
    return throughput.Cell(**sizes, world=world, overrides=f"{timing.TINY} {overrides}")


# Against mctx


@pytest.mark.slow
@pytest.mark.parametrize("world", ["tiger", "wide"])
def test_mctx_is_given_the_predictions_of_our_own_tree(world):
    """Some path is longer than the context."""
    cell = tiny_cell(world, "model.layers=2 model.context=2 search.nodes=5 search.wave=1")
    planner, params, context, token = throughput.prepare(cell)
    planner = planner.replace(search=planner.search.replace(mix=0.0))

    @jax.jit
    def both(params):
        tree = planner.grow(params, context, token)
        peer, lanes = Peer(planner, params, context, depth=4, frame=token.frame), np.arange(2)

        def visit(nodes, slot):
            parent = jax.tree.map(lambda leaf: leaf[tree.parent[:, slot], lanes], nodes)
            child, view = peer.child(parent, tree.outcome[:, slot])
            return jax.tree.map(lambda x, new: x.at[slot].set(new), nodes, child), view.chance

        nodes = jax.tree.map(lambda leaf: jnp.stack([leaf] * 5), peer.root)
        nodes, chances = jax.lax.scan(visit, nodes, np.arange(1, 5))
        ours = bittree.outcome_probabilities(tree.p_one[:, 1:])[..., peer.outcomes]
        return tree, nodes.frame, chances, ours

    def shaken(seed):
        random = np.random.default_rng(seed)
        own = jax.tree.map(
            lambda leaf: np.float32(leaf + random.normal(0, 0.3, leaf.shape)), params
        )
        return jax.device_get(both(own._replace(head=10 * own.head)))

    # Under some random weights, every likely path ends its episode at once.
    deep = (found for found in map(shaken, range(20)) if (found[0].depth * found[0].real).max() > 2)
    tree, frames, theirs, ours = next(deep)
    real = tree.real[:, 1:]
    np.testing.assert_allclose(theirs.swapaxes(0, 1)[real], ours[real], atol=1e-3)
    if world == "wide":
        np.testing.assert_array_equal(frames.swapaxes(0, 1)[tree.real], tree.token.frame[tree.real])
        assert frames.shape[-1] == 400
        assert (frames[1] != frames[0]).any()


def test_the_floor_does_the_products_of_every_matrix():
    model = timing.configured("env=tiger").agent.planner.model
    params = jax.eval_shape(model.init, jax.random.PRNGKey(0))[0]
    trunk = jax.tree.leaves_with_path(params.trunk)
    weights = params.head.size + sum(x.size for path, x in trunk if path[-1].key == "kernel")
    tokens = np.ones((1, 100, params.trunk["params"]["embed"]["kernel"].shape[0]), np.float32)
    flops = throughput.dense_layers.lower(params, model.layers, tokens).cost_analysis()["flops"]
    assert flops == pytest.approx(2 * 100 * weights, rel=0.01)


@pytest.mark.parametrize("world", [slow("tiger"), slow("wide")])
def test_both_searches_are_credited_with_the_same_nodes(world):
    found = throughput.compiled(tiny_cell(world))()
    ours, theirs = (found["seconds"][name]["median"] for name in ("planjax", "mctx"))
    assert found["nodes_per_second"] * ours == pytest.approx(2 * 3)
    assert found["ratio_vs_mctx"] == pytest.approx(theirs / ours)


@pytest.mark.parametrize("delayed", [False, True])
def test_a_full_search_has_the_values_that_regret_is_measured_against(delayed):
    problems = regret.random_pomdps(0, count=2, delayed=delayed)
    search = Search(nodes=6000, wave=256, depth=regret.HORIZON, priority="flat")
    found = regret._decide(search, problems, jnp.float32(1))[1]
    np.testing.assert_allclose(found, regret.exact_values(problems), atol=1e-4)


def test_a_lucky_small_budget_does_not_stand_for_a_larger_one():
    rows = [("planjax", 1, 0.0, 1), ("planjax", 2, 0.2, 2), ("planjax", 4, 0.1, 30)]
    rows += [("gumbel", 2, 0.4, 10), ("gumbel", 4, 0.5, 20), ("stochastic", 2, 0.1, 40)]
    points = [
        {"search": search, "budget": budget, "regrets": np.full(2, lost), "microseconds": time}
        for search, budget, lost, time in rows
    ]
    assert [(row["nodes"], row["ratio"]) for row in regret.at_equal_time(points)] == [
        (2, 0.5),
        (4, 1),
    ]


def test_a_setting_is_at_the_edge_only_if_it_beats_all_within():
    grid = {"rate": (1.0, 2.0, 3.0)}
    assert regret.tuned(grid, lambda point: -point[0])["at_edge"]
    assert regret.tuned(grid, lambda point: -min(point[0], 2))["settings"] == {"rate": 2}


@pytest.mark.slow
def test_searching_more_lowers_regret_and_mctx_beats_chance():
    budgets = {"planjax": (1, 256), "stochastic": (16,), "gumbel": (16,)}
    found = regret.compare(delayed=False, count=128, budgets=budgets)
    one, many, *theirs = (point["regret"]["mean"] for point in found["points"])
    assert many < one / 2
    assert max(theirs) < found["at_random"]["mean"] / 2


# Training


def test_a_trainer_goes_on_from_where_it_stopped():
    trainer = timing.Trainer(SeedBatch(*timing.configured(*COUNTS), [0]))
    training = trainer.batch.agent.training
    cycles = [trainer.rounds(count) / (training.lanes * training.steps) for count in (0, 1, 3)]
    assert cycles == [0, 1, 3]
    assert trainer.state.rollout.agent.learning.cycles == 4 * training.lanes * training.steps


def test_speed_reports_the_parts_asked_for(monkeypatch, capsys):
    def seconds(programs):
        """Cycles stand for time."""
        return {name: {"median": program()} for name, program in programs.items()}

    setup = timing.configured(*COUNTS)
    monkeypatch.setattr(timing, "side_by_side", seconds)
    monkeypatch.setattr(timing, "configured", lambda *_: setup)
    monkeypatch.setattr(sys, "argv", ["speed.py", "--only", "seeds"])
    monkeypatch.setattr(speed, "seeds_over_one", functools.partial(speed.seeds_over_one, seeds=2))
    speed.main()
    found = json.loads(capsys.readouterr().out)
    assert found["seeds"] == [{"seeds": 2, "ratio": 2}]
    assert "cells" not in found


@pytest.mark.slow
def test_the_script_sets_how_much_attention_reads():
    def keys(wide):
        sizes = {"context": 16, "lanes": 2}
        overrides = *TINY, "model.context=16", "search.nodes=2"
        return attention_speed.program(*overrides, control="span", wide=wide, **sizes)[0]()

    assert keys(0.0) < 3 + 0.4 * 13 < 3 + 0.6 * 13 < keys(1.0) <= 16


def test_latency_times_a_command_and_reports_its_failure(tmp_path):
    assert list(latency.command(tmp_path, "--help")) == ["end"]
    with pytest.raises(SystemExit, match="no-such-command"):
        latency.command(tmp_path, "no-such-command")


@pytest.mark.slow
def test_latency_sees_each_stage_of_a_run(tmp_path):
    found = latency.measure(tmp_path, COUNTS)
    assert found["cold"]["compiling"] <= found["cold"]["first_cycle"] <= found["cold"]["end"]
    assert "first_cycle" not in found["finished"]
    assert list(tmp_path.glob("saved/checkpoints/*/state-*"))


# Wide worlds


@pytest.mark.parametrize("kind", wide.SHAPES)
def test_a_large_observation_has_ten_times_the_numbers_and_the_same_trunk(kind):
    setups = (timing.configured(*timed_worlds.named(shape).split()) for shape in wide.SHAPES[kind])
    small, large = (setup.agent.planner.model for setup in setups)
    assert large.layout.frame.count == 10 * small.layout.frame.count
    assert large.features == small.features


@pytest.mark.slow
def test_wide_measures_a_game_and_growth():
    check_env(timed_worlds.Shift())
    game, vector = wide.measure(["CartPole-v1", "vector"], *wide.TINY, cycles=64)
    assert game["cycles"] == 64
    assert 2 <= game["actions_ahead"] <= 4
    replay = [vector[size]["replay_bytes_per_cycle"] for size in ("small", "large")]
    assert replay[1] - replay[0] == pytest.approx(4 * 900)


# Kernels

PROGRAM = """HloModule example

FileNames
1 "/somewhere/attention.py"

FunctionNames
1 "attend.<locals>.inner"

FileLocations
1 {file_name_id=1 function_name_id=1 line=9}

StackFrames
1 {file_location_id=1 parent_frame_id=1}

%fused (x: f32[]) -> f32[] {
  ROOT %sum = f32[] add(%x, %x)
}

%test (x: f32[]) -> pred[] {
  ROOT %less = pred[] fusion(%x), calls=%fused
}

%wave (x: f32[]) -> f32[] {
  %x = (f32[], /*index=1*/s32[]) parameter(0)
  %a = (f32[2,3]{1,0}, bf16[4]{0}) fusion(%x), calls=%fused, metadata={op_name="planjax_cycle/planjax_search/while/body/planjax_wave/mul" stack_frame_id=1}
  %loop_dynamic_update_slice_fusion = f32[999]{0} fusion(%a), calls=%fused
  ROOT %b = f32[] get-tuple-element(%a), index=0
}

%one (x: f32[]) -> f32[] {
  ROOT %c = f32[] copy(%x)
}

%cycle (x: f32[]) -> f32[] {
  %w = f32[] while(%x), condition=%test, body=%wave, metadata={op_name="planjax_cycle/planjax_search/while"}
  ROOT %d = f32[] conditional(%x), branch_computations={%one, %one}
}

%round (x: f32[]) -> f32[] {
  %w = f32[] while(%x), condition=%test, body=%cycle, backend_config={"known_trip_count":{"n":"4"}}
  ROOT %u = f32[] while(%w), condition=%test, body=%one, metadata={op_name="planjax_round/planjax_update/while"}
}

ENTRY %main (x: f32[]) -> f32[] {
  %once = f32[] copy(%x)
  ROOT %w = f32[] while(%once), condition=%test, body=%round
}
"""  # noqa: E501


def test_kernels_and_waits_are_counted_as_by_hand():
    parts = kernels.count(hlo.read(PROGRAM), steps=4, waves=3, updates=8)
    found = {name: (part.kernels, part.waits) for name, part in parts.items() if part.kernels}
    assert found == {"wave": (3 * 2 + 4, 4), "cycle": (1, 1), "update": ((8 + 9) / 4, 9 / 4)}
    assert parts["wave"].result_bytes == 3 * (24 + 8) + 4
    assert parts["wave"].sources["attention.attend"] == 3


def test_this_compiler_writes_loops_as_they_are_read():
    def loops(x, trips):
        x = jax.lax.fori_loop(0, 5, lambda _, x: jnp.sin(x @ x), x)
        return jax.lax.fori_loop(0, trips, lambda _, x: jnp.cos(x @ x), x)

    entry = hlo.read(jax.jit(loops).lower(np.ones((64, 64)), 3).compile().as_text())
    known, unknown = (operation for operation in entry if operation.opcode == "while")
    assert (known.trips, unknown.trips) == (5, None)
    assert any(
        step.result_bytes == 4 * 64 * 64 and step.source.startswith("test_benchmarks.")
        for step in known.inside[1]
    )


@pytest.mark.slow
def test_every_part_of_a_round_is_found():
    found = kernels.measure(*TINY, "env=maze_1d", device=jax.devices()[0])
    assert all(part["kernels"] > 0 for part in found["parts"].values())
    waves = found["parts"]["search waves"]["sources"]
    assert waves["frontier.pop"] >= found["waves"] == 3


# On an accelerator


def test_the_oracle_is_exact_and_rounding_would_show(monkeypatch):
    assert exactness.measure("tiger", lanes=4, steps=4)["largest_error"] < 1e-6
    exact = exactness._on_host
    monkeypatch.setattr(exactness, "_on_host", lambda *a, **k: exact(*a, **k).astype(np.float16))
    assert exactness.measure("tiger", lanes=4, steps=4)["largest_error"] > 1e-5


def test_jobs_are_timed_in_order_with_nothing_else_running():
    late = functools.partial(jobs.timed, compiling=0.5)
    work = {"a": jobs.timed, "raises": jobs.raising, "dies": jobs.crashing, "b": late}
    found = dict(workers.run(work | {"c": jobs.timed}, seconds=120, at_once=4))
    assert found["raises"] == {"failed": "MemoryError: no room"}
    assert found["dies"]["failed"].endswith("status 7")
    a, b, c = (found[name] for name in "abc")
    moments = b["compiled"], a["started"], a["ended"], b["started"], b["ended"], c["compiled"]
    assert all(early <= then for early, then in itertools.pairwise(moments))


def test_jobs_that_hang_are_stopped_and_leave_time_for_the_others():
    before = set(psutil.Process().children())
    hang = {
        stage: functools.partial(jobs.timed, **{stage: 600}) for stage in ("compiling", "measuring")
    }
    found = dict(workers.run(hang | {"fine": jobs.timed}, seconds=6, at_once=3))
    for stage in hang:
        assert found[stage]["failed"] == f"out of time while {stage}"
    assert "failed" not in found["fine"]
    left = set(psutil.Process().children()) - before
    assert all("resource_tracker" in " ".join(child.cmdline()) for child in left)


def test_the_file_is_named_after_the_card_and_written_after_every_cell(monkeypatch, tmp_path):
    path = tmp_path / "accelerator-nvidia-h100-80gb.json"

    def run(jobs, **_):
        assert list(jobs) == ["machine", "train-small-32", "train-wide-32"]
        yield "train-small-32", {"failed": "early"}
        yield "machine", {"device": "NVIDIA H100 80GB"}
        assert json.loads(path.read_text())["train-small-32"] == {"failed": "early"}
        yield "train-wide-32", {"cycles_per_second": 1.0}

    monkeypatch.setattr(workers, "run", run)
    monkeypatch.setattr("os.environ", {})
    assert accelerator.main(["--only", "(small|wide)-32", "--out", str(tmp_path)]) == 1
    assert json.loads(path.read_text())["train-wide-32"] == {"cycles_per_second": 1.0}


@pytest.mark.slow
def test_every_cell_for_an_accelerator_runs(tmp_path):
    command = sys.executable, ROOT / "experiments/accelerator.py"
    done = spawn("--tiny", "--seconds=1800", "--out=all.json", cwd=tmp_path, command=command)
    assert done.returncode == 0, done.stderr
    found = json.loads((tmp_path / "all.json").read_text())
    assert found.keys() > accelerator.cells(tiny=True).keys()
    cell = found["train-wide-3"]
    cycles = cell["cycles_per_second"] * cell["seconds"]["median"] / cell["rounds_per_call"]
    assert cycles == pytest.approx(3 * found["train-wide-1"]["cycles_per_round"])
