"""Stored evaluations: what each one changed, and the figures that compare them."""

import json
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from planjax.report import curves, ranking
from planjax.report.plot import EXPERIENCE, Axis, Plot
from planjax.report.sweep import SCALE_KEYS, of_the_task, text
from planjax.report.view import View

_NODES = Axis("search_nodes", "nodes expanded per decision")
_SHARES_OF_LIFE = (1 / 8, 1 / 3, 2 / 3, 1)
_AS_TRAINED = "as trained"


def settings(rows: pd.DataFrame, view: View) -> pd.DataFrame:
    """For each row, as text, every setting that any evaluation changed."""
    parsed = {words: json.loads(words) for words in rows["changes"].unique()}
    named = {
        words: {
            key.removesuffix(".name"): "unset" if value is None else text(value)
            for key, value in changes.items()
        }
        for words, changes in parsed.items()
    }
    values = pd.DataFrame(list(rows["changes"].map(named.get)), index=rows.index, dtype=object)
    values = values[[k for k in values if not k.endswith("._target_") and k not in SCALE_KEYS]]
    # What an evaluation left alone is as its run had it.
    for key in values.columns.intersection(view.sweep.settings):
        values[key] = values[key].fillna(rows["run"].map(view.sweep.words[key]))
    return values.fillna("")


def in_words(values: pd.DataFrame) -> pd.Series:
    """Each row's settings as a label. One that the run left unset goes without saying."""
    labels = [
        ", ".join(f"{key}={value}" for key, value in row.items() if value not in ("", "null"))
        for row in values.to_dict("index").values()
    ]
    return pd.Series(labels, values.index, dtype=object)


def arranged(view: View, places: pd.DataFrame) -> pd.DataFrame:
    """The evaluations, each with the changes that it made to its `task`."""
    rows = view.arrange(view.sweep.evaluations, places)

    def task(changes: str) -> str:
        return json.dumps({key: x for key, x in json.loads(changes).items() if of_the_task(key)})

    rows["task"] = rows["changes"].map(
        {changes: task(changes) for changes in rows["changes"].unique()}
    )
    # A run's optimum is not that of another task.
    rows.loc[rows["task"] != "{}", ["best_score", "random_score"]] = np.nan
    return rows


def _lines(rows: pd.DataFrame, words: pd.Series, view: View) -> pd.DataFrame:
    """Rows with `words` added to their lines' labels, and their code if that tells some apart."""
    own = rows["line"] if rows["line"].nunique() > 1 else rows["line"].where(words == "", "")
    line = (own + ", " + words).str.strip(", ")
    mixed = rows.groupby(["panel", line])["code"].transform("nunique") > 1
    line = line.mask(mixed, line + ", code=" + rows["code"])
    return view.in_order(rows.assign(line=line, hue=rows["hue"] if view.chosen.colour else line))


def at_a_few_checkpoints(rows: pd.DataFrame) -> pd.Series:
    """Which rows to show where every checkpoint would be too many. Each panel has its own."""

    def chosen(checkpoints: pd.Series) -> pd.Series:
        ages = np.unique(checkpoints)
        if len(ages) > len(_SHARES_OF_LIFE):
            ages = ages[[np.abs(ages - share * ages[-1]).argmin() for share in _SHARES_OF_LIFE]]
        return checkpoints.isin(ages)

    return rows.groupby("panel")["checkpoint"].transform(chosen).astype(bool)


def _against(key: str, rows: pd.DataFrame, values: pd.DataFrame, view: View) -> Plot:
    caption = f"Stored evaluations against {view.name(key)}."
    if key != "checkpoint" and not (shown := at_a_few_checkpoints(rows)).all():
        ages, rows = rows["checkpoint"].nunique(), rows[shown]
        caption += f" {rows['checkpoint'].nunique()} of the {ages} checkpoints are drawn."
    values = values.loc[rows.index]
    others = [other for other in values if other != key and values[other].nunique() > 1]
    if rows.groupby(["panel", "line"])["checkpoint"].nunique().max() == 1:
        others = [other for other in others if other != "checkpoint"]
    rows = rows.assign(value=values[key], words=in_words(values[others]))
    # A line of one point belongs to another setting's figure.
    rows = rows[rows.groupby(["panel", "line", "words"])["value"].transform("nunique") > 1]
    others = [other for other in others if values.loc[rows.index, other].nunique() > 1]
    shared = values.loc[rows.index].drop(columns=[key, *others, "checkpoint"], errors="ignore")
    if len(rows) and (words := in_words(shared.loc[:, shared.nunique() == 1]).iloc[0]):
        caption += f" All have {view.name(words)}."
    if rows["code"].nunique() > 1:
        caption += f" They were made by {rows['code'].nunique()} versions of the code."
    rows = _lines(rows, in_words(values.loc[rows.index, others]), view)
    x = {"search.nodes": _NODES, "checkpoint": EXPERIENCE}.get(key, Axis("value", key))
    x = x if x.column in rows else Axis("value", key)
    draw = curves.curves if key == "checkpoint" else curves.points
    return Plot("eval_" + re.sub(r"\W", "_", key), caption, rows, draw, x, point="value")


def _side_by_side(rows: pd.DataFrame, view: View) -> Plot:
    """Every evaluation as a row, beside the run's own final one if they are of the same task."""
    changed = settings(rows, view)
    same = [changed[key] == rows["run"].map(view.sweep.words.get(key, {})) for key in changed]
    for key, unchanged in zip(list(changed), same, strict=True):
        changed[key] = changed[key].mask(unchanged, "")
    words = in_words(changed)
    if words.nunique() == 1 and (rows["task"] != "{}").all():
        caption, words = f"Stored evaluations with {view.name(words.iloc[0])}.", words.str[:0]
    else:
        caption = "Stored evaluations, each by what it changed."
        finals = view.arrange(view.sweep.finals[view.sweep.finals["run"].isin(rows["run"])])
        finals = finals[~finals["run"].isin(rows.loc[words == "", "run"])]
        rows = pd.concat([rows, finals.assign(code="")], ignore_index=True)
        words = words.reindex(rows.index, fill_value="").replace("", _AS_TRAINED)
    return Plot("evaluations", caption, _lines(rows, words, view), ranking.scores, coloured=False)


def plots(view: View) -> Iterator[Plot]:
    """Against each setting that was swept; and side by side, if some are on no line."""
    rows = arranged(view, view.places())
    rows = rows.assign(number=rows.index)
    values = settings(rows, view).assign(checkpoint=rows["checkpoint"].astype(str))
    swept = [key for key in values if values[key].groupby(rows["run"]).nunique().max() > 1]
    drawn = [plot for key in swept if len((plot := _against(key, rows, values, view)).rows)]
    yield from drawn
    if not rows["number"].isin([n for plot in drawn for n in plot.rows["number"]]).all():
        yield _side_by_side(rows, view)
