"""A level's search. Every tile is started before any is waited for, and their results come to the host together."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxtree.kernels.interface import Levels, Query
from jaxtree.kernels.xla.arrays import padded
from jaxtree.kernels.xla.cells import NO_SLOT, Histograms, Jobs, Kept, Shape, by_bin, by_rank
from jaxtree.kernels.xla.entries import Entries, Workspace
from jaxtree.kernels.xla.routing import Layout
from jaxtree.kernels.xla.shards import SHARED, program
from jaxtree.kernels.xla.store import Family, Store, pair_up
from jaxtree.kernels.xla.tiles import METHOD_NAMES, Kind, Run, Tiler
from jaxtree.split import candidates, sides
from jaxtree.split.choice import Offers
from jaxtree.split.level import BestSplits, best_splits, level_scores
from jaxtree.split.scores import Context, Rule


class Nodes(NamedTuple):
    """A level, as a search needs it."""

    entries: Entries
    order: Array
    layout: Layout
    sizes: np.ndarray
    frames: np.ndarray | None
    family: Family
    slots: np.ndarray


class Judging(NamedTuple):
    rule: Rule
    method: int
    guarded: bool
    may_miss: bool
    per_feature: bool


class Tile(NamedTuple):
    asked: np.ndarray  # by job: the node's place in the question, or -1 for padding and for a mere sibling
    missing: np.ndarray  # [jobs, features]
    histograms: Histograms


@program(SHARED, SHARED, SHARED)
def judge(how: Judging, histograms: Histograms, missing: Array, context: Array) -> BestSplits:
    scores = level_scores(
        histograms.sums,
        how.rule,
        Context(*context.T),
        method=METHOD_NAMES[how.method],
        missing=missing if how.may_miss else None,
        bins=histograms.bins,
        guarded=how.guarded,
    )
    sequential = how.rule.c45 and how.method != candidates.MULTIWAY
    return best_splits(scores, per_feature=how.per_feature, sequential=sequential)


@program(SHARED, SHARED, SHARED)
def list_levels(how: Judging, histograms: Histograms, missing: Array, cuts: Array) -> tuple[Array, Array]:
    """[jobs, slots]: the bin and branch of each slot of each job's first feature."""
    cells = sides.Cells.of(histograms.sums[:, :1], histograms.bins[:, :1], missing[:, :1])
    return cells.bins[:, 0], sides.branches(how.rule, cells, how.method, how.guarded, cuts)[:, 0]


class Searcher:
    def __init__(self, space: Workspace, n_entries: int) -> None:
        self._space, self._tiler = space, Tiler(space)
        self.store = Store(space, self._tiler, n_entries)
        # Runs of one kind come in the order that breaks ties, so each can be reduced to one offer on the device.
        self._per_feature = space.plan.rule.ratio or len(self._tiler.kinds) > 1 or space.is_small

    def search(self, query: Query, nodes: Nodes) -> Offers:
        runs, started = list(self._tiler.runs(query.features)), []
        for number, run in enumerate(runs):
            how = self._judging(run.kind)
            for asked, missing, histograms in self._tiles(run, query.nodes, query.features, nodes, number):
                best = self._space.shards.run(judge, how, histograms, missing, query.context[asked])
                started.append((number, asked, best))
        shape = len(query.nodes), query.features.shape[1] if self._per_feature else len(runs)
        fields = [np.zeros(shape, dtype) for dtype in (float, np.int64, float, float, np.int64)]
        for number, asked, best in self._space.shards.fetch(started):
            real = asked >= 0
            best = BestSplits._make(None if field is None else field[real].reshape(real.sum(), -1) for field in best)
            rows = asked[real, None]
            lists = rows if len(query.features) > 1 else 0
            places = runs[number].places[lists, best.feature]
            cuts = candidates.pack(query.features[lists, places], best.position.astype(np.int64), *best[3:5])
            for field, found in zip(
                fields, (best.gain, cuts, best.slack, best.information, best.n_allowed), strict=True
            ):
                if found is not None:
                    field[rows, places if self._per_feature else number] = found
        return Offers(np.full(shape[0], shape[1]), *(field.ravel() for field in fields))

    def levels(self, chosen: np.ndarray, cuts: np.ndarray, nodes: Nodes) -> Levels:
        features, started = cuts[:, None] >> candidates.FEATURE_SHIFT, []
        for run in self._tiler.runs(features):
            for asked, missing, histograms in self._tiles(run, chosen, features, nodes, None):
                how = self._judging(run.kind)
                started.append((asked, *self._space.shards.run(list_levels, how, histograms, missing, cuts[asked])))
        parts = []
        for asked, bins, branches in self._space.shards.fetch(started):
            job, slot = np.nonzero((branches >= 0) & (asked >= 0)[:, None])
            parts.append((asked[job], bins[job, slot], branches[job, slot]))
        owner, level, branch = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(owner, kind="stable")
        return Levels(np.bincount(owner, minlength=len(cuts)), level[order], branch[order])

    def _judging(self, kind: Kind) -> Judging:
        return Judging(self._space.plan.rule._replace(multiway=False), *kind[:3], self._per_feature)

    def _tiles(
        self, run: Run, chosen: np.ndarray, features: np.ndarray, nodes: Nodes, stored_as: int | None
    ) -> Iterator[Tile]:
        """The histograms of those of the nodes `chosen` that have features in the run."""
        space, bins, kind = self._space, self._space.plan.data.bins, run.kind
        features = np.take_along_axis(features, run.places, 1)
        columns, missing = bins.place[features], bins.missing[features].astype(np.int32)
        columns = np.where(columns < 0, ~columns, columns).astype(np.int32)
        inputs = space.narrow if kind.is_narrow else space.wide, nodes.entries, nodes.order
        place = np.full(len(nodes.sizes), -1)
        place[chosen] = np.arange(len(chosen))
        keeps = stored_as is not None and kind.is_narrow and self.store.capacity > 0
        members = chosen[np.broadcast_to(run.has_any, chosen.shape)]

        for n_slots, group, derived in self._groups(members, kind, nodes, keeps):
            shape = Shape(space.channels, n_slots, space.strategy)
            for part, size in self._tiler.tiles(run, n_slots, len(group)):
                node, asked = padded(group[part], size), padded(place[group[part]], size, -1)
                is_real, is_derived = np.arange(size) < len(group[part]), padded(derived[part], size)
                lists = asked if len(features) > 1 else np.zeros(size, int)
                jobs = Jobs(
                    nodes.layout.start[:, node].astype(np.int32),
                    (nodes.layout.size[:, node] * (is_real & ~is_derived)).astype(np.int32),
                    columns[lists] if len(features) > 1 or space.is_small else columns,
                    None if nodes.frames is None else nodes.frames[node],
                )
                if n_slots < kind.n_slots:
                    histograms = space.shards.run(by_rank, shape, *inputs, jobs)
                elif keeps and stored_as is not None:
                    parents = np.where(is_derived, nodes.family.parent[node], NO_SLOT)
                    kept = Kept(parents, np.where(is_real, nodes.slots[node], NO_SLOT))
                    store = self.store.array(stored_as, run)
                    histograms, self.store.arrays[stored_as] = space.shards.run(
                        by_bin, shape, *inputs, jobs, kept, store
                    )
                else:
                    histograms, _ = space.shards.run(by_bin, shape, *inputs, jobs, None, None)
                yield Tile(asked, missing[lists], histograms)

    def _groups(self, members: np.ndarray, kind: Kind, nodes: Nodes, subtracts: bool) -> Iterator[tuple[int, Any, Any]]:
        """Each number of slots, its nodes, and which of them are had by subtracting the one before."""
        larger, smaller = pair_up(members if subtracts else members[:0], nodes.sizes, nodes.family)
        pairs = np.column_stack([smaller, larger]).ravel()
        members = members[~np.isin(members, pairs)]
        slots = np.minimum(self._tiler.slots(nodes.sizes[members]), kind.n_slots)
        for n_slots in np.union1d(slots, [kind.n_slots]).tolist():
            first = pairs if n_slots == kind.n_slots else pairs[:0]
            group = np.concatenate([first, members[slots == n_slots]])
            yield n_slots, group, padded(np.arange(len(first)) % 2 == 1, len(group))
