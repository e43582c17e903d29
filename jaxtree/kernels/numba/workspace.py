"""The memory that the threads of a task share, and a workspace for each that points to it; see state.py.

Most arrays are sized for the worst case. A page that is never touched costs nothing.
"""

import ctypes
import sys
from typing import Any, cast

import numpy as np

from jaxtree.kernels.interface import Task
from jaxtree.kernels.numba import linking, state
from jaxtree.kernels.numba.entries import LONG_SUMS
from jaxtree.kernels.numba.intrinsics import MARKS
from jaxtree.kernels.numba.layout import Holder, Layout
from jaxtree.kernels.numba.scratch import make_scratch, make_search, make_tile
from jaxtree.kernels.numba.search import NODE_BLOCK
from jaxtree.kernels.numba.state import COUNT, LABEL, TARGET, WEIGHT
from jaxtree.kernels.numba.team import LINE, OUT_OF_CATEGORIES, OUT_OF_NODES, OUT_OF_SPILL, OUT_OF_STACK
from jaxtree.runtime.memory import aligned, require_memory
from jaxtree.split.candidates import MULTIWAY, ORDERED
from jaxtree.split.criteria import ENTROPY, GINI, SQUARED_ERROR
from jaxtree.split.objectives import Classes, Means, Newton, Ranks, Weighting
from jaxtree.split.policy import Choice

HISTOGRAM_BYTES = 256 << 20  # for all that are kept
STRIPE_BYTES = 256 << 10
FEWEST_HISTOGRAM_ROWS = 64
FIRST_BYTES = 2 << 30  # the most that is set aside for nodes before a tree has shown that it needs more
GROWTH = 4  # of a capacity that has run out

if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
else:
    _give_way = ctypes.CDLL(None).sched_yield
GIVE_WAY = ctypes.cast(_give_way, ctypes.c_void_p).value

CARRIED = {
    LABEL: ("label", np.uint16),
    COUNT: ("count", np.int32),
    WEIGHT: ("weight", float),
    TARGET: ("target", float),
}
COUNTERS = "failure", "holders", "idle", "lock", "n_queued", "n_free"


class Workspaces:
    """One for each thread. `growth` multiplies each capacity that has run out, by its reason."""

    def __init__(
        self, layout: Layout, task: Task, n_threads: int, growth: dict[int, int], callbacks: dict[str, int]
    ) -> None:
        self._layout = layout
        self._task = task
        self._n_threads = n_threads
        self._growth = growth
        self._holder = Holder()
        self.variant = linking.variant_for(task.objective)
        self._sum_type = np.dtype(np.int64 if self.variant & LONG_SUMS else np.uint32)
        self._histogram_size = layout.n_bins * task.objective.n_channels
        spreads = task.policy.choice is Choice.C45 and layout.has_missing
        self._spill = 4 * layout.n_rows * growth[OUT_OF_SPILL] * spreads
        self._node_bytes = ctypes.sizeof(state.Node.memory) + 8 * task.objective.n_channels
        self._is_multiway = task.method == MULTIWAY
        self._branches = int((layout.bins.missing[self._is_multiway] + 1).sum())

        shared = state.Workspace.memory()
        shared.table = layout.table
        self._set_rules(shared.rules)
        self._make_entries(shared)
        self._make_tree(shared.tree)
        self._make_team(shared.team)
        steps = linking.link(task, layout, len(self.histograms) > 0, spreads)
        self._holder.fill(shared.steps, **steps, **callbacks)
        self.threads = [self._own(shared, thread) for thread in range(n_threads)]
        self.addresses[:] = [ctypes.addressof(work) for work in self.threads]

    def counter(self, name: str) -> np.ndarray:
        return self.counters[COUNTERS.index(name)]

    def reset(self) -> None:
        """Make ready for a tree whose root is in the queue."""
        self.counters[:] = 0
        self.counter("holders")[0] = self.counter("n_queued")[0] = 1
        self.counter("n_free")[0] = len(self.histograms)
        self.progress[:, 0] = [1, 0]
        self.groups[0] = -1
        self.free[:] = self.histograms

    def _set_rules(self, rules: Any) -> None:
        task = self._task
        objective = self._task.objective
        policy = self._task.policy
        criterion = getattr(objective, "criterion", None)
        n_classes = objective.n_classes if isinstance(objective, Classes) else 0
        is_charged = bool(task.charge_rate.any())
        is_real = objective.weighting is Weighting.REAL
        rules.limits = state.Limits.memory(*policy.limits)
        self._holder.fill(
            rules,
            choice=policy.choice,
            random_cuts=policy.random_cuts,
            method=task.method,
            charge_rate=task.charge_rate,
            n_classes=n_classes,
            n_channels=objective.n_channels,
            counts_rows=objective.counts_rows,
            in_spans=criterion in (None, SQUARED_ERROR),
            is_charged=is_charged,
            renumbers=n_classes > 2 and linking.is_built_in(objective),
            is_bounded=criterion in (GINI, ENTROPY, SQUARED_ERROR) and policy.choice is Choice.GAIN and not is_real,
            splits_tell_totals=not objective.is_scaled,
            subtracts_squares=is_charged and isinstance(objective, Newton),
        )
        if isinstance(objective, Newton):
            self._holder.fill(
                rules, count_bits=objective.count_bits, square_scale=objective.square_scale, l2=objective.l2
            )
        if linking.has_words(task):
            self._holder.fill(rules, moment_shift=cast(Newton, objective).moment_shift)
        if isinstance(objective, Ranks):
            self._holder.fill(rules, rank_shift=objective.rank_shift, is_bounded=not is_real)
        if isinstance(objective, Means):  # whose cost is too rough to bound a gain
            self._holder.fill(rules, n_columns=objective.n_columns, is_bounded=False)
        if task.values is not None:
            self._holder.fill(rules, values=task.values)
        if policy.monotonic is not None:
            self._holder.fill(rules, monotonic=np.ascontiguousarray(policy.monotonic, np.int8))
        if policy.groups is not None:
            bits = np.pad(policy.groups, [(0, 0), (0, -policy.groups.shape[1] % 64)])
            groups = np.ascontiguousarray(np.packbits(bits, axis=1)).view(np.int64)
            self._holder.fill(rules, groups=groups, group_words=groups.shape[1])
        self._group_words = rules.group_words

    def _make_entries(self, shared: Any) -> None:
        n_entries = 2 * self._layout.n_rows + self._n_threads * self._spill
        carried = [("row", np.uint32)] + [array for bit, array in CARRIED.items() if self.variant & bit]
        touched = 2 * self._layout.n_rows + self._n_threads * self._spill // GROWTH
        n_bytes = touched * sum(np.dtype(dtype).itemsize for _, dtype in carried)
        require_memory(n_bytes, "Growing a tree on these rows", "Fit on fewer rows, or set max_depth.")
        self._holder.fill(shared.entries, **{name: np.empty(n_entries, dtype) for name, dtype in carried})
        self._holder.fill(shared, branch=np.empty(n_entries + MARKS, np.uint8))

    def _most_nodes(self) -> int:
        limits = self._task.policy.limits
        leaves = min(self._layout.n_rows // limits.min_rows_leaf, 2 * limits.max_leaves * (1 + self._branches))
        if not self._branches and limits.max_depth < 32:
            leaves = min(leaves, 1 << limits.max_depth)
        at_first = min(2 * leaves * (2 if self._branches else 1), FIRST_BYTES // self._node_bytes)
        return (at_first + 2 * NODE_BLOCK * self._n_threads) * self._growth[OUT_OF_NODES]

    def _make_tree(self, tree: Any) -> None:
        task = self._task
        n_nodes = self._most_nodes()
        keeps_totals = task.objective.is_scaled or task.policy.monotonic is not None
        has_categories = bool(np.any(task.method != ORDERED))
        n_categories = min(16 * self._layout.n_rows, n_nodes * self._layout.most_bins, FIRST_BYTES // 8)
        n_categories *= self._growth[OUT_OF_CATEGORIES] * has_categories
        n_bytes = n_nodes * self._node_bytes * (self._growth[OUT_OF_NODES] > 1)
        n_bytes += 8 * n_categories * (self._growth[OUT_OF_CATEGORIES] > 1)
        require_memory(n_bytes, "This tree", "Set max_depth, or a least size for its leaves.")
        self.progress = np.zeros((2, LINE), np.int64)
        self.groups = np.empty((n_nodes, self._group_words), np.int64)
        self._holder.fill(
            tree,
            nodes=state.Node.array(n_nodes),
            sums=np.empty((n_nodes, task.objective.n_channels), np.int64),
            totals=state.Totals.array(n_nodes * keeps_totals),
            keeps_totals=keeps_totals,
            groups=self.groups,
            n_nodes=self.progress[0],
            node_capacity=min(n_nodes, 2**31 - 1),
            category=np.empty(n_categories, np.int32),
            branch=np.empty(n_categories, np.int32),
            n_categories=self.progress[1],
            category_capacity=n_categories,
            root_weight=np.zeros(LINE),
        )

    def _make_team(self, team: Any) -> None:
        self.counters = np.zeros((len(COUNTERS), LINE), np.int64)
        self.addresses = np.empty(self._n_threads, np.int64)
        self._boards = np.zeros((4, self._n_threads, LINE), np.int64)
        self.queue = (state.Open.memory * self._n_threads)()
        self._holder.fill(
            team,
            n_threads=self._n_threads,
            workspaces=self.addresses,
            boards_open=self._boards[0],
            give_way=GIVE_WAY,
            queue=ctypes.addressof(self.queue),
            **{name: self.counters.ctypes.data + 8 * LINE * at for at, name in enumerate(COUNTERS)},
        )
        self._make_histograms(team)

    def _make_histograms(self, team: Any) -> None:
        layout, size = self._layout, self._histogram_size
        # One pays once a node has more values to tally than the histogram has sums to clear and read.
        least_rows = max(FEWEST_HISTOGRAM_ROWS, int(size / max(layout.values_a_row, 1)))
        stride = -(-size * self._sum_type.itemsize // 64) * 64
        count = min(HISTOGRAM_BYTES // stride, 2 * layout.n_rows // least_rows - 1, self._most_nodes())
        if 3 * self._task.policy.limits.max_features < layout.n_features:  # few drawn features are sooner tallied
            count = 0
        self.histograms = self.free = np.empty(0, np.int64)
        team.histogram_rows = least_rows if count > 0 else layout.n_rows + 1
        if count <= 0:
            return
        memory = aligned((count, stride), np.uint8)
        self._holder.arrays.append(memory)
        self.histograms = memory.ctypes.data + stride * np.arange(count)[::-1]
        self.free = self.histograms.copy()
        n_bytes = layout.bundle_widths.cumsum() * (stride // layout.n_bins)
        stripes = np.append(np.flatnonzero(np.diff((n_bytes - 1) // STRIPE_BYTES, prepend=-1)), len(n_bytes))
        self._holder.fill(team, free=self.free, histogram_size=size, stripes=stripes, n_stripes=len(stripes) - 1)

    def _own(self, shared: Any, thread: int) -> Any:
        work = state.Workspace.memory.from_buffer_copy(shared)
        is_open, next_piece, guests, lock = self._boards[:, thread]
        self._holder.fill(work.board, is_open=is_open, next_piece=next_piece, guests=guests, lock=lock)
        self._holder.fill(work.board, stamps=np.zeros(self._layout.n_rows // FEWEST_HISTOGRAM_ROWS + 1, np.int64))
        shares_histograms = len(self.histograms) > 0 and self._n_threads > 1
        make_tile(work.tile, self._holder, self._layout, self._task)
        make_scratch(work.scratch, self._holder, self._layout, self._task, self._sum_type, shares_histograms)
        make_search(work.search, self._holder, self._layout, self._task)
        policy = self._task.policy
        n_open = min(self._most_nodes(), 2 * policy.limits.max_leaves) if policy.is_best_first else 0
        n_open = (n_open + 128 + self._branches) * self._growth[OUT_OF_STACK]
        spill_start = 2 * self._layout.n_rows + thread * self._spill
        self._holder.fill(
            work,
            thread=thread,
            stack=state.Open.array(n_open),
            stack_capacity=n_open,
            heap=np.empty(n_open, np.int64),
            spill_start=spill_start,
            spill_stop=spill_start + self._spill,
        )
        return work
