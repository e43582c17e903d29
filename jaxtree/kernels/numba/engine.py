"""The engine for the CPU. A tree is grown in compiled code, by threads that do not hold the GIL."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.hashing import mix
from jaxtree.kernels.interface import NO_LEAF, Grown, Sample, Splits, Task
from jaxtree.kernels.numba import growth, linking, results, state
from jaxtree.kernels.numba.layout import Holder, Layout
from jaxtree.kernels.numba.structs import Step
from jaxtree.kernels.numba.team import OUT_OF_CATEGORIES, OUT_OF_NODES, OUT_OF_SPILL, OUT_OF_STACK, STOPPED
from jaxtree.kernels.numba.workspace import GROWTH, Workspaces
from jaxtree.runtime.threads import Workers
from jaxtree.split.objectives import Newton, Totals
from jaxtree.split.scales import ORPHAN

THREAD_WORK = 1 << 13  # values for each thread; a smaller table is done before another thread would wake
HELPER_WORK = 1 << 18  # likewise for a tree grown best first, where the other threads only help with large nodes
THREADED_LEAVES = 1 << 17  # rows

TOTALS = np.dtype(state.Totals.memory)
TARGETS = {
    state.LABEL: ("label", np.uint16),
    state.TARGET: ("target", np.float64),
    state.AMOUNTS: ("amounts", np.int64),
    state.COLUMNS: ("columns", np.float64),
}


class NumbaEngine:
    def __init__(self, data: BinnedDataset) -> None:
        self._layout = Layout(data.packed, data.bins, bool(data.has_missing.any()))

    def begin(self, task: Task, workers: Workers) -> "NumbaGrower":
        bundled = self._layout.bundled if isinstance(task.objective, Newton) else None
        return NumbaGrower(bundled or self._layout, task, workers)


class NumbaGrower:
    def __init__(self, layout: Layout, task: Task, workers: Workers) -> None:
        self._layout = layout
        self._task = task
        self._workers = workers
        work_each = HELPER_WORK if task.policy.is_best_first else THREAD_WORK
        self._n_threads = max(1, min(workers.count, int(layout.n_rows * layout.values_a_row) // work_each))
        self._errors: list[BaseException] = []
        self._evaluators = linking.evaluators(task.objective, self._errors.append)
        self._growth = dict.fromkeys((OUT_OF_NODES, OUT_OF_CATEGORIES, OUT_OF_STACK, OUT_OF_SPILL), 1)
        self._allocate()

    def grow(self, samples: Sequence[Sample], on_nodes: Callable[[int], None] = lambda _: None) -> list[Grown]:
        return [self._grow(sample, on_nodes) for sample in samples]

    def leaf_of_row(self) -> np.ndarray:
        n_rows = self._layout.n_rows
        leaves = np.empty(n_rows, np.int32) if self._has_all_rows else np.full(n_rows, NO_LEAF, np.int32)
        n_parts = self._n_threads if n_rows >= THREADED_LEAVES else 1

        def mark(part: int) -> None:
            low, high = n_rows * part // n_parts, n_rows * (part + 1) // n_parts
            self._call(results.mark_leaves, self._fields.shape[1], self._fields, low, high, leaves)

        self._workers.map(mark, range(n_parts))
        return leaves

    def _allocate(self) -> None:
        callbacks = {name: evaluator.address for name, evaluator in self._evaluators.items()}
        self._spaces = Workspaces(self._layout, self._task, self._n_threads, self._growth, callbacks)

    def _grow(self, sample: Sample, on_nodes: Callable[[int], None]) -> Grown:
        while True:
            holder = self._plant(sample)
            self._workers.map(lambda thread: self._take_turns(thread, on_nodes), range(self._n_threads))
            del holder
            failure = int(self._spaces.counter("failure")[0])
            if failure & STOPPED:
                raise self._errors.pop() if self._errors else KeyboardInterrupt
            if not failure:
                return self._harvest(sample)
            for reason in self._growth:
                self._growth[reason] *= GROWTH if failure & reason else 1
            self._allocate()

    def _plant(self, sample: Sample) -> Holder:
        """Put the root in the queue. The result must be kept until the tree is grown."""
        spaces = self._spaces
        holder = Holder()
        self._has_all_rows = sample.rows is None
        given = self._entries_of(sample, holder)
        for work in spaces.threads:
            work.sample = given
            work.entries.amounts = given.amounts
            work.entries.columns = given.columns
            work.n_open = work.n_waiting = work.next_node = work.last_node = work.n_made = 0
            work.n_leaves = 1
        spaces.reset()
        scale = ORPHAN if self._task.objective.is_scaled else sample.scale
        spaces.queue[0] = state.Open.memory(
            rows=sample.size(self._layout.n_rows),
            twin=self._layout.n_rows,
            key=int(mix(sample.seed, 0)[0]) if self._task.policy.is_random else 0,
            totals=state.Totals.memory(floor=-np.inf, ceiling=np.inf, **scale._asdict()),
        )
        return holder

    def _entries_of(self, sample: Sample, holder: Holder) -> Any:
        given = state.Entries.memory()
        variant = self._spaces.variant
        field, target_type = next(array for bit, array in TARGETS.items() if variant & bit)
        holder.fill(given, **{field: np.ascontiguousarray(self._task.target, target_type)})
        if sample.rows is not None:
            holder.fill(given, row=np.ascontiguousarray(sample.rows, np.uint32))
        if sample.weights is not None:
            name, dtype = ("count", np.int32) if variant & state.COUNT else ("weight", float)
            holder.fill(given, **{name: np.ascontiguousarray(sample.weights, dtype)})
        return given

    def _take_turns(self, thread: int, on_nodes: Callable[[int], None]) -> None:
        work = self._spaces.threads[thread]
        take_turn = _callable(growth.take_turn, 1)
        is_done = False
        try:
            while not is_done:
                before = work.n_made
                is_done = bool(take_turn(ctypes.addressof(work)))
                on_nodes(work.n_made - before)
        except BaseException:
            self._spaces.counter("failure")[0] = STOPPED
            raise

    def _harvest(self, sample: Sample) -> Grown:
        count = 1 + sum(work.n_made for work in self._spaces.threads)
        keeps_totals = self._spaces.threads[0].tree.keeps_totals
        self._fields = fields = np.empty((results.N_FIELDS, count), np.int64)
        sums = np.empty((count, self._task.objective.n_channels), np.int64)
        kept = np.empty(count * keeps_totals, TOTALS)
        n_categories = self._call(results.list_nodes, count, fields, sums, kept)
        category, branch = np.empty((2, n_categories), np.int32)
        if n_categories:
            self._call(results.list_categories, count, fields, category, branch)
        if keeps_totals:
            totals = Totals(fields[results.ROWS], sums, *(kept[name] for name in Totals._fields[2:]))
        else:
            totals = Totals(fields[results.ROWS], sums, 0, 0, 0, 0.0, 0.0, *sample.scale, -np.inf, np.inf)
        return Grown(totals, Splits._make([*fields[results.N_BRANCHES :], category, branch]))

    def _call(self, function: Step, *arguments: Any) -> int:
        words = [one.ctypes.data if isinstance(one, np.ndarray) else one for one in arguments]
        return _callable(function, 1 + len(words))(ctypes.addressof(self._spaces.threads[0]), *words)


@cache
def _callable(function: Step, n_arguments: int) -> Callable[..., int]:
    """A call through ctypes releases the GIL."""
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + n_arguments))(function.address())
