"""How much memory an agent needs, known from shapes alone, before anything compiles."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import psutil

from planjax.agent.agent import Agent
from planjax.errors import InputError
from planjax.training.evaluation import Evaluation

_USABLE = 0.8  # of a device's memory
_COPIES = 2  # a loop may hold its carry twice

# The files that hold a control group's limit and its usage, in each version.
_CGROUP_1 = ("memory.limit_in_bytes", "memory.usage_in_bytes")
_CGROUP_2 = ("memory.max", "memory.current")
_FILE_CACHE = ("active_file", "inactive_file")


def _left_in(folder: Path, limit_file: str, usage_file: str) -> float:
    try:
        limit, used = (int((folder / name).read_text()) for name in (limit_file, usage_file))
        stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    except OSError, ValueError:  # there is no such group, or its limit is "max"
        return math.inf
    # Usage counts cached files, which the kernel gives back on demand.
    cached = (stats.get(f"total_{name}", stats.get(name, 0)) for name in _FILE_CACHE)
    return max(limit - used + sum(map(int, cached)), 0)


def cgroups(controller: str, root: Path = Path("/")) -> Iterator[Path]:
    """The folders of the control groups that limit this process, as Slurm or Docker set them."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))  # every group above it limits it too
            yield from (root / "sys/fs/cgroup" / controllers / p for p in (own, *own.parents))


def cgroup_headroom(root: Path = Path("/")) -> float:
    """The bytes left under the limits of this process's control groups."""
    folders, versions = cgroups("memory", root), (_CGROUP_1, _CGROUP_2)
    return min((_left_in(f, *files) for f in folders for files in versions), default=math.inf)


def memories() -> int:
    """How many separate memories the local devices have. A CPU's cores share one."""
    return 1 if jax.default_backend() == "cpu" else jax.local_device_count()


def available() -> int:
    """The bytes that programs may use in each of those memories."""
    stats = jax.local_devices()[0].memory_stats()
    if stats and "bytes_limit" in stats:
        return int(_USABLE * stats["bytes_limit"])
    return int(_USABLE * min(psutil.virtual_memory().available, cgroup_headroom()))


def _bytes(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def needs(agent: Agent, evaluation: Evaluation) -> dict[str, int]:
    """A lower bound on one seed's bytes, split by the setting that governs each part."""
    model, search, training = agent.planner.model, agent.planner.search, agent.training
    plan = search.plan(agent.layout)
    lanes = max(training.lanes, evaluation.lanes)

    def shapes(key: jax.Array) -> tuple[Any, ...]:
        params, learner = model.init(key)
        learner = learner, agent.explorer.init(agent.layout)
        context = model.start(params, 1)
        return (params, learner), context, model.plant(params, context, 1, plan.depth)

    weights, context, node = map(
        _bytes, jax.eval_shape(shapes, jax.ShapeDtypeStruct((2,), jnp.uint32))
    )
    tree_node = 3 * 4 * agent.layout.outcomes  # `Tree` has three float arrays over outcomes
    cycle = 2 * agent.layout.chunks + 15
    if frame := agent.layout.frame:
        tree_node, cycle = tree_node + 4 * frame.count, cycle + frame.bytes
    return {
        f"search.nodes={search.nodes} in {lanes} lanes": _COPIES
        * lanes
        * plan.slots
        * (tree_node + node),
        f"train.history={training.history}": _COPIES * training.history * cycle,
        f"the model in {lanes} lanes": _COPIES * (weights + lanes * context),
    }


def too_large(what: str, needed: int, limit: int) -> InputError:
    return InputError(
        f"{what} needs {needed / 1e9:,.3g} GB of memory, and {limit / 1e9:,.3g} GB is free"
    )


def check(agent: Agent, evaluation: Evaluation, limit: int | None = None) -> int:
    """Refuse an agent of which not even one seed fits. Returns how many a memory might hold."""
    parts, limit = needs(agent, evaluation), available() if limit is None else limit
    if sum(parts.values()) > limit:
        raise too_large(max(parts, key=parts.__getitem__), sum(parts.values()), limit)
    return limit // sum(parts.values())
