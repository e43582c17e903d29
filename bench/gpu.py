"""How fast a GPU is beside XGBoost on it, and with which constants. Without one, the CPU takes its steps."""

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

from bench import processes
from bench.contestants import CONTESTANTS
from bench.measures import race_fit
from bench.meters import Alarm, alarm, best_of
from bench.tables import Spec, make_table
from bench.tasks import Task
from jaxtree.kernels.xla.strategy import GPU, STRATEGIES

Row = dict[str, Any]

DEPTH = 8
BOOSTER = "HistGradientBoostingClassifier"
BOOSTING = {
    "max_iter": 100,
    "learning_rate": 0.1,
    "max_depth": 6,
    "max_leaf_nodes": None,
    "min_samples_leaf": 1,
    "l2_regularization": 1.0,
    "early_stopping": False,
}
SWEEP = {
    name: (not value,) if isinstance(value, bool) else (max(1, value // 4), value * 4)
    for name, value in GPU._asdict().items()
    if isinstance(value, int)
}
GROWERS = {"jaxtree": "jaxtree-binned", "xgboost": "xgboost-further"}


def measure_devices(device: jax.Device, seed: int, scale: float) -> Iterator[Row]:
    """Each step has a time by which it must end, so that a slow one cannot use up the run."""
    began = time.perf_counter()
    steps = [
        ("10M rows", 110, one_tree(device, 10_000_000, seed, scale)),
        ("boosting", 190, boosting(device, seed, scale)),
        ("first fits", 280, first_fits(device, seed, scale)),
        ("1M rows", 310, one_tree(device, 1_000_000, seed, scale)),
        ("sweep", 390, sweep(device, seed, scale)),
        ("50M rows", 540, one_tree(device, 50_000_000, seed, scale)),
    ]
    for name, deadline, rows in steps:
        try:
            while True:
                with alarm(deadline - (time.perf_counter() - began)):
                    row = next(rows, None)
                if row is None:
                    break
                yield {"step": name} | row
        except Alarm:
            yield {"step": name, "error": "out of time"}
        except Exception:  # such as a table too large for the card
            yield {"step": name, "error": traceback.format_exc()}


def one_tree(device: jax.Device, rows: int, seed: int, scale: float) -> Iterator[Row]:
    task = _task(device, rows, seed, scale)
    for name in _contestants(device):
        growth = _warm(CONTESTANTS[GROWERS[name]](task))  # first, so that starting the device is not timed
        yield _from_host_and_device(name, task, device) | {"growth_alone_seconds": growth}
    on_cores = replace(task, params=task.params | {"device": "cpu", "kernel": "numba"})
    yield _label("jaxtree, numba", on_cores) | _times("jaxtree", on_cores, "host")


def boosting(device: jax.Device, seed: int, scale: float) -> Iterator[Row]:
    task = _task(device, 10_000_000, seed, scale)
    task = replace(task, estimator=BOOSTER, params=task.params | BOOSTING)
    for name in _contestants(device):
        yield _from_host_and_device(name, task, device)


def first_fits(device: jax.Device, seed: int, scale: float) -> Iterator[Row]:
    """How much longer a process's first fit takes than a warm one, with an empty cache and in a second process."""
    task = _task(device, 10_000_000, seed, scale)
    for name in _contestants(device):
        ever, later = processes.first_fits(name, task, n_processes=2)
        yield _label(name, task) | {"first_ever_seconds": ever["seconds"], "second_process_seconds": later["seconds"]}


def sweep(device: jax.Device, seed: int, scale: float) -> Iterator[Row]:
    """Growth alone, with one constant of the GPU's strategy changed at a time."""
    task = _task(device, 10_000_000, seed, scale)
    grow = CONTESTANTS["jaxtree-binned"](task)
    for change in [{}, *({name: value} for name, values in SWEEP.items() for value in values)]:
        with patch.dict(STRATEGIES, {device.platform: GPU._replace(**change)}):
            seconds = _warm(grow)
        yield _label("jaxtree", task) | {"change": change or "none", "seconds": seconds}


def _from_host_and_device(name: str, task: Task, device: jax.Device) -> Row:
    """Each contestant gets the same table twice: in host memory, and already on the device. Labels stay on the host."""
    row = _label(name, task) | _times(name, task, "host")
    X = jax.device_put(task.table.X, device).block_until_ready()
    if name == "xgboost":
        X = _for_xgboost(X)
    return row | _times(name, replace(task, table=replace(task.table, X=X)), "device")


def _times(name: str, task: Task, origin: str) -> Row:
    entry, model = race_fit(name, task)
    return {
        "score": entry["score"],
        f"fit_from_{origin}_seconds": entry["seconds"],
        f"predict_from_{origin}_seconds": _warm(lambda: model.predict(task.table.X)),
    }


def _for_xgboost(X: jax.Array) -> Any:
    """The same memory as an array that XGBoost takes."""
    if X.device.platform == "cpu":
        return np.asarray(X)
    import cupy

    return cupy.from_dlpack(X)


def has_xgboost_for(device: jax.Device) -> bool:
    """A build without CUDA would fall back on the CPU, and pass for a GPU's figure."""
    if importlib.util.find_spec("xgboost") is None:
        return False
    import xgboost

    return device.platform == "cpu" or xgboost.build_info()["USE_CUDA"]


def _contestants(device: jax.Device) -> list[str]:
    return ["jaxtree", "xgboost"] if has_xgboost_for(device) else ["jaxtree"]


def _task(device: jax.Device, rows: int, seed: int, scale: float) -> Task:
    params = {"max_depth": DEPTH, "device": device.platform, "kernel": "xla"}
    return Task(make_table(Spec(rows=rows), seed, scale), "DecisionTreeClassifier", params, joblib.cpu_count())


def _label(name: str, task: Task) -> Row:
    return {"contestant": name, "device": task.params["device"], "rows": len(task.table.y)}


def _warm(work: Any) -> float:
    _wait(work())
    return best_of(lambda: _wait(work()))[0]["seconds"]


def _wait(result: Any) -> None:
    """JAX and CuPy both return before the device has finished."""
    if type(result).__module__.startswith("cupy"):
        result.device.synchronize()
    jax.block_until_ready(result)
