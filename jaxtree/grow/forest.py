"""Many trees, in batches that share a grower."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.grower import grow
from jaxtree.grow.settings import Settings
from jaxtree.kernels.interface import Sample
from jaxtree.runtime.devices import Placement
from jaxtree.runtime.threads import ONE_THREAD, Workers
from jaxtree.tree import Tree

BATCH_ROWS = 1 << 21  # of all a batch's trees together: enough to make its fixed cost small
SIDE_BY_SIDE_ROWS = 1 << 25  # of all the batches that grow at once


class _Abandoned(Exception):
    """Another thread's batch has failed, or Ctrl-C was pressed."""


def grow_forest(
    data: BinnedDataset,
    settings: Settings,
    seeds: Sequence[int],
    sample_of: Callable[[int], Sample],
    placement: Placement,
    workers: Workers,
    on_trees: Callable[[int], None],
) -> list[Tree]:
    """One tree for each seed. Where it can, each thread grows batches of its own, so that no step is left to one."""
    n_rows = data.total_rows
    apart = placement.kernel == "numba" and workers.count <= min(len(seeds), SIDE_BY_SIDE_ROWS // n_rows)
    threads = workers.count if apart else 1
    n_batches = -(-len(seeds) // max(1, BATCH_ROWS // n_rows))
    batches = np.array_split(np.arange(len(seeds)), min(len(seeds), -(-n_batches // threads) * threads))
    failed = threading.Event()

    def check(_: int) -> None:
        if failed.is_set():
            raise _Abandoned

    def grow_batch(batch: np.ndarray) -> list[Tree]:
        try:
            samples = [sample_of(seeds[index]) for index in batch]
            trees = grow(data, settings, samples, placement, ONE_THREAD if apart else workers, check)
        except _Abandoned:
            return []
        except BaseException:
            failed.set()
            raise
        on_trees(len(trees))
        return trees

    grown = workers.map(grow_batch, batches) if apart else map(grow_batch, batches)
    return [tree for trees in grown for tree in trees]
