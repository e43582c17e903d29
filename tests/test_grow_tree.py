"""Whole trees inside a researcher's own program."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_tables import Spec, make_table, make_weights

from jaxtree import Criterion, DecisionTreeClassifier, DecisionTreeRegressor, bin_dataset, grow_tree

SPECS = [Spec("number", 30, 0.1), Spec("number", 400), Spec("number", 8, 0.2)]
BINS = np.arange(12).reshape(6, 2) % 4
LABELS = np.arange(6) % 2
SIZES = {"max_depth": 2, "n_classes": 2, "n_bins": 4}


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64(True):
        yield


def hellinger(left, right):
    roots = jnp.sqrt(jnp.stack([left, right]) / (left + right))
    return jnp.sqrt(jnp.square(roots[..., 0] - roots[..., 1]).sum(0))


def test_a_regression_tree_with_missing_values_and_weights_is_the_estimators():
    rng = np.random.default_rng(0)
    X, y = make_table(rng, 900, SPECS, 0)
    weights = make_weights(rng, len(y), "whole") * 0.3
    data = bin_dataset(X, y)
    options = {"max_depth": None, "min_samples_leaf": 3, "max_leaf_nodes": 50, "criterion": "squared_error"}
    tree = grow_tree(data.matrix, y, weights, n_bins=data.n_bins, missing=data.bins.missing, **options)
    model = DecisionTreeRegressor(**options).fit(X, y, weights)
    assert_array_equal(tree.feature[: tree.n_nodes], model.tree_.feature)
    assert_array_equal(tree.n_rows[: tree.n_nodes], model.tree_.n_node_samples)

    # Also where a node never saw a missing value.
    rows = X[weights > 0].copy()
    rows.iloc[::3] = np.nan
    assert_array_equal(tree.apply(data.transform(rows)), model.apply(rows))
    with jax.enable_x64(False):
        assert_allclose(tree(data.transform(rows)), model.predict(rows), rtol=1e-6)


def test_vmap_grows_each_bootstraps_tree_by_a_users_gain_and_a_faulty_one_is_nan():
    rng = np.random.default_rng(0)
    X, y = make_table(rng, 400, [Spec("number", 20)] * 3)
    data = bin_dataset(X, y)
    options = {"max_depth": 3, "criterion": Criterion(gain=hellinger)}
    draws = rng.poisson(1, (4, len(y)))
    draws[3, 0] = -1
    grow = jax.vmap(lambda weights: grow_tree(data.matrix, y, weights, n_classes=2, n_bins=data.n_bins, **options))
    shares = np.asarray(jax.vmap(lambda tree: tree(data.matrix))(jax.jit(grow)(draws)))
    for found, weights in zip(shares[:3], draws, strict=False):
        model = DecisionTreeClassifier(**options).fit(X, y, weights)
        assert_allclose(found[weights > 0], model.predict_proba(X[weights > 0]))
    assert np.isnan(shares[3]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_bins": 3}, "Check n_bins"),
        ({"missing": 2}, "missing bin"),
        ({"labels": LABELS * 2}, "Check n_classes"),
        ({"labels": LABELS[:5]}, "labels has the shape"),
        ({"labels": LABELS * 0.5}, "labels must be integers"),
        ({"bins": BINS * 1.0}, "bins must be integers"),
        ({"weights": np.zeros(6)}, "not all zero"),
        ({"n_classes": None}, "Give n_classes"),
        ({"labels": LABELS * np.nan, "n_classes": None, "criterion": "squared_error"}, "finite"),
        ({"labels": -LABELS, "n_classes": None, "criterion": "poisson"}, "negative"),
        ({"max_depth": 2.5}, "max_depth must be"),
        ({"criterion": Criterion(lambda counts: counts.sum())}, "one number for each row"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        grow_tree(**{"bins": BINS, "labels": LABELS} | SIZES | change)


def test_outside_a_64_bit_scope_it_says_so():
    with jax.enable_x64(False), pytest.raises(RuntimeError, match="enable_x64"):
        grow_tree(BINS, LABELS, **SIZES)
