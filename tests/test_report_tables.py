"""Tables for reading: their columns, their digits, and their width in LaTeX."""

import math
import random
import re
import shutil
import subprocess

import pytest

from planjax.report import latex, wording
from planjax.report.tables import Column, Table
from tests.commands import ROOT
from tests.sweeps import report, write_evaluation, write_run


def cells(folder, name="scores", **chosen):
    (table,) = (table for table in report(folder, **chosen).tables if table.name == name)
    return {
        column.heading: [f"*{x}*" if at in column.bold else x for at, x in enumerate(column.cells)]
        for column in table.columns
    }


@pytest.mark.parametrize(
    ("value", "width", "words"),
    [
        (0.237625, 0.028, "0.238 ± 0.028"),
        (1234.5678, 0.0996, "1,234.57 ± 0.10"),
        (1e6 + 1, 0.5, "1,000,001.00 ± 0.50"),
        (1.234e-6, 5e-8, "(1.234 ± 0.050)e-6"),
        (-0.00001, 0.3, "0.00 ± 0.30"),
        (0.99, 1e-17, "0.99 ± 0"),
        (1e-6, math.nan, "1e-6"),
        (1e6 + 1, math.nan, "1,000,001"),
    ],
)
def test_digits_suit_the_interval(value, width, words):
    assert wording.estimate(value, value - width, value + width) == words


def test_no_score_of_any_size_is_rounded_by_more_than_its_interval_allows():
    chance = random.Random(0)
    for _ in range(500):
        value = chance.uniform(-1, 1) * 10 ** chance.randint(-12, 12)
        width = abs(value) * 10 ** chance.uniform(-6, 1)
        words = wording.estimate(value, value - width, value + width)
        plain = words.replace("\N{MINUS SIGN}", "-").replace(",", "")
        centre, power = re.fullmatch(r"\(?(\S+) ± [\d.]+\)?(e-\d+)?", plain).groups("")
        assert abs(float(centre + power) - value) < 0.06 * width


def test_a_table_has_a_column_for_each_setting_and_the_best_first_in_bold(tmp_path):
    for index, (nodes, risk) in enumerate(((8, 0), (64, 0), (64, -1))):
        scores = [1e-6 * (index + seed / 100) for seed in (1, 2, 3)]
        write_run(
            tmp_path / f"r-{index:08}", scores, best=None, search={"nodes": nodes, "risk": risk}
        )
    assert cells(tmp_path, rename={"search.nodes": "nodes"}) == {
        "nodes": ["64", "64", "8"],
        "search.risk": ["-1", "0", "0"],
        "cycles": ["200"] * 3,
        "seeds": ["3"] * 3,
        "reward per cycle": ["*(2.020 ± 0.025)e-6*", "(1.020 ± 0.025)e-6", "(2.0 ± 2.5)e-8"],
    }


def test_only_a_return_within_the_runs_budget_can_be_the_best(tmp_path):
    write_run(tmp_path / "a", [-30], episodic=True, label="ends")
    write_run(tmp_path / "b", [-10], episodic=True, stuck=[0], label="loops")
    (tmp_path / "references.csv").write_text(
        "label,env,cycles,score\nX,tiger,200,-40\nX,tiger,9000,1"
    )
    found = cells(tmp_path)
    assert found["agent"] == ["ends", "X", "loops", "X"]
    assert [cell.replace("\N{MINUS SIGN}", "-") for cell in found["score"]] == [
        "*-30*",
        "-40",
        "-1",
        "1",
    ]
    assert (found["unit"][2], found["unfinished"][2]) == ("reward per cycle", "1")


def test_evaluations_are_ranked_with_their_settings_as_columns(tmp_path):
    run = write_run(tmp_path / "a", [1], search={"nodes": 32, "wave": None})
    for score, changes in enumerate(
        ({"search.nodes": 1024}, {"search.nodes": 8}, {"search.wave": 1})
    ):
        write_evaluation(run, [score], changes)
    found = cells(tmp_path, "evaluations")
    assert (found["search.nodes"], found["search.wave"]) == (
        ["32", "8", "1024"],
        ["1", "unset", "unset"],
    )
    assert found["reward per cycle"] == ["*2*", "1", "0"]


def test_a_short_run_keeps_its_checkpoints_beside_a_long_one(tmp_path):
    for env, step in (("maze_1d", 1), ("tiger", 40)):
        run = write_run(tmp_path / env, [1], env=env, search={"nodes": 32})
        for age in range(1, 6):
            write_evaluation(run, [age], {"search.nodes": 0}, checkpoint=age * step)
    shown = cells(tmp_path, "evaluations")["cycles"]
    assert shown == ["5", "3", "2", "1", "200", "120", "80", "40"]


def awkward_tables(count):
    chance = random.Random(0)
    words = [
        "search.nodes",
        "WWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWW",
        "a",
        "λ=0.8",
        '[<b>_50%&#{~^\\"',
    ]
    words += ["popgym-RepeatPreviousEasy-v0", "reward per cycle", "/data/runs/2024/logs.csv", "é"]
    counts = ["seeds", "diverged", "unfinished", "recorded cycles"]
    for _ in range(count):
        texts = [
            [" ".join(chance.choices(words, k=chance.randint(1, 3))) for _ in range(3)]
            for _ in range(chance.randint(0, 7))
        ]
        size = 10.0 ** chance.randint(-7, 4)
        score = wording.estimate(-size, -1.01 * size, -0.9 * size, symmetric=chance.random() < 0.5)
        columns = [Column(heading, rest) for heading, *rest in texts]
        columns += [Column(name, ["10,000,000", "5"], True) for name in ("cycles", "optimum")]
        columns += [Column(name, ["1", ""], True) for name in counts[: chance.randint(0, 4)]]
        columns.append(Column("return per episode", [score, "1"], True, frozenset([0])))
        yield Table("any", "a caption\nof two lines", columns, None)


def test_text_that_is_too_wide_is_wrapped_within_the_line():
    for table in awkward_tables(30):
        row = latex.source(table).split("\\midrule\n")[1].splitlines()[0]
        boxes = list(map(float, re.findall(r"\\parbox\[t\]\{(\d+)pt\}", row)))
        text = sum(max(map(len, column.cells)) for column in table.columns if not column.numeric)
        assert sum(boxes) < latex.LINE - 70  # the numbers need the rest
        assert boxes or text < 60


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_every_table_compiles_and_fits_the_width_of_a_page(tmp_path):
    stored = [table for folder in ROOT.glob("results/*/") for table in report(folder).tables]
    boxes = [
        f"\\setbox0\\hbox{{%\n{latex.source(table)}\\unskip}}\\typeout{{WIDTH \\the\\wd0}}"
        "\\noindent\\box0\\par"
        for table in [*stored, *awkward_tables(30)]
    ]
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "all.tex").write_text("\n".join([start, *boxes, r"\end{document}"]), "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-1000:]
    widths = list(map(float, re.findall(r"WIDTH ([\d.]+)pt", done.stdout)))
    assert len(widths) == len(boxes)
    assert max(widths) <= 345
    assert "Overfull \\hbox" not in done.stdout
