"""The notebook, and the user's own network of docs/extending.md, run as they are written."""

import ast
import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from tests.commands import ROOT, summary


@pytest.mark.slow
def test_the_notebook_reaches_its_new_goal(planjax):
    names, shown = {}, []
    for cell in json.loads((ROOT / "docs/new_goal.ipynb").read_text())["cells"]:
        source = "".join(cell["source"])
        if source.startswith("!planjax"):
            planjax(*shlex.split(source)[1:])
        elif cell["cell_type"] == "code":
            *statements, last = ast.parse(source).body
            exec(ast.unparse(statements), names)
            shown.append(eval(ast.unparse(last), names))
    *pages, path = shown
    assert all(re.search("<table|<iframe", page._repr_html_()) for page in pages)
    assert path[0] != 12 and path[-4:] == [12] * 4


def run_the_lstm(planjax, *more):
    text = (ROOT / "docs/extending.md").read_text()
    for name, body in re.findall(r'```\w+ title="(.*?)"\n(.*?)```', text, re.S):
        assert len(body.splitlines()) <= 20
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(body)
    return planjax(*shlex.split(re.search(r"```sh\n(.*?)```", text, re.S)[1])[1:], *more)


@pytest.mark.slow
def test_a_users_cell_learns_a_wide_world(planjax):
    brief = "train.cycles=256", "train.least_updates=60", "eval.cycles=16", "eval.curve_cycles=16"
    printed = run_the_lstm(planjax, *brief, "model.width=8", "model.context=2", "search.nodes=1")
    assert "and a frame" in printed.err
    losses = pd.read_csv("runs/lstm/metrics.csv")["loss_frame"].dropna()
    assert losses.iloc[-1] < 0.9 * losses.iloc[0]  # the slow test below trains it in full


@pytest.mark.slow
def test_a_users_cell_solves_catch(planjax):
    run_the_lstm(planjax)
    assert summary("runs/lstm")[0]["eval_return"] > 0.9  # random play earns -0.6
