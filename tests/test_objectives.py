"""Absolute error and several targets: scikit-learn's splits and values, and the same tree on both kernels."""

import numpy as np
import pytest
import sklearn.tree
from checks import assert_same_tree
from numpy.testing import assert_allclose, assert_array_equal
from random_tables import Spec, make_table, make_weights

import jaxtree
from jaxtree import DecisionTreeRegressor, RandomForestRegressor, bin_dataset
from jaxtree.grow.grower import grow
from jaxtree.grow.settings import Settings
from jaxtree.kernels.interface import Sample
from jaxtree.runtime.devices import place
from jaxtree.runtime.threads import ONE_THREAD
from jaxtree.split.criteria import CRITERIA, Criterion
from jaxtree.split.policy import Limits, Policy

MIXED = (Spec("number", 60, 0.1), Spec("text", 6, 0.1), Spec("text", 14), Spec("text", 50, 0.05))
LOSSY = (Spec("number", 3_000, 0.05), Spec("number", 900), Spec("number", 30, 0.1))
CASES = [
    ("absolute_error", 1),
    *((name, 3) for name in ("absolute_error", "squared_error", "poisson", "gini", "entropy")),
]


def grown(X, y, criterion, weights=None, kernel="numba", categorical_split="subset", **limits):
    settings = Settings(
        CRITERIA.get(criterion, criterion), Policy(Limits(**limits), categorical_split=categorical_split)
    )
    (tree,) = grow(bin_dataset(X, y), settings, [Sample.of(weights)], place("cpu", kernel), ONE_THREAD)
    return tree


def targets_for(criterion, signal):
    """From [rows, outputs]. The outputs have 2, 3 and 4 classes, or different scales."""
    steps = 1 + np.arange(signal.shape[1])
    if not CRITERIA[criterion].is_regression:
        return signal.argsort(0).argsort(0) * (1 + steps) // len(signal)
    y = np.floor(np.exp(signal)) if criterion == "poisson" else signal * steps + 5
    return y if y.shape[1] > 1 else y[:, 0]


def numeric_table(criterion, n_outputs, n_rows=120):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32).astype(float)
    signal = X @ rng.normal(0, 0.4, (4, n_outputs)) + rng.normal(0, 0.5, (n_rows, n_outputs))
    return X, targets_for(criterion, signal)


def weights_for(kind, n_rows):
    rng = np.random.default_rng(1)
    return rng.poisson(1, n_rows).astype(np.int32) if kind == "draws" else make_weights(rng, n_rows, kind)


def peer_for(criterion, **options):
    make = (
        sklearn.tree.DecisionTreeRegressor if CRITERIA[criterion].is_regression else sklearn.tree.DecisionTreeClassifier
    )
    return make(criterion=criterion, random_state=0, **options)


def rows_of_nodes(tree, X, rows):
    found = [rows]
    for node in np.flatnonzero(~tree.is_leaf):
        x = X[found[node], tree.feature[node]]
        is_left = np.where(np.isnan(x), tree.missing_branch[node] == 0, x <= tree.threshold[node])
        found += [found[node][is_left], found[node][~is_left]]
    return found


@pytest.mark.parametrize("weights", [None, "draws", "fractions"])
@pytest.mark.parametrize(("criterion", "n_outputs"), CASES)
def test_each_node_splits_as_well_as_scikit_learns_stump_on_its_rows(criterion, n_outputs, weights):
    """Whole trees differ wherever two splits tie, which scikit-learn settles by chance."""
    X, y = numeric_table(criterion, n_outputs)
    X[::7, 0] = np.nan
    weights = weights_for(weights, len(X))
    tree = grown(X, y, criterion, weights)
    weights = np.ones(len(X)) if weights is None else weights
    cost = tree.impurity * tree.weighted_n_node_samples
    for node, rows in enumerate(rows_of_nodes(tree, X, np.flatnonzero(weights))):
        stump = peer_for(criterion, max_depth=1).fit(X[rows], y[rows], weights[rows]).tree_
        theirs = stump.impurity * stump.weighted_n_node_samples
        assert cost[node] == pytest.approx(theirs[0], abs=1e-9)
        if criterion != "poisson" or stump.node_count > 1 or not tree.is_leaf[node]:
            assert cost[list(tree.children(node)) or [node]].sum() == pytest.approx(theirs[-2:].sum(), abs=1e-9)
        if CRITERIA[criterion].is_regression:
            assert_allclose(tree.output[node], stump.value[0, :, 0])
        else:
            shares = [np.bincount(y[rows, at], weights[rows], at + 2) for at in range(n_outputs)]
            assert_allclose(tree.output[node], np.concatenate(shares) / weights[rows].sum())


@pytest.mark.parametrize(("criterion", "n_outputs"), CASES)
def test_the_least_decrease_is_in_scikit_learns_units(criterion, n_outputs):
    X, y = numeric_table(criterion, n_outputs)
    stump = peer_for(criterion, max_depth=1).fit(X, y).tree_
    decrease = (stump.impurity * stump.weighted_n_node_samples) @ [1, -1, -1] / len(X)
    assert grown(X, y, criterion, max_depth=1, min_decrease=0.999 * decrease).node_count == 3
    assert grown(X, y, criterion, max_depth=1, min_decrease=1.001 * decrease).node_count == 1


@pytest.mark.parametrize(
    ("criterion", "n_outputs", "specs", "weights", "options"),
    [
        ("absolute_error", 1, MIXED[::3], "fractions", {}),
        ("absolute_error", 1, LOSSY, "draws", {"max_depth": 4}),
        ("absolute_error", 2, MIXED[:2], None, {"categorical_split": "multiway"}),
        ("squared_error", 5, MIXED, "draws", {}),
        ("poisson", 2, LOSSY, None, {"max_leaves": 40}),
        ("entropy", 2, MIXED, None, {"min_rows_leaf": 2}),
    ],
)
def test_the_kernels_agree(criterion, n_outputs, specs, weights, options):
    rng = np.random.default_rng(2)
    X, count = make_table(rng, 9_000 if specs is LOSSY else 500, specs, 0)
    signal = np.log1p(count)[:, None] + rng.normal(0, 0.5, (len(X), n_outputs))
    y = targets_for(criterion, np.rint(4 * signal) / 4)
    weights = weights_for(weights, len(X))
    tree, other = (grown(X, y, criterion, weights, kernel, **options) for kernel in ("numba", "xla"))
    assert tree.node_count > 20
    assert_same_tree(tree, other)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_an_outlier_in_one_of_several_targets_hides_no_detail(criterion):
    X, y = numeric_table(criterion, 2)
    y[0, 0] = 1e30
    tree = grown(X, y, criterion)
    for node, rows in enumerate(rows_of_nodes(tree, X, np.arange(len(X)))):
        if tree.is_leaf[node]:
            assert_array_equal(tree.output[node], y[rows][0])
        elif 0 not in rows:
            stump = peer_for(criterion, max_depth=1).fit(X[rows], y[rows]).tree_
            children = list(tree.children(node))
            found = tree.impurity[children] @ tree.n_node_samples[children]
            assert found == pytest.approx(stump.impurity[1:] @ stump.n_node_samples[1:], abs=1e-9)


def test_a_criterion_of_your_own_refuses_several_targets():
    with pytest.raises(ValueError, match="one target"):
        grown(*numeric_table("squared_error", 2), Criterion(divergence=lambda shift, mean: shift**2))


@pytest.mark.parametrize("tail", [np.positive, np.exp])
def test_rounded_targets_split_nearly_as_well_and_keep_true_medians(tail):
    X, y = numeric_table("absolute_error", 1, 20_000)
    y = tail(2 * y)
    model = DecisionTreeRegressor(criterion="absolute_error", max_depth=4).fit(X, y)
    peer = peer_for("absolute_error", max_depth=4).fit(X, y)
    assert abs(model.predict(X) - y).mean() < 1.005 * abs(peer.predict(X) - y).mean()
    medians = [np.median(y[rows]) for rows in rows_of_nodes(model.tree_, X, np.arange(len(X)))]
    assert_array_equal(model.tree_.output[:, 0], medians)


def test_categories_are_sorted_by_rank_and_not_by_mean():
    X = np.repeat([[0], [1], [2], [3]], 5, axis=0)
    y = np.repeat([0.0, 10, 1, 11], 5)
    y[0] = 1e6
    model = DecisionTreeRegressor(criterion="absolute_error", max_depth=1, categorical_features=[0]).fit(X, y)
    assert_array_equal(model.predict([[0], [1], [2], [3]]), [1, 10.5, 1, 10.5])


def test_absolute_error_is_pruned_by_its_own_loss_and_saved(tmp_path):
    X, y = numeric_table("absolute_error", 1, 300)
    model = DecisionTreeRegressor(criterion="absolute_error", ccp_alpha="cv").fit(X, y)
    assert model.cv_loss_ == "absolute error"
    assert model.cv_results_["mean_loss"][-1] == pytest.approx(abs(y - np.median(y)).mean(), rel=0.02)
    model.save(tmp_path / "model.jaxtree")
    loaded = jaxtree.load(tmp_path / "model.jaxtree")
    assert loaded.criterion == "absolute_error"
    assert_array_equal(loaded.predict(X), model.predict(X))


def test_one_wild_validation_row_does_not_prune_a_tree_of_medians():
    model = DecisionTreeRegressor(criterion="absolute_error").fit([[0], [1]], [0, 10])
    assert model.prune_reduced_error([[0], [0], [0], [1]], [0, 0, 1000, 10]).get_n_leaves() == 2


def test_a_forest_of_medians_ignores_a_wild_target():
    X, y = numeric_table("absolute_error", 1, 300)
    y[0] = 1e9
    forest = RandomForestRegressor(5, criterion="absolute_error", min_samples_leaf=15, random_state=0).fit(X, y)
    assert forest.predict(X).max() < y[1:].max()


def test_absolute_error_refuses_monotonic_constraints():
    with pytest.raises(ValueError, match=r"absolute_error.*monotonic_cst"):
        DecisionTreeRegressor(criterion="absolute_error", monotonic_cst=[1]).fit([[0], [1]], [0, 1])
