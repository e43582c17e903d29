"""Run in a new process: what a contestant's first fit costs beyond a warm one. Prints an entry as JSON."""

import json
import pickle
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax.monitoring

from bench.contestants import CONTESTANTS
from bench.meters import timed
from bench.tasks import Task


def measure(name: str, task: Task) -> dict[str, Any]:
    events: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))

    def fit(task: Task) -> tuple[float, int]:
        """Its seconds, and the programs that XLA compiled for it."""
        events.clear()
        seconds, _ = timed(CONTESTANTS[name](task))
        return seconds, sum("backend_compile" in event for event in events)

    first, programs = fit(task)
    warm, _ = fit(task)
    _, new_programs = fit(_varied(task))
    return {"seconds": first - warm, "first_seconds": first, "programs": programs, "new_programs": new_programs}


def _varied(task: Task) -> Task:
    """A twentieth fewer rows, and one more level."""
    table = task.table
    kept = slice(len(table.y) * 19 // 20)
    weights = None if table.weights is None else table.weights[kept]
    table = replace(table, X=table.X[kept], y=table.y[kept], weights=weights)
    return replace(task, table=table, params=task.params | {"max_depth": task.depth and task.depth + 1})


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], pickle.loads(Path(sys.argv[2]).read_bytes()))))
