"""A fitted model as a callable pytree gives the model's own predictions, inside any JAX transformation."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from ensembles import LINKS, numeric_ensemble, numeric_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from jaxtree import C45Classifier, ID3Classifier, RandomForestClassifier, RandomForestRegressor, predict, to_jax
from jaxtree import DecisionTreeClassifier as Classifier
from jaxtree import DecisionTreeRegressor as Regressor

apply = jax.jit(lambda function, rows: function(rows))


@pytest.mark.parametrize(
    "model",
    [Classifier(), ID3Classifier(), RandomForestClassifier(3, random_state=0), RandomForestRegressor(67, max_depth=3)],
    ids=str,
)
def test_it_is_the_model_with_missing_values_and_unseen_categories(model):
    model.set_params(categorical_features=[1, 2]).fit(*numeric_table(0))
    rows, _ = numeric_table(1, n_categories=7)
    wanted = getattr(model, "predict_proba", model.predict)(rows)
    found = apply(to_jax(model), rows)
    assert found.dtype == np.float32
    assert_allclose(found, wanted, atol=2e-6)
    with jax.enable_x64(True):
        assert_allclose(to_jax(model)(rows), wanted, rtol=0, atol=1e-15)


def test_rows_may_have_any_leading_axes_and_the_callers_rules_do_not_matter():
    X, y = numeric_table(0)
    function = to_jax(RandomForestClassifier(2, max_depth=3, random_state=0).fit(X, y))
    wanted = function(X)
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        assert_array_equal(jax.vmap(function)(X), wanted)
    assert_array_equal(function(X.reshape(9, -1, 3))[0], wanted[: len(X) // 9])
    assert function(X[:0]).shape == (0, wanted.shape[1])


def test_a_gradient_passes_around_it():
    function = to_jax(Regressor().fit([[0], [1]], [3, 5]))
    assert jax.grad(lambda row: function(row) * row[0])(jnp.ones(1)) == 5


@pytest.mark.parametrize("fitted", [np.float32, np.float64])
def test_thresholds_are_exact(fitted):
    def values(dtype):
        limits = np.finfo(dtype)
        steps = np.arange(5, dtype=dtype)
        half = np.hstack([steps * limits.smallest_subnormal, 1 + steps * limits.eps, limits.max, dtype(np.inf)])
        return np.hstack([half, -half, dtype(np.nan)])[:, None]

    model = Regressor().fit(values(fitted), np.arange(len(values(fitted))))
    assert_array_equal(to_jax(model)(values(np.float32)), model.predict(values(np.float32)))
    with jax.enable_x64(True):
        for rows in (values(np.float32), values(np.float64)):
            assert_array_equal(to_jax(model)(rows), model.predict(rows))


@pytest.mark.parametrize(("link", "scale"), LINKS[:4])
def test_every_link_gives_the_same_on_the_host(link, scale):
    ensemble, rows, wanted = numeric_ensemble(link, scale)
    assert_allclose(predict.outputs(ensemble, rows), wanted, atol=1e-12)
    assert_allclose(to_jax(ensemble)(rows).reshape(wanted.shape), wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "column", "y", "message"),
    [
        (Classifier(), ["a", "b"], [0, 1], "column 'x'.*text"),
        (Classifier(), pd.date_range("2024", periods=2), [0, 1], "column 'x'.*dates"),
        (Classifier(categorical_features=["x"]), [1, 2**24 + 1], [0, 1], "column 'x'.*round its categories"),
        (C45Classifier(min_samples_branch=1, pruned=False), [0, 1], [0, 1], r"C4\.5"),
        (Regressor(), [0, 1], [1e9, 1e9 + 1], "blur"),
    ],
)
def test_what_it_cannot_express_is_refused_by_name(model, column, y, message):
    with pytest.raises(ValueError, match=message):
        to_jax(model.fit(pd.DataFrame({"x": column}), y))


def test_rows_that_would_be_misread_are_refused():
    with pytest.raises(NotFittedError):
        to_jax(Classifier())
    model = Classifier().fit([[0], [1]], [0, 1])
    single = to_jax(model)
    assert_array_equal(single(np.array([1], np.uint8)), [0, 1])
    with pytest.raises(ValueError, match="1 features on the last axis"):
        single(np.zeros((1, 2)))
    with pytest.raises(TypeError, match="round rows of int32"):
        single(jnp.array([1]))
    with jax.enable_x64(True):
        double = to_jax(model)
        with pytest.raises(TypeError, match="round rows of float64"):
            single(np.zeros(1))
    with pytest.raises(TypeError, match="works only there"):
        apply(double, np.zeros(1))
