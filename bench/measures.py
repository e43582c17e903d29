"""What can be measured of one contestant on one workload. Each measure returns an entry, with `seconds` in it."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bench import processes
from bench.contestants import CONTESTANTS, EXPLAINERS
from bench.figures import Entry
from bench.meters import Alarm, PeakMemory, alarm, best_of, timed
from bench.tables import Spec, Table, make_table
from bench.tasks import Model, Task
from bench.workloads import Workload

PREDICTED_ROWS = 1_000_000
EXPLAINED_ROWS = 1_000
INTERRUPT_AT = (0.05, 0.2, 0.4, 0.7)  # shares of a fit


@dataclass
class Bench:
    """A run's settings. It keeps the latest table and the fits on it, which the next workloads often share."""

    seed: int
    scale: float
    threads: int
    folder: Path | None = None
    _tables: dict[Spec, Table] = field(default_factory=dict)
    _fits: dict[tuple[str, ...], tuple[Entry, Model]] = field(default_factory=dict)

    def task(self, workload: Workload) -> Task:
        spec = workload.table
        if spec not in self._tables:
            self._tables.clear()
            self._fits.clear()
            self._tables[spec] = make_table(spec, self.seed, self.scale, self.folder)
        return Task(self._tables[spec], workload.estimator, workload.params, self.threads)

    def fitted(self, workload: Workload, name: str) -> tuple[Entry, Model]:
        task, params = self.task(workload), workload.params
        if name != workload.ours:
            # The kernel is nothing to a peer, so one fit of its serves both kernels' rows.
            params = {key: value for key, value in params.items() if key != "kernel"}
            task = replace(task, leaves=self.fitted(workload, workload.ours)[0]["leaves"])
        key = name, workload.estimator, repr(params)
        if key not in self._fits:
            self._fits[key] = race_fit(name, task)
        return self._fits[key]


def race_fit(name: str, task: Task) -> tuple[Entry, Model]:
    train = CONTESTANTS[name](task)
    first = {"first_seconds": timed(train)[0]} if name.startswith("jaxtree") else {}
    with PeakMemory() as peak:
        watched = timed(train)
    times, model = best_of(train, watched)
    score = task.table.score(model.predict(task.table.X_test))
    score |= {"loss": task.table.loss(model.outputs(task.table.X_test))} if model.outputs else {}
    return times | first | model.describe() | score | {"peak_bytes": peak.bytes}, model


def fit(bench: Bench, workload: Workload, name: str) -> Entry:
    return bench.fitted(workload, name)[0]


def predict(bench: Bench, workload: Workload, name: str, rows: int | None = None) -> Entry:
    """The first `rows` held-out rows, or all of them over and over to make a million."""
    entry, model = bench.fitted(workload, name)
    held_out = bench.task(workload).table.X_test
    X = held_out[:rows] if rows else np.resize(held_out, (round(PREDICTED_ROWS * bench.scale), held_out.shape[1]))
    return best_of(lambda: model.predict(X))[0] | {
        key: entry[key] for key in ("score", "score_error", "loss") if key in entry
    }


def explain(bench: Bench, workload: Workload, name: str) -> Entry:
    """SHAP values of held-out rows. Everyone explains jaxtree's model."""
    _, model = bench.fitted(workload, workload.ours)
    work = EXPLAINERS[name](model.estimator, bench.task(workload).table.X_test[:EXPLAINED_ROWS])
    return best_of(work)[0]


def interrupt(bench: Bench, workload: Workload, name: str) -> Entry:
    """The longest that a fit takes to stop after a signal, which comes at several moments."""
    seconds, train = fit(bench, workload, name)["seconds"], CONTESTANTS[name](bench.task(workload))

    def latency(delay: float) -> float:
        due = time.perf_counter() + delay
        with suppress(Alarm), alarm(delay):
            while True:
                train()
        return time.perf_counter() - due

    return {"seconds": max(latency(share * seconds) for share in INTERRUPT_AT)}


MEASURES: dict[str, Callable[[Bench, Workload, str], Entry]] = {
    "fit": fit,
    "predict": predict,
    "predict_held_out": lambda bench, workload, name: predict(bench, workload, name, rows=PREDICTED_ROWS),
    "predict_one": lambda bench, workload, name: predict(bench, workload, name, rows=1),
    "explain": explain,
    "interrupt": interrupt,
    "script": lambda bench, workload, name: processes.script(name, bench.task(workload)),
    "csv": lambda bench, workload, name: processes.csv(name, bench.task(workload)),
    "compile": lambda bench, workload, name: processes.first_fits(name, bench.task(workload), 1)[-1],
    "compile_later": lambda bench, workload, name: processes.first_fits(name, bench.task(workload), 2)[-1],
    "help": lambda bench, workload, name: processes.command_help(),
}
