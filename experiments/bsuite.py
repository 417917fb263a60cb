"""Score the runs of `experiment=bsuite` by bsuite's rules, which count a whole life.

    python experiments/bsuite.py runs/bsuite

Every episode of a task has the same length, so each point of a curve is weighted by its cycles.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from planjax.runs import export, store

_TREASURE = 0.99  # the return of a good dive; any other returns 0 or a little less
_LATE = 0.2  # of a life


def running_return(curve: pd.DataFrame) -> pd.Series:
    """The mean return of all training episodes so far, by cycles."""
    curve = curve.set_index("cycles").sort_index()
    weights = np.diff(curve.index, prepend=0) * curve["train_return"].notna()
    return (weights * curve["train_return"].fillna(0)).cumsum() / weights.cumsum()


def last_rewards(life: pd.DataFrame) -> float:
    """The mean reward of an episode's last step, late in a life that still explores."""
    late = life.groupby("lane").cumcount() >= (1 - _LATE) * life.groupby("lane").size().max()
    return float(life["reward"][late & life["terminated"].astype(bool)].mean())


def scores(run: store.Run) -> list[dict[str, Any]]:
    env, rows = run.config()["env"], []
    task = env.get("id", env["name"])
    for seed, curve in pd.read_csv(run.path / "metrics.csv").groupby("seed"):
        so_far, row = running_return(curve), {"task": task, "seed": seed}
        if task == "deep_sea":
            # A bad dive's cost is counted against the good ones, so this errs on the high side.
            row["least_share_bad"] = 1 - so_far.max() / _TREASURE
            passed = so_far.index[so_far > 0.1 * _TREASURE]
            row["episodes_to_pass"] = int(passed[0]) // env["size"] if len(passed) else None
        elif task.startswith("MemoryChain"):
            row["share_wrong"] = (1 - so_far.iloc[-1]) / 2
        else:
            row["last_reward"] = last_rewards(export.history(run, seed))
        rows.append(row)
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    runs = store.require_runs(parser.parse_args().folder)
    print(json.dumps([row for run in runs for row in scores(run)], indent=1))
