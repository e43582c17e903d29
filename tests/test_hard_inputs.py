"""Kinds of input that tree libraries have got wrong: close values, odd scales, ties, the unseen, and sheer size."""

import copy
import math
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from checks import assert_same_tree, check_tree
from numpy.testing import assert_allclose, assert_array_equal

from jaxtree import C45Classifier, ID3Classifier
from jaxtree import DecisionTreeClassifier as Classifier
from jaxtree import DecisionTreeRegressor as Regressor


def column(values):
    return np.array(values)[:, None]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbouring_floats_are_told_apart_over_the_whole_range(dtype, kernel):
    info = np.finfo(dtype)
    centres = np.array([info.smallest_subnormal, info.tiny, 1e-12, 0.1, 1, 2**24, 1.79e12, info.max], dtype)
    with np.errstate(over="ignore"):
        positive = np.r_[np.nextafter(centres, dtype(0)), centres, np.nextafter(centres, dtype(np.inf))]
    X = column(np.r_[np.unique(np.r_[-positive, positive]), dtype(np.nan)])
    y = np.arange(len(X)) % 2
    model = Classifier(kernel=kernel).fit(X, y)
    assert model.get_n_leaves() >= len(X) - 1
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model.predict(X.astype(np.float64)), y)


def test_a_float32_row_is_compared_with_the_unrounded_threshold():
    near = float(np.float32(0.1))
    model = Classifier().fit(column([near - 2e-12, near - 1e-12]), [0, 1])
    assert list(model.predict(np.float32([[0.1]]))) == [1]


def test_the_two_zeros_are_one_value():
    assert Classifier().fit(column([-0.0, 0.0]), [0, 1]).get_n_leaves() == 1


@pytest.mark.parametrize("max_bins", [None, 8])
def test_a_value_on_the_threshold_goes_left(max_bins):
    model = Classifier(max_depth=1, max_bins=max_bins).fit(column(np.arange(100) / 10), np.arange(100) >= 50)
    threshold = model.tree_.threshold[0]
    assert list(model.apply(column([-np.inf, threshold, np.nextafter(threshold, 99), np.inf]))) == [1, 1, 2, 2]


def test_each_threshold_is_midway_between_the_values_of_its_own_node():
    X = [[0, 0], [0, 100], *([1, value] for value in (1, 2, 3, 97, 101))]
    assert list(Classifier().fit(X, [0, 1, 2, 2, 2, 2, 2]).tree_.threshold[:2]) == [0.5, 50]


def steps(n_rows=300):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 8, (n_rows, 3))
    return X, rng.integers(0, 50, (8, 8))[X[:, 0], X[:, 2]].astype(float)


@pytest.mark.parametrize("n_rows", [300, 20_000])
@pytest.mark.parametrize(("scale", "offset"), [(2.0**-300, 0), (2.0**300, 0), (-1, 0), (1, 2.0**50), (2.0**-20, -1e9)])
def test_the_targets_unit_and_origin_change_no_split(scale, offset, n_rows):
    X, y = steps(n_rows)
    moved = Regressor().fit(X, y * scale + offset)
    assert_same_tree(moved.tree_, Regressor().fit(X, y).tree_, but=["output", "impurity"])
    assert_array_equal(moved.predict(X), y * scale + offset)


@pytest.mark.parametrize(("scale", "weight"), [(1e-170, 1), (1e-100, 1e-150), (1e149, 1e150)])
def test_no_accepted_scale_overflows_or_underflows(scale, weight):
    model = Regressor().fit(column(range(4)), np.array([0, 1, 5, 6]) * scale, weight)
    assert model.tree_.threshold[0] == 1.5


@pytest.mark.parametrize("outliers", [[1e9], [-1e30], [1e100, -1e60, 1e20]])
def test_outliers_among_the_targets_hide_no_detail(outliers, kernel):
    X, y = steps()
    X, y = np.vstack([X, 100 + np.arange(3)[:, None].repeat(3, axis=1)]), np.r_[y * 1e-9, np.resize(outliers, 3)]
    assert_array_equal(Regressor(kernel=kernel).fit(X, y).predict(X), y)


@pytest.mark.parametrize(
    ("y", "weight"),
    [
        (np.arange(1_000) / 7 + 1e9, np.ones(1_000)),
        (np.r_[-1e12, 1e12, np.full(9_998, 0.1)], np.ones(10_000)),
        (np.r_[0, np.full(999, 1e12)], np.r_[1e15, np.ones(999)]),
    ],
    ids=["far from zero", "between outliers", "beside a heavy row"],
)
def test_a_leaf_predicts_its_true_mean(y, weight):
    mean = sum(Fraction(w) * Fraction(value) for w, value in zip(weight, y, strict=True)) / Fraction(math.fsum(weight))
    # A float64 sum is itself good only to a rounding of the terms' mean size.
    rounding = 1e-13 * np.average(np.abs(y), weights=weight)
    assert Regressor().fit(np.zeros((len(y), 1)), y, weight).predict([[0]])[0] == pytest.approx(
        float(mean), abs=rounding
    )


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize("value", [0.1, 1 / 3, 1e-300, 1e9 + 0.1])
def test_a_constant_target_is_one_leaf_of_exactly_that_value(value, criterion):
    rng = np.random.default_rng(0)
    tree = Regressor(criterion=criterion).fit(rng.random((700, 2)), np.full(700, value), rng.random(700)).tree_
    assert (tree.node_count, tree.output[0, 0], tree.impurity[0]) == (1, value, 0)


@pytest.mark.parametrize("model", [Classifier(), Regressor(), ID3Classifier(), C45Classifier()])
@pytest.mark.parametrize(
    ("X", "y"),
    [([[1.0]], [7]), ([[1, 2], [3, 4]], [7, 7]), ([[np.nan, 5]] * 3, [7, 7, 7]), ([["a"], ["b"]], [7, 7])],
)
def test_nothing_to_learn_gives_one_working_leaf(model, X, y):
    model.fit(X, y)
    check_tree(model.tree_)
    assert (model.get_depth(), model.get_n_leaves(), model.feature_importances_.sum()) == (0, 1, 0)
    assert list(model.predict(X)) == y
    assert model.decision_path(X).toarray().tolist() == [[1]] * len(y)


@pytest.mark.parametrize("model", [Classifier(), Classifier(criterion="entropy"), Regressor()])
@pytest.mark.parametrize("weight", [None, 0.1])
def test_parity_is_learned_though_no_split_gains_until_the_last(model, weight):
    bits = np.arange(32)[:, None] >> np.arange(5) & 1
    X, y = pd.DataFrame(bits).astype({1: str, 3: bool}), bits.sum(1) % 2
    assert_array_equal(model.fit(X, y, weight).predict(X), y)
    assert_array_equal(model.tree_.feature[model.tree_.depth < 5], model.tree_.depth[model.tree_.depth < 5])
    assert ID3Classifier().fit(X, y, weight).get_n_leaves() == 1


@pytest.mark.parametrize(
    "model", [Classifier(), Classifier(criterion="entropy"), Regressor(), ID3Classifier(criterion="gain_ratio")]
)
@pytest.mark.parametrize("n_rows", [200, 30_000])
def test_a_column_that_only_repeats_an_earlier_one_never_wins(model, n_rows):
    """Mirrored, its sums are added from the other end and round differently."""
    rng = np.random.default_rng(0)
    x, y, weight = rng.integers(0, 100, n_rows), rng.integers(0, 4, n_rows), rng.random(n_rows)
    assert model.fit(np.column_stack([x, -x, x**2, -(x**3)]), y, weight).tree_.feature.max() == 0


@pytest.mark.parametrize(
    "model", [Classifier(), Classifier(criterion="entropy"), Regressor(), Regressor(criterion="poisson")]
)
@pytest.mark.parametrize("weight", [None, 0.3])
def test_of_two_equal_cuts_the_lower_wins(model, weight):
    assert model.fit(column(range(21)), [1] * 7 + [2] * 7 + [1] * 7, weight).tree_.threshold[0] == 6.5


def test_a_slight_but_real_advantage_is_no_tie():
    X, y = [[0, 0], [1, 0], [0, 1], [1, 1]], [0, 0, 0, 1]
    assert Classifier().fit(X, y, [1, 1 + 1e-10, 1, 1]).tree_.feature[0] == 1


@pytest.mark.parametrize("model", [Classifier(), ID3Classifier(), C45Classifier()])
def test_a_tied_vote_goes_to_the_first_class(model):
    model.fit(np.zeros((6, 1)), list("zmzamz"), [0.1, 0.2, 0.1, 0.1, 0.2, 0.2])
    assert list(model.predict([[0]])) == ["m"]


@pytest.mark.parametrize("weights", [[1, 1, 1], [3, 1, 1]])
@pytest.mark.parametrize(
    ("values", "unseen", "categorical_split"),
    [
        ([1.0, 2.0, 2.0], [np.nan], "subset"),
        (list("abb"), ["c", None], "subset"),
        (list("baa"), ["c", None], "onehot"),
        (pd.Categorical(list("abb"), ordered=True), ["c", None], "subset"),
    ],
)
def test_what_training_never_saw_follows_the_heavier_child(values, unseen, categorical_split, weights):
    model = Classifier(categorical_split=categorical_split).fit(pd.DataFrame({"c": values}), [0, 1, 1], weights)
    assert set(model.predict(pd.DataFrame({"c": unseen}))) == {int(weights[0] == 1)}


def test_what_only_another_node_saw_is_unseen_here():
    X = pd.DataFrame({"x": [0] * 4 + [1] * 6, "c": [*"abbb", *"aabbc", None]})
    y, new = [0, 1, 1, 1] + [2] * 6, pd.DataFrame({"x": 0, "c": ["c", None]})
    assert Classifier().fit(X, y).predict_proba(new).tolist() == [[0, 1, 0]] * 2
    assert ID3Classifier().fit(X, y).predict_proba(new).tolist() == [[0.25, 0.75, 0]] * 2


@pytest.mark.parametrize(("missing_label", "n_leaves"), [(0, 2), (1, 2), (2, 3)])
def test_missing_values_join_the_side_they_resemble_or_stand_alone(missing_label, n_leaves):
    X, y = column([-np.inf, 1, 2, 3, np.inf, np.nan, np.nan]), [0, 0, 0, 0, 1, missing_label, missing_label]
    model = Classifier().fit(X, y)
    assert (model.get_n_leaves(), list(model.predict(X))) == (n_leaves, y)


@pytest.mark.parametrize("model", [Classifier(), Classifier(criterion="entropy"), Regressor()])
@pytest.mark.parametrize("heavy", [1e9, 1e18, 1e100, 1e-100])
def test_no_row_is_lost_beside_a_weight_of_another_order(model, heavy):
    X, y = column(range(30)), np.arange(30) // 5 % 2
    for row in (0, 12, 29):
        weight = np.where(np.arange(30) == row, heavy, 1)
        y[row] = 2
        assert_array_equal(model.fit(X, y, weight).predict(X), y)


def test_limits_count_rows_whatever_they_weigh():
    X, y = column(range(10)), [1] + [0] * 9
    for weight in (1e-6, 1e6):
        tree = Classifier(min_samples_leaf=3, min_samples_split=4).fit(X, y, weight).tree_
        assert list(tree.n_node_samples) == [10, 3, 7]
        assert_allclose(tree.weighted_n_node_samples, weight * tree.n_node_samples)


def test_a_row_of_zero_weight_leaves_no_trace():
    X = pd.DataFrame({"x": [0, 1, np.nan, 10, 10], "c": ["a", "b", None, "a", "a"]})
    y, weight = np.array([0, 1e9, 5, 1, 1]), np.array([1, 0, 0, 1, 1])
    model = Regressor().fit(X, y, weight)
    assert_same_tree(model.tree_, Regressor().fit(X[weight > 0], y[weight > 0]).tree_)
    assert model.tree_.threshold[0] == 5


@pytest.mark.parametrize(("make", "weight"), [(Classifier, None), (Regressor, 0.5)])
def test_counts_do_not_stop_where_float32_does(make, weight):
    n_rows = 2**24 + 9
    X = np.zeros((n_rows, 1), np.uint8)
    X[-2:] = 1
    y = X[:, 0].copy()
    y[0] = 1
    tree = make().fit(X, y, weight).tree_
    assert list(tree.n_node_samples) == [n_rows, n_rows - 2, 2]
    assert_allclose(tree.output[:, -1], [3 / n_rows, 1 / (n_rows - 2), 1], rtol=1e-12)


def test_a_tree_far_deeper_than_python_recurses():
    X, y = column(range(1_200)), np.arange(1_200) % 2
    model = pickle.loads(pickle.dumps(copy.deepcopy(Regressor().fit(X, y))))
    check_tree(model.tree_)
    assert model.get_depth() == 1_199
    assert_array_equal(model.predict(X), y)
    assert model.decision_path(X).sum(1).max() == 1_200


def test_a_leaf_limit_stops_the_growth_and_not_just_the_result():
    X, y = column(range(1_200)), np.arange(1_200) % 2
    model = Classifier(max_leaf_nodes=5).fit(X, y)
    assert model.get_n_leaves() == 5
    assert len(model.fit_report_.levels) <= 6


def test_more_columns_than_rows_and_than_sixteen_bits_count():
    X = np.zeros((4, 66_000), np.float32)
    X[2:, -1] = 1
    model = Classifier().fit(X, [0, 0, 1, 1])
    assert (model.tree_.feature[0], list(model.predict(X))) == (65_999, [0, 0, 1, 1])
