"""The fixed tasks on which the learner is tuned, so that a gain on one hides no loss on another.

    python experiments/panel.py runs/panel.jsonl tiger,catch "" "model.trace=0 search.trust=1"

Each argument after the tasks is one line of overrides to try. Seeds start from 100, above those
that are reported. Finished cells are kept in the file, so the command resumes.
"""

import argparse
import contextlib
import json
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import carry
import numpy as np
import timing

import planjax
from planjax import histories


class Task(NamedTuple):
    settings: str
    mark: float
    log: str | None = None  # a file that `carry` writes, to learn from first


def _gymnax(name: str, cycles: int, more: str = "") -> str:
    return f"env=gymnax env.id={name} train.cycles={cycles} eval.cycles=16 {more}"


def _gymnasium(name: str, cycles: int, more: str = "") -> str:
    return f"env=gymnasium env.id={name} train.cycles={cycles} eval.cycles=1000 {more}"


def _popgym(name: str, cycles: int, context: int, discount: float = 0) -> str:
    more = f"model.context={context} discount={discount} eval.cycles=3200"
    return _gymnasium(f"popgym-{name}-v0", cycles, more)


_UMBRELLA = "env.options={chain_length:20,n_distractor:100} eval.cycles=100000"
TASKS = {
    # Little experience
    "maze_1d": Task("env=maze_1d train.cycles=250", 0.49),
    "rps": Task("env=biased_rps train.cycles=500", 0.24),
    "grid": Task("env=grid_4x4 train.cycles=500", 0.235),
    "cheese": Task("env=cheese_maze train.cycles=2500", 1.5),
    # Noise
    "tiger": Task("env=tiger train.cycles=10000 eval.cycles=20000", 1.0),
    "extended_tiger": Task("env=extended_tiger train.cycles=25000 eval.cycles=40000", 4.5),
    "kuhn": Task("env=kuhn_poker train.cycles=25000 eval.cycles=100000", 0.05),
    # Memory
    "recall": Task("env=recall train.cycles=20000", 0.095),
    "far_recall": Task("env=recall env.distance=32 model.context=40 train.cycles=60000", 0.095),
    "t_maze": Task("env=t_maze train.cycles=20000 model.context=16", 0.99),
    "long_maze": Task("env=t_maze train.cycles=20000 model.context=4", 0.99),
    "memory_chain": Task(
        _gymnax("MemoryChain-bsuite", 200_000, "env.options={memory_length:60} model.context=64"),
        0.25,
    ),
    "scratch": Task(
        "env=relay control=scratch model.context=1 model.summary=0 train.cycles=30000", 0.95
    ),
    "repeat": Task(_popgym("RepeatPreviousMedium", 40_000, 40), 0.95),
    "autoencode": Task(_popgym("AutoencodeEasy", 40_000, 104), 0.6),
    "count": Task(_popgym("CountRecallEasy", 100_000, 52), 0.6),
    "higher": Task(_popgym("HigherLowerEasy", 30_000, 8), 0.5),
    "bandit": Task(_popgym("MultiarmedBanditEasy", 100_000, 32), 0.6),
    # Sparse reward
    "maze": Task("env=maze train.cycles=10000", 0.097),
    "young_maze": Task("env=maze train.cycles=2500", 0.097),
    "deep_sea": Task("env=deep_sea env.size=10 train.cycles=20000 eval.cycles=16", 0.9),
    "deeper_sea": Task("env=deep_sea env.size=30 train.cycles=90000 eval.cycles=16", 0.9),
    "cliff": Task(
        _gymnasium("CliffWalking-v1", 20_000, "env.options={max_episode_steps:200}"), -15
    ),
    "taxi": Task(_gymnasium("Taxi-v4", 100_000), 7),
    "door_key": Task(
        _gymnasium("MiniGrid-DoorKey-5x5-v0", 30_000, "env.keys=[image] discount=0.9"), 0.9
    ),
    # A log alone
    "log": Task(
        f"env=pomdp env.file={carry.WORLD} train.cycles=0 eval.cycles=4000", 0.095, carry.LOG
    ),
    # Many bits
    "tictactoe": Task("env=tictactoe train.cycles=100000", 0.6),
    "pacman": Task("env=pacman train.cycles=125000", 3.12),
    # Real numbers and grids
    "cart_pole": Task(_gymnax("CartPole-v1", 30_000), 490),
    "acrobot": Task(_gymnax("Acrobot-v1", 50_000), -100),
    "catch": Task(_gymnax("Catch-bsuite", 5000, "eval.cycles=2000"), 0.99),
    "umbrella": Task(_gymnax("UmbrellaChain-bsuite", 100_000, _UMBRELLA), 0.9),
    "breakout": Task(_gymnax("Breakout-MinAtar", 100_000), 23),
    "asterix": Task(_gymnax("Asterix-MinAtar", 100_000), 4),
    "freeway": Task(_gymnax("Freeway-MinAtar", 100_000), 30),
    "invaders": Task(_gymnax("SpaceInvaders-MinAtar", 100_000), 50),
}
_SHOWN = ("input_bits", "search_depth", "loss_values")


def measure(task: str, overrides: str, seeds: range) -> dict[str, Any]:
    words = ["eval.curve_cycles=16", "eval.overtime=2500", *TASKS[task].settings.split()]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        carry.write(Path(folder))
        env, agent, scoring = timing.configured(*words, *overrides.split())
        log = TASKS[task].log and histories.load(TASKS[task].log, env)
    started = time.perf_counter()
    trained = planjax.train(env, agent, seeds=seeds, evaluation=scoring, intervals=0, history=log)
    score = "eval_return" if env.spec.episodic else "eval_reward"
    last = trained.metrics[-len(seeds) :]
    result = {"scores": [seed[score] for seed in trained.seeds]}
    result["training"] = [row.get("train_return", row.get("train_reward")) for row in last]
    result |= {name: float(np.mean([row.get(name) or np.nan for row in last])) for name in _SHOWN}
    cycles = max(agent.training.cycles, 1) * len(seeds)
    result["ms_per_cycle"] = 1e3 * last[0]["seconds"] / cycles
    return result | {"seconds": time.perf_counter() - started}


def cell(file: Path, task: str, overrides: str, seeds: range) -> dict[str, Any]:
    """What a file holds of a task with some overrides. If missing, it is measured and added."""
    about = {"task": task, "overrides": overrides, "seeds": list(seeds)}
    for stored in map(json.loads, file.read_text().splitlines() if file.exists() else []):
        if stored.items() >= about.items():
            return stored
    found = about | measure(task, overrides, seeds)
    with file.open("a") as lines:
        print(json.dumps(found), file=lines)
    return found


def _in_words(cell: dict[str, Any]) -> str:
    scores = np.sort(np.array(cell["scores"], float))
    numbers = " ".join(f"{name}={cell[name]:.3g}" for name in (*_SHOWN, "ms_per_cycle", "seconds"))
    listed = " ".join(f"{score:.3g}" for score in scores)
    median, mark = np.median(scores), TASKS[cell["task"]].mark
    listed += " | training " + " ".join(f"{score or 0:.3g}" for score in cell["training"])
    return f"{cell['task']} [{cell['overrides']}] {median:.3g} of {mark} ({listed}) {numbers}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("tasks", help=f"all, or some of {','.join(TASKS)}")
    parser.add_argument("overrides", nargs="*", default=[""])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    seeds = range(100, 100 + options.seeds)
    for task in TASKS if options.tasks == "all" else options.tasks.split(","):
        for overrides in options.overrides:
            print(_in_words(cell(options.out, task, overrides, seeds)), flush=True)


if __name__ == "__main__":
    main()
