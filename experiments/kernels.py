"""Count the kernels, host waits and memory of training, as compiled. Nothing runs.

    python experiments/kernels.py --target h100.txtpb env=recall control=span

Figures are for a cycle of all lanes together, with its share of the round of learning. The host
waits for the device at every conditional, and at every test of a loop whose length the compiler
does not know. docs/speed.md says how to compile for a GPU without one.
"""

import argparse
import collections
import contextlib
import dataclasses
import functools
import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import hlo
import jax
import timing
from hlo import Operation
from jax.experimental import topologies

from planjax import Agent, Env, Planner
from planjax.search import frontier
from planjax.training import rollouts

# Each part of a round, by the scope that marks it.
PARTS = {
    "wave": "search waves",
    "search": "rest of the search",
    "cycle": "rest of the cycle",
    "update": "updates",
    "refresh": "cache refresh",
    "round": "rest of the round",
}
_MARK = "planjax_"
_SHOWN = 8  # sources in each part


@contextlib.contextmanager
def _marked(agent: Agent) -> Iterator[None]:
    """Give each part a named scope, which the compiler hands down to its kernels."""
    model = type(agent.planner.model)
    functions = {
        "wave": [(model, "expand"), (model, "imagine"), (frontier, "pop")],
        "search": [(Planner, "decide")],
        "cycle": [(rollouts, "cycle")],
        "update": [(model, "learn")],
        "refresh": [(model, "refresh")],
        "round": [(Agent, "learn")],
    }
    with contextlib.ExitStack() as stack:
        for part, places in functions.items():
            for owner, name in places:
                scoped = jax.named_scope(_MARK + part)(getattr(owner, name))
                stack.enter_context(mock.patch.object(owner, name, scoped))
        yield


def compile_training(env: Env, agent: Agent, device: Any) -> jax.stages.Compiled:
    there = jax.sharding.SingleDeviceSharding(device)
    most = None if device.platform == "cpu" else agent.training.most_updates(agent.planner.model)
    train = jax.jit(
        functools.partial(rollouts.train, env, most_updates=most),
        in_shardings=there,
        out_shardings=there,
        donate_argnums=2,
    )
    # Some code asks for the backend as it is traced, and must hear the target's.
    with _marked(agent), mock.patch.object(jax, "default_backend", lambda: device.platform):
        state = jax.eval_shape(functools.partial(rollouts.init, env), agent, jax.random.PRNGKey(0))
        return train.lower(agent, (0, 0), state).compile()


@dataclasses.dataclass
class Counts:
    kernels: float = 0.0
    waits: float = 0.0
    result_bytes: float = 0.0
    sources: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    unknown_loops: list[str] = dataclasses.field(default_factory=list)


def _scope(operation: Operation) -> str | None:
    return next(reversed(re.findall(rf"{_MARK}([a-z]+)", operation.scopes)), None)


def _repeats(operation: Operation, scope: str) -> bool:
    """Whether this is a loop around a scope."""
    outside = _MARK + scope not in operation.scopes
    return operation.opcode == "while" and outside and operation.reaches(_MARK + scope)


def _one_round(block: tuple[Operation, ...]) -> tuple[Operation, ...]:
    loops = [operation for operation in block if _repeats(operation, "round")]
    return _one_round(loops[0].inside[1]) if loops else block


def count(
    entry: tuple[Operation, ...], *, steps: int, waves: int, updates: float
) -> dict[str, Counts]:
    """Each part's counts for a cycle.

    Where the compiler does not know a loop's length, the settings give it. Any other such loop
    depends on the data, and counts as one trip. A conditional counts as the mean of its branches.
    """
    parts = {part: Counts() for part in PARTS}

    def assumed(loop: Operation) -> float:
        if _repeats(loop, "cycle"):
            return steps
        outermost = re.search(rf"{_MARK}(\w+)/while$", loop.scopes)
        return {"search": waves, "update": updates}.get(outermost and outermost[1], 1)

    def add(block: Iterable[Operation], times: float, around: str) -> None:
        for operation in block:
            part = "wave" if around == "wave" else _scope(operation) or around
            if _repeats(operation, "cycle"):
                part = "cycle"
            elif part == "search" and _repeats(operation, "wave"):
                part = "wave"
            counts = parts[part]
            if operation.opcode == "while":
                (condition, body), trips = operation.inside, operation.trips
                if trips is None:  # otherwise the condition is never run
                    trips = assumed(operation)
                    counts.waits += times * (trips + 1)
                    counts.unknown_loops.append(operation.source)
                    add(condition, times * (trips + 1), part)
                add(body, times * trips, part)
            elif operation.inside:
                counts.waits += times * (operation.opcode == "conditional")
                for branch in operation.inside:
                    add(branch, times / len(operation.inside), part)
            else:
                counts.kernels += times
                counts.result_bytes += times * operation.result_bytes
                counts.sources[operation.source] += times

    add(_one_round(entry), 1 / steps, "round")
    return parts


def measure(*overrides: str, device: Any) -> dict[str, Any]:
    env, agent, _ = timing.configured(*overrides)
    program, training = compile_training(env, agent, device), agent.training
    rounds = max(training.cycles, 1) / (training.lanes * training.steps)
    trips = {
        "steps": training.steps,
        "waves": agent.planner.search.plan(agent.layout).waves,
        "updates": int(training.updates(training.cycles, agent.planner.model)) / rounds,
    }
    parts, memory = count(hlo.read(program.as_text()), **trips), program.memory_analysis()
    return trips | {
        "overrides": " ".join(overrides),
        "device": device.device_kind,
        "jax": jax.__version__,
        "lanes": training.lanes,
        "kernels": sum(counts.kernels for counts in parts.values()),
        "waits": sum(counts.waits for counts in parts.values()),
        "state_bytes": memory.argument_size_in_bytes,
        "scratch_bytes": memory.temp_size_in_bytes,
        "parts": {
            PARTS[part]: vars(counts) | {"sources": dict(counts.sources.most_common())}
            for part, counts in parts.items()
        },
    }


def _describe(name: str, part: dict[str, Any]) -> str:
    sources = ", ".join(f"{s} {n:.3g}" for s, n in list(part["sources"].items())[:_SHOWN])
    loops = ", ".join(f"{s} x{n}" for s, n in collections.Counter(part["unknown_loops"]).items())
    return (
        f"{name}: {part['kernels']:.0f} kernels, {part['waits']:.3g} waits, "
        f"{part['result_bytes'] / 1e6:.3g} MB of results\n  from {sources}\n"
        f"  loops of unknown length: {loops or 'none'}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("overrides", nargs="*")
    parser.add_argument(
        "--target", type=Path, help="XLA's config of a GPU; by default, this device"
    )
    options = parser.parse_intermixed_args()
    if options.target:
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_compilation_cache", False)
        described = {"target_config": options.target.read_text(), "topology": "1x1x1"}
        (device,) = topologies.get_topology_desc("target", "cuda", **described).devices
    else:
        device = jax.devices()[0]
    result = measure(*options.overrides, device=device)
    for name, part in result["parts"].items():
        print(_describe(name, part), file=sys.stderr)
    timing.show(result)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
