"""A level's search. Every tile is started before any is waited for, and their results come to the host together."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxtree.kernels.interface import Levels, Query
from jaxtree.kernels.xla.cells import Histograms
from jaxtree.kernels.xla.entries import Workspace
from jaxtree.kernels.xla.histograms import Accumulator, Nodes
from jaxtree.kernels.xla.shards import SHARED, program
from jaxtree.kernels.xla.store import Store
from jaxtree.kernels.xla.tiles import METHOD_NAMES, Run, Tiler
from jaxtree.split import candidates, sides
from jaxtree.split.choice import Offers
from jaxtree.split.level import BestSplits, best_splits, level_scores
from jaxtree.split.scores import Context, Rule


class Judging(NamedTuple):
    rule: Rule
    method: int
    guarded: bool
    may_miss: bool
    per_feature: bool


@program(SHARED, SHARED, SHARED)
def judge(how: Judging, histograms: Histograms, missing: Array, context: Array) -> BestSplits:
    scores = level_scores(
        histograms.sums,
        how.rule,
        Context(*context.T),
        method=METHOD_NAMES[how.method],
        # The rare levels' merged bin is named after the missing one, and `list_levels` must find it again.
        missing=missing if how.may_miss or how.guarded else None,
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
            accumulator = Accumulator(self._space, self._tiler, run, nodes, self.store)
            for asked, missing, histograms in accumulator.tiles(query.nodes):
                best = self._space.shards.run(judge, self._judging(run), histograms, missing, query.context[asked])
                started.append((number, asked, best))
        shape = len(query.nodes), query.features.shape[1] if self._per_feature else len(runs)
        fields = [np.zeros(shape, dtype) for dtype in (float, np.int64, float, float, np.int64)]
        for number, asked, best in self._space.shards.fetch(started):
            places, offered = _offered(runs[number], asked, best)
            for field, found in zip(fields, offered, strict=True):
                field[asked[asked >= 0, None], places if self._per_feature else number] = found
        return Offers(np.full(shape[0], shape[1]), *(field.ravel() for field in fields))

    def levels(self, chosen: np.ndarray, cuts: np.ndarray, nodes: Nodes) -> Levels:
        started = [
            (asked, *self._space.shards.run(list_levels, self._judging(run), histograms, missing, cuts[asked]))
            for run in self._tiler.runs(cuts[:, None] >> candidates.FEATURE_SHIFT)
            for asked, missing, histograms in Accumulator(self._space, self._tiler, run, nodes, None).tiles(chosen)
        ]
        parts = []
        for asked, bins, branches in self._space.shards.fetch(started):
            job, slot = np.nonzero((branches >= 0) & (asked >= 0)[:, None])
            parts.append((asked[job], bins[job, slot], branches[job, slot]))
        owner, level, branch = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(owner, kind="stable")
        return Levels(np.bincount(owner, minlength=len(cuts)), level[order], branch[order])

    def _judging(self, run: Run) -> Judging:
        # The scores set `multiway` by the method, so fits that differ only in it share the other methods' programs.
        return Judging(self._space.plan.rule._replace(multiway=False), *run.kind[:3], self._per_feature)


def _offered(run: Run, asked: np.ndarray, best: BestSplits) -> tuple[np.ndarray, tuple[Any, ...]]:
    """[jobs asked for, offers]: each offer's place in the query's list of features, and the fields of `Offers`."""
    jobs = np.flatnonzero(asked >= 0)
    best = BestSplits._make(0 if field is None else field[jobs].reshape(len(jobs), -1) for field in best)
    chosen = asked[jobs, None] if len(run.features) > 1 else 0, best.feature
    cuts = candidates.pack(run.features[chosen], best.position.astype(np.int64), best.ordering, best.side)
    return run.places[chosen], (best.gain, cuts, best.slack, best.information, best.n_allowed)
