"""The level loop: measure the nodes, search them, route their rows, and go one deeper."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from jaxtree import ragged
from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.assemble import Record, assemble
from jaxtree.grow.limits import BestFirst, gains_enough, may_split
from jaxtree.grow.measure import Measures, measure
from jaxtree.grow.search import context_of, in_true_units, search_all, search_draws
from jaxtree.grow.settings import Sample, Settings, entry_weights, make_plan
from jaxtree.hashing import mix
from jaxtree.kernels import first_level
from jaxtree.kernels.interface import Level, Levels, Plan, Roots, Splits
from jaxtree.runtime.devices import Placement
from jaxtree.runtime.report import LevelReport
from jaxtree.runtime.threads import Workers
from jaxtree.split import candidates
from jaxtree.split.choice import branching
from jaxtree.tree import Tree

OnLevel = Callable[[LevelReport], None]


def grow(
    data: BinnedDataset,
    settings: Settings,
    samples: Sequence[Sample],
    placement: Placement,
    workers: Workers,
    on_level: OnLevel = lambda _: None,
) -> list[Tree]:
    """One tree for each sample. The trees share each level's batch, and none depends on the others."""
    level: Level | None
    plan, level = start(data, settings, samples, placement, workers)
    growth = _Growth(plan, settings, [sample.seed for sample in samples])
    while level:
        began, depth = time.perf_counter(), growth.record.depth
        nodes = measure(level.survey(), plan)
        level = growth.add(level, nodes)
        on_level(LevelReport(depth, len(nodes.rows), int(nodes.rows.sum()), time.perf_counter() - began))
    return assemble(growth.record, plan, samples, growth.best_first.chosen() if growth.best_first else None)


def start(
    data: BinnedDataset, settings: Settings, samples: Sequence[Sample], placement: Placement, workers: Workers
) -> tuple[Plan, Level]:
    """The plan of a fit, and the level of its roots."""
    sizes = np.array([sample.size(len(data)) for sample in samples])
    rows = samples[0].rows
    if len(samples) > 1:
        rows = np.concatenate([sample.row_indices(len(data)) for sample in samples])
    weights = entry_weights(data, settings, samples)
    plan = make_plan(data, settings, weights)
    return plan, first_level(plan, Roots(sizes, rows, weights), placement, workers)


class _Growth:
    """The levels so far, and what the next one's nodes have from their ancestors."""

    def __init__(self, plan: Plan, settings: Settings, seeds: Sequence[int]) -> None:
        self.record = Record()
        self.best_first = BestFirst(settings.max_leaf_nodes, len(seeds)) if settings.max_leaf_nodes else None
        self._plan, self._settings = plan, settings
        self._tree = np.arange(len(seeds))
        self._key = mix(np.array(seeds), 0)  # a hash of the tree's seed and the branches taken

    def add(self, level: Level, nodes: Measures) -> Level | None:
        """Record and split a level's nodes. Returns the next level, if there is one."""
        record, depth, first_node = self.record, self.record.depth, self.record.n_nodes
        record.add_nodes(nodes, self._tree)
        if not depth:
            self._tree_weight = nodes.weight
        if not len(chosen := np.flatnonzero(may_split(self._settings, nodes, depth))):
            return None
        chosen, cuts, gains = self._search(level, nodes, chosen)
        splits = _resolve(level, self._plan, chosen, cuts)
        if self.best_first:
            admitted = self.best_first.admit(first_node + chosen, gains, splits.n_branches, record.n_nodes)
            cuts, splits = cuts[admitted], _select(splits, admitted)
        if not len(cuts):
            return None
        children, above = level.route(splits)
        record.add_splits(first_node + splits.nodes, cuts, splits, above)
        parents = splits.nodes.repeat(splits.n_branches)
        self._tree = self._tree[parents]
        if self._plan.draws_features:
            self._key = mix(self._key[parents], ragged.ranges(0, splits.n_branches))
        return children

    def _search(self, level: Level, nodes: Measures, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of the nodes `chosen` that gain enough from a split, with their cuts and gains."""
        plan, settings, root_weight = self._plan, self._settings, self._tree_weight[self._tree]
        context = context_of(plan, settings, nodes, root_weight)
        level.accumulate(chosen)
        if settings.max_features:
            best = search_draws(level, plan, chosen, context, self._key, settings.max_features)
        else:
            best = search_all(level, plan, chosen, context, root_weight[0])
        best = in_true_units(best, plan, nodes.span[chosen])
        useful = gains_enough(settings, best, nodes.weight[chosen], root_weight[chosen])
        return chosen[useful], best.cut[useful], best.gain[useful]


def _resolve(level: Level, plan: Plan, nodes: np.ndarray, cuts: np.ndarray) -> Splits:
    """What each cut does with each bin."""
    feature, position, _, side = candidates.unpack(cuts)
    method = plan.method[feature]
    levels = Levels(np.zeros(len(nodes), np.int64), *np.empty((2, 0), np.int32))
    if len(nominal := np.flatnonzero(method != candidates.ORDERED)):
        found = level.levels(nodes[nominal], cuts[nominal])
        levels.per_node[nominal] = found.per_node
        levels = found._replace(per_node=levels.per_node)
    return Splits(nodes, feature, position, *branching(plan.rule, method, side, levels.per_node), levels)


def _select(splits: Splits, kept: np.ndarray) -> Splits:
    per_node, level, branch = splits.levels
    items = kept.repeat(per_node)
    return Splits._make([*(field[kept] for field in splits[:-1]), Levels(per_node[kept], level[items], branch[items])])
