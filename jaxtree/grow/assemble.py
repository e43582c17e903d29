"""From a tree in bins and integers to one in the table's own values."""

import numpy as np

from jaxtree import ragged
from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.impurity import impurities_of
from jaxtree.grow.thresholds import margins, thresholds
from jaxtree.kernels.interface import Grown, Splits, Task
from jaxtree.split import candidates
from jaxtree.split.policy import Choice
from jaxtree.tree import LEAF_FIELDS, MULTIWAY, ORDINAL, SPREAD, STAY, SUBSET, THRESHOLD, Tree


def assemble(grown: Grown, task: Task, data: BinnedDataset) -> Tree:
    totals, splits = grown
    summary = task.objective.summarise(totals)
    tests = {name: np.full(len(totals.rows), value) for name, value in LEAF_FIELDS.items()}
    nodes = np.flatnonzero(splits.n_branches)
    for name, values in _tests(splits, nodes, summary.weight, task, data).items():
        tests[name][nodes] = values
    return Tree(
        **tests,
        output=summary.output,
        impurity=impurities_of(task.objective, summary),
        n_node_samples=totals.rows.astype(np.int64),
        weighted_n_node_samples=summary.weight,
        level=splits.category,
        level_branch=splits.branch,
    )


def _tests(splits: Splits, nodes: np.ndarray, weight: np.ndarray, task: Task, data: BinnedDataset) -> dict:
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

    first_child = 1 + ragged.offsets(n_branches)[:-1]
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
