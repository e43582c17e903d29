"""Which values share a bin, and the guards on columns of very many categories."""

import pickle
import warnings

import jax
import numpy as np
import pandas as pd
import pytest
from checks import assert_same_tree
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from jaxtree import DecisionTreeClassifier as Classifier
from jaxtree import DecisionTreeRegressor as Regressor
from jaxtree import bin_dataset


def bins_of(values, **options):
    """Each value's bin, once it is known that bins keep the order and that missing values have their own."""
    binned = bin_dataset(values[:, None], np.zeros(len(values)), **options)
    bins, missing = np.hstack([binned.narrow, binned.wide])[:, 0].astype(int), np.isnan(values)
    order = np.argsort(values[~missing])
    ordered, steps = values[~missing][order], np.diff(bins[~missing][order])
    assert (steps >= 0).all() and not steps[ordered[1:] == ordered[:-1]].any()
    assert len(set(bins[missing])) <= 1 and not set(bins[missing]) & set(bins[~missing])
    return bins


def n_bins(values, **options):
    return len(np.unique(bins_of(values, **options)[~np.isnan(values)]))


@given(
    arrays(st.sampled_from([np.float32, np.float64]), st.integers(1, 60)),
    st.none() | st.integers(2, 40),
)
def test_any_floats_are_binned_in_order_and_without_loss_if_they_fit(values, max_bins):
    n_values, found = len(np.unique(values[~np.isnan(values)])), n_bins(values, max_bins=max_bins)
    assert found == n_values if max_bins is None or n_values <= max_bins else 2 <= found <= max_bins


@given(arrays(np.float64, st.integers(2, 60)), st.none() | st.integers(2, 40))
def test_raw_rows_go_where_their_bins_went(values, max_bins):
    tree = (model := Regressor(max_bins=max_bins).fit(values[:, None], np.arange(len(values)))).tree_
    assert_array_equal(np.bincount(model.apply(values[:, None])), tree.n_node_samples * tree.is_leaf)
    assert tree.n_leaves == len(set(bins_of(values, max_bins=max_bins)))


def test_auto_is_exact_up_to_five_thousand_rows_of_positive_weight():
    values = np.random.default_rng(0).random(5_001)
    assert n_bins(values[:5_000]) == 5_000
    assert 240 < n_bins(values) <= 255
    assert n_bins(values, max_bins=None) == 5_001
    X, y = values[:, None], np.arange(5_001)
    assert Regressor().fit(X, y, np.r_[0, np.full(5_000, 100)]).get_n_leaves() == 5_000


@pytest.mark.parametrize(("max_bins", "n_values"), [("auto", 255), (16, 16), (256, 256), (300, 300)])
@pytest.mark.parametrize("background", [0.0, np.nan])
def test_a_column_is_lossless_if_all_its_rows_allow_it_and_not_just_a_sample(max_bins, n_values, background):
    values = np.full(200_000, background)
    rows = np.random.default_rng(0).choice(len(values), n_values + 1, replace=False)
    values[rows[:-1]] = np.arange(n_values) - 3
    assert n_bins(values, max_bins=max_bins) == n_values
    values[rows[-1]] = 0.5
    assert n_values * 0.75 < n_bins(values, max_bins=max_bins) <= n_values


@pytest.mark.parametrize("frequent", [[-9.0], [0.0], [9.0], [-1.0, 0.0, 1.0]])
def test_a_frequent_value_takes_one_bin_and_the_others_share_the_rest(frequent):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(30_000) < 0.8, rng.choice(frequent, 30_000), rng.normal(size=30_000))
    bins, is_frequent = bins_of(values), np.isin(values, frequent)
    assert not set(bins[is_frequent]) & set(bins[~is_frequent])
    assert len(set(bins[is_frequent])) == len(frequent)
    assert np.bincount(bins[~is_frequent]).max() < 1.5 * np.count_nonzero(~is_frequent) / 255


@pytest.mark.parametrize(
    "arrange", [np.sort, lambda x: np.sort(x).reshape(4, -1).T.ravel()], ids=["sorted", "periodic"]
)
def test_the_order_of_the_rows_does_not_mislead_the_edges(arrange):
    counts = np.bincount(bins_of(arrange(np.random.default_rng(0).normal(size=131_072))))
    assert counts.max() < 2 * counts.sum() / 255


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("n_rows", [20_000, 300_000])
@pytest.mark.parametrize("draw", ["random", "standard_cauchy", "exponential"])
def test_a_label_on_the_last_thousandth_of_a_column_is_learned(draw, n_rows, sign):
    x = getattr(np.random.default_rng(1), draw)(size=n_rows)
    y, X = x > np.quantile(x, 0.999), sign * x[:, None]
    found = Classifier().fit(X, y).predict(X)
    assert (found & y).sum() / (found | y).sum() > 0.75


def test_bins_depend_on_neither_threads_nor_kernel_nor_chance(kernel):
    X = np.random.default_rng(0).lognormal(size=(70_000, 3))
    one = bin_dataset(X, X[:, 0], n_jobs=1)
    other = bin_dataset(X, X[:, 0], n_jobs=3, kernel=kernel)
    assert isinstance(one.narrow, jax.Array) and one.narrow.dtype == np.uint8
    assert_array_equal(one.narrow, other.narrow)
    assert_array_equal(one.bins.upper, other.bins.upper)


def test_a_dataset_serves_any_estimator_and_further_weights():
    rng = np.random.default_rng(0)
    X, y, (first, second) = rng.integers(0, 9, (300, 3)), rng.integers(0, 3, 300), rng.integers(0, 3, (2, 300))
    binned = pickle.loads(pickle.dumps(bin_dataset(X, y, first)))
    for make in (Classifier, Regressor):
        assert_same_tree(make().fit(binned, sample_weight=second).tree_, make().fit(X, y, first * second).tree_)


@pytest.mark.parametrize("n_categories", [255, 256, 257, 70_000])
def test_any_number_of_categories(n_categories):
    category = np.arange(n_categories).repeat(10)
    X = pd.DataFrame({"zip": pd.Categorical(category)})
    y = np.random.default_rng(0).integers(0, 2, n_categories)[category]
    assert_array_equal(Classifier(max_depth=1, max_bins=16).fit(X, y).predict(X), y)


@pytest.mark.parametrize("n_categories", [255, 256])
@pytest.mark.parametrize("weight", [None, 0.01, 100])
def test_many_rare_categories_that_decide_the_label_are_learned(n_categories, weight):
    category = np.arange(n_categories).repeat(9)
    X = pd.DataFrame({"tail": category.astype(str)})
    assert Classifier(max_depth=1).fit(X, category % 2, weight).score(X, category % 2) == 1


def names(n_distinct, n_rows, missing=0):
    return pd.Series([f"n{row % n_distinct}" for row in range(n_rows - missing)] + [None] * missing)


@pytest.mark.parametrize(
    "values", [names(20, 20), names(95, 100), names(19, 20, 1), names(50, 100, 50), names(40, 40).astype("category")]
)
def test_an_identifier_is_left_out_with_a_warning_and_is_not_needed_later(values):
    y = np.arange(len(values)) % 2
    with pytest.warns(UserWarning, match="'customer'"):
        model = Classifier().fit(pd.DataFrame({"customer": values, "x": y}), y)
    assert list(model.feature_importances_) == [0, 1]
    assert list(model.predict(pd.DataFrame({"x": [1, 0]}))) == [1, 0]


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (names(19, 19), {}),
        (names(50, 100), {}),
        (names(2, 100, 98), {}),
        (names(2, 40).astype(pd.CategoricalDtype(names(99, 99))), {}),
        (names(40, 40).astype(pd.CategoricalDtype(ordered=True)), {}),
        (pd.Series(range(40)), {}),
        (names(40, 40), {"max_bins": None}),
        (names(40, 40), {"categorical_features": ["c"]}),
    ],
)
def test_what_is_no_identifier_is_used_without_a_warning(values, options):
    X, y = pd.DataFrame({"c": values}), values.factorize()[0] % 2
    with warnings.catch_warnings(action="error"):
        assert Classifier(**options).fit(X, y).score(X, y) == 1
