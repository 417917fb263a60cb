"""What does each ingredient buy? Each is removed on a task of the panel that it was added for.

    python experiments/ablations.py runs/ablations.jsonl

The seeds were not tuned on. Finished cells are kept in the file, so the command resumes.
"""

import argparse
from pathlib import Path

import numpy as np
import panel

SEEDS = range(50, 55)
_NO_PRIOR = "model.early_decay=0 model.memory_decay=0"
WITHOUT = {
    "grid": {"The prior for short lives": _NO_PRIOR, "Shorter contexts": "model.context_dropout=0"},
    "cheese": {"Least updates": "train.least_updates=0", "Leaf values": "evaluator=reward"},
    "tiger": {
        "The prior for short lives": _NO_PRIOR,
        "Shorter contexts": "model.context_dropout=0",
        "Decay by the gap": "model.gap_decay=0",
        "Averaged weights": "model.averaging=0",
    },
    "recall": {
        "Decay of the queries": "model.query_decay=0",
        "Weight on rewards": "model.reward_weight=1",
    },
    "maze": {"Temperature": "search.temperature=0", "Trust": "search.trust=1"},
    "deep_sea": {"Novelty goals": "explore.curious=0"},
    "long_maze": {"The summary": "model.summary=0"},
    "acrobot": {
        "Trust": "search.trust=1",
        "λ-returns": "model.trace=0",
        "On-policy targets": "model.on_policy=0",
    },
}


def _in_words(scores: list[float]) -> str:
    known = np.array(scores, float)
    return f"{np.mean(known):.3g} ± {np.std(known, ddof=1) / len(known) ** 0.5:.2g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=WITHOUT, default=list(WITHOUT))
    options = parser.parse_args()
    for task in options.tasks:
        for ingredient, overrides in ({"Nothing": ""} | WITHOUT[task]).items():
            scores = panel.cell(options.out, task, overrides, SEEDS)["scores"]
            print(task, ingredient, _in_words(scores), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
