"""A trained agent is told a new goal, and reaches it with no new experience.

    python experiments/new_goals.py results/new_goals.json

Each goal pays 1 for every step that ends on one cell. The world is as it was: the maze's old goal
still throws the agent to a random cell, and the lake is slippery and its holes end the episode.
A score is the expected discounted return as a share of the optimum's under the true dynamics.
It is measured as the optimum less the true regret of each action taken, which has the mean of the
return itself and far less noise. The plain return is stored beside it. Worlds that are
already in the file are kept.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import planjax
from planjax.player import player as playing
from planjax.runs import store

WORLDS = {
    "maze": ("env=maze", "env.size=7", "train.cycles=10000"),
    "FrozenLake": ("env=gymnasium", "env.id=FrozenLake-v1", "train.cycles=50000"),
}
HORIZON = 100  # steps: FrozenLake's time limit
GOALS, EPISODES = 11, 8


class World(NamedTuple):
    """The true dynamics, as columns with a row for each thing that can happen."""

    cell: np.ndarray
    action: np.ndarray
    probability: np.ndarray
    target: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    starts: np.ndarray


def true_world(env: Any) -> World:
    if isinstance(env, planjax.envs.Tabular):
        branches, cells = env.branches, np.zeros(len(env.states), int)
        cells[branches.target] = branches.step.observation[:, 0]
        known = branches.action, branches.probability, cells[branches.target]
        ends = branches.step.reward, branches.step.terminated
        return World(cells[branches.source], *known, *ends, cells[env.openings.target])
    table = env.make().unwrapped.P
    rows = [(cell, a, *row) for cell in table for a in table[cell] for row in table[cell][a]]
    return World(*map(np.array, zip(*rows, strict=True)), np.zeros(1, int))


def optimal_values(world: World, goal: int, discount: float) -> np.ndarray:
    """Of each action in each cell, at each step of an episode."""
    values = np.zeros((HORIZON + 1, world.cell.max() + 1, world.action.max() + 1))
    for step in reversed(range(HORIZON)):
        onward = discount * values[step + 1].max(-1)[world.target] * ~world.terminated
        worth = world.probability * ((world.target == goal) + onward)
        np.add.at(values[step], (world.cell, world.action), worth)
    return values


def score(player: planjax.Player, world: World, goal: int, episodes: int) -> dict[str, float]:
    discount, dice = float(player.agent.planner.objective.discount), np.random.default_rng(goal)
    values, optimum, regret, earned = optimal_values(world, goal, discount), 0.0, 0.0, 0.0
    for cell in dice.choice(world.starts, episodes):
        player.reset(cell)
        optimum += values[0, cell].max()
        for step in range(HORIZON):
            action = player.act()
            regret += discount**step * (values[step, cell].max() - values[step, cell, action])
            odds = world.probability * (world.cell == cell) * (world.action == action)
            row = dice.choice(len(odds), p=odds / odds.sum())
            cell, terminated = world.target[row], world.terminated[row]
            earned += discount**step * (cell == goal)
            player.observe(action, cell, world.reward[row], terminated)
            if terminated:
                break
    return {"share": 1 - regret / optimum, "share_by_return": earned / optimum}


def decision_times(player: planjax.Player, start: int) -> dict[str, float]:
    """Medians of a decision by hand, and of the compiled program inside it."""
    by_hand, compiled = [], []
    inputs = player._decider, player.weights, player._lanes, player._key, np.uint32(0)
    program = playing._act.lower(*inputs).compile()
    for _ in range(200):
        player.reset(start)
        inputs = jax.block_until_ready((*inputs[:2], player._lanes, *inputs[3:]))
        started = time.perf_counter()
        player.act()
        between = time.perf_counter()
        jax.block_until_ready(program(*inputs))
        by_hand.append(between - started)
        compiled.append(time.perf_counter() - between)
    return {"by_hand_ms": 1e3 * np.median(by_hand), "compiled_ms": 1e3 * np.median(compiled)}


def measure(run: Path, seed: int, goals: int = GOALS, episodes: int = EPISODES) -> dict[str, Any]:
    jax.clear_caches()  # so that each seed's first goal pays for all its compiling
    player = planjax.load(run, "runtime.compile_cache=false", seed=seed)
    world, rows = true_world(player.env), []
    cells = np.setdiff1d(world.target, world.target[world.terminated])
    for goal in np.random.default_rng(seed).permutation(cells)[:goals].tolist():
        player.reset(world.starts[0])
        started, working = time.perf_counter(), time.process_time()
        seeker = player.with_reward(lambda action, cell, goal=goal: cell == goal)
        seeker.act()
        took = {"seconds": time.perf_counter() - started}
        took["cpu_seconds"] = time.process_time() - working
        old = score(player, world, goal, max(episodes // 4, 1))["share"]
        rows.append({"goal": goal} | score(seeker, world, goal, episodes) | took | {"untold": old})
    medians = {
        f"median_{name}": float(np.median([row[name] for row in rows]))
        for name in ("share", "share_by_return", "untold", "seconds")
    }
    first = {f"first_{name}": rows[0][name] for name in ("seconds", "cpu_seconds")}
    timed = decision_times(player, world.starts[0])
    return {"seed": seed} | medians | first | timed | {"goals": rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--runs", type=Path, help="keep the runs here, and reuse them")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.seeds)
    result = store.read_mapping(options.out) if options.out.exists() else {}
    with tempfile.TemporaryDirectory() as temporary:
        for name, overrides in WORLDS.items():
            if name in result:
                continue
            run = (options.runs or Path(temporary)) / name
            settings = {"seed": seeds[0], "seeds": len(seeds)}
            settings |= {"eval.cycles": 256, "log.intervals": 0, "out": run}
            words = [*overrides, *(f"{key}={value}" for key, value in settings.items())]
            subprocess.run([sys.executable, "-m", "planjax", "run", *words], check=True)
            result[name] = [measure(run, seed) for seed in seeds]
            for row in result[name]:
                print(name, {key: round(x, 3) for key, x in row.items() if key != "goals"})
            store.write_json(options.out, result)


if __name__ == "__main__":
    main()
