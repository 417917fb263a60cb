"""Tables, as CSV and LaTeX. Users' text stays text in both."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from planjax.report import statistics
from planjax.report.figures import View
from planjax.report.sweep import Sweep

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"[": "{[}", "*": "{*}", "\n": " "}  # after a row's end, [ and * would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_MEANS = ("search_nodes", "eval_return_spread", "input_bits", "seconds", "decision_seconds")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Table(NamedTuple):
    name: str
    frame: pd.DataFrame
    caption: str

    @property
    def cells(self) -> list[list[str]]:
        """The header and the rows, rounded for reading."""

        def cell(value: Any) -> str:
            return (
                "" if pd.isna(value) else f"{value:.4g}" if isinstance(value, float) else str(value)
            )

        return [
            list(self.frame.columns),
            *([cell(value) for value in row] for row in self.frame.itertuples(index=False)),
        ]

    def write(self, folder: Path) -> None:
        inert = self.frame.map(
            lambda v: f"'{v}" if isinstance(v, str) and v.startswith(_FORMULA_STARTS) else v
        )
        inert.to_csv(folder / f"{self.name}.csv", index=False)

        header, *rows = (
            " & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in self.cells
        )
        columns = "".join(
            "r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in self.frame.dtypes
        )
        lines = [
            f"% Needs booktabs. {self.caption}",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}",
        ]
        (folder / f"{self.name}.tex").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _scores(name: str, rows: pd.DataFrame, by: list[str], caption: str) -> Table:
    groups = rows.groupby(["panel", "line", *by], sort=False)
    frame = groups["score"].agg(["count", "mean", "std", "median"])
    width = statistics.half_width(frame["std"].to_numpy(), frame["count"].to_numpy())
    columns = {
        "n": frame["count"],
        "diverged": groups["diverged"].sum().astype(int),
        "mean": frame["mean"],
        "low": frame["mean"] - width,
        "high": frame["mean"] + width,
        "median": frame["median"],
        "optimum": groups["best_score"].first(),
        "keys": groups["attended_keys"].mean(),
        **{name: groups[name].mean() for name in _MEANS if name in rows},
        "runs": groups["run"].agg(lambda names: "; ".join(dict.fromkeys(names))),
    }
    table = pd.DataFrame(columns).reset_index().rename(columns={"panel": "env", "line": "settings"})
    return Table(
        name,
        table,
        f"{caption} n counts the seeds that did not diverge; "
        "low and high bound a 95% Student t interval.",
    )


def of(sweep: Sweep) -> list[Table]:
    view, tables = View(sweep), []
    if not sweep.finals.empty:
        tables.append(_scores("scores", view.arrange(sweep.finals), [], "Final scores."))
    if not sweep.evaluations.empty:
        tables.append(
            _scores(
                "evaluations",
                view.arrange(sweep.evaluations.sort_values(["changes", "checkpoint"])),
                ["changes", "checkpoint"],
                "Stored evaluations.",
            )
        )
    if not sweep.references.empty:
        groups = sweep.references.groupby(["env", "label", "cycles"])["score"]
        frame = groups.agg(n="count", median="median", least="min", most="max").reset_index()
        tables.append(Table("references", frame, "Others' results. Figures show the median."))
    return tables
