"""The benchmarks of whole commands compare those that train as much as they say."""

from pathlib import Path

import pytest

from planjax.runs import store
from tests import scripts  # noqa: F401
from tests.commands import COUNTS

# isort: split
import filling
import time_to_mark


def test_each_ratio_is_of_its_own_two_commands(monkeypatch):
    seconds = {"": 10, "seeds=2": 11, "seeds=8": 40}

    def run(words):
        if "-m" in words:
            assert len(set(words[1].split(","))) == 8
        return {"seconds": seconds.get(" ".join(words), 60), "seeds": 1}

    monkeypatch.setattr(filling, "run", run)
    result = filling.measure([])
    assert (result["seeds_over_one"], result["grid_over_seeds"]) == (1.1, 1.5)


@pytest.mark.slow
def test_the_commands_train_what_they_claim():
    result = filling.measure(COUNTS, settings=3, key="search.mix", repeats=1)
    assert result["trained"] == {"one": 1, "seeds": 2, "as_many_seeds": 3, "grid": 3}


def test_each_version_is_timed_on_the_budget_at_which_it_reaches_the_mark(monkeypatch, tmp_path):
    needs, calls = {"slow": 2500, "quick": 625}, []

    def run(checkout, *words):
        given = dict(word.split("=") for word in words)
        score = 1.55 if int(given["train.cycles"]) >= needs[checkout] else -1.0
        Path(given["out"]).mkdir(parents=True)
        store.write_json(Path(given["out"], "summary.json"), {"seeds": [{"eval_reward": score}]})
        calls.append(checkout)

    monkeypatch.setattr(time_to_mark, "_run", run)
    monkeypatch.setattr(
        time_to_mark, "training_seconds", lambda checkout, env, cycles: cycles / 625
    )
    result = time_to_mark.compare({name: name for name in needs}, tmp_path, "cheese_maze")
    assert result["seconds"] == {"slow": 4, "quick": 1}
    assert calls == ["slow"] * 3 + ["quick"]
