"""A fitted model is changed wholly or not at all, by its user or by another thread."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxtree
from jaxtree import DecisionTreeClassifier, RandomForestClassifier
from jaxtree.data.inputs import follow_schema

X = pd.DataFrame({"a": np.arange(60), "b": list("pqr") * 20})
Y = np.arange(60) // 7 % 2


def test_no_array_of_a_tree_can_be_edited(tmp_path):
    model = DecisionTreeClassifier().fit(X, Y)
    model.save(tmp_path / "model")
    for twin in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)), jaxtree.load(tmp_path / "model"):
        members = {name: getattr(twin.tree_, name) for name in dir(twin.tree_) if not name.startswith("_")}
        arrays = {name: member for name, member in members.items() if isinstance(member, np.ndarray)}
        assert {"feature", "value", "children_left", "parent"} <= arrays.keys()
        assert [name for name, array in arrays.items() if array.flags.writeable] == []


def test_trees_and_columns_cannot_be_replaced():
    tree, forest = DecisionTreeClassifier().fit(X, Y), RandomForestClassifier(2).fit(X, Y)
    for model, name in (tree, "tree_"), (tree, "schema_"), (forest, "trees_"):
        with pytest.raises(AttributeError, match="cannot be replaced"):
            setattr(model, name, getattr(model, name))
    for trees in forest.trees_, forest.estimators_:
        with pytest.raises(TypeError):
            trees[0] = trees[1]


def test_forests_are_joined_through_their_estimators():
    first = RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, Y)
    second = RandomForestClassifier(10, random_state=1).fit(X[10:], Y[10:])
    expected = 0.75 * first.predict_proba(X) + 0.25 * second.predict_proba(X)
    first.estimators_ += second.estimators_
    assert_allclose(first.predict_proba(X), expected)
    assert first.n_estimators == 40 and not hasattr(first, "oob_score_")


@pytest.mark.parametrize(
    ("table", "y", "fault"), [(X, Y + 1, "classes"), (X.replace("p", "z"), Y, "categories"), (X[["a"]], Y, "columns")]
)
def test_trees_that_number_things_differently_are_not_joined(table, y, fault):
    forest = RandomForestClassifier(2).fit(X, Y)
    with pytest.raises(ValueError, match=fault):
        forest.estimators_ += RandomForestClassifier(2).fit(table, y).estimators_
    assert len(forest.trees_) == 2


@pytest.mark.parametrize("method", ["predict", "predict_proba", "apply"])
@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(2, random_state=0)], ids=repr)
def test_a_prediction_is_of_one_fit_though_another_ends_meanwhile(model, method, monkeypatch):
    expected = getattr(model.fit(X, Y), method)(X)

    def refit_once_the_table_is_read(*arguments):
        table = follow_schema(*arguments)
        model.fit(X[["b", "a"]], np.arange(60) % 3 + 5)
        return table

    monkeypatch.setattr("jaxtree.estimators.base.follow_schema", refit_once_the_table_is_read)
    assert_array_equal(getattr(model, method)(X), expected)
