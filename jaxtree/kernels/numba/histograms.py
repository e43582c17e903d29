"""Whole histograms of the narrow columns, kept for large nodes so that a sibling's can be had by subtraction.

A node without one is tallied a feature at a time as it is searched, so the budget limits speed and nothing else.
"""

from typing import Any

import numpy as np

from jaxtree.kernels.family import NO_SLOT, Family
from jaxtree.kernels.numba.intrinsics import Pointer, add_pair, int64, pointer, prefetch
from jaxtree.kernels.numba.jit import helper, kernel
from jaxtree.kernels.numba.workspace import Entries, Matrix, Workspace

BUDGET_BYTES = 256 << 20
STRIPE_BYTES = 256 << 10  # columns are taken in stripes whose sums stay in cache
RUN_CELLS = 1 << 20  # less than this is not worth a thread
RUNS_A_THREAD = 4
AHEAD = 32  # entries
NONE = -1

Addend = tuple[Pointer, Pointer, int, int]  # the sums from the entry's channel and from the first; weight and moment


class Store:
    def __init__(self, space: Workspace, n_entries: int) -> None:
        self._space = space
        cell_start = space.matrix.cell_start
        size, n_columns = int(cell_start[-1]), len(cell_start) - 1
        # A whole histogram pays once a node has more values to add than the histogram has sums to clear and read.
        self._least_entries = max(64, size // max(n_columns, 1))
        n_bytes, threads = max(size * space.sum_dtype.itemsize, 1), space.workers.count
        # More runs than threads even out their ends, but each run needs a histogram.
        self._most_runs = threads * (RUNS_A_THREAD if threads > 1 and n_bytes <= STRIPE_BYTES else 1)
        affordable = BUDGET_BYTES // n_bytes - self._most_runs
        wanted = 0 if space.plan.draws_features or not size else n_entries // self._least_entries
        self._most_nodes = max(0, min(affordable // 2, wanted))
        n_slots = self._most_nodes and 2 * self._most_nodes + self._most_runs
        self.sums = np.empty((n_slots, size), space.sum_dtype)
        stripe = cell_start[:-1] // (STRIPE_BYTES // space.sum_dtype.itemsize)
        self._stripes = np.append(np.flatnonzero(np.diff(stripe, prepend=-1)), n_columns)

    def fill(
        self, nodes: np.ndarray, starts: np.ndarray, sizes: np.ndarray, entries: Entries, family: Family
    ) -> np.ndarray:
        """Make the histograms of the larger of these nodes. Returns the slot of every node of the level."""
        slot = np.full(len(sizes), NO_SLOT)
        large = nodes[sizes[nodes] >= self._least_entries] if self._most_nodes else nodes[:0]
        if len(large) > self._most_nodes:
            large = large[np.argsort(-sizes[large], kind="stable")[: self._most_nodes]]
        if not len(large):
            return slot
        by_subtraction = family.is_derived(large, sizes)
        derived = large[by_subtraction]
        slot[derived] = family.parent[derived]
        is_free = np.ones(len(self.sums), bool)
        is_free[slot[derived]] = False
        free = np.flatnonzero(is_free)

        direct = np.union1d(large[~by_subtraction], family.sibling[derived])
        minuend = np.where(family.parent[direct] == NO_SLOT, NO_SLOT, slot[family.sibling[direct]])
        slot[direct] = free[: len(direct)]
        self._accumulate(starts[direct], sizes[direct], slot[direct], minuend, free[len(direct) :], entries)
        return slot

    def _accumulate(
        self,
        starts: np.ndarray,
        sizes: np.ndarray,
        slots: np.ndarray,
        minuends: np.ndarray,
        spare: np.ndarray,
        entries: Entries,
    ) -> None:
        """The entries are cut into equal runs. One that begins inside a node adds that part to a spare slot."""
        space, ends = self._space, sizes.cumsum()
        total = int(ends[-1])
        count = min(self._most_runs, total * space.matrix.narrow.shape[1] // RUN_CELLS + 1)
        bounds = [total * run // count for run in range(count + 1)]
        shape = space.matrix, self._stripes, space.plan.n_channels, space.plan.rule.counts_rows, self.sums
        nodes = starts, sizes, ends, slots, minuends
        begun = space.workers.map(
            lambda run: accumulate(bounds[run], bounds[run + 1], spare[run], *nodes, *shape, *entries),
            range(count),
        )
        for run, node in enumerate(begun):
            if node != NONE:
                self.sums[slots[node]] += self.sums[spare[run]]
                if minuends[node] != NO_SLOT:
                    self.sums[minuends[node]] -= self.sums[spare[run]]


@helper
def addend(sums: Pointer, entry: int, label: Any, mass: Any, moment: Any) -> Addend:
    channel = 0 if label is None else int64(label[entry])
    return pointer(sums, channel), sums, 1 if mass is None else mass[entry], 0 if moment is None else moment[entry]


@helper
def add(amounts: Addend, at: int, rows_channel: int, mass: Any, moment: Any) -> None:
    """Add an entry to the bin whose channels begin `at`. `rows_channel` is 0 if there is none."""
    own_channel, sums, weight, product = amounts
    if moment is None:
        own_channel[at] += weight
    else:
        add_pair(pointer(sums, at), weight, product)
    if mass is not None and rows_channel:
        sums[at + rows_channel] += 1


@helper
def fetch(table: tuple[Pointer, int, int, Pointer, int], entry: int) -> Pointer:
    """An entry's bins. Also asks for those of one to come."""
    columns, width, n_columns, rows, stop = table
    coming = pointer(columns, rows[min(entry + AHEAD, stop - 1)] * width)
    prefetch(coming)
    prefetch(pointer(coming, n_columns - 1))
    return pointer(columns, rows[entry] * width)


@helper
def add_rows(
    sums: Pointer, cell_start: Pointer, n_channels: int, rows_channel: int, columns: Pointer, width: int,
    n_columns: int, rows: Pointer, low: int, high: int, label: Any, mass: Any, moment: Any,
) -> None:  # fmt: skip
    """Four entries at a time, which share the work of going through the columns, and then the rest."""
    table, rest = (columns, width, n_columns, rows, high), high - (high - low & 3)
    for entry in range(low, rest, 4):
        bins_a, a = fetch(table, entry), addend(sums, entry, label, mass, moment)
        bins_b, b = fetch(table, entry + 1), addend(sums, entry + 1, label, mass, moment)
        bins_c, c = fetch(table, entry + 2), addend(sums, entry + 2, label, mass, moment)
        bins_d, d = fetch(table, entry + 3), addend(sums, entry + 3, label, mass, moment)
        for column in range(n_columns):
            start, found = cell_start[column], (bins_a[column], bins_b[column], bins_c[column], bins_d[column])
            add(a, start + found[0] * n_channels, rows_channel, mass, moment)
            add(b, start + found[1] * n_channels, rows_channel, mass, moment)
            add(c, start + found[2] * n_channels, rows_channel, mass, moment)
            add(d, start + found[3] * n_channels, rows_channel, mass, moment)
    for entry in range(rest, high):
        bins, amounts = pointer(columns, rows[entry] * width), addend(sums, entry, label, mass, moment)
        for column in range(n_columns):
            add(amounts, cell_start[column] + bins[column] * n_channels, rows_channel, mass, moment)


@kernel
def accumulate(
    low: int, high: int, spare: int,
    starts: np.ndarray, sizes: np.ndarray, ends: np.ndarray, slots: np.ndarray, minuends: np.ndarray,
    matrix: Matrix, stripes: np.ndarray, n_channels: int, counts_rows: bool, store: np.ndarray,
    row: np.ndarray, label: Any, mass: Any, moment: Any,
) -> int:  # fmt: skip
    """Add up entries `low` to `high` of the nodes laid end to end. Returns the node that went to `spare`, or NONE."""
    rows, labels, masses, moments = pointer(row, 0), pointer(label, 0), pointer(mass, 0), pointer(moment, 0)
    width, size, cell_start = matrix.narrow.shape[1], store.shape[1], pointer(matrix.cell_start, 0)
    rows_channel, begun = (n_channels - 1) * counts_rows, NONE
    for node in range(len(starts)):
        skipped, stop = max(low - (ends[node] - sizes[node]), 0), starts[node] + sizes[node] - max(ends[node] - high, 0)
        if starts[node] + skipped >= stop:
            continue
        begun = node if skipped else begun
        sums = pointer(store, (spare if skipped else slots[node]) * size)
        for stripe in range(len(stripes) - 1):
            first, last = stripes[stripe], stripes[stripe + 1]
            for at in range(int64(cell_start[first]), int64(cell_start[last])):
                sums[at] = 0
            source = pointer(matrix.narrow, first), width, last - first, rows, starts[node] + skipped, stop
            if n_channels == 2 and not counts_rows:  # as a constant, the commonest case needs no multiplication
                add_rows(sums, pointer(cell_start, first), 2, 0, *source, labels, masses, moments)
            else:
                add_rows(sums, pointer(cell_start, first), n_channels, rows_channel, *source, labels, masses, moments)
        if minuends[node] != NO_SLOT and not skipped:
            parent = pointer(store, minuends[node] * size)
            for at in range(size):
                parent[at] -= sums[at]
    return begun
