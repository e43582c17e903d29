"""scikit-learn's conventions, and its trees as an oracle."""

import pickle

import numpy as np
import pandas as pd
import pytest
from checks import assert_same_tree
from numpy.testing import assert_allclose, assert_array_equal
from random_tables import Spec, make_table
from sklearn import tree as rival
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxtree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ID3Classifier

MODELS = [DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, C45Classifier]
BY_DESIGN = {"check_dtype_object": "an object column is nominal, so the error speaks of categories and not of numbers"}


@parametrize_with_checks(
    [make() for make in (*MODELS, ExtraTreeClassifier)], expected_failed_checks=lambda _: BY_DESIGN
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("make", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_a_shared_parameter_has_the_same_default(make):
    ours, theirs = make().get_params(), getattr(rival, make.__name__)().get_params()
    shared = ours.keys() & theirs.keys() - {"categorical_features"}
    assert len(shared) >= 10
    assert {name: ours[name] for name in shared} == {name: theirs[name] for name in shared}


def numbers(criterion, missing=0.0):
    """Exact in float32, to which scikit-learn rounds."""
    rng = np.random.default_rng(0)
    X, y = make_table(rng, 1_500, [Spec("number", 200, missing)] * 4, 3 if criterion in ("gini", "entropy") else 0)
    return X.to_numpy(), y if criterion in ("gini", "entropy") else y + rng.random(len(y)), rng.uniform(0.5, 2, len(y))


def both(criterion, **parameters):
    make = DecisionTreeClassifier if criterion in ("gini", "entropy") else DecisionTreeRegressor
    return [one(criterion=criterion, random_state=0, **parameters) for one in (make, getattr(rival, make.__name__))]


# scikit-learn breaks ties at random, so each of these stops before nodes are small enough to tie.
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 40},
        {"min_samples_leaf": 0.0333},
        {"min_samples_split": 0.2001, "min_samples_leaf": 10},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.005, "min_samples_leaf": 10},
        {"max_leaf_nodes": 14},
    ],
    ids=str,
)
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_the_tree_is_scikit_learns(criterion, limits):
    X, y, weight = numbers(criterion)
    ours, theirs = (model.fit(X, y, weight) for model in both(criterion, **limits))
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    # Nodes are numbered breadth first here and depth first there, but each path ascends in both.
    new = np.vstack([X, X + 0.25, X[::-1] * 0.5])
    our_nodes, their_nodes = (model.decision_path(new).indices for model in (ours, theirs))
    for name in ("feature", "threshold", "impurity", "n_node_samples", "weighted_n_node_samples", "value"):
        found, wanted = getattr(ours.tree_, name)[our_nodes], getattr(theirs.tree_, name)[their_nodes]
        assert_allclose(found, wanted, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_missing_values_take_the_side_that_scikit_learn_gives_them(criterion):
    X, y, weight = numbers(criterion, missing=0.15)
    ours, theirs = (model.fit(X, y, weight) for model in both(criterion, max_depth=4, min_samples_leaf=20))
    assert_allclose(ours.tree_.value[ours.apply(X)], theirs.tree_.value[theirs.apply(X)])


@pytest.mark.parametrize("class_weight", ["balanced", {0: 0.3, 1: 4, 2: 1}, {0: 0, 1: 1, 2: 2}])
def test_class_weights_are_scikit_learns(class_weight):
    X, y, weight = numbers("gini")
    y[:500] = 2
    ours, theirs = (model.fit(X, y, weight) for model in both("gini", max_depth=3, class_weight=class_weight))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    assert_allclose(np.exp(ours.predict_log_proba(X)), ours.predict_proba(X))


@pytest.mark.parametrize(("max_features", "count"), [(1, 1), (0.25, 2), ("sqrt", 3), ("log2", 3), (1.0, 9)])
def test_max_features_draws_that_many_and_favours_none(max_features, count):
    y = np.arange(8) % 2
    X = np.tile(np.arange(8)[:, None] // 4, 9)
    X[:, 4] = y
    roots = [
        DecisionTreeClassifier(max_features=max_features, max_depth=1, random_state=seed).fit(X, y).tree_.feature[0]
        for seed in range(300)
    ]
    shares = np.bincount(roots, minlength=9) / 300
    assert_allclose(shares, np.where(np.arange(9) == 4, count / 9, (1 - count / 9) / 8), atol=0.065)


def test_only_max_features_is_random_and_a_seed_repeats_it():
    X, y, _ = numbers("gini")

    def grow(**parameters):
        return DecisionTreeClassifier(**parameters).fit(X, y).tree_

    assert_same_tree(grow(random_state=None), grow(random_state=7))
    for seed in (lambda: 7, lambda: np.random.RandomState(7)):
        assert_same_tree(grow(max_features=2, random_state=seed()), grow(max_features=2, random_state=seed()))
    assert not np.array_equal(grow(max_features=2).feature, grow(max_features=2).feature)


def mixed():
    return make_table(np.random.default_rng(0), 300, [Spec("number", 30, 0.1), Spec("text", 5, 0.1)], noise=0.2)


@pytest.mark.parametrize("make", MODELS)
def test_a_model_survives_pickling_cloning_and_refitting(make):
    X, y = mixed()
    model = make(max_depth=4).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert not hasattr(clone(model), "tree_")
    assert_same_tree(clone(model).fit(X, y).tree_, model.tree_)
    model.fit([[0, 0, 0], [1, 1, 1]], [5, 6])
    assert model.n_features_in_ == 3 and not hasattr(model, "feature_names_in_")


def test_no_categorical_features_is_the_default():
    X, y = mixed()
    assert_same_tree(*(DecisionTreeClassifier(**one).fit(X, y).tree_ for one in ({}, {"categorical_features": None})))


def test_a_pickle_holds_no_rows():
    X = np.random.default_rng(0).random((50_000, 2))
    assert len(pickle.dumps(DecisionTreeClassifier(max_depth=1).fit(X, X[:, 0] > 0.5))) < 5_000


def test_grid_search_over_a_pipeline_finds_the_depth_that_the_data_needs():
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (400, 3)), columns=list("abc"))
    y = (X > 0).all(axis=1)
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), DecisionTreeClassifier())
    search = GridSearchCV(pipeline, {"decisiontreeclassifier__max_depth": [1, 2, 3, 4]}, error_score="raise")
    search.fit(X, y, decisiontreeclassifier__sample_weight=np.arange(400) % 3 + 1)
    assert (search.best_score_, search.best_estimator_[-1].max_depth) == (1, 3)
    assert list(search.best_estimator_[-1].feature_names_in_) == list("abc")


def test_boosting_ours_is_boosting_theirs():
    X, y, _ = numbers("gini")
    ours, theirs = (AdaBoostClassifier(model, n_estimators=8).fit(X, y) for model in both("gini", max_depth=2))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_the_report_accounts_for_each_level():
    model = DecisionTreeClassifier(device="cpu", n_jobs=3).fit(*mixed())
    report, tree = model.fit_report_, model.tree_
    assert (report.device, report.kernel, report.threads) == ("cpu", "numba", 3)
    assert {"bin", "grow"} <= report.stages.keys()
    assert [level.nodes for level in report.levels] == list(np.bincount(tree.depth))
    assert [level.rows for level in report.levels] == list(np.bincount(tree.depth, tree.n_node_samples))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_tree_has_the_members_of_scikit_learns(criterion):
    X, y, _ = numbers(criterion, missing=0.15)
    X = X.astype(np.float32)
    models = [model.fit(X, y) for model in both(criterion, max_depth=3, min_samples_leaf=20)]
    assert (models[0].max_features_, models[0].class_weight) == (4, None)
    ours, theirs = (pickle.loads(pickle.dumps(model.tree_)) for model in models)
    for name in ("capacity", "n_features", "n_outputs", "n_classes", "max_n_classes"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), err_msg=name)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.compute_feature_importances(False), theirs.compute_feature_importances(False), atol=1e-12)
    assert_array_equal(ours.compute_node_depths()[ours.apply(X)], theirs.compute_node_depths()[theirs.apply(X)])
    our_nodes, their_nodes = (tree.decision_path(X).indices for tree in (ours, theirs))
    splits = ~ours.is_leaf[our_nodes]
    assert_array_equal(ours.missing_go_to_left[our_nodes[splits]], theirs.missing_go_to_left[their_nodes[splits]])
    assert "samples = 1500" in rival.export_graphviz(models[0], filled=True)


def test_an_invalid_parameter_raises_scikit_learns_error():
    with pytest.raises(ValueError) as theirs:
        rival.DecisionTreeClassifier(max_depth=0).fit([[0], [1]], [0, 1])
    with pytest.raises(theirs.type, match="max_depth"):
        DecisionTreeClassifier(max_depth=0).fit([[0], [1]], [0, 1])
