"""Measures that need a new process, timed from its start to its exit."""

import itertools
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bench.contestants import lightgbm_params
from bench.meters import best_of
from bench.tasks import Task

CHECKOUT = Path(__file__).parents[1]
LOAD = """
import sys, numpy
rows = int(sys.argv[1])
X, y = numpy.load("X.npy")[:rows], numpy.load("y.npy")[:rows]
"""
SCRIPTS = {
    "jaxtree": LOAD + "import jaxtree\njaxtree.DecisionTreeClassifier(**{ours}).fit(X, y)",
    "lightgbm": LOAD + "import lightgbm\nlightgbm.train({theirs}, lightgbm.Dataset(X, y), 1)",
}
# As `jaxtree train` does, this holds out a fifth of the rows and scores them.
PANDAS_AND_LIGHTGBM = """
import lightgbm, pandas
X = pandas.read_csv("table.csv", engine="pyarrow")
y, rows = X.pop("y"), len(X) * 4 // 5
booster = lightgbm.train({theirs}, lightgbm.Dataset(X[:rows], y[:rows]), 1)
print((booster.predict(X[rows:]).round() == y[rows:]).mean())
"""


def script(name: str, task: Task) -> dict[str, Any]:
    """Import and fit, with the disk cache warm, each time on a number of rows not seen before."""
    code, rows = _fill(SCRIPTS[name], task), itertools.count(len(task.table.y) - 1, -1)
    with _saved_arrays(task) as folder:
        return _warm_then_time(lambda: python("-c", code, next(rows), cwd=folder))


def csv(name: str, task: Task) -> dict[str, Any]:
    flags = "--target", "y", "--max-depth", task.depth, "--ccp-alpha", 0, "--n-jobs", task.threads
    commands = {
        "jaxtree": ("-m", "jaxtree", "train", "table.csv", *flags),
        "lightgbm": ("-c", _fill(PANDAS_AND_LIGHTGBM, task)),
    }
    columns = {f"x{index}": column for index, column in enumerate(task.table.X.T)}
    with tempfile.TemporaryDirectory() as folder:
        pyarrow.csv.write_csv(pa.table(columns | {"y": task.table.y}), Path(folder, "table.csv"))
        return _warm_then_time(lambda: python(*commands[name], cwd=folder))


def first_fits(name: str, task: Task, n_processes: int) -> list[dict[str, Any]]:
    """What the first fit costs in each of several processes in turn. They share a cache, which starts empty."""
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "task")
        saved.write_bytes(pickle.dumps(task))
        environment = os.environ | {"JAXTREE_CACHE": str(Path(folder, "cache")), "JAX_ENABLE_COMPILATION_CACHE": "0"}
        command = ("-m", "bench.first_fit", name, saved)
        return [json.loads(python(*command, cwd=CHECKOUT, env=environment)) for _ in range(n_processes)]


def command_help() -> dict[str, Any]:
    return _warm_then_time(lambda: python("-m", "jaxtree", "--help"))


def python(*arguments: object, **options: Any) -> str:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def _warm_then_time(run: Any) -> dict[str, Any]:
    run()
    return best_of(run)[0]


def _fill(template: str, task: Task) -> str:
    return template.format(ours=task.params | {"n_jobs": task.threads}, theirs=lightgbm_params(task))


@contextmanager
def _saved_arrays(task: Task) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "X.npy"), task.table.X)
        np.save(Path(folder, "y.npy"), task.table.y)
        yield Path(folder)
