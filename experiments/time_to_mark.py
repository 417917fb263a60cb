"""The training time in which this planjax and an earlier one reach the same score.

    git worktree add ../earlier COMMIT
    python experiments/time_to_mark.py ../earlier runs/time_to_mark

Both train with their defaults on one core, on budgets that double until the median seed reaches the
mark. Those budgets are then timed in turns: a whole command with its programs compiled, less one of
64 cycles. Scored runs are kept in the folder, so the command resumes. Stdout is the figures.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import timing

from planjax.runs import store

# Each world's mark, and the budgets to try.
MARKS = {
    "cheese_maze": (1.5, (625, 1250, 2500, 5000)),
    "tiger": (1.0, (2500, 5000, 10_000, 20_000, 40_000)),
}
SEED, SEEDS, REPEATS = 10, 5, 3
_UNSCORED = ("log.intervals=1", "eval.curve_cycles=16", "eval.cycles=16", "eval.warm_up=0")
_BRIEF = ("train.cycles=64", "train.least_updates=0")


def _run(checkout: Path, *words: str) -> None:
    command = [sys.executable, "-m", "planjax", "run", *words]
    subprocess.run(command, cwd=checkout, env=os.environ | {"PYTHONPATH": "."}, check=True)


def _seconds(checkout: Path, *words: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        _run(checkout, *_UNSCORED, *words, f"out={out}")
        return time.perf_counter() - started


def _seeds(env: str) -> tuple[str, ...]:
    return f"env={env}", f"seed={SEED}", f"seeds={SEEDS}"


def scores(checkout: Path, folder: Path, env: str) -> dict[int, float]:
    """The median seed's score for each budget, up to the first that reaches the mark."""
    (mark, budgets), found = MARKS[env], {}
    for cycles in budgets:
        out = folder / f"{env}-{cycles}"
        scoring = ("log.intervals=1", "eval.curve_cycles=16", "eval.cycles=30000")
        _run(checkout, *_seeds(env), f"train.cycles={cycles}", *scoring, f"out={out}")
        found[cycles] = statistics.median(
            seed["eval_reward"] for seed in store.Run(out).summary()["seeds"]
        )
        if found[cycles] >= mark:
            break
    return found


def training_seconds(checkout: Path, env: str, cycles: int) -> float:
    """For each seed."""
    whole = _seconds(checkout, *_seeds(env), f"train.cycles={cycles}")
    return (whole - _seconds(checkout, *_seeds(env), *_BRIEF)) / SEEDS


def in_turns(names: Iterable[str], measure: Callable[[str], float]) -> dict[str, float]:
    rounds = [{name: measure(name) for name in names} for _ in range(REPEATS)]
    return {name: statistics.median(one[name] for one in rounds) for name in names}


def compare(checkouts: dict[str, Path], folder: Path, env: str) -> dict[str, Any]:
    found = {name: scores(path, folder / name, env) for name, path in checkouts.items()}
    seconds = in_turns(found, lambda name: training_seconds(checkouts[name], env, max(found[name])))
    return {"mark": MARKS[env][0], "scores": found, "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("earlier", type=Path, help="a checkout of planjax")
    parser.add_argument("folder", type=Path, help="for the runs")
    parser.add_argument("--cold", action="store_true", help="time only a start with no cache")
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    checkouts = {"earlier": options.earlier, "this": Path(__file__).resolve().parents[1]}
    worlds = () if options.cold else MARKS
    results = {env: compare(checkouts, options.folder.resolve(), env) for env in worlds}
    results["cold_seconds"] = in_turns(
        checkouts, lambda name: _seconds(checkouts[name], *_BRIEF, "runtime.compile_cache=false")
    )
    print(json.dumps(timing.machine() | results))


if __name__ == "__main__":
    main()
