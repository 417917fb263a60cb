"""Does search ever hurt, and where does it help?

    python experiments/lookahead.py results/record results/standard

It reads runs whose checkpoints were also evaluated with `search.nodes=0,1`: by prediction alone,
and by the value head alone. Each is compared with the run's own search, seed by seed.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from planjax.runs import store

ERRORS = 3  # standard errors of a difference, beyond which it is not noise
RIVALS = {0: "prediction", 1: "head"}


def _scores(rows: pd.DataFrame) -> pd.DataFrame:
    episodic = "eval_return" in rows
    names = ("eval_return", "eval_return_stderr") if episodic else ("eval_reward", "eval_stderr")
    scores = rows.set_index(["seed", "cycles"])[list(names)].astype(float)
    scores = scores.set_axis(["score", "error"], axis=1).sort_values("error", kind="stable")
    return scores[~scores.index.duplicated()]  # the surest, of weights that were evaluated twice


def compare(search: pd.DataFrame, rival: pd.DataFrame) -> dict[str, Any]:
    """Each has a `score` and its `error`, by seed and cycles."""
    both = search.join(rival.add_suffix("_rival"), how="inner")
    lead = both["score"] - both["score_rival"]
    noise = ERRORS * np.hypot(both["error"], both["error_rival"])
    last = both.xs(both.index.get_level_values("cycles").max(), level="cycles")
    return {
        "checkpoints": len(both),
        "search_worse": int((lead < -noise).sum()),
        "search_better": int((lead > noise).sum()),
        "final_search": last["score"].median(),
        "final_rival": last["score_rival"].median(),
    }


def measure(run: store.Run) -> list[dict[str, Any]]:
    env, search = run.config()["env"], _scores(pd.read_csv(run.path / "metrics.csv"))
    stored, rows = list(map(store.read_mapping, run.evaluations.glob("*.json"))), []
    for nodes, name in RIVALS.items():
        seeds = [
            seed
            for result in stored
            if result["changes"].get("search.nodes") == nodes
            and not any(key.startswith("evaluator") for key in result["changes"])
            for seed in result["seeds"]
        ]
        if seeds:
            about = {"task": env.get("id", env["name"]), "rival": name}
            rows.append(about | compare(search, _scores(pd.DataFrame(seeds))))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    runs = [run for folder in parser.parse_args().folders for run in store.require_runs(folder)]
    table = pd.DataFrame([row for run in runs for row in measure(run)])
    print(table.to_string(index=False, float_format="{:.3g}".format))
