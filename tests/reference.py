"""A brute-force grower, written from the rules of a tree and sharing no code with jaxtree.

It takes a DataFrame whose columns are numbers, ordered categories or text, tries every split of every node, and never
bins. The rules do not say which of several equally good subsets of levels wins, so `grow` can be told.
"""

import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

TOLERANCE = 1e-11  # of a node's cost. Test tables keep scores that truly differ much further apart.


@dataclass(frozen=True)
class Rules:
    """The estimators' parameters, by their names. The criteria "gain" and "gain_ratio" mean ID3."""

    criterion: str = "gini"
    categorical_split: str = "subset"
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    min_gain: float = 0.0
    max_bins: Any = "auto"

    @property
    def is_regression(self):
        return self.criterion in ("squared_error", "poisson")

    @property
    def is_id3(self):
        return self.criterion in ("gain", "gain_ratio")


class Split(NamedTuple):
    feature: int
    gain: float  # the decrease in weight × impurity
    information: float  # weight × the entropy of the branches' weights
    threshold: float | None
    branch_of: dict  # for each value that the node saw; None stands for a missing one
    multiway: bool


@dataclass
class Node:
    rows: np.ndarray
    weight: float
    output: np.ndarray
    impurity: float
    depth: int
    split: Split | None = None
    children: list = field(default_factory=list)


def bits(weights):
    shares = weights / weights.sum(-1, keepdims=True)
    return -(shares * np.log2(np.where(shares > 0, shares, 1))).sum(-1)


def read(column):
    """Floats for an ordered column and objects for a nominal one."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        return column.cat.codes.where(column.notna()).to_numpy(float)
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    return column.to_numpy(object)


class Problem:
    def __init__(self, X, y, weight, rules):
        self.rules, self.y = rules, np.asarray(y)
        self.weight = np.ones(len(X)) if weight is None else np.asarray(weight, float)
        self.classes = np.unique(self.y)
        self.rows = np.flatnonzero(self.weight)
        self.total_weight = self.weight.sum()
        # Each column as its sorted values and each row's index among them. Missing values come one past the last.
        self.values, self.codes = [], []
        for _, column in X.items():
            codes, values = pd.factorize(np.where(self.weight > 0, read(column), np.nan), sort=True)
            self.values.append(values)
            self.codes.append(np.where(codes < 0, len(values), codes))

    def node(self, rows, depth):
        y, weight = self.y[rows], self.weight[rows]
        if not self.rules.is_regression:
            output = np.array([weight[y == label].sum() for label in self.classes]) / weight.sum()
            return Node(rows, weight.sum(), output, self.class_impurity(output), depth)
        mean = np.average(y, weights=weight)
        losses = (y - mean) ** 2
        if self.rules.criterion == "poisson":
            losses = y * np.log(np.where(y > 0, y / (mean or 1), 1)) - y + mean
        return Node(rows, weight.sum(), np.array([mean]), np.average(losses, weights=weight), depth)

    def class_impurity(self, weights):
        if self.rules.criterion == "gini":
            return 1 - ((weights / weights.sum(-1, keepdims=True)) ** 2).sum(-1)
        return bits(weights)

    def tally(self, rows, cell):
        """[cells, sums]: the rows, their weight, and then the weight of each class or the weighted sum of targets."""
        y, weight = self.y[rows], self.weight[rows]
        parts = [weight * y] if self.rules.is_regression else [weight * (y == label) for label in self.classes]
        return np.column_stack([np.bincount(cell, part) for part in (np.ones(len(rows)), weight, *parts)])

    def gains(self, node, sums):
        """From the sums of [splits, branches]. A split that breaks a limit gains -inf."""
        rules, rows, weight, rest = self.rules, sums[..., 0], sums[..., 1], sums[..., 2:]
        allowed = (rows >= rules.min_samples_leaf) & (weight >= rules.min_weight_fraction_leaf * self.total_weight)
        if rules.criterion == "squared_error":
            gains = weight * (rest[..., 0] / weight - node.output[0]) ** 2
        elif rules.criterion == "poisson":
            allowed &= rest[..., 0] > 0
            gains = rest[..., 0] * np.log(np.where(allowed, rest[..., 0] / weight / node.output[0], 1))
        else:
            gains = weight * (node.impurity - self.class_impurity(rest))
        return np.where(allowed.all(1), gains.sum(1), -np.inf)

    def subsets(self, feature, sums, totals):
        """[sides, levels]: the sets of a node's levels that may go left."""
        rules, merged = self.rules, np.arange(len(sums))
        if rules.max_bins is not None and len(self.values[feature]) > 255:
            _, merged = np.unique(np.where(sums[:, 0] < 10, len(sums), merged), return_inverse=True)
        return self._subsets(np.eye(merged.max() + 1)[merged].T @ sums, totals)[:, merged]

    def _subsets(self, sums, totals):
        rules, count = self.rules, len(sums)
        heaviest = [2] if rules.is_regression else [2 + k for k in np.argsort(-totals[2:], kind="stable")]
        heaviest = [channel for channel in heaviest if rules.is_regression or totals[channel] > 0]
        # With two classes or a number, sorting the levels finds the best of all subsets, unless that one is forbidden.
        unlimited = rules.min_samples_leaf == 1 and not rules.min_weight_fraction_leaf and rules.criterion != "poisson"
        if count <= 10 and (unlimited or len(heaviest) > 2):
            return np.array(list(itertools.product([False, True], repeat=count)))[1 : 2 ** (count - 1)]
        channels = heaviest[:4] if len(heaviest) > 2 else heaviest[:1]
        ranks = [np.argsort(np.argsort(sums[:, channel] / sums[:, 1], kind="stable")) for channel in channels]
        return np.vstack([rank <= np.arange(count - 1)[:, None] for rank in ranks])

    def branchings(self, feature, sums, has_gap):
        """[splits, cells]: the branch of each of a node's values. The last cell is that of its gaps, if it has any."""
        count, method = len(sums) - has_gap, self.method(feature)
        if method == "multiway":
            return np.arange(len(sums))[None]
        if count < 2:
            left = np.zeros((0, count), bool)
        elif method == "subset":
            left = self.subsets(feature, sums[:count], sums.sum(0))
        else:
            left = np.eye(count, dtype=bool) if method == "onehot" else np.tri(count - 1, count, dtype=bool)
        if not has_gap:
            return 1 - left
        either_side = np.column_stack([1 - left.repeat(2, axis=0), np.tile([1, 0], len(left))])
        return np.vstack([either_side, [0] * count + [1]])

    def method(self, feature):
        if self.values[feature].dtype != object:
            return "threshold"
        return "multiway" if self.rules.is_id3 else self.rules.categorical_split

    def best_splits(self, node, feature):
        """The splits on one feature that tie for its highest gain, lowest threshold first."""
        present, cell = np.unique(self.codes[feature][node.rows], return_inverse=True)
        if len(present) < 2:
            return []
        values = np.append(self.values[feature].astype(object), None)[present].tolist()
        sums = self.tally(node.rows, cell)
        branches = self.branchings(feature, sums, values[-1] is None)
        if not len(branches):
            return []
        sides = np.stack([(branches == branch) @ sums for branch in range(branches.max() + 1)], axis=1)
        gains, method = self.gains(node, sides), self.method(feature)
        return [
            Split(
                feature,
                gains[at],
                node.weight * bits(sides[at, :, 1]),
                midway(values, branches[at]) if method == "threshold" else None,
                dict(zip(values, branches[at].tolist(), strict=True)),
                method == "multiway",
            )
            for at in np.flatnonzero((gains > -np.inf) & (gains >= gains.max() - slack(node)))
        ]

    def choose(self, node):
        """The splits that the rules leave to choose from: none, one, or several subsets of one column's levels."""
        rules, is_pure = self.rules, len(np.unique(self.y[node.rows])) == 1
        if is_pure or node.depth == rules.max_depth or len(node.rows) < rules.min_samples_split:
            return []
        offers = [found for feature in range(len(self.codes)) if (found := self.best_splits(node, feature))]
        if rules.is_id3:
            offers = [found for found in offers if found[0].gain > slack(node)]
        if not offers:
            return []
        gains = np.array([found[0].gain for found in offers])
        per = np.array([found[0].information if rules.criterion == "gain_ratio" else node.weight for found in offers])
        first = np.argmax((gains + slack(node)) / per >= (gains / per).max())
        least = max(rules.min_gain * per[first], rules.min_impurity_decrease * self.total_weight)
        if gains[first] + slack(node) < least:
            return []
        return offers[first] if self.method(offers[first][0].feature) == "subset" else offers[first][:1]

    def parts(self, node, split):
        known = [split.branch_of.get(value, -1) for value in [*self.values[split.feature], None]]
        branch = np.array(known)[self.codes[split.feature][node.rows]]
        return [node.rows[branch == index] for index in range(branch.max() + 1)]


def slack(node):
    return TOLERANCE * node.weight * node.impurity


def midway(values, branches):
    """Between the last value on the left and the first on the right, or infinity if only gaps lie to the right."""
    known = [(value, branch) for value, branch in zip(values, branches, strict=True) if value is not None]
    below, above = (np.array([value for value, branch in known if branch == side]) for side in (0, 1))
    return (below.max() + above.min()) / 2 if len(above) else np.inf


def grow(X, y, weight, rules, first_branches=None):
    """The root of the tree. Of tied subsets, one wins that makes `first_branches(node.rows)` a branch."""
    problem = Problem(X, y, weight, rules)
    root = problem.node(problem.rows, 0)
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if tied := problem.choose(node):
            node.split = tied[0]
            if first_branches and problem.method(node.split.feature) == "subset":
                mirrored = [s._replace(branch_of={value: 1 - b for value, b in s.branch_of.items()}) for s in tied]
                wanted = first_branches(node.rows)
                matches = (s for s in tied + mirrored if np.array_equal(problem.parts(node, s)[0], wanted))
                node.split = next(matches, node.split)
            node.children = [problem.node(rows, node.depth + 1) for rows in problem.parts(node, node.split)]
            waiting += node.children
    if rules.max_leaf_nodes:
        keep_best_first(root, rules.max_leaf_nodes)
    return root


def keep_best_first(root, max_leaves):
    """Split the leaf of highest gain, the shallowest and then leftmost of several, until there would be too many."""
    leaves, order = [root], {id(node): index for index, node in enumerate(breadth_first(root))}
    while splittable := sorted((leaf for leaf in leaves if leaf.split), key=lambda leaf: order[id(leaf)]):
        highest = max(leaf.split.gain for leaf in splittable)
        best = next(leaf for leaf in splittable if leaf.split.gain + slack(leaf) >= highest)
        if len(leaves) + len(best.children) - 1 > max_leaves:
            break
        leaves = [leaf for leaf in leaves if leaf is not best] + best.children
    for leaf in leaves:
        leaf.split, leaf.children = None, []


def breadth_first(root):
    nodes = [root]
    for node in nodes:
        nodes += node.children
    return nodes


def predict(root, X):
    """[rows, outputs]"""
    columns = [read(column) for _, column in X.items()]
    return np.array([_descend(root, row).output for row in zip(*columns, strict=True)])


def _descend(node, row):
    while split := node.split:
        value = None if pd.isna(row[split.feature]) else row[split.feature]
        if value is not None and split.threshold is not None:
            node = node.children[int(value > split.threshold)]
        elif value in split.branch_of:
            node = node.children[split.branch_of[value]]
        elif split.multiway:
            break
        else:
            node = max(node.children, key=lambda child: child.weight)
    return node
