"""From the levels as they were grown to trees."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from jaxtree import ragged
from jaxtree.data.schema import Kind
from jaxtree.grow.impurity import class_impurity, divergence_impurity
from jaxtree.grow.measure import Measures
from jaxtree.grow.settings import Sample
from jaxtree.grow.thresholds import margins, thresholds
from jaxtree.kernels.interface import Plan, Splits
from jaxtree.split import candidates
from jaxtree.split.criteria import SQUARED_ERROR
from jaxtree.tree import LEAF_FIELDS, MULTIWAY, ORDINAL, SPREAD, STAY, SUBSET, THRESHOLD, Tree


@dataclass
class Record:
    """The levels so far, whose nodes are numbered in turn."""

    n_nodes: int = 0
    measures: list[tuple[np.ndarray, ...]] = field(default_factory=list)
    outputs: list[np.ndarray] = field(default_factory=list)
    trees: list[np.ndarray] = field(default_factory=list)
    splits: list[tuple[np.ndarray, ...]] = field(default_factory=list)

    @property
    def depth(self) -> int:
        """That of the next level."""
        return len(self.measures)

    def add_nodes(self, nodes: Measures, tree: np.ndarray) -> None:
        self.n_nodes += len(tree)
        self.measures.append((nodes.rows, nodes.weight, nodes.deviation * nodes.span))
        self.outputs.append(nodes.output)
        self.trees.append(tree)

    def take_outputs(self) -> np.ndarray:
        """With many classes these are most of the tree, so each level's are let go as soon as they are copied."""
        joined, stop = np.empty((self.n_nodes, self.outputs[0].shape[1])), self.n_nodes
        while self.outputs:
            level = self.outputs.pop()
            joined[stop - len(level) : stop], stop = level, stop - len(level)
        return joined

    def add_splits(self, nodes: np.ndarray, cuts: np.ndarray, splits: Splits, above: np.ndarray) -> None:
        self.splits.append((nodes, cuts, above, splits.n_branches, splits.missing_branch, *splits.levels))


def assemble(record: Record, plan: Plan, samples: Sequence[Sample], split_nodes: list[int] | None) -> list[Tree]:
    """`split_nodes`, if given, are the only nodes that keep their splits."""
    criterion = plan.rule.criterion
    (rows, weight, deviation), output = _joined(record.measures), record.take_outputs()
    impurity = class_impurity(criterion, output, weight) if plan.n_classes else deviation**2
    arrays = {name: np.full(record.n_nodes, value) for name, value in LEAF_FIELDS.items()}
    arrays["level"], arrays["level_branch"] = np.empty((2, 0), np.int32)
    if record.splits:
        _fill_splits(arrays, record, plan, weight)
    # Not yet a tree if there are several roots, but each one's nodes are in breadth-first order.
    whole = Tree(**arrays, output=output, impurity=impurity, n_node_samples=rows, weighted_n_node_samples=weight)

    members = [np.arange(record.n_nodes)]
    if len(samples) > 1:
        owner = np.concatenate(record.trees)
        members = np.split(np.argsort(owner, kind="stable"), np.bincount(owner).cumsum()[:-1])
    trees = [whole.take(nodes) for nodes in members] if len(samples) > 1 else [whole]
    if split_nodes is not None:
        as_leaf = np.ones(record.n_nodes, bool)
        as_leaf[split_nodes] = False
        trees = [tree.cut(as_leaf[nodes]) for tree, nodes in zip(trees, members, strict=True)]
    if criterion.is_regression and criterion != SQUARED_ERROR:
        return [replace(t, impurity=divergence_impurity(t, plan, s)) for t, s in zip(trees, samples, strict=True)]
    return trees


def _fill_splits(arrays: dict[str, np.ndarray], record: Record, plan: Plan, weight: np.ndarray) -> None:
    nodes, cuts, above, n_branches, missing_branch, n_levels, *by_level = _joined(record.splits)
    arrays["level"], arrays["level_branch"] = by_level
    feature, below, _, side = candidates.unpack(cuts)
    is_ordinal = np.array([column.kind is Kind.ORDINAL for column in plan.data.schema.columns])
    kinds = np.where(plan.method == candidates.MULTIWAY, MULTIWAY, SUBSET)
    kind = np.where(plan.method == candidates.ORDERED, np.where(is_ordinal, ORDINAL, THRESHOLD), kinds)[feature]

    threshold, ordered = np.full(len(nodes), np.nan), kind <= ORDINAL
    threshold[ordered] = thresholds(plan.data.bins, feature[ordered], below[ordered], above[ordered], plan.rule.c45)
    margin = 0 if plan.rule.c45 else margins(plan.data.bins, feature, above * ordered, threshold)

    first_child = len(record.trees[0]) + ragged.offsets(n_branches)[:-1]
    unseen_branch = np.where(kind == MULTIWAY, STAY, weight[first_child + 1] > weight[first_child])
    saw_missing = side != candidates.NONE_MISSING
    missing_branch = np.where(plan.rule.c45, SPREAD, np.where(saw_missing, missing_branch, unseen_branch))
    values = kind, feature, threshold, margin, n_branches, missing_branch, saw_missing, unseen_branch, n_levels
    for name, value in zip(LEAF_FIELDS, values, strict=True):
        arrays[name][nodes] = value


def _joined(levels: Iterable[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    return [np.concatenate(parts) for parts in zip(*levels, strict=True)]
