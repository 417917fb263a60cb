"""Making a stored run longer: `planjax run RUN train.cycles=N`."""

import numpy as np

from planjax.runs import schema, store
from planjax.runs.config import RunConfig
from planjax.runs.monitor import say
from planjax.runs.store import Run

EARLIER = "extended_from"  # in `run.json`: the lengths that a run had before


def length(run: Run) -> int:
    return run.config()["train"]["cycles"]


def extends(run: Run, config: RunConfig) -> bool:
    return run.exists() and config.train.cycles > length(run)


def extended(config: RunConfig, old: int, new: int) -> RunConfig:
    """A config made longer, whose exploration still falls over the cycles that it did."""
    if new <= old:
        return config
    before = config.train.replace(cycles=old)
    # These are shares of `train.cycles`, and would make the agent play worse again.
    falling = np.asarray(before.falling(schema.build(config).agent.planner.model)).item()
    shares = {"explore_share": falling, "open_share": before.open_share}
    shares = {name: share * old / new for name, share in shares.items() if old}
    return config.replace(train=config.train.replace(cycles=new, **shares))


def begin(run: Run, config: RunConfig) -> None:
    """Mark a run as unfinished before it takes a longer config. The caller holds the lock."""
    if extends(run, config):
        say(f"extending from {length(run)} to {config.train.cycles} cycles")
        record = store.read_mapping(run.path / store.RECORD)  # in the format of its config
        earlier = sorted({*record.get(EARLIER, ()), length(run)})
        store.write_json(
            run.path / store.RECORD, record | {"status": "unfinished", EARLIER: earlier}
        )
