"""ccp_alpha="cv" and "holdout", against one fit and one prediction for each fold and alpha."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import kl_div
from sklearn.base import clone, is_classifier

from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, bin_dataset
from jaxtree.prune import selection


def table(rows=200):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.choice(list("pqrs"), rows), "b": rng.integers(0, 6, rows), "c": rng.random(rows)})
    y = np.where(rng.random(rows) < 0.3, rng.integers(0, 3, rows), 1 * (X.a == "p") + (X.b > 2))
    return X.assign(c=X.c.mask(rng.random(rows) < 0.1)), y, rng.uniform(0.2, 3, rows)


def assert_same_results(first, second):
    for key, column in first.cv_results_.items():
        np.testing.assert_allclose(column, second.cv_results_[key], rtol=1e-9)
    assert first.get_n_leaves() == second.get_n_leaves()


def row_losses(model, X, y):
    if is_classifier(model):
        return np.square(model.predict_proba(X) - np.eye(3)[y]).sum(1)
    return 2 * kl_div(y, model.predict(X)) if model.criterion == "poisson" else (model.predict(X) - y) ** 2


@pytest.mark.parametrize(("how", "n_folds"), [("cv", 5), ("holdout", 1)])
@pytest.mark.parametrize(
    "plain",
    [
        DecisionTreeClassifier(max_features=2, random_state=1, max_bins=16),
        ID3Classifier(),
        DecisionTreeRegressor(min_samples_leaf=3),
        DecisionTreeRegressor(criterion="poisson", categorical_split="multiway", max_depth=4),
    ],
    ids=["cart", "id3", "regression", "poisson"],
)
def test_the_table_is_that_of_pruning_and_predicting_each_fold(plain, how, n_folds):
    X, y, weights = table()
    model = clone(plain).set_params(ccp_alpha=how).fit(X, y, weights)
    if not is_classifier(plain):
        plain = clone(plain).set_params(min_samples_leaf=model.min_samples_leaf_)
    whole = clone(plain).fit(X, y, weights)
    path, data = whole.cost_complexity_pruning_path(), bin_dataset(X, y, max_bins=plain.max_bins)
    middles = np.append(np.sqrt(path.ccp_alphas[:-1] * path.ccp_alphas[1:]), np.inf)
    folds = selection.deal_folds(len(y), y if is_classifier(plain) else None)
    losses = np.zeros((len(middles), len(y)))
    for fold in range(n_folds):
        grown = clone(plain).fit(data, sample_weight=weights * (folds != fold))
        held = folds == fold
        losses[:, held] = [row_losses(grown.prune(alpha * 5 / 4), X[held], y[held]) for alpha in middles]
    shares = weights * (folds < n_folds) / weights[folds < n_folds].sum()
    mean = losses @ shares
    error = np.linalg.norm((losses - mean[:, None]) * shares, axis=1)

    expected = {"ccp_alpha": path.ccp_alphas, "n_leaves": path.n_leaves, "mean_loss": mean, "standard_error": error}
    assert list(model.cv_results_) == list(expected)
    for key, column in expected.items():
        np.testing.assert_allclose(model.cv_results_[key], column, rtol=1e-9)
    assert model.ccp_alpha_ == path.ccp_alphas[mean <= mean.min() * (1 + 1e-10)].max()
    refitted = clone(plain).set_params(ccp_alpha=model.ccp_alpha_).fit(X, y, weights)
    np.testing.assert_equal(model.tree_.__getstate__(), refitted.tree_.__getstate__())


@pytest.mark.parametrize("how", ["cv", "holdout"])
def test_the_true_tree_is_found_under_noise(how):
    X, y, _ = table(3000)
    model = DecisionTreeClassifier(ccp_alpha=how).fit(X, y)
    assert model.get_n_leaves() == 4 and model.tree_.n_node_samples[0] == 3000
    assert sum(level.depth == 0 for level in model.fit_report_.levels) == 1


@pytest.mark.parametrize("how", ["cv", "holdout"])
@pytest.mark.parametrize(("risk", "n_leaves"), [(0.35, 2), (0.02, 1)])
def test_a_split_that_changes_no_vote_is_kept_if_it_finds_a_rare_class(how, risk, n_leaves):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 3))
    y = rng.random(8000) < np.where(X[:, 0] > 1, risk, 0.02)
    model = DecisionTreeClassifier(ccp_alpha=how).fit(X, y)
    assert model.get_n_leaves() == n_leaves and model.cv_loss_ == "Brier score"
    assert model.predict_proba([[0, 0, 0], [2, 0, 0]])[:, 1] == pytest.approx([0.02, risk], rel=0.2)
    assert model.cv_results_["mean_loss"][-1] == pytest.approx(2 * y.var(), rel=0.02)


@pytest.mark.parametrize(("rate", "n_leaves"), [(0.12, 2), (0.03, 1)])
def test_rows_that_every_tree_misses_do_not_hide_a_split(rate, n_leaves):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (5000, 3))
    claims = rng.poisson(np.where(X[:, 0], rate, 0.03))
    model = DecisionTreeRegressor(ccp_alpha="cv").fit(X, claims)
    assert model.get_n_leaves() == n_leaves
    assert model.predict([[0, 0, 0], [1, 0, 0]]) == pytest.approx([0.03, rate], rel=0.25)


def test_a_split_that_finds_a_rare_class_is_kept_beside_a_leaf_that_votes_for_it():
    rng = np.random.default_rng(0)
    X = rng.random((6000, 3))
    y = rng.random(6000) < np.where(X[:, 0] > 0.95, 0.9, np.where(X[:, 1] > 0.7, 0.3, 0.01))
    model = DecisionTreeClassifier(ccp_alpha="cv").fit(X, y)
    risks = model.predict_proba([[0.99, 0.5, 0.5], [0.5, 0.9, 0.5], [0.5, 0.1, 0.5]])[:, 1]
    assert risks == pytest.approx([0.9, 0.3, 0.01], abs=0.04)


@pytest.mark.parametrize("how", ["cv", "holdout"])
@pytest.mark.parametrize(("criterion", "wild"), [("squared_error", 9999), ("squared_error", -1e12), ("poisson", 1e6)])
@pytest.mark.parametrize("seed", range(3))
def test_one_wild_target_hides_no_signal(seed, criterion, wild, how):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(4000, 2))
    y = 100 + 10 * X[:, 0] + 5 * X[:, 1] + rng.normal(size=4000)
    y[17] = wild
    model = DecisionTreeRegressor(criterion=criterion, ccp_alpha=how).fit(X[:2000], y[:2000])
    assert np.median(abs(model.predict(X[2000:]) - y[2000:])) < 1.5  # the root alone misses by 7.5


@pytest.mark.parametrize("seed", [0, 5])
def test_a_long_tail_gets_larger_leaves(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(55_000, 4))
    y = np.exp(X[:, 0] + 0.5 * X[:, 1] + rng.normal(size=len(X)))
    model = DecisionTreeRegressor(ccp_alpha="cv").fit(X[:5000], y[:5000])
    assert model.tree_.n_node_samples.min() >= model.min_samples_leaf_ >= 20
    assert model.score(X[5000:], y[5000:]) > 0.16


def test_a_target_without_noise_keeps_the_leaves_that_were_asked_for():
    X = np.random.default_rng(0).random((1000, 1))
    assert DecisionTreeRegressor(min_samples_leaf=2, ccp_alpha="cv").fit(X, X[:, 0]).min_samples_leaf_ == 2


def test_counts_that_one_fold_holds_out_whole():
    model = DecisionTreeRegressor(criterion="poisson", ccp_alpha="cv").fit(np.arange(30)[:, None], np.eye(30)[4])
    assert model.cv_loss_ == "Poisson deviance"
    assert np.isfinite(model.cv_results_["mean_loss"]).all()


def test_folds_are_even_in_each_class_and_follow_no_period():
    classes = np.random.default_rng(0).choice(3, 5000, p=[0.9, 0.097, 0.003])
    counts = pd.crosstab(classes, selection.deal_folds(5000, classes))
    assert (counts.max(axis=1) - counts.min(axis=1) <= 2).all()
    assert pd.crosstab(np.arange(5000) % 5, selection.deal_folds(5000, None)).min(axis=None) > 150


def test_neither_batches_nor_threads_nor_binning_first_change_the_result(monkeypatch):
    X, y, _ = table()
    model = DecisionTreeClassifier(ccp_alpha="cv").fit(X, y)
    monkeypatch.setattr(selection, "BATCHED_ROWS", 0)
    assert_same_results(model, DecisionTreeClassifier(ccp_alpha="cv", n_jobs=1).fit(bin_dataset(X, y)))


def test_rows_of_no_weight_take_no_part():
    X, y, weights = table()
    kept, model = weights > 1, DecisionTreeRegressor(ccp_alpha="cv")
    without = clone(model).fit(X[kept], y[kept], weights[kept])
    assert_same_results(without, model.fit(X, y, weights * kept))


@pytest.mark.parametrize("scale", [2.0**-400, 2.0**400])
def test_the_scales_of_targets_and_weights_do_not_matter(scale):
    X, y, weights = table()
    plain, scaled = (DecisionTreeRegressor(ccp_alpha="cv").fit(X, y * k, weights / k) for k in (1, scale))
    assert scaled.get_n_leaves() == plain.get_n_leaves() > 1
    assert scaled.cv_results_["standard_error"] / scale**2 == pytest.approx(plain.cv_results_["standard_error"])


@pytest.mark.parametrize("how", ["cv", "holdout"])
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_tiny_tables(kind, how):
    for rows in range(1, 13):
        X = np.arange(rows)[:, None] % 2
        model = kind(ccp_alpha=how).fit(X, X[:, 0])
        assert all(np.isfinite(column).all() for column in model.cv_results_.values())
        assert rows == 1 or list(model.predict([[0], [1]])) == [0, 1]


def test_a_later_fit_forgets_the_chosen_alpha():
    model = DecisionTreeClassifier(ccp_alpha="cv").fit(*table())
    assert not {"ccp_alpha_", "cv_results_"} & set(vars(model.set_params(ccp_alpha=0.01).fit(*table())))
