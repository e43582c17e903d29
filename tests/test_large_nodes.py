"""Tables large enough for the shortcuts that small ones never take, held to the same reference.

Those are kept histograms and their subtraction, fixed points inherited from a parent, nodes shared among threads,
features searched apart, more candidates than one tile holds, and categories or classes by the hundred.
"""

import numpy as np
import pandas as pd
import pytest
from checks import assert_follows_rules, assert_same_tree, check_tree
from numpy.testing import assert_allclose, assert_array_equal
from random_tables import Spec, make_new_rows, make_table, make_weights
from sklearn.base import clone

from jaxtree import DecisionTreeClassifier as Classifier
from jaxtree import DecisionTreeRegressor as Regressor
from jaxtree import ID3Classifier, bin_dataset

MIXED = [Spec("number", 60), Spec("text", 7, 0.1), Spec("number", 250, 0.1), Spec("ordinal", 5), Spec("text", 24)]
NUMBERS = [Spec("number", 3 + 7 * index) for index in range(9)]
WIDE = [Spec("number", 900, 0.05), Spec("text", 400, 0.05), Spec("number", 12)]
MANY = [Spec("number", 200, 0.05 * (index % 2)) for index in range(150)]

# The model, rows, columns, classes and weights.
CASES = {
    "deep": (Classifier(min_samples_split=60), 4_000, MIXED, 2, None),
    "deep, classes vanish": (Classifier(criterion="entropy", min_samples_split=80), 4_000, MIXED, 9, None),
    "deep, weights": (Classifier(min_samples_leaf=30), 4_000, MIXED, 3, "fractions"),
    "deep, uneven weights": (Classifier(criterion="entropy", max_depth=6), 4_000, MIXED, 2, "uneven"),
    "deep, regression": (Regressor(min_samples_split=100), 4_000, MIXED, 0, None),
    "deep, poisson": (Regressor(criterion="poisson", min_samples_leaf=40), 4_000, MIXED, 0, "whole"),
    "onehot": (Classifier(categorical_split="onehot", max_depth=5), 4_000, MIXED, 4, None),
    "multiway": (Regressor(categorical_split="multiway", min_samples_split=150), 6_000, MIXED, 0, "fractions"),
    "id3": (ID3Classifier(criterion="gain_ratio", max_depth=4), 6_000, MIXED, 3, None),
    "best first": (Classifier(max_leaf_nodes=25, max_depth=7), 4_000, NUMBERS, 2, None),
    "tall": (Classifier(max_depth=3), 150_000, NUMBERS, 2, None),
    "tall, weights": (Classifier(max_depth=3, min_samples_leaf=5), 150_000, MIXED, 3, "fractions"),
    "tall, regression": (Regressor(max_depth=3), 150_000, MIXED, 0, None),
    "tall, multiway": (ID3Classifier(max_depth=2), 140_000, [Spec("text", 3, 0.1), Spec("text", 4)], 2, "whole"),
    "guarded": (Classifier(max_depth=4), 4_000, WIDE, 2, None),
    "guarded, weights": (Classifier(max_depth=3), 4_000, WIDE, 5, "fractions"),
    "guarded, regression": (Regressor(max_depth=3), 4_000, WIDE, 0, "whole"),
    "unguarded": (Classifier(max_depth=3, max_bins=None), 6_000, WIDE, 3, None),
    "many columns": (Classifier(max_depth=2), 3_000, MANY, 2, None),
    "many classes": (Classifier(max_depth=4), 3_000, MIXED, 70, None),
    "many classes and bins": (Classifier(criterion="entropy", max_depth=2), 3_000, WIDE, 300, "fractions"),
}


def make_case(name):
    model, n_rows, specs, n_classes, weights = CASES[name]
    rng = np.random.default_rng(list(name.encode()))
    X, y = make_table(rng, n_rows, specs, n_classes, noise=0.4)
    return clone(model), X, y, make_weights(rng, n_rows, weights), make_new_rows(rng, 200, specs)


@pytest.mark.parametrize("name", CASES)
def test_the_tree_is_the_references_on_any_number_of_threads(name):
    model, X, y, weight, new = make_case(name)
    model.set_params(kernel="numba", n_jobs=1).fit(X, y, weight)
    assert model.get_n_leaves() > 3
    assert_follows_rules(model, X, y, weight, new)
    for n_jobs in (2, 5):
        assert_same_tree(clone(model).set_params(n_jobs=n_jobs).fit(X, y, weight).tree_, model.tree_)


@pytest.mark.parametrize("name", ["deep, classes vanish", "tall, regression", "guarded, weights"])
def test_the_xla_kernel_grows_the_same_tree(name):
    model, X, y, weight, _ = make_case(name)
    assert_same_tree(*(clone(model).set_params(kernel=kernel).fit(X, y, weight).tree_ for kernel in ("xla", "numba")))


@pytest.mark.parametrize("max_features", [None, 3])
@pytest.mark.parametrize("n_classes", [0, 2, 12])
def test_a_full_tree_fits_every_row_on_any_number_of_threads(n_classes, max_features):
    X, y = make_table(np.random.default_rng(n_classes), 70_000, [Spec("number", 250)] * 8, n_classes)
    model = (Classifier if n_classes else Regressor)(max_features=max_features, random_state=0)
    one, several = (clone(model).set_params(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    check_tree(one.tree_)
    assert_same_tree(one.tree_, several.tree_)
    assert_array_equal(several.predict(X), y)
    assert_array_equal(np.bincount(one.apply(X)), one.tree_.n_node_samples * one.tree_.is_leaf)


@pytest.mark.parametrize("model", [make(max_depth=9, max_bins=255) for make in (Classifier, Regressor)])
def test_a_lossy_column_splits_as_its_bin_numbers_would(model):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((20_000, 4)) < 0.05, np.nan, rng.normal(size=(20_000, 4)))
    y = (np.nansum(X, axis=1) + rng.normal(size=len(X)) > 0).astype(int)
    numbers = np.where(np.isnan(X), np.nan, bin_dataset(X, y, max_bins=255).narrow)
    lossy, exact = clone(model).fit(X, y), clone(model).set_params(max_bins=None).fit(numbers, y)
    assert_same_tree(lossy.tree_, exact.tree_, but=["threshold", "margin"])
    assert_array_equal(lossy.apply(X), exact.apply(numbers))


@pytest.mark.parametrize("n_classes", [0, 2, 40])
def test_an_exact_cut_among_more_values_than_a_tile_holds(n_classes):
    rng = np.random.default_rng(0)
    x = rng.permutation(150_000).astype(float)
    y = np.where(x > 131_313, 0, rng.integers(1, max(n_classes, 2), len(x)))
    X = pd.DataFrame({"noise": rng.random(len(x)), "x": x})
    model = (Classifier if n_classes else Regressor)(max_depth=1, max_bins=None, min_samples_leaf=2).fit(X, y)
    assert (model.tree_.feature[0], model.tree_.threshold[0]) == (1, 131_313.5)


@pytest.mark.parametrize("outlier", [1e3, 1e8, 1e15, 1e100])
@pytest.mark.parametrize("of", ["target", "weight"])
def test_once_an_outlier_has_left_the_rest_is_grown_as_if_it_had_never_been(of, outlier):
    rng = np.random.default_rng(0)
    X, y = make_table(rng, 5_000, NUMBERS[:4], 0)
    y, weight = y + rng.random(len(y)), make_weights(rng, len(y), "fractions")
    alone = Regressor(max_depth=5).fit(X[1:], y[1:], weight[1:])

    X.insert(0, "is_outlier", np.arange(len(y)) == 0)
    y[0], weight[0] = (outlier * 1e3, 1) if of == "target" else (1e4, outlier)
    model = Regressor(max_depth=6).fit(X, y, weight)
    assert model.tree_.feature[0] == 0
    assert_allclose(model.predict(X[1:]), alone.predict(X[1:]), rtol=1e-10)
