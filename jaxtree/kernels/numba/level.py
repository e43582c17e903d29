"""A level of the numba kernel. Entries lie node by node, and in a node by ascending row."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jaxtree import ragged
from jaxtree.kernels.family import Family
from jaxtree.kernels.frames import Extremes, Frames, choose_frames
from jaxtree.kernels.interface import EXTRAS, Levels, Plan, Query, Roots, Splits, Survey
from jaxtree.kernels.numba.histograms import Store
from jaxtree.kernels.numba.listing import Nodes
from jaxtree.kernels.numba.partition import partition
from jaxtree.kernels.numba.search import Searcher
from jaxtree.kernels.numba.survey import add_up_classes, add_up_targets, find_extremes
from jaxtree.kernels.numba.workspace import Entries, Load, Pieces, Workspace
from jaxtree.runtime.memory import frozen
from jaxtree.runtime.threads import Workers
from jaxtree.split.choice import Choice, Offers


class Fit(NamedTuple):
    space: Workspace
    store: Store
    searcher: Searcher


class Descent(NamedTuple):
    """What a level has from the one above."""

    depth: int
    sizes: np.ndarray
    load: Load
    family: Family
    frames: Frames | None  # of each node's parent


def first_level(plan: Plan, roots: Roots, workers: Workers) -> "NumbaLevel":
    space, n_roots = Workspace(plan, workers), len(roots.sizes)
    store = Store(space, int(roots.sizes.sum()))
    rows = np.arange(len(plan.data), dtype=np.uint32) if roots.rows is None else roots.rows
    labels = (plan.target if roots.rows is None else plan.target[rows]) if plan.n_classes else None
    # Numba would compile again for a read-only array.
    load = Load._make(a if a is None else np.require(a, None, ["C", "W"]) for a in (rows, labels, roots.weights))
    frames = Frames.none(n_roots) if plan.needs_frames else None
    descent = Descent(0, roots.sizes, load, Family.of_orphans(n_roots), frames)
    return NumbaLevel(Fit(space, store, Searcher(space, store.sums)), descent)


class NumbaLevel:
    query_pairs = 1 << 17  # each may be a job, of about 100 bytes

    def __init__(self, fit: Fit, descent: Descent) -> None:
        self._fit, self._space = fit, fit.space
        self._depth, self._sizes, self._load, self._family, self._frames = descent
        self._starts = ragged.offsets(self._sizes)[:-1]
        self._pieces = Pieces.of(self._starts, self._sizes)
        plan, (row, label, weight) = fit.space.plan, self._load
        mass = fit.space.buffer("mass", len(row), np.int64) if plan.rule.weighted else weight
        moment = None if plan.n_classes else fit.space.buffer("moment", len(row), np.int64)
        self._entries = Entries(row, label, mass, moment)

    def survey(self) -> Survey:
        extremes = None
        if self._frames:
            extremes = self._extremes()
            self._frames, inherited = choose_frames(extremes, self._sizes, self._frames)
            self._family = self._family.within(inherited)
        self._sums, extras = self._add_up()
        if self._space.plan.rule.counts_rows:
            self._sums[:, -1] = self._sizes
        return Survey(self._sizes, self._sums, extras, extremes, self._frames)

    def accumulate(self, nodes: np.ndarray) -> None:
        self._slots = self._fit.store.fill(nodes, self._starts, self._sizes, self._entries, self._family)

    def offers(self, query: Query) -> Offers:
        return self._fit.searcher.offers(query, self._nodes(query.nodes), self._entries)

    def search(self, queries: Iterable[Query]) -> Choice:
        parts = [self._fit.searcher.choose(query, self._nodes(query.nodes), self._entries) for query in queries]
        return parts[0] if len(parts) == 1 else Choice(*map(np.concatenate, zip(*parts, strict=True)))

    def levels(self, nodes: np.ndarray, cuts: np.ndarray) -> Levels:
        return self._fit.searcher.levels(cuts, self._nodes(nodes), self._entries)

    def route(self, splits: Splits) -> tuple["NumbaLevel", np.ndarray]:
        pieces = Pieces.of(self._starts[splits.nodes], self._sizes[splits.nodes])
        sizes, load, above = partition(self._space, splits, pieces, self._load, self._entries.mass, self._depth)
        family = Family.of_children(self._slots[splits.nodes], splits.n_branches, splits.missing_branch)
        frames = self._frames and Frames(*(field[splits.nodes].repeat(splits.n_branches) for field in self._frames))
        return NumbaLevel(self._fit, Descent(self._depth + 1, sizes, load, family, frames)), above

    def _extremes(self) -> Extremes:
        pieces, (row, _, _, moment) = self._pieces, self._entries
        targets = (None, None) if moment is None else (frozen(self._space.plan.target), moment.view(np.float64))
        found = np.empty((len(pieces.node), 3))
        self._space.each_piece(find_extremes, pieces, row, self._load.weight, *targets, found)
        return Extremes(*map(pieces.fold, (np.minimum, np.maximum, np.maximum), found.T))

    def _add_up(self) -> tuple[np.ndarray, np.ndarray]:
        plan, pieces, frames, (_, label, mass, moment) = self._space.plan, self._pieces, self._frames, self._entries
        sums = np.zeros((len(pieces.node), plan.n_channels), np.int64)
        extras = np.zeros((len(pieces.node), EXTRAS), np.int64)
        if moment is None:
            scaling = (self._load.weight, frames.weight_scale) if frames else (None, None)
            self._space.each_piece(add_up_classes, pieces, label, mass, *scaling, plan.n_classes, sums)
        else:
            targets = moment.view(np.float64), moment
            self._space.each_piece(add_up_targets, pieces, *targets, self._load.weight, mass, frames, sums, extras)
        return pieces.fold(np.add, sums), pieces.fold(np.add, extras)

    def _nodes(self, nodes: np.ndarray) -> Nodes:
        starts = self._starts[nodes]
        return Nodes(starts, starts + self._sizes[nodes], self._slots[nodes], self._sums[nodes])
