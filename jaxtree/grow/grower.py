"""The level loop: measure the nodes, search them, route their rows, and go one deeper."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from jaxtree import ragged
from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.assemble import Record, assemble
from jaxtree.grow.limits import BestFirst, gains_enough, may_split
from jaxtree.grow.measure import measure
from jaxtree.grow.search import Lineage, best_splits, context_of, in_true_units
from jaxtree.grow.settings import Sample, Settings, make_plan
from jaxtree.hashing import mix
from jaxtree.kernels import first_level
from jaxtree.kernels.interface import Frames, Level, Levels, Plan, Roots, Splits
from jaxtree.runtime.devices import Placement
from jaxtree.runtime.report import LevelReport
from jaxtree.runtime.threads import Workers
from jaxtree.split import candidates
from jaxtree.tree import SPREAD, STAY, Tree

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
    plan, level = start(data, settings, samples, placement, workers)
    lineage = Lineage(np.arange(len(samples)), mix(np.array([sample.seed for sample in samples]), 0))
    best_first = BestFirst(settings.max_leaf_nodes, len(samples)) if settings.max_leaf_nodes else None
    record = _grow_levels(level, plan, settings, lineage, best_first, on_level)
    del level  # and with it the kernel's histograms
    return assemble(record, plan, samples, best_first.chosen() if best_first else None)


def start(
    data: BinnedDataset, settings: Settings, samples: Sequence[Sample], placement: Placement, workers: Workers
) -> tuple[Plan, Level]:
    """The plan of a fit, and the level of its roots."""
    sizes = np.array([len(data) if sample.rows is None else len(sample.rows) for sample in samples])
    rows, weights = samples[0].rows, None
    if len(samples) > 1:
        rows = np.concatenate([sample.row_indices(len(data)) for sample in samples])
    spreads = settings.choose_by == "c45" and data.has_missing.any()
    if spreads or any(data.processes.gather(any(sample.weights is not None for sample in samples))):
        parts = [
            np.ones(size) if one.weights is None else one.weights for one, size in zip(samples, sizes, strict=True)
        ]
        weights = np.concatenate(parts) if len(parts) > 1 else parts[0]
    plan = make_plan(data, settings, weights)
    return plan, first_level(plan, Roots(sizes, rows, weights), placement, workers)


def _grow_levels(
    level: Level, plan: Plan, settings: Settings, lineage: Lineage, best_first: BestFirst | None, on_level: OnLevel
) -> Record:
    record, parent_frames = Record(), None
    while True:
        began, depth, first_node = time.perf_counter(), len(record.measures), record.n_nodes
        nodes, frames = measure(level, plan, parent_frames)
        record.add_nodes(nodes, lineage.tree)
        if not depth:
            tree_weight = nodes.weight
        root_weight = tree_weight[lineage.tree]

        chosen = np.flatnonzero(may_split(settings, nodes, depth))
        if len(chosen):
            context = context_of(plan, settings, nodes, root_weight)
            best = best_splits(level, plan, settings, chosen, context, lineage, root_weight[0])
            best = in_true_units(best, plan, nodes.span[chosen])
            useful = gains_enough(settings, best, nodes.weight[chosen], root_weight[chosen])
            chosen, cuts, gains = chosen[useful], best.cut[useful], best.gain[useful]
        if len(chosen):
            splits = resolve(level, plan, chosen, cuts)
            if best_first:
                admitted = best_first.admit(first_node + chosen, gains, splits.n_branches, record.n_nodes)
                chosen, cuts, splits = chosen[admitted], cuts[admitted], _select(splits, admitted)
        if len(chosen):
            level, above = level.route(splits)
            record.add_splits(first_node + chosen, cuts, splits, above)
            parents = chosen.repeat(splits.n_branches)
            parent_frames = frames and Frames(*(field[parents] for field in frames))
            keys = (
                mix(lineage.key[parents], ragged.ranges(0, splits.n_branches)) if plan.draws_features else lineage.key
            )
            lineage = Lineage(lineage.tree[parents], keys)
        on_level(LevelReport(depth, len(nodes.rows), int(nodes.rows.sum()), time.perf_counter() - began))
        if not len(chosen):
            return record


def resolve(level: Level, plan: Plan, nodes: np.ndarray, cuts: np.ndarray) -> Splits:
    """What each cut does with each bin."""
    feature, position, _, side = candidates.unpack(cuts)
    method = plan.method[feature]
    levels = Levels(np.zeros(len(nodes), np.int64), *np.empty((2, 0), np.int32))
    n_branches, missing_branch = np.full(len(nodes), 2), (side != candidates.MISSING_LEFT).astype(np.int64)
    if len(nominal := np.flatnonzero(method != candidates.ORDERED)):
        found = level.levels(nodes[nominal], cuts[nominal])
        levels.per_node[nominal] = found.per_node
        levels = found._replace(per_node=levels.per_node)
        multiway, has_gap = method == candidates.MULTIWAY, (side != candidates.NONE_MISSING) & (not plan.rule.c45)
        n_branches = np.where(multiway, levels.per_node + has_gap, n_branches)
        missing_branch = np.where(multiway, np.where(has_gap, levels.per_node, STAY), missing_branch)
    if plan.rule.c45 and plan.rule.weighted:
        missing_branch[side != candidates.NONE_MISSING] = SPREAD
    return Splits(nodes, feature, position, n_branches, missing_branch, levels)


def _select(splits: Splits, kept: np.ndarray) -> Splits:
    per_node, level, branch = splits.levels
    items = kept.repeat(per_node)
    return Splits._make([*(field[kept] for field in splits[:-1]), Levels(per_node[kept], level[items], branch[items])])
