"""C4.5 against hand-worked values, and its pruning against a plain recursive statement of the rules."""

import tracemalloc
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from jaxtree import C45Classifier, bin_dataset
from jaxtree.kernels.interface import Sample
from jaxtree.prune import pessimistic
from jaxtree.prune.raising import Confidence, estimate
from jaxtree.tree import MULTIWAY, ORDINAL


@dataclass
class Node:
    feature: int
    threshold: float  # NaN in a multiway split
    children: dict = field(default_factory=dict)
    counts: np.ndarray | None = None


def nested(tree, node=0):
    categories = tree.level[tree.level_start[node] : tree.level_start[node + 1]]
    branches = categories if tree.kind[node] == MULTIWAY else range(tree.n_children[node])
    children = {int(b): nested(tree, child) for b, child in zip(branches, tree.children(node), strict=True)}
    counts = tree.output[node] * tree.weighted_n_node_samples[node]
    return Node(tree.feature[node], tree.threshold[node], children, counts)


def expected_errors(counts, confidence):
    n, z = counts.sum(), norm.ppf(1 - confidence)

    def added(e):
        if e < 1:
            base = n * (1 - confidence ** (1 / n))
            return base + e * (added(1) - base)
        if e + 0.5 >= n:
            return max(n - e, 0)
        q = (e + 0.5) / n
        return n * (q + z**2 / (2 * n) + z * np.sqrt(q / n - q**2 / n + z**2 / (4 * n**2))) / (1 + z**2 / n) - e

    errors = n - counts.max()
    return 0 if n < 1e-6 else errors + (added(errors) if confidence <= 0.5 else 0)


@dataclass
class Reference:
    """Sends every row down again for each decision. A row that is not in a node has a weight of 0 there."""

    X: np.ndarray
    y: np.ndarray
    confidence: float
    raising: bool
    raised: int = 0
    new_leaves: int = 0

    def refit(self, node, weights, visit):
        """A copy of the node for these rows, with `visit` applied to its children."""
        copy = Node(node.feature, node.threshold, {}, np.bincount(self.y, weights, self.y.max() + 1))
        if node.children:
            values = self.X[:, node.feature]
            missing, branches = np.isnan(values), values if np.isnan(node.threshold) else values > node.threshold
            for branch in map(int, np.unique(branches[~missing & (weights > 0)])):
                known = weights * (~missing & (branches == branch))
                spread = weights * missing * known.sum() / weights[~missing].sum()
                self.new_leaves += visit == self.prune and branch not in node.children
                copy.children[branch] = visit(node.children.get(branch, Node(-2, -2)), known + spread)
        return copy

    def resend(self, node, weights):
        return self.refit(node, weights, self.resend)

    def errors(self, node):
        if node.children:
            return sum(map(self.errors, node.children.values()))
        return expected_errors(node.counts, self.confidence)

    def prune(self, node, weights):
        node = self.refit(node, weights, self.prune)
        if not node.children:
            return node
        most = max(child.counts.sum() for child in node.children.values())
        largest = [child for child in node.children.values() if child.counts.sum() > most - 1e-6][-1]
        as_leaf, as_tree = expected_errors(node.counts, self.confidence), self.errors(node)
        as_raised = self.errors(self.resend(largest, weights)) if self.raising else np.inf
        if as_leaf <= min(as_tree, as_raised) + 0.1:
            return Node(-2, -2, {}, node.counts)
        if as_raised <= as_tree + 0.1:
            self.raised += 1
            return self.prune(largest, weights)
        return node


def assert_same(found, expected):
    np.testing.assert_allclose(found.counts, expected.counts, rtol=1e-9)
    np.testing.assert_equal((found.feature, found.threshold), (expected.feature, expected.threshold))
    assert list(found.children) == list(expected.children)
    for branch, child in found.children.items():
        assert_same(child, expected.children[branch])


def noisy_table(seed, missing, rows=400):
    """A frame with rare categories and an ordered column, its codes, and noisy labels."""
    rng = np.random.default_rng(seed)
    codes = np.column_stack([np.minimum(rng.geometric(0.35, (rows, 4)) - 1, 7), rng.integers(0, 400, (rows, 2))])
    codes[:8, :4] = np.arange(8)[:, None]
    signal = np.where(codes[:, 0] % 2, codes[:, 1], codes[:, 2]) + (codes[:, 4] > 300)
    y = np.where(rng.random(rows) < 0.25, rng.integers(0, 3, rows), signal % 3)
    codes = np.where(rng.random(codes.shape) < missing, np.nan, codes)
    X = pd.DataFrame(codes, columns=list("abcdef"))
    return X.astype({name: pd.CategoricalDtype(range(8), ordered=name == "d") for name in "abcd"}), codes, y


def compare(seed, missing=0.0, weighted=False, confidence=0.25, raising=True, rows=400):
    X, codes, y = noisy_table(seed, missing, rows)
    weights = np.random.default_rng(seed).choice([0, 0.5, 1, 2.25], len(y)) if weighted else np.ones(len(y))
    data = bin_dataset(X, y)
    grown = C45Classifier(pruned=False, min_samples_branch=1).fit(data, sample_weight=weights)
    model = C45Classifier(confidence=confidence, subtree_raising=raising, min_samples_branch=1)
    model.fit(data, sample_weight=weights)
    reference = Reference(codes, y, confidence, raising)
    assert_same(nested(model.tree_), reference.prune(nested(grown.tree_), weights))
    return model, reference


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("missing", [0, 0.03, 0.2])
def test_raising_follows_the_rules(missing, weighted):
    references = [compare(seed, missing, weighted)[1] for seed in range(6)]
    assert sum(reference.raised for reference in references) > 5


@pytest.mark.parametrize("raising", [False, True])
@pytest.mark.parametrize("confidence", [0.01, 0.1, 0.5, 0.7])
def test_pruning_follows_the_rules_at_any_confidence(confidence, raising):
    compare(0, 0.05, confidence=confidence, raising=raising)


def test_columns_of_more_than_255_bins_are_followed():
    model, _ = compare(1, 0.02, rows=1500)
    assert 4 in model.tree_.feature and 4 in bin_dataset(*noisy_table(1, 0.02, 1500)[::2]).bins.wide


@pytest.mark.parametrize("missing", [0, 0.05])
@pytest.mark.parametrize("seed", range(4))
def test_categories_that_a_split_never_saw_get_leaves(seed, missing):
    """A tree grown on half of the rows meets many such categories when it is pruned on them all."""
    X, codes, y = noisy_table(seed, missing)
    data, reference = bin_dataset(X, y), Reference(codes, y, 0.25, raising=True)
    grown = C45Classifier(pruned=False).fit(data, sample_weight=np.arange(len(y)) % 2).tree_
    found = pessimistic.prune_pessimistically(grown, data, Sample(None, None), 0.25, raising=True)
    assert_same(nested(found), reference.prune(nested(grown), np.ones(len(y))))
    assert reference.new_leaves > 0


def table_to_raise():
    """`rare` wins the root, where the useless columns lower the average gain, but `category` alone does as well."""
    category = np.repeat(list("pqr"), [20, 6, 20])
    useless = {name: list("uv") * 23 for name in "abc"}
    return pd.DataFrame({"rare": np.where(category == "q", "yes", "no"), "category": category, **useless}), category


def test_a_raised_split_gains_a_branch():
    X, y = table_to_raise()
    kept, raised = (C45Classifier(subtree_raising=raising).fit(X, y) for raising in (False, True))
    assert list(kept.tree_.feature) == [0, 1, -2, -2, -2]
    assert list(raised.tree_.feature) == [1, -2, -2, -2] and list(raised.tree_.n_node_samples) == [46, 20, 6, 20]
    assert list(raised.predict(X)) == list(y)


def test_pruning_starts_again_when_raising_needs_more_nodes(monkeypatch):
    monkeypatch.setattr(pessimistic, "SPARE_NODES", -5)  # which leaves capacity for the five grown nodes alone
    assert list(C45Classifier().fit(*table_to_raise()).tree_.n_node_samples) == [46, 20, 6, 20]


@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_raised_tree_describes_the_rows_that_reach_it(missing):
    X, codes, y = noisy_table(3, missing)
    model = compare(3, missing)[0]
    tree = model.tree_
    np.testing.assert_allclose(model.predict_proba(X).sum(0), np.bincount(y))
    assert tree.n_node_samples[0] == len(y) and tree.saw_missing[0] == np.isnan(codes[:, tree.feature[0]]).any()
    assert tree.impurity == pytest.approx([-(p[p > 0] * np.log2(p[p > 0])).sum() for p in tree.output])
    for node in np.flatnonzero(tree.kind == ORDINAL):
        assert tree.unseen_branch[node] == tree.weighted_n_node_samples[tree.children(node)].argmax()
    if not missing:
        np.testing.assert_array_equal(np.ravel(model.decision_path(X).sum(0)), tree.n_node_samples)


@pytest.mark.parametrize(
    ("counts", "errors"),
    [([6, 0], 6 * 0.2063), ([9, 0], 9 * 0.1428), ([1, 0], 0.75), ([15, 1], 2.4757), ([0.5, 0.5], 0.875), ([0, 0], 0)],
)
def test_the_estimate_of_a_leaf(counts, errors):
    assert estimate.py_func(np.array(counts, float), Confidence(0.25, 0.67448975)) == pytest.approx(errors, abs=1e-3)


def test_a_split_that_saves_one_error_in_sixteen_is_pruned():
    """As a leaf 2.48 errors are expected, and from three pure leaves of 6, 9 and 1 rows, 3.27."""
    X, y = pd.DataFrame({"vote": ["n"] * 6 + ["y"] * 9 + ["u"]}), [0] * 15 + [1]
    assert [C45Classifier(pruned=pruned).fit(X, y).get_n_leaves() for pruned in (False, True)] == [3, 1]


def test_a_split_that_saves_no_error_collapses_even_unpruned():
    X, y = pd.DataFrame({"side": ["p"] * 20 + ["q"] * 20}), [0] * 32 + [1] * 8
    assert C45Classifier(pruned=False).fit(X, y).get_n_leaves() == 1


def test_a_missing_value_takes_every_branch_in_proportion():
    X, y = pd.DataFrame({"side": ["p"] * 12 + ["q"] * 4 + [None] * 2}), [0] * 12 + [1] * 6
    model = C45Classifier().fit(X, y)
    assert model.tree_.weighted_n_node_samples == pytest.approx([18, 13.5, 4.5])
    found = model.predict_proba(pd.DataFrame({"side": ["p", "q", None, "new"]}))[:, 1]
    assert found == pytest.approx([1.5 / 13.5, 1, 6 / 18, 6 / 18])


def test_the_threshold_is_a_training_value():
    X = np.repeat([[1.0], [9.0]], 10, axis=0)
    assert C45Classifier().fit(X, X[:, 0] > 5).tree_.threshold[0] == 1


def test_weights_act_as_repeated_rows():
    X, _, y = noisy_table(0, 0.05)
    repeats = np.random.default_rng(0).integers(1, 4, len(y))
    weighted = C45Classifier().fit(X, y, repeats)
    repeated = C45Classifier().fit(X.loc[X.index.repeat(repeats)], y.repeat(repeats))
    assert_same(nested(weighted.tree_), nested(repeated.tree_))


def test_a_lossy_column_is_pruned_on_the_rows_that_prediction_sends():
    X, _, y = noisy_table(0, 0, rows=3000)
    model = C45Classifier(max_bins=16).fit(X, y)
    np.testing.assert_array_equal(np.ravel(model.decision_path(X).sum(0)), model.tree_.n_node_samples)


@pytest.mark.parametrize("scale", [1 / 300, 1e-200])
def test_weights_with_a_mean_below_one_are_scaled_up_to_it(scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = X[:, 0] + rng.normal(size=300) > 0
    for weights in np.ones(300), np.tile([0.5, 0, 1.5], 100):  # a row of no weight is not in the mean
        expected = C45Classifier().fit(X, y, weights)
        found = C45Classifier().fit(X, y, weights * scale)
        assert found.get_n_leaves() == expected.get_n_leaves() > 1
        np.testing.assert_allclose(found.tree_.weighted_n_node_samples, expected.tree_.weighted_n_node_samples)
    assert C45Classifier().fit(X, y, np.full(300, 3)).tree_.weighted_n_node_samples[0] == 900


def test_rows_that_reach_every_leaf_take_no_memory_for_each():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    y = np.sin(4 * X).sum(1) > 0
    model = C45Classifier().fit(X, y)
    blank = np.full_like(X, np.nan)
    model.prune_reduced_error(blank[:1], y[:1]).predict(blank[:1])  # compiles the loops
    tracemalloc.start()
    shares = model.predict_proba(blank)
    pruned = model.prune_reduced_error(blank, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(X) * model.get_n_leaves()  # less than a byte for each row in each leaf
    np.testing.assert_allclose(shares[:, 1], y.mean())
    assert pruned.get_n_leaves() == 1
