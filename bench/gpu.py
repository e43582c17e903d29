"""Whether a GPU grows the CPU's trees, how fast, and with which constants. Without one, the CPU takes its steps."""

import importlib.util
import time
import traceback
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import jax
import joblib
import numpy as np

import jaxtree
from bench.algorithms import ALGORITHMS
from bench.contestants import CONTESTANTS, Task, trees_of
from bench.measures import race_fit
from bench.meters import Alarm, alarm, best_of
from bench.tables import Spec, make_table
from jaxtree.kernels.xla.strategy import GPU, STRATEGIES, Strategy
from jaxtree.runtime.devices import local_devices

Row = dict[str, Any]

DEPTH = 8
SWEEP = {
    "chunk_rows": (GPU.chunk_rows // 4, GPU.chunk_rows * 4),
    "replica_sums": (0, GPU.replica_sums // 8, GPU.replica_sums * 4),
    "census_sums": (GPU.census_sums // 8, GPU.census_sums * 4),
    "tile_sums": (GPU.tile_sums // 4,),
    "store_bytes": (0,),
    "one_scatter": (False,),
}


def find_gpu() -> jax.Device | None:
    try:
        return local_devices("gpu")[0]
    except RuntimeError:
        return None


def measure_devices(gpu: jax.Device | None, seed: int, scale: float) -> Iterator[Row]:
    """Each step has a time by which it must end, so that a slow one cannot use up the run."""
    began, device = time.perf_counter(), gpu or local_devices("cpu")[0]
    steps = [
        ("same trees", 170, same_trees(device, seed, scale)),
        ("10M rows", 260, timings(gpu, 10_000_000, seed, scale)),
        ("sweep", 330, sweep(device, seed, scale)),
        ("1M rows", 360, timings(gpu, 1_000_000, seed, scale)),
        ("50M rows", 455, timings(gpu, 50_000_000, seed, scale)),
    ]
    for name, deadline, rows in steps:
        try:
            while True:
                with alarm(deadline - (time.perf_counter() - began)):
                    row = next(rows, None)
                if row is None:
                    break
                yield row
        except Alarm:
            yield {"step": name, "unfinished": "out of time"}
        except Exception:  # such as a table too large for the card
            yield {"step": name, "error": traceback.format_exc()}


def same_trees(device: jax.Device, seed: int, scale: float) -> Iterator[Row]:
    for algorithm, (spec, estimator, params) in ALGORITHMS.items():
        table, make = make_table(spec, seed, scale), getattr(jaxtree, estimator)
        data, params = (table.X, table.y, table.weights), params | {"max_depth": 12}
        expected = make(**params, device="cpu", kernel="numba").fit(*data)
        with _strategy(device, GPU):
            found = make(**params, device=device, kernel="xla").fit(*data)
        yield {"algorithm": algorithm, "device": device.platform, "same": are_same(found, expected)}


def timings(gpu: jax.Device | None, rows: int, seed: int, scale: float) -> Iterator[Row]:
    """The slowest contestant comes last, as it is the one to lose if time runs out."""
    task, cpu = _task(rows, seed, scale), local_devices("cpu")[0]
    if gpu:
        yield _time_ours(task, gpu, "xla")
    if _has_xgboost(gpu):
        yield _time_xgboost(task, "gpu" if gpu else "cpu")
    yield _time_ours(task, cpu, "numba")
    yield _time_ours(task, cpu, "xla")


def sweep(device: jax.Device, seed: int, scale: float) -> Iterator[Row]:
    """Growth alone, with one constant of the GPU's strategy changed at a time."""
    task = _on(_task(10_000_000, seed, scale), device=device, kernel="xla")
    grow = CONTESTANTS["jaxtree-binned"](task)
    for change in [{}, *({name: value} for name, values in SWEEP.items() for value in values)]:
        with _strategy(device, GPU._replace(**change)):
            seconds = _warm(grow)
        yield {
            "sweep": change or "as shipped",
            "device": device.platform,
            "rows": len(task.table.y),
            "seconds": seconds,
        }


def _time_ours(task: Task, device: jax.Device, kernel: str) -> Row:
    task = _on(task, device=device, kernel=kernel)
    entry, model = race_fit("jaxtree", task)
    row = _common(kernel, device.platform, task, entry) | {
        "first_fit_seconds": entry["first_seconds"],
        "bin_seconds": entry["stages"]["bin"],
        "growth_alone_seconds": _warm(CONTESTANTS["jaxtree-binned"](task)),
    }
    if kernel == "xla":
        row["transfer_seconds"] = _warm(lambda: jax.device_put(task.table.X, device))
        X = jax.device_put(task.table.X, device)
        row["fit_from_device_seconds"] = _warm(CONTESTANTS["jaxtree"](replace(task, table=replace(task.table, X=X))))
        row["predict_on_device_seconds"] = _warm(lambda: model.predict(X))
    return row | {"predict_seconds": _warm(lambda: model.predict(task.table.X))}


def _time_xgboost(task: Task, platform: str) -> Row:
    task = _on(task, device=platform)
    growth = _warm(CONTESTANTS["xgboost-further"](task))  # first, so that starting the device is not timed
    entry, model = race_fit("xgboost", task)
    return _common("xgboost", platform, task, entry) | {
        "growth_alone_seconds": growth,
        "predict_seconds": _warm(lambda: model.predict(task.table.X)),
    }


def _common(name: str, platform: str, task: Task, entry: Row) -> Row:
    shown = {"contestant": name, "device": platform, "rows": len(task.table.y)}
    return shown | {"score": entry["score"], "fit_seconds": entry["seconds"]}


def _task(rows: int, seed: int, scale: float) -> Task:
    table = make_table(Spec(rows=rows), seed, scale)
    return Task(table, "DecisionTreeClassifier", {"max_depth": DEPTH}, joblib.cpu_count())


def _on(task: Task, **params: Any) -> Task:
    return replace(task, params=task.params | params)


def _warm(work: Any) -> float:
    jax.block_until_ready(work())
    return best_of(lambda: jax.block_until_ready(work()))[0]["seconds"]


def _strategy(device: jax.Device, strategy: Strategy) -> Any:
    return patch.dict(STRATEGIES, {device.platform: strategy})


def _has_xgboost(gpu: jax.Device | None) -> bool:
    """A build without CUDA would fall back on the CPU, and pass for a GPU's figure."""
    if importlib.util.find_spec("xgboost") is None:
        return False
    import xgboost

    return not gpu or xgboost.build_info()["USE_CUDA"]


def are_same(found: Any, expected: Any) -> bool:
    return all(
        np.array_equal(array, getattr(theirs, name), equal_nan=True)
        for ours, theirs in zip(trees_of(found), trees_of(expected), strict=True)
        for name, array in ours.__getstate__().items()
    )
