"""A booster is one model on any kernel, from its file, and in every export."""

import jax
import numpy as np
import pytest
from ensembles import BOOSTED, boosted, mixed_tables, numeric_table
from numpy.testing import assert_allclose, assert_array_equal

import jaxtree
from jaxtree.boost import device, elementary, formulas, programs
from jaxtree.kernels.numba import small_trees, sweep
from jaxtree.kernels.xla import engine
from jaxtree.runtime.scopes import exact

FORMULAS = [name for name in vars(formulas) if name.endswith(("_loss", "_derivatives"))]


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def test_the_elementary_functions_are_accurate():
    powers = np.linspace(-300, 300, 100_001)
    assert_allclose(elementary.exp(powers), np.exp(powers), rtol=2e-12)
    assert_allclose(elementary.log(np.exp(powers)), powers, atol=1e-12)


@pytest.mark.parametrize("name", FORMULAS)
def test_xla_rounds_a_formula_as_numpy_does(name):
    rng, formula = np.random.default_rng(0), getattr(formulas, name)
    arguments = rng.uniform(-1, 2, 1_001), rng.normal(0, 3, 1_001), 0.3
    with exact():
        jax.tree.map(assert_array_equal, jax.jit(formula)(*arguments), formula(*arguments))


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        (2, {"early_stopping": True, "max_features": 0.5}),
        (3, {"max_leaf_nodes": None, "max_depth": 3, "class_weight": "balanced", "early_stopping": True}),
        ("gamma", {"monotonic_cst": {"number0": 1}, "l2_regularization": 0.5}),
        ("absolute_error", {"subsample": 0.7}),
    ],
)
def test_the_kernels_give_the_same_bytes(kind, parameters, tmp_path):
    X, y, _ = mixed_tables(400, 5)
    weight = 10 ** np.random.default_rng(0).uniform(-3, 15, len(y)) if kind == "gamma" else None
    for kernel in "numba", "xla":
        boosted(kind, X, y, weight, kernel=kernel, **parameters).set_params(kernel="auto").save(tmp_path / kernel)
    assert (tmp_path / "numba").read_bytes() == (tmp_path / "xla").read_bytes()


def assert_same_on_the_device(kind, X, y, weight, tmp_path, monkeypatch, **parameters):
    """The training losses are in the file, and depend on the leaf of every row."""
    monkeypatch.setattr(engine.XlaEngine, "begin", None)
    parameters |= {"early_stopping": True, "validation_fraction": None}
    for kernel in "numba", "xla":
        boosted(kind, X, y, weight, kernel=kernel, **parameters).set_params(kernel="auto").save(tmp_path / kernel)
    assert (tmp_path / "numba").read_bytes() == (tmp_path / "xla").read_bytes()


@pytest.mark.parametrize(("max_bins", "subsample"), [(None, 0.2), (40, 0.1), (40, 1e-9)])
def test_a_device_routes_the_rows_that_a_round_leaves_out(max_bins, subsample, tmp_path, monkeypatch):
    """Small samples lack values, categories and missing values that the other rows have."""
    X, y, _ = mixed_tables(400, 5)
    rng = np.random.default_rng(0)
    X["wide"] = rng.choice([*rng.normal(size=200), np.inf, -np.inf, *[np.nan] * 40], len(X))
    y = np.where(X["wide"].isna(), 2, y)
    X["store"] = rng.integers(0, 35, len(X)).astype(str)
    options = {"max_iter": 10, "max_leaf_nodes": 20, "min_samples_leaf": 1, "max_bins": max_bins}
    assert_same_on_the_device(3, X, y, None, tmp_path, monkeypatch, subsample=subsample, **options)


def test_a_device_routes_left_out_rows_inside_a_bin(tmp_path, monkeypatch):
    X = np.random.default_rng(0).normal(size=(6_000, 2))
    y = np.sin(40 * X[:, 0]) + 100 * (X[:, 0] > 2.8) * X[:, 0]
    options = {"max_bins": "auto", "subsample": 0.3, "max_leaf_nodes": 60, "min_samples_leaf": 1}
    assert_same_on_the_device("squared_error", X, y, None, tmp_path, monkeypatch, **options)


@pytest.mark.parametrize("weights", [None, [0, 1, 2], [0.1], [1e-9, 0.3, 7e8]])
@pytest.mark.parametrize("quantile", [0.5, 0.8])
def test_a_device_finds_the_quantiles_of_the_leaves(quantile, weights, tmp_path, monkeypatch):
    X, y = numeric_table(0)
    rng = np.random.default_rng(0)
    y = np.where(y % 2, y - 2, y + rng.normal(size=len(y)))
    weight = weights and rng.choice(weights, len(y))
    parameters = {"quantile": quantile, "max_leaf_nodes": 30, "min_samples_leaf": 1}
    assert_same_on_the_device("quantile", X, y, weight, tmp_path, monkeypatch, **parameters)


@pytest.mark.parametrize(
    ("unit", "parameters"), [(1e-310, {"subsample": 0.2}), (1, {"monotonic_cst": [-1, 0, 0], "subsample": 0.7})]
)
def test_the_rounds_that_need_the_host_give_the_same_model(unit, parameters):
    X, y = numeric_table(0)
    X = unit * X.astype(float)
    models = [boosted("absolute_error", X, y, kernel=kernel, **parameters) for kernel in ("numba", "xla")]
    assert_array_equal(*(model.predict(X) for model in models))


def test_a_loss_in_jax_runs_on_the_device_too():
    X, y = numeric_table(0)
    options = {"max_depth": 2, "max_leaf_nodes": None, "early_stopping": True}
    models = [
        boosted(lambda y, raw: jax.numpy.logaddexp(raw - y, y - raw), X, y, kernel=kernel, **options)
        for kernel in ("numba", "xla")
    ]
    assert_allclose(models[0].predict(X), models[1].predict(X), rtol=1e-9)
    assert_allclose(models[0].train_score_, models[1].train_score_, rtol=1e-9)


@pytest.mark.parametrize(("kind", "parameters"), [(2, {"max_features": 0.5}), ("absolute_error", {"subsample": 0.7})])
def test_a_device_is_not_asked_for_anything_but_old_trees(kind, parameters, monkeypatch):
    events = []
    monkeypatch.setattr(device, "wait", lambda results: events.append("wait") or engine.wait(results))
    monkeypatch.setattr(device, "boost_round", lambda *a, **k: events.append("round") or programs.boost_round(*a, **k))
    monkeypatch.setattr(engine.XlaEngine, "begin", None)
    boosted(kind, *mixed_tables(400, 5)[:2], kernel="xla", max_iter=6, **parameters)
    ahead = device.ROUNDS_AHEAD
    assert events == ["round"] * ahead + ["round", "wait"] * (6 - ahead) + ["wait"] * (ahead + 2)


@pytest.mark.parametrize("n_rows", [1, sweep.FEW_ROWS - 1, sweep.FEW_ROWS, 2 * sweep.TILE_ROWS + 3])
def test_packed_trees_give_what_each_gives_alone(n_rows):
    """A number has more thresholds than a byte holds, and some trees have as many leaves as they may."""
    X, y, new = mixed_tables(1_500, 5)
    rng = np.random.default_rng(0)
    X["many"] = np.where(rng.random(len(X)) < 0.1, np.nan, rng.normal(size=len(X)))
    new["many"] = rng.choice([*X["many"], *[np.inf, -np.inf] * 50], len(new))
    model = boosted(
        "squared_error",
        X,
        y + np.sin(50 * X["many"].fillna(0)),
        max_leaf_nodes=small_trees.MOST_LEAVES,
        min_samples_leaf=1,
        max_iter=10,
        max_bins=None,
    )
    assert np.diff(sweep.packed(model.trees_).edge_start).max() > small_trees.COLUMN_THRESHOLDS
    rows = new[-n_rows:]
    wanted = model.baseline_
    for tree, leaf in zip(model.trees_, model.apply(rows).T, strict=True):
        wanted = wanted + tree.output[leaf, 0]
    assert_array_equal(model.predict(rows), wanted)


@pytest.mark.parametrize("kind", BOOSTED)
def test_a_saved_model_is_the_same(kind, tmp_path):
    X, y, new = mixed_tables(200, 5)
    model = boosted(kind, X, y, interaction_cst=[{0, 1}], early_stopping=True)
    model.save(tmp_path / "model")
    loaded = jaxtree.load(tmp_path / "model")
    assert_array_equal(outputs(loaded, new), outputs(model, new))
    assert_array_equal(loaded.validation_score_, model.validation_score_)
    assert loaded.get_params() == model.get_params()


def test_a_booster_that_draws_nothing_needs_no_seed_to_give_the_same_bytes(tmp_path):
    X, y = numeric_table(0)
    for name in "ab":
        jaxtree.HistGradientBoostingRegressor(max_iter=2).fit(X, y, X_val=X, y_val=y).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    resumed = [jaxtree.load(tmp_path / name).set_params(warm_start=True, max_iter=3, subsample=0.5) for name in "ab"]
    assert not np.array_equal(*(model.fit(X, y).predict(X) for model in resumed))


@pytest.mark.parametrize(("name", "value"), [("link_", "exp"), ("baseline_", np.zeros(2)), ("baseline_", [0, 0, 0])])
def test_an_inconsistent_model_is_not_saved(name, value, tmp_path):
    model = boosted(3, *numeric_table(0))
    setattr(model, name, value)
    with pytest.raises(ValueError, match=name.rstrip("_")):
        model.save(tmp_path / "model")


@pytest.mark.parametrize("kind", BOOSTED)
def test_a_device_and_to_jax_predict_alike(kind):
    X, y = numeric_table(0)
    model = boosted(kind, X, y, categorical_features=[2])
    wanted = outputs(model, X)
    assert_allclose(jaxtree.to_jax(model)(X), wanted, atol=1e-5)
    found = outputs(model.set_params(kernel="xla"), jax.device_put(X))
    assert isinstance(found, jax.Array)
    assert_allclose(found, wanted, atol=1e-5)
    if kind in (2, 3):
        assert_allclose(model.decision_function(jax.device_put(X)), model.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("kind", BOOSTED)
def test_shap_values_add_up_to_the_raw_score(kind):
    X, y, new = mixed_tables(200, 5)
    model = boosted(kind, X, y)
    values, base = jaxtree.shap_values(model, new)
    wanted = model.decision_function(new) if kind in (2, 3) else model.predict(new)
    assert_allclose(base + values.sum(1), np.log(wanted) if kind == "poisson" else wanted, atol=1e-10)


def test_the_learning_curve_shows_both_losses():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    model = boosted(2, *numeric_table(0), early_stopping=True)
    training, validation, _ = jaxtree.plot_learning_curve(model).lines
    pyplot.close()
    assert_array_equal(training.get_ydata(), -model.train_score_)
    assert_array_equal(validation.get_ydata(), -model.validation_score_)
    with pytest.raises(ValueError, match="early_stopping=True"):
        jaxtree.plot_learning_curve(boosted(2, *numeric_table(0)))
