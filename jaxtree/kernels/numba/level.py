"""A level of the numba kernel. Entries lie node by node, and in a node by ascending row."""

from typing import NamedTuple

import numpy as np

from jaxtree import ragged
from jaxtree.kernels.interface import EXTRAS, Extremes, Frames, Levels, Plan, Query, Roots, Splits, Sums
from jaxtree.kernels.numba.histograms import NONE, Family, Store
from jaxtree.kernels.numba.listing import Nodes
from jaxtree.kernels.numba.partition import partition
from jaxtree.kernels.numba.search import Searcher
from jaxtree.kernels.numba.survey import add_up_classes, add_up_targets, find_extremes
from jaxtree.kernels.numba.workspace import Entries, Pieces, Workspace
from jaxtree.runtime.memory import frozen
from jaxtree.runtime.threads import Workers
from jaxtree.split.choice import Offers
from jaxtree.tree import SPREAD


class Shared(NamedTuple):
    space: Workspace
    store: Store
    searcher: Searcher


def first_level(plan: Plan, roots: Roots, workers: Workers) -> "NumbaLevel":
    space = Workspace(plan, workers)
    store = Store(space, int(roots.sizes.sum()))
    rows = np.arange(len(plan.data), dtype=np.uint32) if roots.rows is None else roots.rows
    weights = None if roots.weights is None else np.require(roots.weights, requirements=["C", "W"])
    orphans = np.full(len(roots.sizes), NONE)
    return NumbaLevel(
        Shared(space, store, Searcher(space, store.sums)), 0, roots.sizes, rows, weights, Family(orphans, orphans)
    )


class NumbaLevel:
    def __init__(
        self, shared: Shared, depth: int, sizes: np.ndarray, row: np.ndarray, weight: np.ndarray | None, family: Family
    ) -> None:
        self.sizes = sizes
        self._shared, self._depth, self._weight, self._family = shared, depth, weight, family
        self._space = space = shared.space
        self._starts = ragged.offsets(sizes)[:-1]
        self._pieces = Pieces.of(self._starts, sizes)
        self._entries = Entries(
            row,
            space.buffer("label", len(row), np.uint16) if space.plan.n_classes else None,
            None if weight is None else space.buffer("mass", len(row), np.int64),
            None if space.plan.n_classes else space.buffer("moment", len(row), np.int64),
        )

    def extremes(self) -> Extremes:
        pieces, (row, _, _, moment) = self._pieces, self._entries
        targets = (None, None) if moment is None else (frozen(self._space.plan.target), moment.view(np.float64))
        found = np.empty((len(pieces.node), 3))
        self._space.each_piece(pieces, lambda *batch: find_extremes(*batch, pieces, row, self._weight, *targets, found))
        return Extremes(*map(pieces.fold, (np.minimum, np.maximum, np.maximum), found.T))

    def sums(self, frames: Frames | None) -> Sums:
        plan, pieces, (row, label, mass, moment) = self._space.plan, self._pieces, self._entries
        sums, extras = (
            np.zeros((len(pieces.node), plan.n_channels), np.int64),
            np.zeros((len(pieces.node), EXTRAS), np.int64),
        )
        if moment is None:
            rest = self._weight, mass, frames and frames.weight_scale, plan.n_classes, sums
            self._space.each_piece(
                pieces, lambda *batch: add_up_classes(*batch, pieces, row, frozen(plan.target), label, *rest)
            )
        else:
            inputs = pieces, moment.view(np.float64), moment, self._weight, mass, frames
            self._space.each_piece(pieces, lambda *batch: add_up_targets(*batch, *inputs, sums, extras))
        self._sums = pieces.fold(np.add, sums)
        if plan.rule.counts_rows:
            self._sums[:, -1] = self.sizes
        if frames:
            sibling, parent_slot = self._family
            self._family = Family(sibling, np.where(frames.inherited & frames.inherited[sibling], parent_slot, NONE))
        return Sums(self._sums, pieces.fold(np.add, extras))

    def accumulate(self, nodes: np.ndarray) -> None:
        self._slots = self._shared.store.fill(nodes, self._starts, self.sizes, self._entries, self._family)

    def search(self, query: Query) -> Offers:
        return self._shared.searcher.search(query, self._nodes(query.nodes), self._entries)

    def levels(self, nodes: np.ndarray, cuts: np.ndarray) -> Levels:
        return self._shared.searcher.levels(cuts, self._nodes(nodes), self._entries)

    def route(self, splits: Splits) -> tuple["NumbaLevel", np.ndarray]:
        pieces = Pieces.of(self._starts[splits.nodes], self.sizes[splits.nodes])
        sizes, row, weight, above = partition(self._space, splits, pieces, self._entries, self._weight, self._depth)
        in_two = (splits.n_branches == 2) & (splits.missing_branch != SPREAD)
        parent_slot = np.where(in_two, self._slots[splits.nodes], NONE).repeat(splits.n_branches)
        # The numbers of two siblings add up to twice the first's, plus one.
        sibling = (2 * ragged.offsets(splits.n_branches)[:-1] + 1).repeat(splits.n_branches) - np.arange(len(sizes))
        family = Family(np.where(parent_slot == NONE, NONE, sibling), parent_slot)
        return NumbaLevel(self._shared, self._depth + 1, sizes, row, weight, family), above

    def _nodes(self, nodes: np.ndarray) -> Nodes:
        starts = self._starts[nodes]
        return Nodes(starts, starts + self.sizes[nodes], self._slots[nodes], self._sums[nodes])
