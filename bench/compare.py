"""Whether a device gives the CPU's model, bit for bit, with every estimator."""

import time
from typing import Any
from unittest.mock import patch

import click
import jax
import numpy as np

import jaxtree
from bench.algorithms import ALGORITHMS, Algorithm
from bench.contestants import trees_of
from bench.meters import Alarm, alarm
from bench.tables import make_table
from jaxtree.kernels.xla.strategy import GPU, STRATEGIES
from jaxtree.runtime.devices import first_gpu, local_devices

DEPTH = 12


@click.command()
@click.option("--device", "platform", default="gpu", type=click.Choice(["gpu", "cpu"]), help="cpu is a rehearsal.")
@click.option("--limit", default=170.0, type=click.FloatRange(0, min_open=True), help="Seconds for all the fits.")
@click.option("--scale", default=1.0, type=click.FloatRange(0, min_open=True), help="Multiplies rows.")
@click.option("--seed", default=0, help="Draws fresh tables.")
def compare(platform: str, limit: float, scale: float, seed: int) -> None:
    """Check that a GPU gives the CPU's model with every estimator. Fails unless all were compared and are the same."""
    deadline = time.perf_counter() + limit
    try:
        device = first_gpu() if platform == "gpu" else local_devices("cpu")[0]
    except ValueError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"The xla kernel on {device.device_kind}, against the numba kernel:")
    failed = []
    for name, algorithm in ALGORITHMS.items():
        verdict = _verdict(algorithm, device, seed, scale, deadline)
        click.echo(f"  {name:<34}{verdict}")
        if verdict != "same":
            failed.append(name)
    if failed:
        raise click.ClickException(f"Not shown to be the same: {'; '.join(failed)}")


def _verdict(algorithm: Algorithm, device: jax.Device, seed: int, scale: float, deadline: float) -> str:
    try:
        with alarm(deadline - time.perf_counter()):
            return "same" if gives_the_cpus_model(algorithm, device, seed, scale) else "DIFFERENT"
    except Alarm:
        return "OUT OF TIME"
    except Exception as error:  # the other estimators may still work
        return f"FAILED with {error!r}"


def gives_the_cpus_model(algorithm: Algorithm, device: jax.Device, seed: int, scale: float) -> bool:
    """A CPU device cuts up the work as a GPU would."""
    spec, estimator, params = algorithm
    table = make_table(spec, seed, scale)

    def fit(**where: Any) -> Any:
        return getattr(jaxtree, estimator)(max_depth=DEPTH, **params, **where).fit(table.X, table.y, table.weights)

    expected = fit(device="cpu", kernel="numba")
    with patch.dict(STRATEGIES, cpu=GPU):
        found = fit(device=device, kernel="xla")
    return are_same(found, expected) and np.array_equal(found.predict(table.X_test), expected.predict(table.X_test))


def are_same(found: Any, expected: Any) -> bool:
    """Whether two models hold the same trees."""
    return len(trees_of(found)) == len(trees_of(expected)) and all(
        np.array_equal(array, getattr(theirs, name), equal_nan=True)
        for ours, theirs in zip(trees_of(found), trees_of(expected), strict=True)
        for name, array in ours.__getstate__().items()
    )
