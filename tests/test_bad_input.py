"""A mistake gets an error that names its cause, and costs nothing that was already learned."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

import jaxtree
from jaxtree import C45Classifier, ID3Classifier
from jaxtree import DecisionTreeClassifier as Classifier
from jaxtree import DecisionTreeRegressor as Regressor

X, Y = np.arange(6.0).reshape(3, 2), [0, 1, 1]
MODELS = [Classifier, Regressor, ID3Classifier, C45Classifier]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([], "empty"),
        (np.empty((0, 2)), "0 sample"),
        (np.empty((3, 0)), "0 feature"),
        (sparse.csr_array((0, 2)), "0 sample"),
        (pd.DataFrame(columns=["a", "b"]), "empty"),
        (pd.DataFrame(index=range(3)), "empty"),
        (pl.DataFrame(), "empty"),
        (pa.table({"a": []}), "empty"),
        ([[1, 2], [3], [4, 5]], "ragged"),
        ([["a", 2], ["b"], ["c", 5]], "ragged"),
        ([1, 2, 3], "2D"),
        (pd.Series([1, 2, 3]), "2-dimensional"),
        (np.zeros((3, 2, 2)), "dim 3"),
        (X * 1j, "Complex"),
        (pd.DataFrame({"a": X[:, 0], "b": X[:, 1] * 1j}), "'b'|'x1'"),
        (pl.DataFrame(X).lazy(), "Collect"),
    ],
)
def test_a_bad_table_is_refused_in_training_and_at_prediction(bad, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        Classifier().fit(bad, Y)
    with pytest.raises((ValueError, TypeError), match=cause):
        Classifier().fit(X, Y).predict(bad)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("cell", [[1, 2], {"a": 1}])
def test_a_column_of_containers_is_named(make, cell):
    with pytest.raises(TypeError, match="'tags'"):
        Classifier().fit(make({"x": Y, "tags": [cell] * 3}), Y)


@pytest.mark.parametrize("labels", [["a", "a"], [1, "1"]])
def test_two_columns_of_one_name_are_refused(labels):
    with pytest.raises(ValueError, match=f"more than one column named '{labels[1]}'"):
        Classifier().fit(pd.DataFrame(X, columns=labels), Y)


def test_a_needed_column_given_twice_is_refused():
    model = Classifier().fit(pd.DataFrame({"a": Y}), Y)
    with pytest.raises(ValueError, match="more than one column named 'a'"):
        model.predict(pd.DataFrame(X, columns=["a", "a"]))


@pytest.mark.parametrize("hold", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("width", [1, 3])
def test_the_wrong_number_of_unnamed_columns_is_refused(hold, width):
    with pytest.raises(ValueError, match=f"X has {width} features.*expecting 2"):
        Classifier().fit(X, Y).predict(hold(np.ones((2, width))))


@pytest.mark.parametrize("model", [Classifier, Regressor])
@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (None, "y is None"),
        ([0, 1], "X has 3 and y 2"),
        ([0, 1, 1, 0], "X has 3 and y 4"),
        (np.zeros((3, 2, 2)), "dim 3"),
        ([0, [1, 2], 1], "ragged"),
        ([0, np.nan, 1], "missing.*row 1"),
        ([0, 1, None], "missing.*row 2"),
        (["1", np.nan, "2"], "missing"),
        (pd.array([0, None, 1], "Int64"), "missing"),
        (pd.Series([0, pd.NA, 1], dtype=object), "missing"),
        (pd.Categorical([0, None, 1]), "missing"),
        (pl.Series([True, None, False]), "missing"),
        (pa.array([0, None, 1]), "missing"),
        (np.ma.array([0, 1, 1], mask=[0, 1, 0]), "missing"),
        (np.array(["2020", "NaT", "2021"], "M8[s]"), "missing"),
        ([0, np.inf, 1], "infinity"),
        ([0, -np.inf, 1], "infinity"),
        ([0, 1j, 1], "Complex"),
    ],
)
def test_a_bad_target_is_refused(model, y, cause):
    with pytest.raises(ValueError, match=cause):
        model().fit(X, y)


@pytest.mark.filterwarnings("ignore:A column-vector")
@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (Classifier(), [0.5, 1, 2], "continuous"),
        (Classifier(), np.array([0.5, 1, 2], object), "continuous"),
        (Classifier(), [1, "1", 2], "mixes types"),
        (Classifier(), [["a"], [np.nan], ["b"]], "missing"),
        (Regressor(), ["a", "b", "c"], "must be numbers"),
        (Regressor(), np.arange(3).astype("m8[s]"), "must be numbers"),
        (Regressor(), [0, 1e200, 1], "too large"),
        (Regressor(criterion="poisson"), [1, -1, 1], "negative"),
        (Regressor(criterion="poisson"), [0, 0, 0], "positive"),
    ],
)
def test_a_target_of_the_wrong_sort_is_refused(model, y, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="70,000 classes"):
        Classifier().fit(np.zeros((70_000, 1)), np.arange(70_000))


@pytest.mark.parametrize("y", [np.arange(120), np.arange(120).astype(str)])
def test_an_identifier_as_the_target_is_warned_of_before_any_tree_is_grown(y):
    with warnings.catch_warnings(action="error"):
        with pytest.raises(UserWarning, match="120 classes in 120 rows"):
            Classifier().fit(np.zeros((120, 1)), y)
        assert Classifier().fit(np.zeros((240, 1)), np.tile(y, 2)).n_classes_ == 120


def test_a_table_of_identifiers_alone_is_refused():
    table = pd.DataFrame({name: [f"{name} {row}" for row in range(30)] for name in ("key", "note")})
    with pytest.raises(ValueError, match=r"every column is left out \('key', 'note'\)"):
        Classifier().fit(table, np.arange(30) % 2)


@pytest.mark.parametrize("binned", [False, True])
@pytest.mark.parametrize(
    "weight",
    [
        [1, 1], np.ones((3, 1)), [1, -1e-300, 1], [1, np.nan, 1], [1, None, 1], [1, np.inf, 1], [0, 0, 0], "balanced",
        pd.array([1, None, 1], "Int64"), np.ma.array([1, 1, 1], mask=[0, 1, 0]),
    ],
)  # fmt: skip
def test_bad_weights_are_refused(weight, binned):
    data = [jaxtree.bin_dataset(X, Y)] if binned else [X, Y]
    with pytest.raises(ValueError, match="sample_weight"):
        Classifier().fit(*data, sample_weight=weight)


BAD_PARAMETERS = {
    "criterion": ["Gini", None, len],
    "max_depth": [0, 2.0, True, "3"],
    "min_samples_split": [1, 0.0, 1.5],
    "min_samples_leaf": [0, -0.1, None],
    "min_weight_fraction_leaf": [0.6, -1],
    "min_impurity_decrease": [-1, np.nan],
    "max_features": [0, 1.5, "auto"],
    "max_leaf_nodes": [1, 2.5],
    "class_weight": ["equal", [1, 2], {0: -1}, {0: np.nan}, {0: "a"}, {"0": 2}, {0: 0, 1: 0}],
    "random_state": [-1, "seed"],
    "ccp_alpha": [-0.1, "auto", np.nan],
    "splitter": ["worst"],
    "monotonic_cst": [1, "up"],
    "categorical_split": ["binary"],
    "min_gain": [-1],
    "confidence": [0, 1],
    "min_samples_branch": [-1],
    "pruned": ["no"],
    "subtree_raising": [None],
    "max_bins": [1, 2.5, "exact"],
    "categorical_features": ["x0", ["absent"], [2], [True], 0],
    "device": ["tpu", 0],
    "kernel": ["cuda"],
    "n_jobs": [0, 1.5],
    "verbose": [-1],
}


@pytest.mark.parametrize("model", MODELS)
def test_every_parameter_is_checked_and_named(model):
    for name in model().get_params():
        for value in BAD_PARAMETERS[name]:
            with pytest.raises(ValueError, match=name):
                model(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Classifier(criterion="squared_error").fit(X, Y), "criterion must be 'gini'"),
        (lambda: Regressor(criterion="gini").fit(X, Y), "criterion must be 'squared_error'"),
        (lambda: Classifier(categorical_features=[0]).fit(sparse.csr_array(X), Y), "sparse"),
        (lambda: Classifier().fit(jaxtree.bin_dataset(X, Y), Y), "holds its own y"),
        (lambda: Classifier().fit(pd.DataFrame({"a": Y, "b": Y}), "b"), "only where X is a file"),
        (lambda: jaxtree.bin_dataset(X, Y, max_bins=0), "max_bins"),
        (lambda: jaxtree.split_scores(X, Y, "poisson"), "criterion"),
        (lambda: jaxtree.split_scores(X, Y, categorical_split="all"), "categorical_split"),
    ],
)
def test_arguments_that_do_not_go_together_are_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba", "apply", "decision_path"])
def test_an_unfitted_model_says_so(method):
    with pytest.raises(NotFittedError):
        getattr(Classifier(), method)(X)


def test_a_fit_that_fails_leaves_the_model_as_it_was():
    model, other = Regressor(criterion="poisson").fit(X, [1, 2, 3]), pd.DataFrame({"c": list("abc")})
    for y in ([1, 2], [1, np.nan, 2], [1, -1, 2]):
        with pytest.raises(ValueError):
            model.fit(other, y)
        assert list(model.predict(X)) == [1, 2, 3]
