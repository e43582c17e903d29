"""shap_values, against Shapley's definition worked out over every subset of the features."""

from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from ensembles import ordered_categories
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

import jaxtree
from jaxtree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
    shap_values,
)
from jaxtree.ensemble import Ensemble, Link
from jaxtree.explain import values as explaining
from jaxtree.tree import MULTIWAY, ORDINAL, SPREAD, STAY, SUBSET, THRESHOLD

MODELS = {
    "cart": DecisionTreeClassifier(max_depth=7),
    "regression": DecisionTreeRegressor(min_samples_leaf=4),
    "multiway": DecisionTreeRegressor(categorical_split="multiway", max_depth=4),
    "id3": ID3Classifier(max_depth=4),
    "c45": C45Classifier(pruned=False),
    "forest": RandomForestClassifier(3, max_depth=4, random_state=0),
    "regression forest": RandomForestRegressor(3, max_depth=4, random_state=0),
}


def table(seed, rows, categories="pqrs", missing=0.1, n_classes=3):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "text": rng.choice(list(categories), rows),
            "size": pd.Categorical(rng.choice(list("SML"), rows), list("SML"), ordered=True),
            "whole": rng.integers(0, 5, rows),
            "real": rng.normal(size=rows),
        }
    )
    y = 2 * X.text.isin(["p", "r"]) + (X["size"] > "S") + X.whole // 2 + (X.real.abs() > 1) + (rng.random(rows) < 0.2)
    return X.mask(rng.random(X.shape) < missing), y.to_numpy() % n_classes, rng.uniform(0.5, 3, rows)


def branch_of(tree, node, value):
    if np.isnan(value):
        return tree.missing_branch[node]
    if tree.kind[node] == THRESHOLD or (tree.kind[node] == ORDINAL and value >= 0):
        return int(value > tree.threshold[node])
    own = slice(*tree.level_start[node : node + 2])
    return dict(zip(tree.level[own], tree.level_branch[own], strict=True)).get(value, tree.unseen_branch[node])


def expectation(tree, row, known, node=0):
    """The tree's output for a row of which only some features are known."""
    if tree.is_leaf[node]:
        return tree.output[node]
    feature = tree.feature[node]
    branch = branch_of(tree, node, row[feature]) if feature in known else SPREAD
    if branch == STAY:
        return tree.output[node]
    children = tree.children(node) if branch == SPREAD else [tree.first_child[node] + branch]
    outputs = [expectation(tree, row, known, child) for child in children]
    return np.average(outputs, axis=0, weights=tree.weighted_n_node_samples[children])


def shapley(tree, row):
    """[features, outputs]"""
    n = len(row)
    subsets = [frozenset(subset) for size in range(n + 1) for subset in combinations(range(n), size)]
    worth = {known: expectation(tree, row, known) for known in subsets}
    return np.array(
        [
            sum(
                (worth[known | {new}] - worth[known]) / (n * comb(n - 1, len(known)))
                for known in subsets
                if new not in known
            )
            for new in range(n)
        ]
    )


def coded(model, X):
    return explaining.read_rows(model, X)[1].read(slice(None))


def output_of(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize(("missing", "n_classes"), [(0, 2), (0.1, 3)])
@pytest.mark.parametrize("name", MODELS)
def test_the_values_are_shapleys(name, missing, n_classes):
    model = clone(MODELS[name]).fit(*table(0, 200, missing=missing, n_classes=n_classes))
    X, _, _ = table(1, 12, categories="pqrst", missing=0.2)
    X = X.assign(size=X["size"].astype(object).mask(X.index == 3, "XL"))
    values, base = shap_values(model, X)
    trees = Ensemble.of(model).trees
    expected = np.mean([[shapley(tree, row) for row in coded(model, X)] for tree in trees], axis=0)
    assert_allclose(values, expected if is_classifier(model) else expected[..., 0], atol=1e-12)
    assert_allclose(base + values.sum(1), output_of(model, X), atol=1e-12)


def test_cuts_in_the_order_of_many_categories():
    X, y, new = ordered_categories()
    model = DecisionTreeRegressor().fit(X, y)
    expected = np.array([shapley(model.tree_, row) for row in coded(model, new[:20])])
    assert_allclose(shap_values(model, new[:20])[0], expected[..., 0], atol=1e-12)


def test_those_models_have_every_kind_of_split_and_of_branch():
    trees = [clone(MODELS[name]).fit(*table(0, 200)).tree_ for name in ("cart", "id3", "c45")]
    kinds = {kind for tree in trees for kind in tree.kind[~tree.is_leaf]}
    branches = {
        b for tree in trees for b in np.append(tree.missing_branch[~tree.is_leaf], tree.unseen_branch[~tree.is_leaf])
    }
    assert kinds == {THRESHOLD, ORDINAL, SUBSET, MULTIWAY}
    assert branches >= {STAY, SPREAD, 0, 1}


def test_values_worked_by_hand():
    """80 if both are true. Knowing one raises the mean from 20 to 40, and then the other to 80."""
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    values, base = shap_values(DecisionTreeRegressor().fit(X, [0, 0, 0, 80]), X)
    assert base == 20
    assert_allclose(values, [[-10, -10], [-30, 10], [10, -30], [30, 30]])


def test_trees_that_take_the_scores_in_turn_add_to_a_bias():
    X, y, _ = table(0, 100)
    models = [DecisionTreeRegressor(max_depth=depth).fit(X, y == depth % 3) for depth in range(1, 7)]
    # The inner nodes' outputs are not the means of their leaves'.
    trees = [replace(model.tree_, output=np.square(model.tree_.output)) for model in models]
    bias = np.array([1.0, 2.0, 3.0])
    ensemble = Ensemble(models[0].schema_, np.arange(3), trees, [0, 1, 2] * 2, 10, bias, Link.SOFTMAX)
    values, base = explaining.explain(ensemble, explaining.read_rows(models[0], X)[1], 1)
    each = np.square([model.predict(X) for model in models])
    assert_allclose(base + values.sum(1), bias + 0.1 * (each[:3] + each[3:]).T)
    row = coded(models[0], X)[0]
    assert_allclose(values[0, :, 1:2], 0.1 * (shapley(trees[1], row) + shapley(trees[4], row)), atol=1e-12)


def test_the_shap_package_agrees_on_deep_trees():
    shap = pytest.importorskip("shap")
    X, y = datasets.load_digits(return_X_y=True)
    model = RandomForestClassifier(2, random_state=0).fit(X, y)
    explainer = shap.TreeExplainer(jaxtree.to_sklearn(model))
    values, base = shap_values(model, X[:40])
    assert_allclose(values, explainer.shap_values(X[:40]), atol=1e-10)
    assert_allclose(base, explainer.expected_value)


def test_neither_threads_nor_tiles_nor_other_rows_change_a_value(monkeypatch):
    X, y, _ = table(0, 700, categories="pqrst")
    model = ID3Classifier(n_jobs=1).fit(X[:60], y[:60])
    values, _ = shap_values(model, X)
    assert_array_equal(shap_values(model, X[333:334])[0], values[333:334])
    monkeypatch.setattr(explaining, "PATH_BYTES", 5000)
    assert_array_equal(shap_values(model.set_params(n_jobs=3), X)[0], values)


@pytest.mark.parametrize("X", [np.arange(1200)[:, None], np.eye(300)], ids=["one feature", "a feature a split"])
def test_a_deep_chain(X):
    y = np.arange(len(X)) % 2
    model = DecisionTreeClassifier().fit(X, y)
    values, base = shap_values(model, X)
    assert model.get_depth() >= 150
    assert_allclose(base + values.sum(1), np.eye(2)[y], atol=1e-10)


def test_an_offset_of_the_target_costs_no_digits():
    X, y, _ = table(0, 200)
    model = DecisionTreeRegressor().fit(X, y)
    found = []
    for offset in 0, 1e12:
        tree = replace(model.tree_, output=model.tree_.output.round() + offset)
        found.append(
            explaining.explain(replace(Ensemble.of(model), trees=[tree]), explaining.read_rows(model, X)[1], 1)[0]
        )
    assert_allclose(*found, atol=1e-12)


def test_a_model_of_one_leaf_is_all_base():
    values, base = shap_values(DecisionTreeClassifier().fit([[0], [1]], ["a", "a"]), [[5]])
    assert values.tolist() == [[[0]]]
    assert base.tolist() == [1]


def test_columns_are_matched_by_name_and_an_unused_one_adds_nothing():
    X, y, _ = table(0, 200)
    X = X.assign(constant=1)
    model = DecisionTreeClassifier().fit(X, y)
    values, _ = shap_values(model, X)
    assert not values[:, -1].any()
    assert_array_equal(shap_values(model, X.iloc[:, ::-1].assign(extra=0))[0], values)
    with pytest.raises(ValueError, match="real"):
        shap_values(model, X.drop(columns="real"))


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        shap_values(DecisionTreeClassifier(), [[0]])
