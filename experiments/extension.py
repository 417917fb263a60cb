"""Does a run that is extended end as well as one that was that long from the start?

python experiments/extension.py results/extension.json
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from planjax.runs import store


def _run(*words: Any) -> None:
    subprocess.run([sys.executable, "-m", "planjax", "run", *map(str, words)], check=True)


def _scores(run: Path, cycles: int) -> list[float]:
    rows = pd.read_csv(run / "metrics.csv").query("cycles == @cycles").sort_values("seed")
    return rows.get("eval_return", rows["eval_reward"]).tolist()


def measure(folder: Path, *overrides: str, short: int, long: int) -> dict[str, Any]:
    extended, whole = folder / "extended", folder / "whole"
    _run(*overrides, f"train.cycles={short}", f"out={extended}")
    before = _scores(extended, short)
    _run(extended, f"train.cycles={long}")
    _run(*overrides, f"train.cycles={long}", f"out={whole}")
    scores = {"before": before, "extended": _scores(extended, long), "whole": _scores(whole, long)}
    return {"overrides": overrides, "short": short, "long": long} | scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    settings = "env=tiger", "seeds=5", "eval.cycles=30000", "log.intervals=0"
    with tempfile.TemporaryDirectory() as temporary:
        found = measure(Path(temporary), *settings, short=5000, long=20_000)
    store.write_json(parser.parse_args().out, found)
