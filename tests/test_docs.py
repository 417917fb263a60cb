import re
import shlex
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from planjax.runs import schema, store
from planjax.runs.composer import Composer
from tests.commands import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.slow
def test_the_library_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)
    names = {"__name__": __name__}
    exec("\n".join(blocks), names)
    worst = min(seed["eval_reward"] for seed in names["trained"].seeds)
    assert worst > 0.4  # random play earns 0.25


def test_every_key_is_documented():
    text = (ROOT / "docs/configuration.md").read_text()
    keys = store.flatten(schema.resolve(Composer().config([])).plain())
    assert not [k for k in keys if f"`{k}`" not in text and not k.endswith(("name", "_target_"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"]\(([^)#:]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    ignored = subprocess.run(
        ["git", "check-ignore", *targets], cwd=page.parent, capture_output=True
    )
    assert not ignored.stdout  # a fresh clone would lack them


def test_the_tutorial_runs_as_written(planjax):
    text = (ROOT / "docs/tutorial.md").read_text()
    for name, body in re.findall(r'```\w+ title="(.*?)"\n(.*?)```', text, re.S):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(body)
    for line in re.search(r"```sh\n(.*?)```", text, re.S)[1].splitlines():
        planjax(*shlex.split(line)[1:])
    scores = pd.read_csv("runs/echo/report/scores.csv", index_col="settings")["mean"]
    assert scores.to_dict() == pytest.approx({"model=ctw": 1, "model=stella": 0.5}, abs=0.1)
    assert Path("runs/echo/report/reward.pdf").exists()
