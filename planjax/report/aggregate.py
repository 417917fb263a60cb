"""Comparing methods across environments, on scores between random play and a reference."""

import itertools
import textwrap
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from planjax.report import statistics, style
from planjax.report.curves import MOST_LINES
from planjax.report.figures import Drawn, View
from planjax.report.statistics import Estimate
from planjax.report.sweep import Sweep
from planjax.report.tables import Table

_ALL_PAIRS_UP_TO = 4  # methods; with more, the best is compared with each other one


def _normalised(sweep: Sweep) -> dict[str, list[np.ndarray]]:
    """For each method that has finished in every usable environment, its scores in each."""
    rows = View(sweep).arrange(sweep.finals)
    if rows["panel"].nunique() < 2:
        return {}
    random = rows["run"].map(sweep.runs["random_score"]).astype(float)
    spread = rows["best_score"] - random
    # A diverged seed is not dropped: it counts as random play.
    rows = rows.assign(normal=((rows["score"] - random) / spread).where(~rows["diverged"], 0.0))
    for env in rows.loc[~(spread > 0), "panel"].unique():
        sweep.notes.append(
            f"{env} declares no random and best scores, so it is not in the aggregates"
        )
    rows = rows[spread > 0]
    envs, methods = rows["panel"].nunique(), {}
    for method, own in rows.groupby("line", sort=False):
        if own["panel"].nunique() == envs:
            methods[str(method) or "all runs"] = [
                scores.to_numpy() for _, scores in own.groupby("panel")["normal"]
            ]
        else:
            sweep.notes.append(
                f"{method} has not finished in every environment, so it is not in the aggregates"
            )
    return methods if envs > 1 else {}


def _present(
    name: str, estimates: dict[str, Estimate], label: str, mark: float, caption: str
) -> tuple[Drawn, Table]:
    frame = pd.DataFrame(estimates.values(), columns=[label, "low", "high"])
    frame.insert(0, "method", list(estimates))
    shown = frame[:MOST_LINES]
    names = [textwrap.fill(method, 26) for method in shown["method"]]
    height = 0.7 + len(names) * (0.15 + 0.12 * max(name.count("\n") + 1 for name in names))
    figure = Figure((style.COLUMN, height), layout="constrained")
    axes = figure.add_subplot()
    axes.axvline(mark, color=style.GREY, linewidth=0.7, linestyle=(0, (4, 3)))
    axes.hlines(shown.index, shown["low"], shown["high"], color=style.COLOURS[0])
    axes.plot(shown[label], shown.index, "o", color=style.COLOURS[0])
    axes.set(xlabel=label, yticks=shown.index, yticklabels=names, ylim=(len(names) - 0.5, -0.5))
    cut = f" The first {MOST_LINES} are drawn; the table has all." * (len(frame) > MOST_LINES)
    return Drawn(name, figure, caption + cut), Table(name, frame, caption)


def compare(sweep: Sweep) -> Iterator[tuple[Drawn, Table]]:
    methods = _normalised(sweep)
    if not methods:
        return
    sizes = [len(scores) for method in methods.values() for scores in method]
    n = f"{min(sizes)}" if min(sizes) == max(sizes) else f"{min(sizes)} to {max(sizes)}"
    basis = (
        f"over {len(sizes) // len(methods)} environments, n = {n} seeds in each. "
        "A diverged seed counts as random play."
    )

    means = {method: statistics.interquartile_mean(scores) for method, scores in methods.items()}
    ranked = sorted(means, key=lambda method: -means[method].value)
    caption = (
        f"Final scores, with random play at 0 and the optimum at 1, {basis} "
        "95% intervals: Student t on a stratified bootstrap's standard error."
    )
    yield _present(
        "iqm", {method: means[method] for method in ranked}, "interquartile mean", 1, caption
    )

    pairs = (
        list(itertools.combinations(ranked, 2))
        if len(ranked) <= _ALL_PAIRS_UP_TO
        else [(ranked[0], other) for other in ranked[1:]]
    )
    if pairs:
        chances = {
            f"{a} over {b}": statistics.probability_of_improvement(methods[a], methods[b])
            for a, b in pairs
        }
        caption = f"The chance that one method's seed beats another's, {basis} 95% score intervals."
        yield _present("improvement", chances, "P(improvement)", 0.5, caption)
