"""The scikit-learn copy, in scikit-learn and in the tools that it is for."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, ensemble, tree

from jaxtree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
    to_sklearn,
)


@pytest.fixture(scope="module")
def wine():
    X, y = datasets.load_wine(return_X_y=True)
    return X.astype(np.float32), y


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ID3Classifier, C45Classifier])
def test_the_copy_is_the_same_tree(kind, dtype):
    X, y = datasets.load_wine(return_X_y=True, as_frame=True)
    X = X.astype(dtype)
    model = kind().fit(X, y.map(dict(enumerate("abc"))))
    copy = to_sklearn(model)
    assert type(copy) is tree.DecisionTreeClassifier
    assert_array_equal(copy.apply(X), model.apply(X))
    assert_array_equal(copy.predict(X), model.predict(X))
    assert_allclose(copy.predict_proba(X), model.predict_proba(X))
    assert_allclose(copy.feature_importances_, model.feature_importances_)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_the_copy_is_the_same_forest(kind):
    X, y = datasets.load_wine(return_X_y=True, as_frame=True)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1).astype(np.float32)
    model = kind(5, random_state=0).fit(X, y * 2 + 3)
    copy = pickle.loads(pickle.dumps(to_sklearn(model, X)))
    assert type(copy) is getattr(ensemble, kind.__name__)
    assert_array_equal(copy.apply(X), model.apply(X))
    assert_allclose(copy.predict(X), model.predict(X))
    assert_allclose(copy.feature_importances_, model.feature_importances_)


def test_missing_values_take_the_same_side(wine):
    X, y = wine
    missing = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    for training in (X, missing):
        model = DecisionTreeRegressor().fit(training, y)
        assert_array_equal(to_sklearn(model).predict(missing), model.predict(missing))


def test_neighbours_in_float32_stay_apart():
    X = (np.arange(9, dtype=np.int32) + np.float32(2**24).view(np.int32) - 4).view(np.float32)[:, None]
    assert to_sklearn(DecisionTreeClassifier().fit(X, range(9))).predict(X).tolist() == list(range(9))


@pytest.mark.parametrize(
    "values", [[20260131, 20260132], [1e300, 2e300], [1e-60, 2e-60], [1, 1 + 1e-12], [1, 1 + 2**-52]]
)
def test_sides_that_float32_merges_are_refused(values):
    X = pd.DataFrame({"id": values})
    model = DecisionTreeClassifier().fit(X, range(len(X)))
    with pytest.raises(ValueError, match=r"float32.*'id'"):
        to_sklearn(model)


def test_a_table_settles_what_the_thresholds_cannot():
    near, far = np.array([[1.0], [1 + 1e-12]]), np.array([[0], [40520261]])
    with pytest.raises(ValueError, match="float32"):
        to_sklearn(C45Classifier().fit(near.repeat(3, 0), [0] * 3 + [1] * 3), near)
    assert to_sklearn(DecisionTreeClassifier().fit(far, [0, 1])).predict(far).tolist() == [0, 1]


def test_other_splits_are_refused():
    with pytest.raises(ValueError, match="nominal column 'x'"):
        to_sklearn(DecisionTreeClassifier().fit(pd.DataFrame({"x": ["a", "b"]}), [0, 1]))
    with pytest.raises(ValueError, match="every branch"):
        to_sklearn(C45Classifier().fit(np.array([[0, 0, 0, 1, 1, 1, np.nan]]).T, [0, 0, 0, 1, 1, 1, 1]))


@pytest.mark.parametrize("model", [DecisionTreeClassifier(max_depth=3), RandomForestClassifier(3)], ids=repr)
def test_shap_explains_the_models_own_output(wine, model):
    import shap

    X, y = wine
    model.fit(X, y)
    explainer = shap.TreeExplainer(to_sklearn(model))
    assert_allclose(explainer.shap_values(X).sum(1) + explainer.expected_value, model.predict_proba(X), atol=1e-9)


def test_onnxruntime_predicts_the_same(wine):
    import onnxruntime

    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError, reason="it lags behind scikit-learn's releases")
    X, y = wine
    model = DecisionTreeClassifier(max_depth=3).fit(X, y)
    graph = skl2onnx.to_onnx(to_sklearn(model), X[:1], options={"zipmap": False})
    labels, shares = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})
    assert_array_equal(labels, model.predict(X))
    assert_allclose(shares, model.predict_proba(X), atol=1e-6)


def test_scikit_learn_draws_the_copy(wine):
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    model = DecisionTreeClassifier(max_depth=2, class_weight="balanced").fit(*wine)
    copy = to_sklearn(model)
    assert (copy.max_depth, copy.class_weight) == (2, "balanced")
    assert tree.export_text(copy).count("class:") == model.get_n_leaves()
    ax = FigureCanvasAgg(Figure()).figure.subplots()
    assert "samples = 178" in tree.plot_tree(copy, ax=ax)[0].get_text()
