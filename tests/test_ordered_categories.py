"""A nominal column of many categories may be cut in their order. Everything that reads a tree must follow that."""

import re

import numpy as np
import pandas as pd
import pytest
from ensembles import ordered_categories
from numpy.testing import assert_allclose, assert_array_equal

import jaxtree
from jaxtree import DecisionTreeRegressor, RandomForestRegressor
from jaxtree.tree import ORDINAL, SUBSET


@pytest.fixture(scope="module")
def stump():
    stores = np.arange(40).repeat(3)
    return DecisionTreeRegressor().fit(pd.DataFrame({"store": [f"s{code:02}" for code in stores]}), stores > 24)


def test_the_table_gives_every_way_to_split_and_to_send_the_unseen():
    X, y, _ = ordered_categories()
    tree = DecisionTreeRegressor().fit(X, y).tree_
    is_cut = (tree.kind == ORDINAL) & (tree.feature == 0)
    assert ((tree.kind == SUBSET) & (tree.feature == 0)).any()
    assert set(tree.unseen_branch[is_cut & np.isinf(tree.threshold)]) == {0, 1}
    assert set(tree.unseen_branch[is_cut & np.isfinite(tree.threshold)]) == {0, 1}


def test_a_run_of_categories_is_written_as_a_range(stump):
    branches = "in {s00 .. s24}", "in {s25 .. s39}"
    assert jaxtree.to_dict(stump) == {"store": dict(zip(branches, [0, 1], strict=True))}
    assert list(jaxtree.export_rules(stump).rule) == [f"store {branch}" for branch in branches]
    drawn = " ".join(text.get_text() for text in jaxtree.plot_tree(stump).texts)
    for text in (
        jaxtree.export_text(stump),
        jaxtree.export_graphviz(stump),
        drawn,
        stump._repr_mimebundle_()["text/html"],
    ):
        assert all(branch in text for branch in branches)
    assert "{a .. b} names the training categories" in jaxtree.export_text(stump)


def test_an_unseen_category_takes_the_heavier_branch_wherever_it_sorts(stump):
    assert_array_equal(stump.predict(pd.DataFrame({"store": ["s30", "s30x", "zzz"]})), [1, 0, 0])


def test_missing_against_the_rest_lists_no_category():
    stores = pd.DataFrame({"store": [*(f"s{code}" for code in range(40)), None] * 3})
    model = DecisionTreeRegressor().fit(stores, stores.store.isna())
    assert (model.tree_.kind[0], model.tree_.threshold[0]) == (ORDINAL, np.inf)
    assert jaxtree.to_dict(model) == {"store": {"is not missing": 0, "is missing": 1}}


def passes(sentence, store):
    """Of a rule about the store alone, read as a person would."""
    if pd.isna(store):
        return sentence.endswith(("is missing", "or missing"))
    if sentence.endswith(("is missing", "is not missing")):
        return "not" in sentence
    is_named = any(
        first <= store <= (last or first) for first, last in re.findall(r"(s\d+)(?: \.\. (s\d+))?", sentence)
    )
    return is_named != ("not in" in sentence or "!=" in sentence)


def test_a_training_row_passes_its_own_rule_and_no_other():
    X, y, _ = ordered_categories()
    X = X[["store"]]
    model = DecisionTreeRegressor(max_leaf_nodes=25).fit(X, y)
    rules = jaxtree.export_rules(model).rule
    for store, leaf in set(zip(X.store, model.apply(X), strict=True)):
        assert [node for node, rule in rules.items() if passes(rule, store)] == [leaf]


def test_a_file_and_shap_values_give_the_predictions(tmp_path):
    X, y, new = ordered_categories()
    model = RandomForestRegressor(3, random_state=0).fit(X, y)
    model.save(tmp_path / "m")
    assert_array_equal(jaxtree.load(tmp_path / "m").predict(new), model.predict(new))
    values, base = jaxtree.shap_values(model, new)
    assert_allclose(base + values.sum(1), model.predict(new), atol=1e-10)


def test_jax_gives_the_predictions():
    X, y, new = ordered_categories()
    X, new = (rows.assign(store=rows.store.str[1:].astype(float)).to_numpy(np.float32) for rows in (X, new))
    model = DecisionTreeRegressor(categorical_features=[0]).fit(X, y)
    assert_allclose(jaxtree.to_jax(model)(new), model.predict(new), atol=1e-5)


def test_scikit_learn_is_not_handed_codes_for_numbers(stump):
    with pytest.raises(ValueError, match="nominal column 'store'"):
        jaxtree.to_sklearn(stump)


def test_split_scores_give_a_nominal_column_no_threshold():
    stores = np.arange(40).repeat(3)
    scores = jaxtree.split_scores(pd.DataFrame({"store": [f"s{code:02}" for code in stores]}), stores > 19)
    assert scores.gain.item() == pytest.approx(1) and np.isnan(scores.threshold.item())
