"""The boosters, with scikit-learn's as an oracle."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from ensembles import mixed_tables
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble as rival
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxtree
from jaxtree import HistGradientBoostingClassifier as Classifier
from jaxtree import HistGradientBoostingRegressor as Regressor
from jaxtree.boost import fixed_point, stopping
from jaxtree.runtime import memory
from jaxtree.split.objectives import Newton

BY_DESIGN = {"check_dtype_object": "an object column is nominal, so the error speaks of categories and not of numbers"}
LOSSES = ["squared_error", "absolute_error", "quantile", "poisson", "gamma", 2, 3]


def table(n_rows=1_500, seed=0):
    """With so few values that every library has the same bins."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 30, (n_rows, 4)).astype(float)
    y = np.sin(X[:, 0] / 4) + X[:, 1] * X[:, 2] / 400 + 0.3 * rng.normal(size=n_rows)
    return np.where(rng.random(X.shape) < 0.05, np.nan, X), y


def problem(loss, n_rows=1_500, module=jaxtree, **parameters):
    """A model, X and y. A number stands for log loss with so many classes."""
    X, y = table(n_rows)
    parameters = {"max_iter": 6, "max_leaf_nodes": 6, "random_state": 0} | parameters
    if isinstance(loss, int):
        return module.HistGradientBoostingClassifier(**parameters), X, y.argsort().argsort() * loss // n_rows
    return module.HistGradientBoostingRegressor(loss, quantile=0.8, **parameters), X, np.exp(y)


def raw(model, X):
    return model.decision_function(X) if hasattr(model, "classes_") else model.predict(X)


@parametrize_with_checks([Classifier(max_iter=20), Regressor(max_iter=20)], expected_failed_checks=lambda _: BY_DESIGN)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("make", [Classifier, Regressor])
def test_every_parameter_of_scikit_learns_has_its_default(make):
    assert getattr(rival, make.__name__)().get_params().items() <= make().get_params().items()


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", 2, 3])
def test_the_model_and_its_losses_are_scikit_learns(loss, is_weighted):
    options = {"l2_regularization": 2.0, "early_stopping": True, "validation_fraction": None}
    weight = np.random.default_rng(1).integers(1, 4, 1_500) if is_weighted else None
    ours, X, y = problem(loss, **options)
    theirs = problem(loss, module=rival, **options)[0].fit(X, y, weight)
    assert_allclose(raw(ours.fit(X, y, weight), X), raw(theirs, X), atol=1e-5)
    assert_allclose(ours.train_score_, theirs.train_score_, atol=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("loss", ["absolute_error", "quantile"])
def test_a_target_that_is_mostly_zero_is_learned(loss, sign):
    X = np.random.default_rng(0).normal(size=(2_000, 2))
    y = sign * np.where(X[:, 0] > 0.3, 100 + 10 * X[:, 1], 0)
    assert Regressor(loss, quantile=0.55, max_iter=50).fit(X, y).score(X, y) > 0.97


@pytest.mark.parametrize(("loss", "quantile"), [("absolute_error", 0.5), ("quantile", 0.8)])
def test_a_leaf_takes_the_quantile_of_its_rows(loss, quantile):
    model, X, y = problem(loss, max_iter=1, learning_rate=1.0)
    weight = np.random.default_rng(0).integers(1, 4, len(y))
    for repeats, given in [(np.ones_like(weight), None), (weight, weight)]:
        leaf = model.fit(X, y, given).apply(X)[:, 0]
        for own in leaf == np.unique(leaf)[:, None]:
            wanted = np.quantile(y[own].repeat(repeats[own]), quantile, method="averaged_inverted_cdf")
            assert_allclose(model.predict(X[own]), wanted)


@pytest.mark.parametrize("weight", [0.1, 0.7])
def test_equal_weights_leave_a_median_between_its_two_values(weight):
    y = np.arange(100.0)
    model = Regressor("absolute_error", max_iter=1).fit(np.zeros((100, 1)), y, np.full(100, weight))
    assert model.predict([[0]]) == 49.5


@pytest.mark.parametrize("loss", LOSSES)
def test_weights_are_repeated_rows(loss):
    model, X, y = problem(loss, min_samples_leaf=1, max_iter=3)
    weight = np.random.default_rng(0).integers(0, 3, len(y))
    weighted = raw(model.fit(X, y, weight), X[weight > 0])
    assert_allclose(weighted, raw(model.fit(X.repeat(weight, 0), y.repeat(weight)), X[weight > 0]), atol=1e-8)


@pytest.mark.parametrize("factor", [1e-200, 1e12])
def test_the_size_of_the_weights_does_not_matter(factor):
    model, X, y = problem(2)
    assert_allclose(raw(model.fit(X, y, np.full(len(y), factor)), X), raw(model.fit(X, y), X), atol=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_warm_start_goes_on_as_one_fit_would(loss):
    options = {"subsample": 0.6, "max_features": 0.5, "early_stopping": True}
    whole, X, y = problem(loss, **options)
    resumed = problem(loss, max_iter=2, warm_start=True, **options)[0].fit(X, y).set_params(max_iter=6).fit(X, y)
    assert_array_equal(raw(resumed, X), raw(whole.fit(X, y), X))
    assert_array_equal(resumed.validation_score_, whole.validation_score_)
    assert_array_equal(resumed.train_score_, whole.train_score_)


def test_early_stopping_leaves_a_large_sparse_table_in_its_bins(monkeypatch):
    model, X, y = problem("squared_error", early_stopping=True)
    X = sparse.csr_matrix(np.where(X > 20, X, 0))
    expected = model.fit(X, y).validation_score_
    monkeypatch.setattr(stopping, "MOST_CONVERTED_CELLS", 100)
    monkeypatch.setattr(stopping, "as_array", lambda _: pytest.fail("The rows were made dense."))
    assert_array_equal(model.fit(X, y).validation_score_, expected)


def test_a_scorer_is_refused_a_matrix_that_would_not_fit(monkeypatch):
    model, X, y = problem("squared_error", early_stopping=True, scoring="r2")
    data = jaxtree.bin_dataset(sparse.hstack([X, sparse.csr_matrix((len(X), 2_000))]), y)
    monkeypatch.setattr(memory, "ALWAYS_FITS", 10**7)
    monkeypatch.setattr(memory, "free_memory", lambda: 10**7)
    with pytest.raises(MemoryError, match=r'1,350 rows and 2,004 columns.*scoring="loss"'):
        model.fit(data)


@pytest.mark.parametrize("validation_fraction", [0.2, None])
def test_a_warm_start_on_new_rows_does_not_stall_against_the_old_scores(validation_fraction):
    options = {"early_stopping": True, "n_iter_no_change": 3, "validation_fraction": validation_fraction}
    model, X, y = problem("squared_error", warm_start=True, **options)
    assert model.fit(X, y).set_params(max_iter=16).fit(X, 10 * y).n_iter_ == 16
    assert model.set_params(max_iter=30, tol=1e9).fit(X, 20 * y).n_iter_ == 16 + 3


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_squared_error"])
@pytest.mark.parametrize("validation_fraction", [0.2, None])
def test_short_warm_starts_on_new_rows_stop_where_a_long_one_would(validation_fraction, scoring, tmp_path):
    options = {"early_stopping": True, "n_iter_no_change": 4, "validation_fraction": validation_fraction}
    model, X, y = problem("squared_error", warm_start=True, scoring=scoring, **options)
    model.fit(X, y).set_params(max_iter=7).fit(X, 10 * y).save(tmp_path / "model")
    assert model.set_params(max_iter=16).fit(X, 10 * y).n_iter_ == 16
    assert jaxtree.load(tmp_path / "model").set_params(max_iter=16, tol=1e9).fit(X, 10 * y).n_iter_ == 6 + 4


def test_a_last_score_that_agrees_by_chance_does_not_vouch_for_the_others():
    model, X, y = problem("squared_error", warm_start=True, early_stopping=True)
    model.set_params(scoring=lambda model, X, y: 6.0).fit(X, y)
    model.set_params(scoring=lambda model, X, y: min(model.n_iter_, 6), max_iter=20, n_iter_no_change=4)
    assert model.fit(X, y).n_iter_ == 6 + 4


def test_a_warm_start_that_begins_to_watch_shrinks_the_tolerance_for_small_units():
    model, X, y = problem("squared_error", warm_start=True, n_iter_no_change=3)
    model.fit(X, y * 1e-9).set_params(early_stopping=True, max_iter=16)
    assert model.fit(X, y * 1e-9).n_iter_ == 16


def wave(scale, n_rows=2_000):
    X = scale * np.random.default_rng(scale).normal(size=(n_rows, 1))
    return X, np.sin(3 * X[:, 0].clip(-2, 2))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, pd.DataFrame])
def test_a_warm_start_on_other_rows_begins_from_its_predictions_for_them(form):
    X, y = wave(1)
    model = Regressor(max_iter=30, warm_start=True, early_stopping=True, random_state=0).fit(form(X), y)
    X, y = wave(30)
    before = metrics.mean_squared_error(y, model.predict(form(X)))
    model.set_params(max_iter=40).fit(form(X), y)
    assert -2 * (0.9 * model.train_score_[30] + 0.1 * model.validation_score_[30]) == pytest.approx(before)
    after = metrics.mean_squared_error(y, model.predict(form(X)))
    assert -2 * (0.9 * model.train_score_[-1] + 0.1 * model.validation_score_[-1]) == pytest.approx(after)


@pytest.mark.parametrize("max_bins", [255, "auto"])
def test_a_warm_start_takes_only_a_binned_dataset_that_its_trees_can_route(max_bins, tmp_path):
    X, y = wave(1, 6_000)
    data = jaxtree.bin_dataset(X, y, max_bins=max_bins)
    Regressor(max_iter=5, warm_start=True, max_bins=max_bins).fit(X, y).save(tmp_path / "model")
    model = jaxtree.load(tmp_path / "model").set_params(max_iter=8)
    with pytest.raises(ValueError, match="cut inside them"):
        model.fit(jaxtree.bin_dataset(*wave(30, 6_000), max_bins=max_bins))
    assert_array_equal(model.fit(data).predict(X), Regressor(max_iter=8).fit(data).predict(X))


def test_a_warm_start_refuses_what_it_cannot_add_to():
    model, X, y = problem("squared_error", warm_start=True)
    before = model.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="same columns"):
        model.fit(X[:, :2], y)
    with pytest.raises(ValueError, match="mean something else"):
        model.set_params(loss="poisson").fit(X, y)
    with pytest.raises(ValueError, match="n_iter_=6"):
        model.set_params(max_iter=3).fit(X, y)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("loss", [2, 3, "poisson"])
def test_the_stages_are_the_models_of_fewer_rounds(loss):
    model, X, y = problem(loss, max_iter=3)
    short = problem(loss, max_iter=2)[0].fit(X, y)
    for method in ["predict", "predict_proba", "decision_function"] if isinstance(loss, int) else ["predict"]:
        _, second, last = getattr(model.fit(X, y), f"staged_{method}")(X)
        assert_array_equal(second, getattr(short, method)(X))
        assert_array_equal(last, getattr(model, method)(X))


def test_rows_that_a_round_leaves_out_still_follow_its_tree():
    model, X, y = problem("squared_error", subsample=0.3, early_stopping=True, validation_fraction=None)
    losses = [metrics.mean_squared_error(y, found) / 2 for found in model.fit(X, y).staged_predict(X)]
    assert_allclose(-model.train_score_[1:], losses)
    sizes = [tree.n_node_samples[0] for tree in model.trees_]
    assert_allclose(sizes, 450, atol=70)
    assert len(set(sizes)) > 1


@pytest.mark.parametrize("scoring", ["loss", "roc_auc", None, lambda model, X, y: model.score(X[::2], y[::2])])
def test_early_stopping_goes_by_the_validation_rows(scoring):
    X, y, _ = mixed_tables(900, 2)
    X, y, X_val, y_val = X[:600], y[:600], X[600:], y[600:]
    model = Classifier(scoring=scoring, learning_rate=0.5, n_iter_no_change=3).fit(X, y, X_val=X_val, y_val=y_val)
    scores = model.validation_score_
    assert len(scores) == len(model.train_score_) == model.n_iter_ + 1 < 100
    stalls = [scores[end - 2 : end + 1].max() <= scores[end - 3] + model.tol for end in range(3, len(scores))]
    assert stalls.index(True) == len(stalls) - 1
    scorer = (
        scoring if callable(scoring) else metrics.check_scoring(model, {"loss": "neg_log_loss"}.get(scoring, scoring))
    )
    assert scores[-1] == pytest.approx(scorer(model, X_val, y_val))


def test_the_held_out_rows_are_stratified_and_not_trained_on():
    X, _ = table(1_001)
    y = np.repeat([0, 1, 2], [800, 200, 1])
    for seed in range(3):
        model = Classifier(max_iter=1, early_stopping=True, validation_fraction=500, random_state=seed).fit(X, y)
        n_rows = model.trees_[0].n_node_samples[0]
        assert n_rows == 501
        assert_allclose(np.exp(model.baseline_) / np.exp(model.baseline_).sum() * n_rows, [400, 100, 1], atol=1.01)


def test_a_large_table_stops_early_unless_told_not_to():
    X, y = table(10_001)
    assert Regressor(max_iter=1).fit(X, y).do_early_stopping_
    assert not Regressor(max_iter=1).fit(X[1:], y[1:]).do_early_stopping_
    assert not len(Regressor(max_iter=1, early_stopping=False).fit(X, y).train_score_)


@pytest.mark.parametrize("loss", ["squared_error", "quantile", "poisson", 2])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_monotonic_feature_never_turns_back(loss, direction):
    model, X, y = problem(loss, monotonic_cst={"a": direction}, max_leaf_nodes=20, max_iter=10)
    X = pd.DataFrame(X, columns=list("abcd"))
    model.fit(X, y)
    sweep = direction * np.array([raw(model, X[:200].assign(a=value)) for value in range(30)])
    assert np.diff(sweep, axis=0).min() >= 0
    assert np.ptp(sweep, axis=0).max() > 0


@pytest.mark.parametrize(
    ("given", "groups"),
    [([{0, 1}], [{0, 1}, {2, 3}]), ("no_interactions", [{0}, {1}, {2}, {3}]), ([["x1", 2], [0]], [{1, 2}, {0}, {3}])],
)
def test_a_path_keeps_to_one_group_of_features(given, groups):
    model, X, y = problem("squared_error", interaction_cst=given, max_leaf_nodes=12)
    for tree in model.fit(X, y).trees_:
        used = [set()]
        for parent in tree.parent[1:]:
            used.append(used[parent] | {tree.feature[parent]})
        assert all(any(features <= group for group in groups) for features in used)


@pytest.mark.parametrize(
    ("loss", "function"),
    [
        ("squared_error", lambda y, raw: (raw - y) ** 2 / 2),
        (2, lambda y, raw: jnp.logaddexp(0, raw) - y * raw),
        (3, lambda y, raw: jnp.log(jnp.exp(raw).sum()) - raw[y]),
    ],
)
def test_a_loss_in_jax_gives_the_built_in_model(loss, function, tmp_path):
    model, X, y = problem(loss, early_stopping=True)
    wanted, scores = raw(model.fit(X, y), X), model.validation_score_
    assert_allclose(raw(model.set_params(loss=function).fit(X, y), X), wanted, atol=1e-5)
    assert_allclose(model.validation_score_, scores, atol=1e-5)
    model.save(tmp_path / "model")
    loaded = jaxtree.load(tmp_path / "model")
    assert_array_equal(raw(loaded, X), raw(model, X))
    with pytest.raises(ValueError, match="not saved"):
        loaded.fit(X, y)


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda y, raw: jnp.sqrt(raw - y), ValueError, "NaN"),
        (lambda y, raw: (raw - y) ** 2 + jnp.where(raw > 4, jnp.nan, 0), ValueError, "NaN"),
        (lambda y, raw: jnp.abs(raw - y), ValueError, "hessian of the loss is zero"),
        (lambda y, raw: raw if raw > y else y, TypeError, "jnp.where"),
        (lambda y, raw: jnp.stack([y, raw]), TypeError, "one number"),
    ],
)
def test_a_faulty_loss_is_named(function, error, words):
    with pytest.raises(error, match=words):
        Regressor(function, max_iter=20).fit(*problem("gamma")[1:])


@pytest.mark.parametrize(
    "function",
    [
        lambda y, raw: jnp.where(abs(y - raw) < 1, (y - raw) ** 2 / 2, abs(y - raw) - 0.5),
        lambda y, raw: jnp.logaddexp(raw - y, y - raw),
    ],
    ids=["Huber", "log cosh"],
)
@pytest.mark.parametrize("factor", [5, 1000])
def test_a_robust_loss_does_not_overshoot(function, factor):
    X, y = table()
    assert Regressor(function, max_iter=60).fit(X, factor * y).score(X, factor * y) > 0.8


def test_a_loss_on_a_log_scale_keeps_its_own_hessian():
    model, X, y = problem("poisson")
    wanted = model.fit(X, y).predict(X)
    model.set_params(loss=lambda y, raw: jnp.exp(raw) - y * raw)
    assert_allclose(np.exp(model.fit(X, y).predict(X)), wanted, rtol=1e-5)


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma"])
def test_small_units_of_y_do_not_stop_the_learning(loss):
    model, X, y = problem(loss, early_stopping=True, max_iter=15)
    assert_allclose(model.fit(X, y * 1e-9).predict(X) * 1e9, model.fit(X, y).predict(X), rtol=1e-6)


def test_a_y_too_small_to_square_is_refused():
    X, y = table()
    with pytest.raises(ValueError, match="Multiply it"):
        Regressor().fit(X, y * 1e-200)


def test_a_fit_that_diverges_says_so():
    X, y = table()
    with pytest.warns(ConvergenceWarning, match="raised the training loss"):
        Regressor(learning_rate=5, max_iter=5).fit(X, y)
    with pytest.raises(ValueError, match="overflowed"):
        Regressor(learning_rate=1e30, max_iter=50).fit(X, y)


def test_certain_rows_leave_a_finite_model():
    X = np.arange(100.0)[:, None]
    model = Classifier(learning_rate=100, max_iter=300).fit(X, X[:, 0] > 50)
    assert np.isfinite(model.decision_function(X)).all()
    assert model.score(X, X[:, 0] > 50) == 1


def test_rare_classes_do_not_throw_the_scores_off():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8_000, 4))
    y = np.where(rng.random(8_000) < 0.002, rng.integers(2, 6, 8_000), X[:, 0] > 0)
    model = Classifier(max_iter=15).fit(X, y)
    assert metrics.log_loss(y, model.predict_proba(X)) < 0.15


def test_light_rows_get_their_own_values():
    X = np.repeat([[0.0], [1.0]], 500, axis=0)
    weight = np.where(X[:, 0] > 0, 1e14, 1.0)
    model = Regressor(learning_rate=1.0, max_iter=1).fit(X, 7 - 4 * X[:, 0], weight)
    assert_allclose(model.predict([[0], [1]]), [7, 3], rtol=1e-6)


@pytest.mark.parametrize("loss", ["poisson", 2])
def test_the_few_bits_of_a_huge_table_leave_the_values_right(loss, monkeypatch):
    model, X, y = problem(loss, max_iter=4, max_leaf_nodes=2)
    wanted = raw(model.fit(X, y), X)
    huge = Newton.for_rows(fixed_point.MOST_ROWS, 0.0)
    monkeypatch.setattr(Newton, "for_rows", lambda *_: huge)
    assert_allclose(raw(model.fit(X, y), X), wanted, atol=1e-6)


def test_a_table_too_large_for_the_sums_is_refused(monkeypatch):
    monkeypatch.setattr(fixed_point, "MOST_ROWS", 100)
    with pytest.raises(ValueError, match="1,500 rows, and a booster takes up to 100"):
        Regressor().fit(*table())


@pytest.mark.parametrize("loss", ["squared_error", "quantile", 2, 3])
def test_threads_change_no_bit(loss):
    model, X, y = problem(loss, 150_000, max_iter=2, subsample=0.9)
    fits = [(raw(model.set_params(n_jobs=n_jobs).fit(X, y), X), model.train_score_) for n_jobs in (1, 3)]
    for one, other in zip(*fits, strict=True):
        assert_array_equal(one, other)


@pytest.mark.parametrize(
    ("parameters", "given", "words"),
    [
        ({"loss": "quantile"}, {}, "needs a quantile"),
        ({"loss": "gamma"}, {}, "strictly positive"),
        ({"loss": "poisson"}, {}, "non-negative"),
        ({"subsample": 0}, {}, "subsample must be"),
        ({"monotonic_cst": [1, 0]}, {}, "has 4 features"),
        ({"monotonic_cst": [2, 0, 0, 0]}, {}, "-1, 0 or 1"),
        ({"monotonic_cst": [1, 0, 0, 0], "categorical_features": [0]}, {}, "'x0' is one"),
        ({"interaction_cst": [[0, 9]]}, {}, r"\[0, 3\]"),
        ({"early_stopping": True, "validation_fraction": 1_500}, {}, "none of the 1,500 rows"),
        ({}, {"X_val": "rows.parquet", "y_val": "y"}, "X_val must be a table in memory"),
        ({}, {"y_val": [1]}, "X_val was not provided"),
        ({"early_stopping": False}, {"X_val": [[1] * 4], "y_val": [1]}, "early_stopping is False"),
    ],
)
def test_bad_settings_are_named(parameters, given, words):
    with pytest.raises(ValueError, match=words):
        Regressor(**parameters).fit(*table(), **given)


def test_a_file_and_a_binned_dataset_give_the_tables_model(tmp_path):
    X, y, new = mixed_tables(400, 3)
    X.assign(y=y).to_parquet(tmp_path / "rows.parquet")
    model = Classifier(max_iter=4, class_weight={0: 2, 1: 0})
    wanted = model.fit(X, y).predict_proba(new)
    assert_array_equal(model.fit(jaxtree.bin_dataset(X, y, max_bins=255)).predict_proba(new), wanted)
    assert_array_equal(model.fit(tmp_path / "rows.parquet", "y").predict_proba(new), wanted)
    assert wanted[:, 1].max() < 1e-12


def test_importances_are_shares_of_the_gain():
    X = np.array([[0, 0, 5], [0, 1, 5], [1, 0, 5], [1, 1, 5]] * 50)
    model = Regressor(max_iter=5).fit(X, X[:, 0] + 2.0 * X[:, 1])
    assert_allclose(model.feature_importances_, [0.2, 0.8, 0])
