"""planjax against mctx. Progress goes to stderr, and the last line of stdout is all the figures."""

import argparse
import functools
import json
from collections.abc import Iterator
from typing import Any

import jax
import throughput
import timing

from planjax.training.batch import SeedBatch


def seeds_over_one(*overrides: str, seeds: int = 64) -> dict[str, Any]:
    """The time that a job of many seeds takes to train, over that of one seed."""
    setup = timing.configured(*overrides)
    seconds = timing.side_by_side(
        {
            name: functools.partial(timing.Trainer(SeedBatch(*setup, range(count))).rounds, 4)
            for name, count in {"one": 1, "many": seeds}.items()
        }
    )
    return {"seeds": seeds, "ratio": seconds["many"]["median"] / seconds["one"]["median"]}


def measure(part: str, *, quick: bool) -> Iterator[dict[str, Any]]:
    if part == "cells":
        yield from throughput.measure_all(throughput.cells(quick))
    elif part == "scaling":
        yield from map(throughput.scaling, (64, 256, 1024, 4096, 16384))
    else:
        yield seeds_over_one("env=tiger")


def main() -> None:
    parts = ("cells", "scaling", "seeds")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="ten cells, in under five minutes")
    parser.add_argument("--only", choices=parts, action="append", help="run just this part")
    options = parser.parse_args()

    results = timing.machine("mctx")
    for part in options.only or parts[: 1 if options.quick else None]:
        results[part] = []
        for result in measure(part, quick=options.quick):
            results[part].append(result)
            timing.show(result)
            jax.clear_caches()
    print(json.dumps(results))


if __name__ == "__main__":
    main()
