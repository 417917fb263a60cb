"""Nodes per second: planjax, mctx and the floor, on one transformer."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
import timed_worlds
import timing
from peer import Peer

from planjax import Planner, Token, arrays
from planjax.models.network import Params
from planjax.search.planner import FRAMES_AT_ONCE

SLOWEST = 10.0  # seconds for one decision; a cell is skipped if either search takes longer
_MOST_NODES = 2**14  # over all lanes; with more, mctx takes minutes to compile and time
_FLOOR_BLOCK = 512  # tokens; on a CPU, larger blocks fall out of its cache and are slower
WORLDS = {"tiger": "env=tiger", "wide": timed_worlds.named()}
POLICIES = ("muzero", "gumbel")


class Cell(NamedTuple):
    model: str
    context: int
    lanes: int
    nodes: int
    world: str = "tiger"
    overrides: str = ""


class Root(NamedTuple):
    """Where both searches start."""

    planner: Planner
    params: Params
    context: Any
    token: Token


def _grid(**axes: Iterable[Any]) -> list[Cell]:
    points = itertools.product(*axes.values())
    return [Cell(**dict(zip(axes, point, strict=True))) for point in points]


def cells(quick: bool) -> list[Cell]:
    wide = functools.partial(_grid, world=["wide"], model=["tiny"], context=[8])
    if quick:
        small = _grid(model=["tiny"], context=(64, 1024), lanes=(1, 32), nodes=(64, 256))
        return small + wide(lanes=(1, 32), nodes=[64])
    sizes = {"lanes": (1, 32, 256), "nodes": (64, 256, 1024)}
    grid = _grid(model=("tiny", "base"), context=(64, 1024), **sizes) + wide(**sizes)
    return [cell for cell in grid if cell.lanes * cell.nodes <= _MOST_NODES]


def _matrix(params: Params, name: str) -> jax.Array:
    return params.trunk["params"][name]["kernel"]


@functools.partial(jax.jit, static_argnums=1)
def dense_layers(params: Params, layers: int, tokens: jax.Array) -> jax.Array:
    """The floor: blocks of tokens through the model's matrices, and nothing else."""
    weights = functools.partial(_matrix, params)

    def block(x: jax.Array) -> jax.Array:
        x = x @ weights("embed")
        for layer in range(layers):
            merge = weights(f"merge{layer}")
            projected = jax.lax.optimization_barrier(x @ weights(f"project{layer}"))
            x = projected[:, : len(merge)] @ merge @ weights(f"widen{layer}")
            x = x @ weights(f"narrow{layer}")
        return sum((x @ matrix).max() for matrix in params.head)

    return jax.lax.map(block, tokens)


@jax.jit
def ours(root: Root) -> Any:
    decision = root.planner.decide(root.params, root.context, root.token, jax.random.PRNGKey(0))
    return decision.outcome, decision.effort


@functools.partial(jax.jit, static_argnums=0)
def theirs(policy: str, root: Root) -> Any:
    planner, params, context, token = root
    depth = planner.search.plan(planner.model.layout).depth
    evaluations = planner.search.budget(planner.model.layout) - 1

    def search(lanes: tuple[Any, Any]) -> Any:
        peer = Peer(planner, params, lanes[0], depth=depth, frame=lanes[1])
        return peer.over_outcomes(policy, jax.random.PRNGKey(0), evaluations=evaluations)

    at_once = len(token.phase) if token.frame is None else FRAMES_AT_ONCE
    return arrays.in_blocks(search, (context, token.frame), size=at_once)


def prepare(cell: Cell) -> Root:
    planner = timing.configured(
        *WORLDS[cell.world].split(),
        f"model={cell.model}",
        f"model.context={cell.context}",
        f"search.nodes={cell.nodes}",
        *cell.overrides.split(),
    ).agent.planner
    params = timing.peaked(planner.model)
    context, token = timing.full_context(planner.model, params, cell.lanes)
    return jax.device_put(Root(planner=planner, params=params, context=context, token=token))


def _skipped(cell: Cell, seconds: float, how: str) -> dict[str, Any]:
    return cell._asdict() | {"skipped": f"one decision takes {seconds:.0f} s, {how}"}


def _floor(root: Root, evaluations: int) -> Callable[[], Any]:
    blocks = -(-evaluations // _FLOOR_BLOCK) if jax.default_backend() == "cpu" else 1
    shape = blocks, evaluations // blocks, len(_matrix(root.params, "embed"))
    tokens = jax.device_put(np.ones(shape, np.float32))
    return functools.partial(dense_layers, root.params, root.planner.model.layers, tokens)


def compiled(cell: Cell) -> Callable[[], dict[str, Any]]:
    """Compile a cell's programs. What is returned times them."""
    root = prepare(cell)
    with ThreadPoolExecutor() as pool:  # each compiles while the next is traced
        jobs = {policy: pool.submit(theirs.lower(policy, root).compile) for policy in POLICIES}
        jobs["planjax"] = pool.submit(ours.lower(root).compile)
    searches = {name: functools.partial(job.result(), root) for name, job in jobs.items()}
    programs = {"planjax": searches["planjax"]}
    effort = jax.device_get(programs["planjax"]()[1])
    # The root's token has been read before the search begins, by planjax and by mctx.
    evaluations = int(effort.nodes.sum()) - cell.lanes
    if root.token.frame is None:  # the floor knows nothing of a frame's layers
        programs["floor"] = _floor(root, evaluations)
        timing.once(programs["floor"])

    def measure() -> dict[str, Any]:
        # mctx is timed with whichever of its policies is faster here.
        trials = {policy: timing.once(searches[policy]) for policy in POLICIES}
        if min(trials.values()) > SLOWEST:
            return _skipped(cell, min(trials.values()), "for mctx")
        # One call is too noisy to choose by, unless it is long.
        rivals = {p: searches[p] for p in POLICIES if trials[p] <= min(trials.values()) + 0.2}
        seconds = timing.side_by_side(programs | rivals, warm_up=False)
        policy = min(rivals, key=lambda p: seconds[p]["median"])
        seconds = {name: seconds[name] for name in programs} | {"mctx": seconds[policy]}

        median = {name: spread["median"] for name, spread in seconds.items()}
        rate = evaluations / median["planjax"]
        return cell._asdict() | {
            "ratio_vs_mctx": rate / (cell.lanes * (cell.nodes - 1) / median["mctx"]),
            "over_floor": median["planjax"] / median["floor"] if "floor" in median else None,
            "nodes_per_second": rate,
            "wave": root.planner.search.plan(root.planner.model.layout).wave,
            "depth": float(effort.depth.mean()),
            "mctx_policy": policy,
            "seconds": seconds,
        }

    return measure


def measure_all(grid: Iterable[Cell]) -> Iterator[dict[str, Any]]:
    """A cell is not even tried if a smaller one shows that it would be too slow."""
    per_node: dict[Cell, float] = {}  # whatever the lanes
    for cell in grid:
        size, on_cpu = cell.lanes * cell.nodes, jax.default_backend() == "cpu"
        like = cell._replace(lanes=0)
        if on_cpu and (least := size * per_node.get(like, 0)) > SLOWEST:
            yield _skipped(cell, least, "for mctx, going by fewer lanes")
            continue
        result = compiled(cell)()
        if "seconds" in result and cell.lanes > 1:
            per_node[like] = result["seconds"]["mctx"]["median"] / size
        yield result


def scaling(nodes: int) -> dict[str, Any]:
    """Time and memory for each node of one lane's tree."""
    root = prepare(Cell(model="tiny", context=64, lanes=1, nodes=nodes))
    seconds = timing.side_by_side({"planjax": lambda: ours(root)})["planjax"]["median"]
    memory = ours.lower(root).compile().memory_analysis().temp_size_in_bytes
    return {"nodes": nodes, "microseconds": 1e6 * seconds / nodes, "bytes": memory / nodes}
