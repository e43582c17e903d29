"""A brute-force grower, written from the rules of a tree and sharing no code with jaxtree.

It takes a DataFrame whose columns are numbers, ordered categories or text, tries every split of every node, and never
bins. The rules do not say which of several equally good subsets of categories wins, so `grow` can be told.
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
    gain: float  # the decrease in weight × impurity, less any charge
    information: float  # weight × the entropy of the branches' weights
    threshold: float | None  # of a nominal column that is cut in its order, among the positions of its categories
    branch_of: dict  # for each value that the node saw; None stands for a missing one
    method: str  # "threshold", "order", or a value of `categorical_split`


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

    def charge_rate(self, feature):
        """It rises from 0 at 16 categories to 2 at 32."""
        if self.method(feature) != "subset" or self.rules.max_bins is None:
            return 0
        return min(max(len(self.values[feature]) - 16, 0) / 8, 2)

    def chance(self, node):
        """What one free parameter gains in the node on average, if the column says nothing."""
        y, weight, mean = self.y[node.rows], self.weight[node.rows], node.output[0]
        if self.rules.criterion == "poisson":
            shift = np.sqrt(np.average((y - mean) ** 2, weights=weight)) / 1024
            a_row = ((mean + shift) * np.log1p(shift / mean) - shift) * 1024**2
        elif self.rules.criterion == "squared_error":
            a_row = node.impurity
        else:
            a_row = min(node.impurity, 1 - node.impurity) if self.rules.criterion == "gini" else 1 / np.log(4)
        return a_row * (weight**2).sum() / node.weight

    def searches(self, node, feature, sums, totals):
        """For each search in turn: its method, what it is charged, and the [sides, values] that may go left."""
        count, method, rate = len(sums), self.method(feature), self.charge_rate(feature)
        prefixes = np.tri(max(count - 1, 0), count, dtype=bool)
        if rate:
            yield "order", 0, prefixes
        if method == "threshold" or count < 2:
            yield method, 0, prefixes
        elif method == "onehot":
            yield method, 0, np.eye(count, dtype=bool)
        else:
            price = rate and rate * self.chance(node)
            yield method, price * (count - 2), self.subsets(sums, totals)
            is_rare = sums[:, 0] < 10
            if rate and 2 <= is_rare.sum() < count:
                groups, group = np.unique(np.where(is_rare, count, np.arange(count)), return_inverse=True)
                pooled = np.eye(len(groups))[group].T @ sums
                yield method, price * (len(groups) - 2), self.subsets(pooled, totals)[:, group]

    def subsets(self, sums, totals):
        """[sides, categories]: the sets of a node's categories that may go left."""
        rules, count = self.rules, len(sums)
        heaviest = [2] if rules.is_regression else [2 + k for k in np.argsort(-totals[2:], kind="stable")]
        heaviest = [channel for channel in heaviest if rules.is_regression or totals[channel] > 0]
        # With two classes or a number, sorting the categories finds the best subset, unless that one is forbidden.
        unlimited = rules.min_samples_leaf == 1 and not rules.min_weight_fraction_leaf and rules.criterion != "poisson"
        if count <= 10 and (unlimited or len(heaviest) > 2):
            return np.array(list(itertools.product([False, True], repeat=count)))[1 : 2 ** (count - 1)]
        channels = heaviest[:4] if len(heaviest) > 2 else heaviest[:1]
        ranks = [np.argsort(np.argsort(sums[:, channel] / sums[:, 1], kind="stable")) for channel in channels]
        return np.vstack([rank <= np.arange(count - 1)[:, None] for rank in ranks])

    def branchings(self, node, feature, sums, has_missing):
        """Each search's method, charge and [splits, cells]: the branch of each value, and last of any missing one."""
        count = len(sums) - has_missing
        if self.method(feature) == "multiway":
            yield "multiway", 0, np.arange(len(sums))[None]
            return
        for method, charge, left in self.searches(node, feature, sums[:count], sums.sum(0)):
            if not has_missing:
                yield method, charge, 1 - left
                continue
            yield method, charge, np.column_stack([1 - left.repeat(2, axis=0), np.tile([1, 0], len(left))])
            yield method, 0, np.array([[0] * count + [1]])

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
        tried = []
        for method, charge, branches in self.branchings(node, feature, sums, values[-1] is None):
            if len(branches):
                sides = np.stack([(branches == branch) @ sums for branch in range(branches.max() + 1)], axis=1)
                gains = self.gains(node, sides) - charge
                allowed = np.flatnonzero(gains > (0 if charge else -np.inf))
                tried += [(gains[at], sides[at, :, 1], branches[at].tolist(), method) for at in allowed]
        best = max((gain for gain, *_ in tried), default=0)
        return [
            self.split(feature, gain, node.weight * bits(weights), dict(zip(values, branches, strict=True)), method)
            for gain, weights, branches, method in tried
            if gain >= best - tolerance(node)
        ]

    def split(self, feature, gain, information, branch_of, method):
        threshold = midway(branch_of) if method == "threshold" else None
        if method == "order":  # which also places the column's categories that the node lacks
            position = {value: at for at, value in enumerate(self.values[feature])}
            threshold = midway({position.get(value): branch for value, branch in branch_of.items()})
            branch_of = branch_of | {value: int(at > threshold) for value, at in position.items()}
        return Split(feature, gain, information, threshold, branch_of, method)

    def choose(self, node):
        """The splits that the rules leave to choose from: none, one, or several subsets of one column's categories."""
        rules, is_pure = self.rules, len(np.unique(self.y[node.rows])) == 1
        if is_pure or node.depth == rules.max_depth or len(node.rows) < rules.min_samples_split:
            return []
        offers = [found for feature in range(len(self.codes)) if (found := self.best_splits(node, feature))]
        if rules.is_id3:
            offers = [found for found in offers if found[0].gain > tolerance(node)]
        if not offers:
            return []
        gains = np.array([found[0].gain for found in offers])
        per = np.array([found[0].information if rules.criterion == "gain_ratio" else node.weight for found in offers])
        first = np.argmax((gains + tolerance(node)) / per >= (gains / per).max())
        least = max(rules.min_gain * per[first], rules.min_impurity_decrease * self.total_weight)
        if gains[first] + tolerance(node) < least:
            return []
        return offers[first] if offers[first][0].method == "subset" else offers[first][:1]

    def parts(self, node, split):
        known = [split.branch_of.get(value, -1) for value in [*self.values[split.feature], None]]
        branch = np.array(known)[self.codes[split.feature][node.rows]]
        return [node.rows[branch == index] for index in range(branch.max() + 1)]


def tolerance(node):
    return TOLERANCE * node.weight * node.impurity


def midway(branch_of):
    """Between the last value on the left and the first on the right, or infinity if all there are missing."""
    known = [(value, branch) for value, branch in branch_of.items() if value is not None]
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
            if first_branches and node.split.method == "subset":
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
        best = next(leaf for leaf in splittable if leaf.split.gain + tolerance(leaf) >= highest)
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
        if value is not None and split.method == "threshold":
            node = node.children[int(value > split.threshold)]
        elif value in split.branch_of:
            node = node.children[split.branch_of[value]]
        elif split.method == "multiway":
            break
        else:
            node = max(node.children, key=lambda child: child.weight)
    return node
