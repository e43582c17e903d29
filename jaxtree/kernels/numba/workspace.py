"""What the levels of one fit share, and how their entries are dealt out to threads."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from jaxtree import ragged
from jaxtree.kernels.interface import Plan
from jaxtree.runtime.memory import frozen
from jaxtree.runtime.threads import Workers

PIECE = 1 << 16  # entries
THREADED_ENTRIES = 1 << 17  # a pass over fewer ends before another thread would wake


class Matrix(NamedTuple):
    """The binned table; see data/bins.py."""

    narrow: np.ndarray
    wide: np.ndarray
    place: np.ndarray
    missing: np.ndarray
    cell_start: np.ndarray  # uint32 [narrow columns + 1]: where each one's sums begin in a flat histogram


class Load(NamedTuple):
    """What a level's entries carry from the last, node by node. What a fit has no use for is None."""

    row: np.ndarray  # uint32
    label: np.ndarray | None  # uint16
    weight: np.ndarray | None  # as in Roots


class Entries(NamedTuple):
    """The same entries, as they are summed."""

    row: np.ndarray
    label: np.ndarray | None
    mass: np.ndarray | None  # the weight as int64 in fixed point, or as int32 if it is whole
    moment: np.ndarray | None  # int64: weight × target in fixed point


class Pieces(NamedTuple):
    """Nodes cut into ranges of entries short enough to share out."""

    node: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def of(cls, starts: np.ndarray, sizes: np.ndarray) -> "Pieces":
        if sizes.max() <= PIECE:
            return cls(np.arange(len(sizes)), starts, starts + sizes)
        counts = -(-sizes // PIECE)
        node = ragged.owners(counts)
        start = starts[node] + PIECE * ragged.ranges(0, counts)
        return cls(node, start, np.minimum(start + PIECE, (starts + sizes)[node]))

    def fold(self, operation: np.ufunc, results: np.ndarray) -> np.ndarray:
        """One result a node, from one a piece."""
        n_nodes = self.node[-1] + 1
        if n_nodes == len(results):
            return results
        return operation.reduceat(results, self.node.searchsorted(range(n_nodes)))


def batches(costs: np.ndarray, count: int) -> list[tuple[int, int]]:
    """At most `count` consecutive ranges of tasks, of about equal cost."""
    if count < 2:
        return [(0, len(costs))]
    ends = costs.cumsum()
    bounds = [0, *(ends - costs // 2).searchsorted(ends[-1] * np.arange(1, count) // count).tolist(), len(costs)]
    return [(low, high) for low, high in pairwise(bounds) if low < high]


class Workspace:
    def __init__(self, plan: Plan, workers: Workers) -> None:
        self.plan, self.workers = plan, workers
        bins = plan.data.bins
        cell_start = ragged.offsets((bins.missing[bins.narrow] + 1) * plan.n_channels).astype(np.uint32)
        narrow, wide = (frozen(np.asarray(part)) for part in (plan.data.narrow, plan.data.wide))
        self.matrix = Matrix(narrow, wide, frozen(bins.place), frozen(bins.missing), cell_start)
        self.sum_dtype = np.dtype(plan.sum_type(len(narrow)))
        self._buffers: dict[Any, np.ndarray] = {}

    def buffer(self, name: Any, size: int, dtype: DTypeLike) -> np.ndarray:
        """An uninitialised array. Its memory serves level after level, since fresh pages are slow to touch."""
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = np.empty(size, dtype)
        return self._buffers[name][:size]

    def each_piece(self, work: Callable[..., None], pieces: Pieces, *arguments: Any) -> None:
        """Call `work(first, stop, pieces, *arguments)` on ranges that cover the pieces."""
        if self.workers.count == 1 or pieces.stop[-1] - pieces.start[0] < THREADED_ENTRIES:
            work(0, len(pieces.node), pieces, *arguments)
        else:
            ranges = batches(pieces.stop - pieces.start, 4 * self.workers.count)
            self.workers.map(lambda batch: work(*batch, pieces, *arguments), ranges)
