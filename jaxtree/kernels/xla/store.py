"""The histograms of large nodes, kept for a level so that only the smaller of two children need be accumulated."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtree.kernels.family import NO_SLOT, Family
from jaxtree.kernels.xla.entries import Workspace
from jaxtree.kernels.xla.shards import program
from jaxtree.kernels.xla.tiles import Run, Tiler

KEPT_ROWS = 256  # a smaller node is accumulated sooner than subtracted
SMALL_CAPACITY = 8


@program()
def empty_store(setting: tuple[tuple[int, ...], type]) -> Array:
    return jnp.zeros(*setting)


class Store:
    """An array for each run of narrow features. Levels take its two halves in turn."""

    def __init__(self, space: Workspace, tiler: Tiler, n_entries: int) -> None:
        self._space, self._arrays = space, dict[int, Array]()  # by the run's first feature
        runs = tiler.runs(np.arange(len(space.plan.method))[None])
        n_cells = sum(run.places.size * run.kind.n_slots for run in runs if run.kind.is_narrow)
        node_bytes = n_cells * space.channels.width * np.dtype(space.channels.dtype).itemsize
        wanted = SMALL_CAPACITY if space.is_small else n_entries // KEPT_ROWS
        fitting = min(wanted, space.strategy.store_bytes // max(2 * node_bytes, 1))
        self.capacity = 0 if space.plan.draws_features else fitting

    def allot(self, nodes: np.ndarray, sizes: np.ndarray, depth: int) -> np.ndarray:
        """The slot of every node of the level. The largest of `nodes` get one."""
        large = nodes[sizes[nodes] >= KEPT_ROWS]
        large = large[np.argsort(-sizes[large], kind="stable")[: self.capacity]]
        slots = np.full(len(sizes), NO_SLOT)
        slots[large] = depth % 2 * self.capacity + np.arange(len(large))
        return slots

    def lend(self, run: Run) -> Array:
        """The run's array, for a program to use up."""
        if (array := self._arrays.pop(run.features[0, 0], None)) is not None:
            return array
        channels = self._space.channels
        shape = 2 * self.capacity, run.features.shape[1], run.kind.n_slots, channels.width
        return self._space.shards.run(empty_store, (shape, channels.dtype))

    def take_back(self, run: Run, array: Array) -> None:
        self._arrays[run.features[0, 0]] = array


def pair_up(nodes: np.ndarray, sizes: np.ndarray, family: Family) -> tuple[np.ndarray, np.ndarray]:
    """Those of `nodes` to get by subtraction, and the siblings to subtract, which need not be among `nodes`."""
    larger = nodes[family.is_derived(nodes, sizes) & (sizes[nodes] >= KEPT_ROWS)]
    return larger, family.sibling[larger]
