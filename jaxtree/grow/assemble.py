"""From a tree in bins and integers to one in the table's own values."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from jaxtree import ragged
from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.impurity import impurities_of
from jaxtree.grow.thresholds import margins, thresholds
from jaxtree.kernels.interface import Grown, Splits, Task
from jaxtree.runtime.memory import frozen
from jaxtree.split import candidates
from jaxtree.split.objectives import Totals
from jaxtree.split.policy import Choice
from jaxtree.tree import LEAF_FIELDS, MULTIWAY, ORDINAL, SPREAD, STAY, SUBSET, THRESHOLD, Tree


def assemble(grown: Grown, task: Task, data: BinnedDataset) -> Tree:
    return _trees(grown, np.array([0, len(grown.totals.rows)]), task, data, None)[0]


def assemble_all(grown: Sequence[Grown], task: Task, data: BinnedDataset, output: np.ndarray) -> list[Tree]:
    """A booster's trees, with these outputs for all their nodes. Small trees take far less time together than apart."""
    sizes = np.array([len(tree.totals.rows) for tree in grown])

    def by_node(parts: Sequence[Any]) -> np.ndarray:
        return np.concatenate(parts) if np.ndim(parts[0]) else np.repeat(parts, sizes)

    totals = Totals(*map(by_node, zip(*(tree.totals for tree in grown), strict=True)))
    splits = Splits(*map(np.concatenate, zip(*(tree.splits for tree in grown), strict=True)))
    return _trees(Grown(totals, splits), ragged.offsets(sizes), task, data, output)


def _trees(grown: Grown, roots: np.ndarray, task: Task, data: BinnedDataset, output: np.ndarray | None) -> list[Tree]:
    """From the nodes of one tree after another. `roots` ends with their number."""
    totals, splits = grown
    summary = task.objective.summarise(totals)
    by_node = {name: np.full(len(totals.rows), value) for name, value in LEAF_FIELDS.items()}
    nodes = np.flatnonzero(splits.n_branches)
    first_child = roots.searchsorted(nodes, side="right") + ragged.offsets(splits.n_branches[nodes])[:-1]
    for name, values in _tests(splits, nodes, first_child, summary.weight, task, data).items():
        by_node[name][nodes] = values
    by_node |= {
        "output": summary.output if output is None else output,
        "impurity": impurities_of(task.objective, summary),
        "n_node_samples": totals.rows.astype(np.int64),
        "weighted_n_node_samples": summary.weight,
    }

    by_node = {name: frozen(values) for name, values in by_node.items()}  # once, and not by each tree

    def tree_of(own: slice, categories: slice) -> Tree:
        arrays = {name: values[own] for name, values in by_node.items()}
        return Tree(**arrays, level=splits.category[categories], level_branch=splits.branch[categories])

    first_categories = ragged.offsets(splits.n_categories)[roots]
    return list(map(tree_of, _slices(roots), _slices(first_categories)))


def _slices(bounds: np.ndarray) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(bounds.tolist())]


def _tests(
    splits: Splits, nodes: np.ndarray, first_child: np.ndarray, weight: np.ndarray, task: Task, data: BinnedDataset
) -> dict:
    """The fields of `LEAF_FIELDS`, for the nodes that are split."""
    feature = splits.feature[nodes]
    side = splits.side[nodes]
    n_branches = splits.n_branches[nodes]
    n_categories = splits.n_categories[nodes]
    is_c45 = task.policy.choice is Choice.C45
    is_ordered = n_categories == 0
    is_multiway = task.method[feature] == candidates.MULTIWAY

    has_codes = data.schema.has_categories
    kind = np.where(is_multiway, MULTIWAY, SUBSET)
    kind[is_ordered] = np.where(has_codes[feature[is_ordered]], ORDINAL, THRESHOLD)
    below = splits.position[nodes] * is_ordered
    above = splits.above[nodes] * is_ordered
    threshold = np.where(is_ordered, thresholds(data.bins, feature, below, above, snap=is_c45), np.nan)

    unseen_branch = np.where(is_multiway, STAY, weight[first_child + 1] > weight[first_child])
    saw_missing = side != candidates.NONE_MISSING
    missing_branch = np.where(side == candidates.MISSING_LEFT, 0, n_branches - 1)
    return {
        "kind": kind,
        "feature": feature,
        "threshold": threshold,
        "margin": 0 if is_c45 else margins(data.bins, feature, above, threshold),
        "n_children": n_branches,
        "missing_branch": SPREAD if is_c45 else np.where(saw_missing, missing_branch, unseen_branch),
        "saw_missing": saw_missing,
        "unseen_branch": unseen_branch,
        "n_levels": n_categories,
    }
