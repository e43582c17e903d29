"""The memory that one thread searches in, and keeps to itself; state.py says what each part is for."""

from typing import Any

import numpy as np

from jaxtree.data.matrices import SPARSE
from jaxtree.kernels.interface import Task
from jaxtree.kernels.numba import linking, state
from jaxtree.kernels.numba.inside import ZOOMED_CODES
from jaxtree.kernels.numba.intrinsics import MARKS
from jaxtree.kernels.numba.layout import Holder, Layout
from jaxtree.kernels.numba.ordering import RADIX
from jaxtree.kernels.numba.state import CHUNK, GROUP, HELD_ADDENDS, PIECE
from jaxtree.kernels.numba.tallies import COLUMN_START
from jaxtree.kernels.numba.team import LINE
from jaxtree.kernels.numba.user import ARGUMENTS, MANY
from jaxtree.kernels.numba.words import STRIDE
from jaxtree.runtime.memory import aligned
from jaxtree.split.candidates import EXHAUSTIVE_CATEGORIES, ORDERED, ORDERINGS

FULL_TILE = 256  # candidates: enough to fill the vectors, and few enough to stay in the first cache


def make_tile(tile: Any, holder: Holder, layout: Layout, task: Task) -> None:
    n_channels = task.objective.n_channels
    is_built_in = linking.is_built_in(task.objective)
    full_size = FULL_TILE if is_built_in else MANY // 2
    longest = max(layout.most_bins, (ZOOMED_CODES + 1) * layout.has_steps)
    if np.any(nominal := task.method != ORDERED):
        subsets = max(ORDERINGS * int(layout.bins.missing[nominal].max()), 1 << (EXHAUSTIVE_CATEGORIES - 1))
        longest = max(longest, 3 * subsets)
    # An odd number of cache lines, so that the channels do not all fall in one set of the cache.
    capacity = ((full_size + 2 * longest) // LINE + 2 | 1) * LINE
    small = np.empty((3, n_channels + LINE), np.int64)
    holder.fill(
        tile,
        capacity=capacity,
        full_size=full_size,
        left=aligned((n_channels, capacity), np.int64),
        cuts=aligned((capacity,), np.int64),
        gains=aligned((capacity,), np.float64),
        spare=aligned((ARGUMENTS + (0 if is_built_in else 2 * n_channels), capacity), np.float64),
        listings=state.TileListing.array(full_size + 4 * ORDERINGS),
        channels=small[0],
        live_of=small[1],
        totals=small[2],
    )


def make_scratch(
    scratch: Any, holder: Holder, layout: Layout, task: Task, sum_type: np.dtype, shares_histograms: bool
) -> None:
    n_channels = task.objective.n_channels
    histogram_size = layout.n_bins * n_channels
    n_bins = max(layout.most_bins, ZOOMED_CODES + 1) + 2 * MARKS
    is_nominal = task.method != ORDERED
    n_cells = int(layout.bins.missing[is_nominal].max(initial=0)) + 4
    holder.fill(
        scratch,
        sums=np.zeros((COLUMN_START + n_bins) * n_channels, sum_type),
        marks=np.zeros(COLUMN_START + n_bins, np.uint8),
        coarse_marks=np.zeros(n_bins // MARKS + MARKS, np.uint8),
        occupied=np.empty(n_bins, np.uint32),
        group=np.empty(GROUP + 1, np.int64),
        moments=np.empty(HELD_ADDENDS * n_channels + LINE, np.int64),
        bins=np.empty(CHUNK, np.uint32),
        cell_sums=np.empty(n_cells * n_channels, np.int64),
        cursors=np.empty(n_cells, np.int64),
        masses=np.empty(max(n_cells, n_channels), np.int64),
    )
    if shares_histograms:
        holder.fill(scratch, histogram=aligned((histogram_size,), sum_type))
    if linking.has_words(task):
        words = aligned((len(layout.bundle_widths) * STRIDE,), np.int64)
        words[:] = 0
        holder.fill(scratch, words=words)
    if layout.has_steps:
        holder.fill(scratch, chosen=np.empty(layout.n_rows, np.uint32), codes=np.empty(layout.n_rows, np.uint16))
    if is_nominal.any():
        by_cell = {"cell_bins": np.int64, "order": np.int64, "keys": np.float64, "branch_of": np.uint32}
        holder.fill(scratch, **{name: np.empty(n_cells, dtype) for name, dtype in by_cell.items()})
        holder.fill(scratch, sorting=np.empty(RADIX + 2 * n_cells, np.int64))
    if SPARSE in layout.storages:
        holder.fill(
            scratch,
            sparse_sums=np.zeros(histogram_size, sum_type),
            sparse_marks=np.zeros(layout.n_bins + MARKS, np.uint8),
            touched=np.append(layout.packed.storage != SPARSE, np.zeros(MARKS, bool)),
        )


def make_search(search: Any, holder: Holder, layout: Layout, task: Task) -> None:
    n_features = layout.n_features
    holder.fill(
        search,
        features=np.empty(n_features + 1, np.int64),
        offers=state.Offer.array(n_features + 1),
        sides=np.empty((n_features, 2, task.objective.n_channels), np.int64),
        on_left=np.empty(layout.n_rows // PIECE + 1, np.int64),
    )
    if task.policy.draws_features:
        holder.fill(search, shuffled=np.arange(n_features), swaps=np.empty(n_features, np.int64))
