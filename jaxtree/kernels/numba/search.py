"""A level's search, cut into jobs and shared among threads. Each lists, scores and picks from a tile of its own."""

import threading

import numpy as np

from jaxtree import ragged
from jaxtree.kernels.family import NO_SLOT
from jaxtree.kernels.interface import Levels, Query
from jaxtree.kernels.numba.cells import Scratch
from jaxtree.kernels.numba.listing import Jobs, Nodes, Setup, list_candidates, list_levels
from jaxtree.kernels.numba.tiles import GROWTH, LANES, Tiles, full_blocks, judge, size_class, tile_widths
from jaxtree.kernels.numba.workspace import Entries, Workspace, batches
from jaxtree.runtime.memory import frozen, row_sums
from jaxtree.runtime.threads import ONE_THREAD
from jaxtree.split.candidates import FEATURE_SHIFT, ORDERED, leading_channels
from jaxtree.split.choice import Choice, Offers, choose

THREADED_CELLS = 1 << 18  # less work than this ends before another thread would wake
COMPARED_ROWS = 2048  # which stay in cache
FEW_BINS = 16  # without such a column, constant ones are too rare to look for
ONE_WIDTH_SUMS = 1 << 18
BATCH_CELLS = 1 << 21  # so that Ctrl-C and idle threads wait for no more than this
LONG_JOB_CELLS = 1 << 18  # a node with more to tally than this, and than a thread's share, has a job for each feature


class Searcher:
    def __init__(self, space: Workspace, store: np.ndarray) -> None:
        plan = space.plan
        self._space, self._store, self._local = space, store, threading.local()
        self._renumbers = plan.rule.criterion.symmetric and plan.n_classes > 2
        self._has_nominal = bool((plan.method != ORDERED).any())
        self._mean_bins = int(space.matrix.missing.mean()) + 1
        self._least_blocks = size_class(int(space.matrix.missing.max()) // LANES + 1)
        self._wide_share = float(np.mean(space.matrix.place < 0))
        rows_channel = (plan.n_channels - 1) * plan.rule.counts_rows
        compared_rows = COMPARED_ROWS if space.matrix.missing.min() <= FEW_BINS else 0
        facts = plan.rule.criterion.is_regression, self._renumbers, plan.skips_runs, plan.rule.c45
        self._setup = Setup(plan.method, plan.guarded, plan.n_channels, rows_channel, compared_rows, *facts)

    def choose(self, query: Query, nodes: Nodes, entries: Entries) -> Choice:
        offers, divided = self._offers(query, nodes, entries)
        if not divided.any():
            return offers.taken()
        n_features, rule = query.features.shape[1], self._space.plan.rule
        first = ragged.offsets(np.where(divided, n_features, 1))[:-1]
        best, places = Choice(*(field[first] for field in offers.taken())), first[divided, None] + np.arange(n_features)
        chosen = choose(rule, Offers(*(field[places] for field in offers)), query.weight[divided], query.roles)
        for field, found in zip(best, chosen, strict=True):
            field[divided] = found
        return best

    def offers(self, query: Query, nodes: Nodes, entries: Entries) -> Offers:
        return Offers(*(field.reshape(len(query.nodes), -1) for field in self._offers(query, nodes, entries)[0]))

    def levels(self, cuts: np.ndarray, nodes: Nodes, entries: Entries) -> Levels:
        sizes, per_node = nodes.stop - nodes.start, np.empty(len(cuts), np.int64)
        bounds = np.minimum(sizes, self._space.matrix.missing[cuts >> FEATURE_SHIFT])
        inputs = cuts, nodes, self._leading(nodes), self._setup, self._space.matrix, self._store

        def run(batch: tuple[int, int]) -> np.ndarray:
            found = np.empty((2, bounds[slice(*batch)].sum()), np.int32)
            return found[:, : list_levels(*batch, *inputs, self._scratch(), *entries, per_node, *found)]

        count = self._space.workers.count if sizes.sum() >= THREADED_CELLS else 1
        return Levels(per_node, *np.hstack(self._space.workers.map(run, batches(sizes, count))))

    def _offers(self, query: Query, nodes: Nodes, entries: Entries) -> tuple[Offers, np.ndarray]:
        """An offer for each job, and which nodes are *divided* into a job for each feature."""
        costs, widths, divided = self._size_up(nodes, query.features.shape[1])
        jobs, per_node = _jobs(query, divided)
        # Jobs run grouped by the width of their tiles, and their offers are then put back in order.
        order = np.argsort(widths[jobs.node], kind="stable") if widths.min() < widths.max() else None
        if order is not None:
            jobs = jobs._replace(node=jobs.node[order], first=jobs.first[order], last=jobs.last[order])
        offers, total_cost = Offers.none(len(jobs.node)), int(costs.sum())
        inputs = nodes, self._leading(nodes), query.context, self._setup, self._space.matrix, self._store
        tasks = self._tasks(widths[jobs.node], (costs // per_node)[jobs.node], total_cost)
        workers = self._space.workers if total_cost >= THREADED_CELLS else ONE_THREAD
        workers.map(lambda task: self._run(*task, jobs, inputs, entries, offers), tasks)
        if order is not None:
            for field in offers:
                field[order] = field.copy()
        return offers, divided

    def _size_up(self, nodes: Nodes, n_features: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each node's cost in cells, the width of its tile, and whether it is divided."""
        rule, threads, sizes = self._space.plan.rule, self._space.workers.count, nodes.stop - nodes.start
        listed = np.minimum(sizes, self._mean_bins) * n_features
        costs = listed + (sizes * n_features * np.where(nodes.slot == NO_SLOT, 1, self._wide_share)).astype(np.int64)
        total_cost = int(costs.sum())
        widths = self._widths(nodes, total_cost)
        fair_share = min(total_cost // (2 * threads) if threads > 1 else total_cost, 16 * BATCH_CELLS)
        divided = (listed > full_blocks(int(widths.max())) * LANES // 4) | (costs > max(LONG_JOB_CELLS, fair_share))
        return costs, widths, divided | rule.multiway | rule.ratio

    def _leading(self, nodes: Nodes) -> np.ndarray | None:
        return leading_channels(nodes.sums, self._space.plan.n_classes) if self._has_nominal else None

    def _widths(self, nodes: Nodes, total_cost: int) -> np.ndarray:
        """The channels of each node's tile. Little work is all done at one width, to save calls."""
        plan = self._space.plan
        if not self._renumbers:
            return np.full(len(nodes.start), plan.n_channels)
        present = row_sums(nodes.sums[:, : plan.n_classes] > 0)
        if total_cost * present.max() < ONE_WIDTH_SUMS:
            present[:] = present.max()
        return tile_widths(present) + plan.rule.counts_rows

    def _tasks(self, widths: np.ndarray, costs: np.ndarray, total_cost: int) -> list[tuple[int, int, int]]:
        """Ranges of jobs, each with its width; the widest come first, as they take longest."""
        threads = self._space.workers.count
        if widths[0] == widths[-1] and total_cost < THREADED_CELLS:
            return [(0, len(widths), int(widths[0]))]
        share = max(THREADED_CELLS // 2, min(BATCH_CELLS, total_cost // (2 * threads) if threads > 1 else total_cost))
        bounds = [0, *(np.flatnonzero(np.diff(widths)) + 1).tolist(), len(widths)]
        return [
            (low + first, low + stop, int(widths[low]))
            for high, low in zip(bounds[:0:-1], bounds[-2::-1], strict=True)
            for first, stop in batches(costs[low:high], round(costs[low:high].sum() / share))
        ]

    def _run(
        self, job: int, stop: int, width: int, jobs: Jobs, inputs: tuple, entries: Entries, offers: Offers
    ) -> None:
        scratch, tiles = self._scratch(), self._local.tiles
        capacity = max(full_blocks(width), self._least_blocks)
        while job < stop:
            tile = tiles.get(width, capacity)
            done, n_blocks = list_candidates(job, stop, jobs, *inputs, scratch, tile, *entries)
            if done == job:  # one job alone overflows the tile
                capacity *= GROWTH
            elif n_blocks:
                begin, end = jobs.begin[job:done], jobs.end[job:done]
                judge(self._space.plan.rule, tiles, tile, n_blocks, begin, end, offers, job)
            job = done

    def _scratch(self) -> Scratch:
        if not hasattr(self._local, "scratch"):
            self._local.scratch, self._local.tiles = Scratch.of(self._space), Tiles(self._space.sum_dtype)
        return self._local.scratch


def _jobs(query: Query, divided: np.ndarray) -> tuple[Jobs, np.ndarray]:
    """A job for each feature of a divided node, and one for all those of any other; and how many each node has."""
    n_lists, n_features = query.features.shape
    per_node = np.where(divided, n_features, 1)
    node = np.arange(len(divided))
    first = node * n_features if n_lists > 1 else np.zeros_like(node)
    last = first + n_features
    if divided.any():
        node, first = node.repeat(per_node), ragged.ranges(first, per_node)
        last = np.where(divided[node], first + 1, last[node])
    return Jobs(node, first, last, frozen(query.features.ravel()), *np.empty((2, len(node)), np.int64)), per_node
