"""The graph is run in onnxruntime, and must give what the model gives."""

import datetime as dt

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from ensembles import BOOSTED, LINKS, boosted, linked_ensemble, mixed_tables, ordered_categories
from numpy.testing import assert_allclose, assert_array_equal
from random_tables import Spec, make_new_rows, make_table

from jaxtree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
    to_onnx,
)


def run(model, X):
    graph = to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    if isinstance(X, np.ndarray):
        return session.run(None, {"X": X})
    return session.run(None, {each.name: as_input(X[each.name], each.type) for each in session.get_inputs()})


def as_input(values, declared):
    if values.dtype.kind in "mM":
        return values.dt.as_unit("ns").array.asi8
    if declared == "tensor(int64)":
        return values.to_numpy(np.int64, na_value=np.iinfo(np.int64).min)
    return values.to_numpy(object) if declared == "tensor(string)" else values.to_numpy(float, na_value=np.nan)


def assert_predicts_alike(model, X):
    prediction, *probabilities = run(model, X)
    if probabilities:
        assert_array_equal(prediction, model.predict(X))
        assert_allclose(probabilities[0], model.predict_proba(X), atol=1e-14)
    else:
        assert_allclose(prediction, model.predict(X), rtol=1e-14)


def test_cuts_in_the_order_of_many_categories():
    X, y, new = ordered_categories()
    assert_predicts_alike(DecisionTreeRegressor().fit(X, y), new)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(categorical_split="onehot"),
        DecisionTreeRegressor(),
        RandomForestClassifier(4, random_state=0),
        RandomForestRegressor(4, random_state=0),
    ],
    ids=repr,
)
def test_missing_and_unseen_values(model):
    X, y, new = mixed_tables(400, 3)
    assert_predicts_alike(model.fit(X, y), new)


@pytest.mark.parametrize("n_categories", [3, 33, 70, 600])
def test_sets_of_any_size(n_categories):
    rng = np.random.default_rng(n_categories)
    specs = [Spec("text", n_categories, 0.1), Spec("ordinal", n_categories, 0.1), Spec("text", 4, 0.3)]
    X, y = make_table(rng, 1500, specs, n_classes=3)
    model = RandomForestClassifier(4, max_bins=None, random_state=0).fit(X, y)
    assert_predicts_alike(model, pd.concat([X, make_new_rows(rng, 500, specs)]))


def test_small_trees_that_test_one_column_again_and_again():
    """They have the equal branches that onnxruntime merges."""
    specs = [Spec("text", 6, 0.2)]
    for rng in map(np.random.default_rng, range(25)):
        X, y = make_table(rng, 30, specs, n_classes=3, noise=0)
        model = DecisionTreeClassifier(categorical_split="onehot").fit(X, y)
        assert_predicts_alike(model, make_new_rows(rng, 50, specs))


@pytest.mark.parametrize("kind", BOOSTED)
def test_a_booster(kind):
    X, y, new = mixed_tables(200, 5)
    assert_predicts_alike(boosted(kind, X, y), new)


@pytest.mark.parametrize(("link", "scale"), LINKS)
def test_scores_with_a_bias_and_a_link(link, scale):
    ensemble, new, wanted = linked_ensemble(link, scale)
    outputs = run(ensemble, new)
    assert_allclose(outputs[-1].reshape(wanted.shape), wanted, atol=1e-11)
    if ensemble.classes is not None:
        assert_array_equal(outputs[0], ensemble.classes[wanted.argmax(1)])


@pytest.mark.parametrize(
    "values",
    [
        [-np.inf, -1.5, 0.1, np.nextafter(0.1, 1), 1, 1 + 2**-52, 1e300, np.inf, np.nan],
        pd.array([-(2**63) + 1, 2**60 - 1, 2**60, 2**60 + 1, 2**63 - 1, None]),
        pd.to_datetime(["1700-01-01", "1969-12-31 23:59:59.5", "2024-01-02", None], format="ISO8601"),
        pd.date_range("2024-01-01", periods=5, freq="1ns", tz="Asia/Tokyo"),
        pd.to_timedelta(["-1ns", "0s", "1ns", None]),
        pd.array([True, None, False]),
        pd.Categorical([3, 1, 2, None]),
        pd.Categorical([0.5, 0.1, np.inf, None]),
        pd.Categorical([2**60, 2**60 + 1, 7]),
        ["", "nan", "a", "A", "雪", None],
    ],
)
def test_neighbouring_values_stay_apart(values):
    X = pd.DataFrame({"value0": values}, dtype=object if isinstance(values[0], str) else None)
    assert_array_equal(run(DecisionTreeClassifier().fit(X, range(len(X))), X)[0], range(len(X)))


def test_a_missing_category_is_not_an_unseen_one():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"c": ["a", "a", None]}), [0, 0, 1])
    new = pd.DataFrame({"c": ["a", "new", "", None, np.nan, pd.NA]}, dtype=object)
    assert_array_equal(run(model, new)[0], [0, 0, 1, 1, 1, 1])


@pytest.mark.parametrize("categorical_features", ["from_dtype", [1]])
def test_a_model_of_an_array_takes_one_matrix(categorical_features):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((200, 3)) < 0.1, np.nan, rng.integers(0, 6, (200, 3)))
    model = RandomForestClassifier(4, categorical_features=categorical_features, random_state=0)
    assert_predicts_alike(model.fit(X, rng.integers(0, 2, 200)), np.vstack([X, X + 1]))


@pytest.mark.parametrize("y", [["no", "yes"], [False, True], [-1.0, 3.0], np.array([7, 9], np.uint8), ["one", "one"]])
def test_classes_keep_their_type(y):
    X = np.array([[0.0], [1.0]])
    assert run(DecisionTreeClassifier().fit(X, y), X)[0].tolist() == list(y)


def test_a_column_that_was_left_out_is_no_input():
    X = pd.DataFrame({"key": [f"k{row}" for row in range(30)], "x": np.arange(30.0)})
    with pytest.warns(UserWarning, match="left out"):
        model = DecisionTreeClassifier().fit(X, X.x > 9)
    assert_predicts_alike(model, X[["x"]])


@pytest.mark.parametrize(
    ("model", "X", "cause"),
    [
        (C45Classifier(min_samples_branch=1), pd.DataFrame({"x": [0, 0, 1, 1]}), "C4.5"),
        (ID3Classifier(), pd.DataFrame({"town": list("aabc")}), "multiway split on 'town'"),
        (DecisionTreeClassifier(), pd.DataFrame({"mixed": [1, 1, "a", "a"]}), "'mixed'"),
        (DecisionTreeClassifier(), pd.DataFrame({"day": [dt.date(2024, 1, 1)] * 4}, dtype="category"), "'day'"),
        (DecisionTreeClassifier(), pd.DataFrame({"prediction": [0, 0, 1, 1]}), "'prediction'"),
        (DecisionTreeClassifier(), np.array([["a"], ["a"], ["b"], ["b"]]), "'x0'.*DataFrame"),
    ],
)
def test_what_onnx_cannot_express_is_refused_by_name(model, X, cause):
    with pytest.raises(ValueError, match=cause):
        to_onnx(model.fit(X, [0, 0, 1, 1]))
