"""Whether a device gives the CPU's model, bit for bit, with every estimator."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest.mock import patch

import click
import jax
import joblib
import numpy as np

import jaxtree
from bench import processes
from bench.algorithms import ALGORITHMS, Algorithm
from bench.contestants import trees_of
from bench.tables import make_table
from jaxtree.kernels.xla.strategy import GPU, STRATEGIES
from jaxtree.runtime.devices import first_gpu, local_devices

DEPTH = 12
MOST_PROCESSES = 8  # that share the card


@click.command()
@click.option("--device", "platform", default="gpu", type=click.Choice(["gpu", "cpu"]), help="cpu is a rehearsal.")
@click.option("--limit", default=170.0, type=click.FloatRange(0, min_open=True), help="Seconds for all the fits.")
@click.option("--scale", default=1.0, type=click.FloatRange(0, min_open=True), help="Multiplies rows.")
@click.option("--seed", default=0, help="Draws fresh tables.")
def compare(platform: str, limit: float, scale: float, seed: int) -> None:
    """Check that a GPU gives the CPU's model with every estimator. Fails unless all were compared and are the same."""
    deadline = time.perf_counter() + limit
    try:
        device = _device(platform)
    except ValueError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"The xla kernel on {device.device_kind}, against the numba kernel:")
    failed = []
    # Nearly all the time goes to compiling, which processes can do side by side.
    with ThreadPoolExecutor(min(joblib.cpu_count(), MOST_PROCESSES)) as pool:
        verdicts = pool.map(lambda name: _verdict(name, platform, seed, scale, deadline), ALGORITHMS)
        for name, verdict in zip(ALGORITHMS, verdicts, strict=True):
            click.echo(f"  {name:<34}{verdict}")
            if verdict != "same":
                failed.append(name)
    if failed:
        raise click.ClickException(f"Not shown to be the same: {'; '.join(failed)}")


def _device(platform: str) -> jax.Device:
    return first_gpu() if platform == "gpu" else local_devices("cpu")[0]


def _verdict(name: str, platform: str, seed: int, scale: float, deadline: float) -> str:
    """From a process of its own, which can be stopped in the middle of compiling, and whose crash spares the others."""
    command = "-m", "bench.compare", name, platform, seed, scale
    try:
        return processes.python(*command, cwd=processes.CHECKOUT, timeout=deadline - time.perf_counter()).strip()
    except subprocess.TimeoutExpired:
        return "OUT OF TIME"
    except RuntimeError as error:
        return f"FAILED:\n{error}"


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


def main(name: str, platform: str, seed: str, scale: str) -> None:
    is_same = gives_the_cpus_model(ALGORITHMS[name], _device(platform), int(seed), float(scale))
    click.echo("same" if is_same else "DIFFERENT")


if __name__ == "__main__":
    main(*sys.argv[1:])
