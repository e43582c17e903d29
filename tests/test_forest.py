"""Random forests: that each tree is the tree of its weights, and that the forest depends on its seed alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from checks import assert_same_tree, check_tree
from sklearn import datasets
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxtree
from jaxtree import RandomForestClassifier, RandomForestRegressor
from jaxtree.grow import forest
from jaxtree.grow.bootstrap import Bootstrap
from jaxtree.hashing import mix


def mixed_table(n_rows=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"a": rng.normal(size=n_rows), "b": rng.integers(0, 9, n_rows), "c": rng.choice(list("pqrst"), n_rows)}
    )
    score = X.a + (X.b > 4) + X.c.isin(["p", "s"]) + rng.normal(0, 0.5, n_rows)
    return X.assign(a=X.a.mask(rng.random(n_rows) < 0.1)), score.to_numpy()


def draws(seed, n_trees, n_rows):
    return [Bootstrap(n_rows, n_rows, None).counts(key) for key in (mix(seed, np.arange(n_trees)) >> 1).tolist()]


@pytest.mark.parametrize("params", [{}, {"max_leaf_nodes": 9}, {"min_samples_leaf": 7}, {"ccp_alpha": 0.02}])
@pytest.mark.parametrize("kind", [RandomForestRegressor, RandomForestClassifier])
def test_each_tree_is_the_tree_of_its_bootstrap_weights(kind, params):
    X, y = mixed_table()
    y = y if kind is RandomForestRegressor else np.digitize(y, [0, 1])
    model = kind(3, max_features=None, random_state=5, **params).fit(X, y)
    binned = jaxtree.bin_dataset(X, y)
    for tree, counts in zip(model.trees_, draws(5, 3, len(y)), strict=True):
        check_tree(tree)
        assert_same_tree(tree, kind._member(**params).fit(binned, sample_weight=counts).tree_)


@pytest.mark.parametrize("other", [{"kernel": "xla"}, {"n_jobs": 1}, {"n_jobs": 3}, {"n_jobs": 7}])
def test_the_seed_alone_decides_the_forest(other, monkeypatch):
    X, y = mixed_table()
    model = RandomForestClassifier(5, random_state=1).fit(X, y > 1)
    monkeypatch.setattr(forest, "BATCH_ROWS", 2 * len(y))
    for tree, twin in zip(
        model.trees_, RandomForestClassifier(5, random_state=1, **other).fit(X, y > 1).trees_, strict=True
    ):
        assert_same_tree(tree, twin)
    assert len({tree.node_count for tree in model.trees_}) > 1


def test_no_seed_gives_a_new_forest_and_leaves_numpys_generator_alone():
    X, y = mixed_table()
    before = pickle.dumps(np.random.get_state())
    first, second = (RandomForestRegressor(3).fit(X, y).predict(X) for _ in range(2))
    assert (first != second).any() and pickle.dumps(np.random.get_state()) == before


def test_a_forest_is_the_mean_of_its_members():
    X, y = mixed_table()
    model = RandomForestClassifier(4, random_state=0).fit(X, np.where(y > 1, "high", "low"))
    members = model.estimators_
    np.testing.assert_allclose(model.predict_proba(X), np.mean([one.predict_proba(X) for one in members], 0))
    np.testing.assert_allclose(model.feature_importances_, np.mean([one.feature_importances_ for one in members], 0))
    np.testing.assert_array_equal(model.predict(X), model.classes_[model.predict_proba(X).argmax(1)])
    np.testing.assert_array_equal(model.apply(X)[:, 2], members[2].apply(X))
    paths, starts = model.decision_path(X)
    assert (paths[:, starts[2] : starts[3]] != members[2].decision_path(X)).nnz == 0


def test_a_constant_draw_makes_no_leaf():
    X = np.zeros((200, 30))
    X[:, 17] = np.arange(200)
    y = np.arange(200) // 7 % 2
    model = RandomForestClassifier(3, max_features=2, bootstrap=False, random_state=0).fit(X, y)
    assert [one.score(X, y) for one in model.estimators_] == [1, 1, 1]


def test_features_are_drawn_evenly_and_anew_for_each_node():
    X, y = datasets.make_classification(300, 6, random_state=0)
    trees = RandomForestClassifier(300, max_features=1, max_depth=2, random_state=0).fit(X, y).trees_
    roots, children = np.array([tree.feature[:2] for tree in trees]).T
    assert np.bincount(roots).min() > 30 and 0.08 < np.mean(roots == children) < 0.25


@pytest.mark.parametrize("n_rows", [400, 6000])
def test_out_of_bag_rows_are_predicted_by_the_trees_that_never_drew_them(n_rows):
    X, y = mixed_table(n_rows)
    model = RandomForestRegressor(30, max_depth=5, oob_score=True, random_state=2).fit(X, y)
    left_out = np.array(draws(2, 30, n_rows)) == 0
    expected = np.average([one.predict(X) for one in model.estimators_], 0, left_out)
    np.testing.assert_allclose(model.oob_prediction_, expected, atol=1e-12)
    assert model.oob_score_ == pytest.approx(r2_score(y, expected))


def test_rows_that_every_tree_drew_do_not_count_in_the_out_of_bag_score():
    X, y = mixed_table()
    with pytest.warns(UserWarning, match="more trees"):
        model = RandomForestClassifier(1, oob_score=balanced_accuracy_score, random_state=0).fit(X, y > 1)
    left_out = draws(0, 1, len(y))[0] == 0
    np.testing.assert_array_equal(np.isnan(model.oob_decision_function_[:, 0]), ~left_out)
    assert model.oob_score_ == pytest.approx(balanced_accuracy_score(y[left_out] > 1, model.predict(X[left_out])))


@pytest.mark.parametrize(
    ("max_samples", "weight", "drawn"), [(None, 3, 400), (50, 1, 50), (0.25, 1, 100), (0.5, 3, 600)]
)
def test_max_samples(max_samples, weight, drawn):
    (tree,) = RandomForestRegressor(1, max_samples=max_samples).fit(*mixed_table(), sample_weight=weight).trees_
    assert tree.weighted_n_node_samples[0] == drawn


@pytest.mark.parametrize(
    ("params", "weight", "share"),
    [
        ({}, 9, 0.5),
        ({}, 0, 0),
        ({"class_weight": "balanced"}, 3, 0.5),
        ({"class_weight": "balanced_subsample"}, 1, 0.5),
    ],
)
def test_rows_are_drawn_as_often_as_they_are_heavy(params, weight, share):
    y = np.arange(2000) < 200
    model = RandomForestClassifier(20, random_state=0, **params).fit(np.zeros((2000, 1)), y, np.where(y, weight, 1))
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize("params", [{"oob_score": True}, {"max_samples": 0.5}])
def test_what_needs_a_bootstrap_says_so(params):
    with pytest.raises(ValueError, match="bootstrap=True"):
        RandomForestRegressor(bootstrap=False, **params).fit(*mixed_table())


def test_a_share_of_weights_that_sum_to_one_is_refused():
    with pytest.raises(ValueError, match="1 of 400 rows"):
        RandomForestRegressor(max_samples=0.5).fit(*mixed_table(), sample_weight=1 / 400)


EXEMPT = {
    "check_dtype_object": "an object column is nominal, whatever it holds",
    "check_sample_weight_equivalence_on_dense_data": "weights and repeats are drawn alike only on average",
    "check_sample_weight_equivalence_on_sparse_data": "weights and repeats are drawn alike only on average",
}


@parametrize_with_checks([RandomForestClassifier(8), RandomForestRegressor(8)], expected_failed_checks=lambda _: EXEMPT)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [RandomForestRegressor, RandomForestClassifier])
def test_a_forest_grown_in_steps_is_the_forest_grown_at_once(kind, tmp_path):
    X, y = mixed_table()
    whole = kind(24, max_depth=3, oob_score=True, random_state=0).fit(X, y > 1)
    kind(5, max_depth=3, warm_start=True, random_state=0).fit(X, y > 1).save(tmp_path / "model")
    model = jaxtree.load(tmp_path / "model").set_params(n_estimators=24, oob_score=True).fit(X, y > 1)
    for tree, twin in zip(model.trees_, whole.trees_, strict=True):
        assert_same_tree(tree, twin)
    assert model.oob_score_ == whole.oob_score_
    with pytest.warns(UserWarning, match="does not fit new trees"):
        model.set_params(random_state=1).fit(X, y > 1)
    assert model.seeds_ == whole.seeds_


def test_a_warm_start_takes_new_rows_but_not_what_the_old_trees_would_misread():
    X, y = mixed_table()
    model = RandomForestClassifier(3, warm_start=True, random_state=0).fit(X, y > 1).set_params(n_estimators=5)
    for table, labels, fault in (X.replace("p", "z"), y > 1, "categories"), (X, np.digitize(y, [0, 1]), "classes"):
        with pytest.raises(ValueError, match=fault):
            model.fit(table, labels)
    with pytest.raises(ValueError, match="same rows"):
        model.set_params(oob_score=True).fit(X[:200], y[:200] > 1)
    assert len(model) == 3
    model.set_params(oob_score=False).fit(X[:200], y[:200] > 1)
    assert [tree.weighted_n_node_samples[0] for tree in model.trees_] == [400] * 3 + [200] * 2
    assert not hasattr(model, "estimators_samples_")
    with pytest.raises(ValueError, match="below the 5 trees"):
        model.set_params(n_estimators=4).fit(X, y > 1)


def test_a_forest_is_a_sequence_of_its_trees():
    model = RandomForestRegressor(3)
    assert model and not hasattr(model, "estimator_")
    model.fit(*mixed_table())
    assert len(model) == 3 and type(model.estimator_) is jaxtree.DecisionTreeRegressor
    assert [member.tree_ for member in model] == list(model.trees_)
    assert model[-1].tree_ is model.trees_[2] and len(model[1:]) == 2


@pytest.mark.parametrize("bootstrap", [True, False])
def test_a_member_grows_again_from_its_seed_and_its_sample(bootstrap):
    X, y = mixed_table()
    weight = np.arange(len(y)) % 4 > 0
    model = RandomForestRegressor(2, max_features=1, bootstrap=bootstrap).fit(X, y, weight)
    binned = jaxtree.bin_dataset(X, y, weight)
    for member, rows in zip(model, model.estimators_samples_, strict=True):
        assert len(rows) == weight.sum() and weight[rows].all()
        again = clone(member).fit(binned, sample_weight=np.bincount(rows, minlength=len(y)))
        assert_same_tree(again.tree_, member.tree_)
