"""A world and a noisy teacher's log of it, from which a careless search learns to loop for ever.

An unseen load is carried along six cells, of which only the ends can be told apart. The optimum is
0.1 a cycle. The teacher slips on one step in ten, and earns about 0.08.
"""

from pathlib import Path

import numpy as np
import pandas as pd

WORLD, LOG = "carry.pomdp", "carry.csv"


def _step(state: int, action: int) -> tuple[int, int, int]:
    cell = int(np.clip(state % 6 + 2 * action - 1, 0, 5))
    loaded = cell == 0 or (state >= 6 and cell < 5)
    return cell + 6 * loaded, (cell > 0) + (cell == 5), int(state >= 6 and cell == 5)


def write(folder: Path) -> None:
    lines = ["discount: 0.95", "values: reward", "states: 12", "actions: 2", "observations: 3"]
    for state, action in np.ndindex(12, 2):
        after, _, reward = _step(state, action)
        lines += [f"T: {action} : {state} : {after} 1", f"R: {action} : {state} : * : * {reward}"]
        lines += [f"O: {action} : {state} : {(state % 6 > 0) + (state % 6 == 5)} 1"]
    (folder / WORLD).write_text("\n".join(lines))
    state, rows = 6, []
    for slips in np.random.default_rng(0).random(3000) < 0.1:
        action = int((state >= 6) != slips)
        state, seen, reward = _step(state, action)
        rows.append({"action": action, "observation": seen, "reward": reward})
    pd.DataFrame(rows).to_csv(folder / LOG, index=False)
