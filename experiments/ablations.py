"""What does each ingredient buy? Each is removed on some tasks of the panel.

    python experiments/ablations.py runs/ablations.jsonl

It prints the final score and the mean over training, and how each changes, with the standard error
of that change over seeds. They were not tuned on. Finished cells are kept, so the command resumes.
"""

import argparse
from pathlib import Path

import numpy as np
import panel
from scipy import stats

SEEDS = range(50, 55)
OFF = {
    "The prior for short lives": "model.early_decay=0 model.memory_decay=0",
    "Shorter contexts": "model.context_dropout=0",
    "Least updates": "train.least_updates=0",
    "Leaf values": "evaluator=reward",
    "Decay by the gap": "model.gap_decay=0",
    "Averaged weights": "model.averaging=0",
    "Decay of the queries": "model.query_decay=0",
    "Weight on rewards": "model.reward_weight=1",
    "Temperature": "search.temperature=0",
    "Trust": "search.trust=1",
    "Trust and temperature": "search.trust=1 search.temperature=0",
    "Novelty goals": "explore.curious=0",
    "The summary": "model.summary=0",
    "λ-returns": "model.trace=0",
    "On-policy targets": "model.on_policy=0",
}
WITHOUT = {
    "grid": (
        "The prior for short lives",
        "Shorter contexts",
        "Least updates",
        "Decay of the queries",
    ),
    "cheese": ("Leaf values",),
    "tiger": (
        "The prior for short lives",
        "Shorter contexts",
        "Decay by the gap",
        "Averaged weights",
        "Decay of the queries",
    ),
    "extended_tiger": ("Shorter contexts", "Decay by the gap", "Averaged weights"),
    "rps": ("Shorter contexts", "Decay by the gap", "Averaged weights", "Decay of the queries"),
    "kuhn": ("Shorter contexts", "Decay by the gap", "Averaged weights"),
    "recall": ("Decay of the queries", "Weight on rewards"),
    "far_recall": ("Decay of the queries",),
    "repeat": ("Decay of the queries", "Weight on rewards", "Decay by the gap"),
    "maze": ("Temperature", "Trust"),
    "young_maze": ("Temperature", "Trust", "Trust and temperature", "λ-returns"),
    "log": ("Temperature", "Trust", "Trust and temperature", "On-policy targets"),
    "catch": ("Temperature", "Trust", "λ-returns"),
    "deep_sea": ("Novelty goals",),
    "long_maze": ("The summary",),
    "acrobot": ("Trust", "λ-returns", "On-policy targets"),
    "cart_pole": ("Trust", "λ-returns", "On-policy targets"),
}


def _in_words(whole: list[float], without: list[float]) -> str:
    before, after = np.array([whole, without], float)
    change = after - before
    return f"{before.mean():.3g} | {change.mean():+.2g} ± {stats.sem(change):.2g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=WITHOUT, default=list(WITHOUT))
    options = parser.parse_args()
    for task in options.tasks:
        whole = panel.cell(options.out, task, "", SEEDS)
        for ingredient in WITHOUT[task]:
            cell = panel.cell(options.out, task, OFF[ingredient], SEEDS)
            figures = (_in_words(whole[name], cell[name]) for name in ("scores", "training"))
            print(ingredient, task, *figures, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
