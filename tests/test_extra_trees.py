"""`splitter="random"`, and the estimators that have it by default."""

import numpy as np
import pytest
from checks import assert_same_tree, check_tree
from ensembles import mixed_tables
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn import tree as rival
from sklearn.base import is_classifier
from sklearn.datasets import make_friedman1

import jaxtree
from jaxtree import ExtraTreeClassifier, ExtraTreeRegressor, ExtraTreesClassifier, ExtraTreesRegressor

MODELS = [ExtraTreeClassifier, ExtraTreeRegressor, ExtraTreesClassifier, ExtraTreesRegressor]


def small(make, **parameters):
    return make(3, **parameters) if make in (ExtraTreesClassifier, ExtraTreesRegressor) else make(**parameters)


def outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def namesake(make):
    return getattr(rival, make.__name__, None) or getattr(ensemble, make.__name__)


@pytest.mark.parametrize("make", MODELS)
def test_the_parameters_and_defaults_are_scikit_learns(make):
    ours, theirs = make().get_params(), namesake(make)().get_params()
    theirs.pop("categorical_features", None)
    assert {name: ours[name] for name in theirs} == theirs


@pytest.mark.parametrize("make", MODELS)
def test_a_seed_repeats_the_model_and_another_changes_it(make, tmp_path):
    X, y, new = mixed_tables(300, 3)
    first, again, other = (small(make, random_state=seed).fit(X, y) for seed in (1, 1, 2))
    assert_array_equal(outputs(first, new), outputs(again, new))
    assert not np.allclose(outputs(first, new), outputs(other, new))
    first.save(tmp_path / "m")
    loaded = jaxtree.load(tmp_path / "m")
    assert type(loaded) is make and loaded.get_params() == first.get_params()
    assert_array_equal(outputs(loaded, new), outputs(first, new))


def test_a_cut_is_drawn_evenly_and_without_regard_to_the_target():
    x = np.arange(6.0)
    forest = ExtraTreesRegressor(1_000, max_depth=1, random_state=0).fit(x[:, None], x > 0)
    thresholds, counts = np.unique([tree.threshold[0] for tree in forest.trees_], return_counts=True)
    assert_array_equal(thresholds, x[:-1] + 0.5)
    assert_allclose(counts / 1_000, 0.2, atol=0.04)


@pytest.mark.parametrize("n_rows", [500, 6_000])
def test_a_full_tree_fits_every_row(n_rows):
    X, y = make_friedman1(n_rows, random_state=0)
    model = jaxtree.DecisionTreeRegressor(splitter="random", random_state=0).fit(X, y)
    check_tree(model.tree_)
    assert_allclose(model.predict(X), y)


def test_a_forest_scores_as_scikit_learns_does():
    X, y = make_friedman1(2_000, noise=1, random_state=0)
    models = (make(20, random_state=0) for make in (ExtraTreesRegressor, ensemble.ExtraTreesRegressor))
    ours, theirs = (model.fit(X[:1_000], y[:1_000]).score(X[1_000:], y[1_000:]) for model in models)
    assert ours == pytest.approx(theirs, abs=0.02)


def test_each_member_is_the_extra_tree_of_its_seed():
    X, y, _ = mixed_tables(300, 3)
    for member in ExtraTreesClassifier(3, random_state=0).fit(X, y):
        assert type(member) is ExtraTreeClassifier
        assert_same_tree(member.tree_, ExtraTreeClassifier(random_state=member.random_state).fit(X, y).tree_)


def test_both_kernels_agree():
    X, y, _ = mixed_tables(300, 3)
    numbers = make_friedman1(6_000, 5, random_state=0)
    for make, data in (ExtraTreeClassifier, (X, y)), (ExtraTreeRegressor, numbers):
        assert_same_tree(*(make(random_state=0, kernel=kernel).fit(*data).tree_ for kernel in ("numba", "xla")))


@pytest.mark.parametrize("make", MODELS)
def test_to_sklearn_gives_the_class_of_the_same_name(make):
    X, y = make_friedman1(200, random_state=0)
    X = X.astype(np.float32)
    model = small(make, random_state=0).fit(X, y.round() // 10)
    twin = jaxtree.to_sklearn(model)
    assert type(twin) is namesake(make)
    assert_allclose(outputs(twin, X), outputs(model, X))
