"""Under `monotonic_cst`, no row's prediction ever moves the wrong way."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_same_tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy
from sklearn import tree as rival
from sklearn.base import clone, is_classifier

import jaxtree
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor

DIRECTIONS = {"rate": 1, "income": -1, "grade": 1}
GRADES = pd.CategoricalDtype(list("EDCBA"), ordered=True)


def loans(n_rows=600):
    """X, and counts that go against each of the DIRECTIONS here and there."""
    rng = np.random.default_rng(0)
    rate, income, age = rng.normal(size=(3, n_rows))
    grade, region = rng.integers(0, 5, (2, n_rows))
    signal = rate + np.sin(4 * rate) - income + np.cos(3 * income) + grade % 3 + age * (region - 2)
    X = pd.DataFrame({"rate": rate, "income": income, "age": age, "region": np.array(list("vwxyz"))[region]})
    X["grade"] = pd.Categorical.from_codes(grade, dtype=GRADES)
    return X.mask(rng.random(X.shape) < 0.1), rng.poisson(np.exp(signal / 4)).astype(float)


def fitted(model, n_rows=600, weights=None):
    X, y = loans(n_rows)
    return model.fit(X, y > 1 if is_classifier(model) else y, weights)


def wrong_steps(model):
    """How often a prediction moves against its column, as rows are swept along each. Some have an unseen region."""
    rows = loans()[0][:40]
    rows.loc[::7, "region"] = "unseen"
    numbers = np.concatenate([[-np.inf], np.linspace(-3, 3, 200), [np.inf]])
    count = 0
    for name, direction in DIRECTIONS.items():
        values = GRADES.categories if name == "grade" else numbers
        swept = rows.iloc[np.arange(len(rows)).repeat(len(values))].assign(**{name: np.tile(values, len(rows))})
        outputs = model.predict_proba(swept)[:, 1] if is_classifier(model) else model.predict(swept)
        steps = direction * np.diff(outputs.reshape(len(rows), -1))
        count += np.count_nonzero(steps < -1e-12)
    return count


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(criterion="entropy", class_weight={False: 1, True: 3.3}, max_leaf_nodes=30),
        DecisionTreeClassifier(categorical_split="multiway"),
        DecisionTreeRegressor(),
        DecisionTreeRegressor(criterion="poisson", categorical_split="onehot"),
        DecisionTreeRegressor(max_bins=16, splitter="random", random_state=0),
        jaxtree.RandomForestClassifier(5, random_state=0),
        jaxtree.RandomForestRegressor(5, random_state=0, ccp_alpha=0.003),
        jaxtree.ExtraTreesClassifier(5, random_state=0),
    ],
    ids=repr,
)
def test_no_sweep_goes_the_wrong_way(model):
    assert wrong_steps(fitted(clone(model))) > 0
    constrained = fitted(clone(model).set_params(monotonic_cst=DIRECTIONS))
    assert wrong_steps(constrained) == 0
    assert (constrained.feature_importances_[:2] > 0).all()


def test_cuts_inside_bins_keep_the_order():
    model = fitted(DecisionTreeRegressor(monotonic_cst=DIRECTIONS), n_rows=6_000)
    assert wrong_steps(model) == 0


@pytest.mark.parametrize("make", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_every_pruned_tree_is_monotonic(make):
    model = fitted(make(monotonic_cst=DIRECTIONS))
    X, y = loans(300)
    pruned = [model.prune(alpha) for alpha in model.cost_complexity_pruning_path().ccp_alphas[::5]]
    pruned.append(model.prune_reduced_error(X, y > 1 if is_classifier(model) else y))
    pruned.append(fitted(make(monotonic_cst=DIRECTIONS, ccp_alpha="cv")))
    assert len({one.get_n_leaves() for one in pruned}) > 4
    assert not any(map(wrong_steps, pruned))


@pytest.mark.parametrize("ccp_alpha", [0.0, 0.003])
def test_a_poisson_trees_impurities_are_its_rows_deviances(ccp_alpha):
    X, y = loans()
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    model = DecisionTreeRegressor(criterion="poisson", monotonic_cst=DIRECTIONS, ccp_alpha=ccp_alpha).fit(X, y, weights)
    members = model.decision_path(X).toarray() * weights[:, None]
    mean = y @ members / members.sum(0)
    losses = xlogy(y[:, None], y[:, None] / mean) - y[:, None] + mean
    assert not np.allclose(mean, model.tree_.output[:, 0]), "some values are clipped"
    assert_allclose(model.tree_.impurity, (members * losses).sum(0) / members.sum(0), atol=1e-12)


@pytest.mark.parametrize(("make", "n_rows"), [(DecisionTreeClassifier, 600), (DecisionTreeRegressor, 6_000)])
def test_both_kernels_agree(make, n_rows):
    models = [fitted(make(monotonic_cst=DIRECTIONS, kernel=kernel), n_rows) for kernel in ("numba", "xla")]
    assert_same_tree(models[0].tree_, models[1].tree_)


@pytest.mark.parametrize("make", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_the_tree_is_scikit_learns(make):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000, 3)).astype(np.float32)
    y = X[:, 0] + np.sin(4 * X[:, 0]) - X[:, 1] + X[:, 1] * X[:, 2] + rng.normal(size=len(X))
    y = y > 0 if make is DecisionTreeClassifier else y
    weights = rng.uniform(0.5, 2, len(y))
    parameters = {"monotonic_cst": [1, -1, 0], "max_depth": 4, "min_samples_leaf": 30}
    ours, theirs = (one(**parameters).fit(X, y, weights) for one in (make, getattr(rival, make.__name__)))
    assert_allclose(ours.tree_.value[ours.apply(X)], theirs.tree_.value[theirs.apply(X)])
    assert_allclose(ours.tree_.impurity[ours.apply(X)], theirs.tree_.impurity[theirs.apply(X)], atol=1e-12)


def test_clipped_shares_leave_the_counts_of_rows_true():
    X, y = loans()
    model = fitted(DecisionTreeClassifier(monotonic_cst=DIRECTIONS))
    assert_array_equal(model.tree_.rows_by_class()[:, 1], (y > 1) @ model.decision_path(X).toarray())


def test_names_and_positions_mean_the_same_and_are_saved(tmp_path):
    models = [fitted(DecisionTreeRegressor(monotonic_cst=given)) for given in (DIRECTIONS, np.array([1, -1, 0, 0, 1]))]
    assert_same_tree(models[0].tree_, models[1].tree_)
    for model in models:
        model.save(tmp_path / "m")
        assert_array_equal(jaxtree.load(tmp_path / "m").monotonic_cst, model.monotonic_cst)
    assert_same_tree(fitted(DecisionTreeRegressor(monotonic_cst=[0] * 5)).tree_, fitted(DecisionTreeRegressor()).tree_)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([1, 0], "5 features"),
        ([1, 0, 0, 0, 0.5], "-1, 0 or 1"),
        ({"rate": 2}, "'rate'"),
        ({"rat": 1}, "'rat'"),
        ({"region": 1}, "'region'"),
        ("rate", "a dict or a list"),
    ],
)
def test_a_bad_constraint_is_named(given, cause):
    with pytest.raises(ValueError, match=cause):
        fitted(jaxtree.RandomForestRegressor(2, monotonic_cst=given))


def test_more_than_two_classes_are_refused():
    X, y = loans()
    with pytest.raises(ValueError, match="multiclass"):
        DecisionTreeClassifier(monotonic_cst=DIRECTIONS).fit(X, y.clip(0, 2))
