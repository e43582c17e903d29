"""Ways of accumulating a level's histograms, each timed and checked against NumPy's count."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numba
import numpy as np
from jax import Array, lax

from bench.meters import best_of
from jaxtree import level_histograms

FEATURES = 28
REPLICAS = 16
BLOCK = 512  # rows of one matrix product
MOST_PRODUCTS = {"cpu": 1e11, "gpu": 1e14}  # a larger matrix product is left out
MOST_REPLICATED_SUMS = 1 << 27


class Shape(NamedTuple):
    rows: int = 1 << 18
    nodes: int = 8
    bins: int = 256
    classes: int = 2

    @property
    def of_sums(self) -> tuple[int, int, int, int]:
        return self.nodes, FEATURES, self.bins, self.classes


AXES = {"rows": (1 << 14, 1 << 18, 1 << 22), "nodes": (1, 8, 128, 2048), "bins": (4, 32, 256), "classes": (2, 8, 32)}

Job = Callable[[], Any]


def scatter(shape: Shape, bins: Array, labels: Array, nodes: Array, one_scatter: bool = True) -> Array:
    sizes = {"n_nodes": shape.nodes, "n_bins": shape.bins, "n_channels": shape.classes}
    return level_histograms(bins, labels, nodes, **sizes, one_scatter=one_scatter)


def replicated_scatter(shape: Shape, bins: Array, labels: Array, nodes: Array) -> Array:
    """Neighbouring rows add to different copies, so that a GPU's atomic additions seldom meet."""
    copy = jnp.arange(shape.rows, dtype=nodes.dtype) % REPLICAS
    sums = scatter(shape._replace(nodes=REPLICAS * shape.nodes), bins, labels, copy * shape.nodes + nodes)
    return sums.reshape(REPLICAS, *shape.of_sums).sum(0, dtype=sums.dtype)


def one_hot_product(shape: Shape, bins: Array, labels: Array, nodes: Array) -> Array:
    """float32 counts exactly within a block, and the blocks are added as integers."""

    def add_block(sums: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
        cells = jax.nn.one_hot(block[0].astype(jnp.int32), shape.bins, dtype=jnp.float32).reshape(BLOCK, -1)
        groups = jax.nn.one_hot(block[1], shape.nodes * shape.classes, dtype=jnp.float32)
        return sums + (groups.T @ cells).astype(jnp.int32), None

    blocks = bins.reshape(-1, BLOCK, FEATURES), (nodes * shape.classes + labels).reshape(-1, BLOCK)
    sums, _ = lax.scan(add_block, jnp.zeros((shape.nodes * shape.classes, FEATURES * shape.bins), jnp.int32), blocks)
    return sums.reshape(shape.nodes, shape.classes, FEATURES, shape.bins).transpose(0, 2, 3, 1)


def on_device(function: Callable[..., Array], shape: Shape, *arrays: np.ndarray) -> Job:
    return partial(jax.jit(partial(function, shape)), *jax.device_put(arrays))


def numba_loop(shape: Shape, bins: np.ndarray, labels: np.ndarray, nodes: np.ndarray) -> Job:
    """A plain loop on one thread. An engine keeps rows grouped by node, so that is not timed."""
    rows = np.argsort(nodes, kind="stable")
    return lambda: _add_rows(np.zeros(shape.of_sums, np.int32), rows, bins, labels, nodes)


@numba.njit
def _add_rows(sums: np.ndarray, rows: np.ndarray, bins: np.ndarray, labels: np.ndarray, nodes: np.ndarray) -> Any:
    for row in rows:
        node, label = np.uint32(nodes[row]), np.uint32(labels[row])
        for feature in range(FEATURES):
            sums[node, feature, bins[row, feature], label] += 1
    return sums


METHODS: dict[str, Callable[..., Job]] = {
    "scatter": partial(on_device, scatter),
    "scatter by feature": partial(on_device, partial(scatter, one_scatter=False)),
    "replicated scatter": partial(on_device, replicated_scatter),
    "one-hot product": partial(on_device, one_hot_product),
    "Numba loop": numba_loop,
}


def compare_kernels(seed: int, scale: float) -> Iterator[dict[str, Any]]:
    """One axis of the usual shape varies at a time."""
    rng = np.random.default_rng(seed)
    for axis, values in AXES.items():
        for value in values:
            shape = Shape()._replace(**{axis: value})
            shape = shape._replace(rows=BLOCK * max(1, round(shape.rows * scale / BLOCK)))
            yield from ({"axis": axis} | row for row in _compare(shape, rng))


def draw_kernels(rows: list[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((11, 3.4), layout="constrained")
    panels = figure.subplots(1, len(AXES), sharey=True, squeeze=False)[0]
    for panel, axis in zip(panels, AXES, strict=True):
        for colour, method in enumerate(METHODS):
            if own := [row for row in rows if (row["axis"], row["method"]) == (axis, method)]:
                points = [row[axis] for row in own], [row["ns_a_cell"] for row in own]
                panel.loglog(*points, "o-", color=f"C{colour}", label=f"{method} ({own[0]['device']})")
        ticks = sorted({row[axis] for row in rows if row["axis"] == axis})
        panel.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        panel.set_xticks([], minor=True)
        panel.set_xlabel(axis)
    panels[0].set_ylabel("ns for each row × feature")
    figure.legend(*panels[-1].get_legend_handles_labels(), loc="outside upper center", ncols=len(METHODS))
    figure.savefig(path, dpi=110)


def _compare(shape: Shape, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    bins = rng.integers(shape.bins, size=(shape.rows, FEATURES), dtype=np.uint8)
    labels, nodes = (rng.integers(count, size=shape.rows, dtype=np.int32) for count in (shape.classes, shape.nodes))
    expected = _count(shape, bins, labels, nodes)
    for method, prepare in METHODS.items():
        if _is_too_large(method, shape):
            continue
        with jax.enable_x64(True):
            job = prepare(shape, bins, labels, nodes)
            agrees = np.array_equal(job(), expected)
            seconds = best_of(lambda job=job: jax.block_until_ready(job()))[0]["seconds"]
        device = "cpu" if prepare is numba_loop else jax.devices()[0].device_kind
        row = shape._asdict() | {"method": method, "device": device, "agrees": agrees}
        yield row | {"seconds": seconds, "ns_a_cell": 1e9 * seconds / bins.size}


def _is_too_large(method: str, shape: Shape) -> bool:
    n_sums = np.prod(shape.of_sums, dtype=float)
    if method == "one-hot product":
        return n_sums * shape.rows > MOST_PRODUCTS["cpu" if jax.default_backend() == "cpu" else "gpu"]
    return method == "replicated scatter" and n_sums * REPLICAS > MOST_REPLICATED_SUMS


def _count(shape: Shape, bins: np.ndarray, labels: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    each = shape.nodes, shape.bins, shape.classes
    cells = (np.ravel_multi_index((nodes, column, labels), each) for column in bins.T)
    return np.stack([np.bincount(cell, minlength=np.prod(each)).reshape(each) for cell in cells], 1)
