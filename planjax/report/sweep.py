"""Reading a folder of runs into data frames, and working out what varied."""

import dataclasses
import functools
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from planjax.errors import InputError, nearest
from planjax.report import reading
from planjax.report.reading import Row, Stored
from planjax.runs import store

# They say how to read a score and change none, so they never tell runs apart.
SCALE_KEYS = ("env.random_score", "env.best_score")

NAMING_KEYS = ("env.id", "env.file")  # an adapter's environment goes by these
_CODING_KEYS = ("env.bins", "env.action_bins", "env.reward_codes", "env.real")
_SHARED = ("run", "seed", "score", "diverged", "unfinished")


def text(value: Any) -> str:
    """A setting as a user would type it. A setting that a run does not have is empty."""
    if isinstance(value, float):
        return "" if value != value else repr(value).removesuffix(".0")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def of_the_task(key: str) -> bool:
    """Whether a setting changes the task, and not only how the agent reads or reports it."""
    return key.partition(".")[0] == "env" and key not in (*_CODING_KEYS, *SCALE_KEYS)


@dataclasses.dataclass
class Sweep:
    stored: dict[str, Stored]  # by name
    runs: pd.DataFrame  # indexed by name: settings, and facts about the environment
    settings: list[str]  # the columns of `runs` that are settings
    metrics: pd.DataFrame  # a row for each run, seed and interval
    evaluations: pd.DataFrame  # a row for each stored evaluation and seed
    episodes: pd.DataFrame  # a row for each run, seed and episode, where episodes share a task
    launched: dict[str, str]  # the overrides that a sweep gave each run
    notes: list[str]  # what is missing or left out

    @property
    def finals(self) -> pd.DataFrame:
        """The last row of each seed that has finished."""
        return self.metrics[self.metrics["final"]]

    @functools.cached_property
    def words(self) -> pd.DataFrame:
        """Each run's settings as text."""
        return self.runs[self.settings].map(text)

    @functools.cached_property
    def tasks(self) -> pd.Series:
        """What each run's environment is called: by its id or its file, if it has one."""
        names = self.words["env"]
        for key in (key for key in NAMING_KEYS if key in self.words):
            given = self.words[key].replace("null", "")
            stems = given.map(lambda name: PurePath(name).stem)
            short = stems if key == "env.file" and stems.nunique() == given.nunique() else given
            names = short.where(given != "", names)
        # Two libraries can use one id.
        shared = self.words["env"].groupby(names).transform("nunique") > 1
        return names.where(~shared, names + " (" + self.words["env"] + ")")

    def require(self, key: str, others: Sequence[str] = ()) -> str:
        if key not in (*self.settings, *others):
            raise InputError(
                f"these runs have no '{key}'; {nearest(key, [*self.settings, *others])}"
            )
        return key

    def varied(self, first: Sequence[str] = ()) -> list[str]:
        """Enough settings to tell apart all runs that differ in more than their seeds.

        A setting that only follows earlier ones, as a model's width follows its name, is left out.
        """
        groups = [
            key for key in self.settings if "." not in key and key not in ("discount", "code")
        ]
        groups.sort(key=lambda key: key != "label")
        of_env = sorted(filter(of_the_task, self.settings), key=lambda key: key not in NAMING_KEYS)
        last = [key for key in self.settings if key not in (*SCALE_KEYS, "code")]
        kept: list[str] = []
        words, cells = self.words, 1
        for key in dict.fromkeys([*first, "env", *of_env, *groups, *last, "code"]):
            if words[key].nunique() > 1 and (split := words.groupby([*kept, key]).ngroups) > cells:
                kept.append(key)
                cells = split
        return kept

    def labels(self, keys: Sequence[str]) -> pd.Series:
        """Each run's values of some settings, in words."""
        # `env` is an adapter's name only where that stands for several tasks.
        by_id = any(key in NAMING_KEYS for key in keys)
        by_id = by_id or self.tasks.nunique() == self.words["env"].nunique()

        def part(key: str) -> pd.Series:
            words = self.words[key]
            if key in NAMING_KEYS or (key == "env" and by_id):
                return self.tasks
            return words if key in ("env", "label") else words.mask(words != "", f"{key}=" + words)

        parts = list(map(part, keys))
        rows = zip(*parts, strict=True) if parts else [()] * len(self.runs)
        joined = [", ".join(filter(None, dict.fromkeys(row))) for row in rows]
        return pd.Series(joined, self.runs.index, dtype=object)


def _matches(value: Any, wanted: str) -> bool:
    try:
        return text(value) == wanted or float(value) == float(wanted)
    except TypeError, ValueError:
        return False


def _filtered(stored: dict[str, Stored], filters: Sequence[str]) -> dict[str, Stored]:
    keys = list(dict.fromkeys(key for run in stored.values() for key in run.settings))
    for condition in filters:
        key, _, wanted = condition.partition("=")
        if key not in keys:
            raise InputError(f"these runs have no '{key}'; {nearest(key, keys)}")
        values = {name: run.settings.get(key, math.nan) for name, run in stored.items()}
        ids = {name: run.settings.get("env.id") for name, run in stored.items() if key == "env"}
        words = (wanted, *wanted.split(","))
        stored = {
            name: run
            for name, run in stored.items()
            if ids.get(name) in words or any(_matches(values[name], word) for word in words)
        }
        if not stored:
            listed = ", ".join(dict.fromkeys(map(text, values.values())))
            raise InputError(f"no run has {condition}; the values are {listed}")
    return stored


def _launches(folder: Path, notes: list[str]) -> dict[str, str]:
    """Each planned run's overrides. Jobs that left no run are noted."""
    planned: dict[str, str] = {}
    errors = {}
    for launch in sorted(folder.glob(f"{store.LAUNCHES}/*/")):
        for path in [*launch.glob(store.PLAN), *launch.glob(f"*/{store.OUTCOME}")]:
            try:
                found = store.read_mapping(path)
                if path.name == store.PLAN:
                    planned |= {name: str(job) for name, job in found.items()}
                else:
                    errors[frozenset(found["job"].split())] = found["job"], found.get("error")
            except reading.DAMAGE as error:
                notes.append(f"{path.relative_to(folder)} cannot be read: {error}")
    for name, job in planned.items():
        _, failure = errors.pop(frozenset(job.split()), (job, None))
        if not store.Run(folder / name).exists():
            state = f"it failed ({job}): {failure}" if failure else f"not started ({job})"
            notes.append(f"{name}: {state}")
    notes += [f"{job}: it failed: {failure}" for job, failure in errors.values() if failure]
    return planned


def _frame(stored: dict[str, Stored], part: str, columns: Sequence[str]) -> pd.DataFrame:
    rows = [row | {"run": name} for name, run in stored.items() for row in getattr(run, part)]
    frame = pd.DataFrame(rows, columns=None if rows else [*_SHARED, *columns])
    for name in frame.columns[frame.isna().all()].difference(_SHARED):
        frame[name] = frame[name].astype(float)
    return frame.astype({"diverged": bool, "unfinished": bool})


def _codes(evaluations: list[Row]) -> None:
    """Give evaluations a `code`. A file that only some of them read is a setting, not code."""
    seen: dict[str, set[str]] = {}
    for row in evaluations:
        for name, digest in row["hashes"].items():
            seen.setdefault(name, set()).add(digest)
    for row in evaluations:
        own = row.pop("hashes").items()
        row["code"] = store.digest({k: v for k, v in own if k == "planjax" or len(seen[k]) > 1})[:6]


def _each_seed_once(sweep: Sweep) -> None:
    """Where runs that differ in seeds alone overlap, keep the copy that got furthest."""
    cells = sweep.labels(sweep.varied())
    seeds = sweep.metrics.groupby(["run", "seed"], as_index=False)[["final", "cycles"]].max()
    kept = (
        seeds.assign(cell=seeds["run"].map(cells))
        .sort_values(["final", "cycles"], ascending=False, kind="stable")
        .drop_duplicates(["cell", "seed"])
    )
    if len(kept) < len(seeds):
        sweep.notes.append(
            f"{len(seeds) - len(kept)} seeds appear in more than one run, and count once"
        )
        sweep.metrics = sweep.metrics.merge(kept[["run", "seed"]])
        sweep.episodes = sweep.episodes.merge(kept[["run", "seed"]])
        same = sweep.evaluations.assign(run=sweep.evaluations["run"].map(cells))
        twice = same.duplicated(["run", "seed", "changes", "checkpoint", "code"])
        sweep.evaluations = sweep.evaluations[~twice]


def read(folder: Path, filters: Sequence[str] = ()) -> Sweep:
    stored, notes = {}, []
    for run in store.require_runs(folder):
        name = (
            folder.resolve().name if run.path == folder else run.path.relative_to(folder).as_posix()
        )
        try:
            stored[name] = reading.read(run)
        except reading.DAMAGE as error:
            notes.append(f"{name}: left out, as it cannot be read: {error}")
    stored = _filtered(stored, filters) if stored else stored
    notes += [f"{name}: {note}" for name, run in stored.items() for note in run.notes]
    launched = _launches(folder, notes)
    if not any(run.metrics for run in stored.values()):
        raise InputError(
            f"no run in {folder} has results yet" + "".join(f"\n  {note}" for note in notes[:5])
        )

    _codes([row for run in stored.values() for row in run.evaluations])
    about = [run.settings | run.facts for run in stored.values()]
    sweep = Sweep(
        stored=stored,
        runs=pd.DataFrame(about, index=list(stored), dtype=object),
        settings=list(dict.fromkeys(key for run in stored.values() for key in run.settings)),
        metrics=_frame(stored, "metrics", ()),
        evaluations=_frame(stored, "evaluations", ("changes", "checkpoint", "code")),
        episodes=_frame(stored, "episodes", ("episode",)),
        launched=launched,
        notes=list(dict.fromkeys(notes)),
    )
    _each_seed_once(sweep)
    return sweep


def load_sweep(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """A run or a sweep as one frame: a row for each seed and interval, with its run's settings.

    `score` is `eval_return` where there are episodes and `eval_reward` elsewhere. It is missing
    where the seed `diverged` or an episode is `unfinished`. `experience` is `cycles` with those
    inherited, and `final` marks each finished seed's last row. `frame.attrs["notes"]` says what is
    missing.
    """
    sweep = read(Path(folder))
    frame = sweep.metrics.join(sweep.runs.infer_objects(), on="run")
    frame.attrs["notes"] = sweep.notes
    return frame
