"""Benchmarks that compile side by side, each in a process of its own, and are timed one by one.

Threads would not do: tracing holds Python's lock, and a thread can be neither stopped nor survived.
"""

import multiprocessing
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection
from typing import Any

Result = dict[str, Any]
Job = Callable[[], Callable[[], Result]]  # it compiles, and returns what measures

_MEASURING = 4.0  # seconds kept back from compiling, for each job


def _work(job: Job, parent: Connection) -> None:
    try:
        started = time.perf_counter()
        measure = job()
        parent.send({"preparing_seconds": round(time.perf_counter() - started, 1)})
        parent.recv()
        parent.send(measure())
    except Exception as error:
        traceback.print_exc()
        parent.send({"failed": f"{type(error).__name__}: {error}"[:500]})


class _Worker:
    def __init__(self, job: Job) -> None:
        context = multiprocessing.get_context("spawn")  # JAX does not survive a fork
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(job, theirs), daemon=True)
        self._process.start()
        theirs.close()  # or the worker's death would go unnoticed

    def reply(self, deadline: float, *, go: bool = False) -> Result:
        try:
            if go:
                self._pipe.send(None)
            if self._pipe.poll(max(deadline - time.monotonic(), 0)):
                return self._pipe.recv()
        except EOFError, ConnectionError:
            self._process.join()
            return {"failed": f"its process ended with status {self._process.exitcode}"}
        return {"failed": f"out of time while {'measuring' if go else 'compiling'}"}

    def stop(self) -> None:
        self._process.kill()
        self._process.join()


def run(jobs: Mapping[str, Job], *, seconds: float, at_once: int) -> Iterator[tuple[str, Result]]:
    """Every job's result, within `seconds` in all. One that has none says why, under "failed"."""
    deadline, waiting = time.monotonic() + seconds, list(jobs)
    while waiting and time.monotonic() < deadline:
        names, waiting = waiting[:at_once], waiting[at_once:]
        kept_back = min(_MEASURING * len(names), (deadline - time.monotonic()) / 2)
        workers, ready = {name: _Worker(jobs[name]) for name in names}, {}
        try:
            for name, worker in workers.items():
                if "failed" in (reply := worker.reply(deadline - kept_back)):
                    worker.stop()
                    yield name, reply
                else:
                    ready[name] = reply
            for index, (name, reply) in enumerate(ready.items()):
                # A job that hangs must leave time for those after it.
                left, later = deadline - time.monotonic(), len(ready) - 1 - index
                reply |= workers[name].reply(deadline - min(_MEASURING * later, left / 2), go=True)
                workers[name].stop()  # which frees its memory
                yield name, reply
        finally:
            for worker in workers.values():
                worker.stop()
    for name in waiting:
        yield name, {"failed": "out of time before starting"}
