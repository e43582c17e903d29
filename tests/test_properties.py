"""Small random tables: each tree is the brute-force reference's, and has the properties that follow from the rules."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from checks import assert_follows_rules, assert_same_tree, check_tree
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from random_tables import Spec, make_new_rows, make_table, make_weights
from reference import Problem, Rules
from sklearn.base import clone

import jaxtree

CLASS_CRITERIA, REGRESSION_CRITERIA = ["gini", "entropy"], ["squared_error", "poisson"]
ID3_CRITERIA = ["gain", "gain_ratio"]
CATEGORICAL_SPLITS = ["subset", "onehot", "multiway"]
WEIGHTS = [None, "whole", "fractions", "uneven"]
LIMITS = {
    "max_depth": st.integers(1, 4),
    "min_samples_split": st.integers(2, 12),
    "min_samples_leaf": st.integers(1, 5),
    "min_weight_fraction_leaf": st.sampled_from([0.03125, 0.125]),
    "min_impurity_decrease": st.sampled_from([0.002, 0.02]),
    "max_leaf_nodes": st.integers(2, 9),
    "min_gain": st.sampled_from([0.05, 0.3]),
}


class Case(NamedTuple):
    model: object
    X: pd.DataFrame
    y: np.ndarray
    weight: np.ndarray | None
    new: pd.DataFrame

    def fit(self, **parameters):
        return clone(self.model).set_params(**parameters).fit(self.X, self.y, self.weight)


def make_case(seed, n_rows, specs, criterion, n_classes, weights, **parameters):
    rng = np.random.default_rng(seed)
    X, y = make_table(rng, n_rows, specs, 0 if criterion in REGRESSION_CRITERIA else n_classes)
    y[0] = max(y[0], 1)  # Poisson needs a positive target
    if criterion in ID3_CRITERIA:
        model = jaxtree.ID3Classifier()
    else:
        model = jaxtree.DecisionTreeClassifier() if criterion in CLASS_CRITERIA else jaxtree.DecisionTreeRegressor()
    known = {name: value for name, value in parameters.items() if name in model.get_params()}
    model.set_params(criterion=criterion, **known)
    return Case(model, X, y, make_weights(rng, n_rows, weights), make_new_rows(rng, 30, specs))


@st.composite
def cases(draw, criteria=CLASS_CRITERIA + REGRESSION_CRITERIA + ID3_CRITERIA, weights=WEIGHTS, limits=tuple(LIMITS)):
    kinds = st.sampled_from(["number", "text", "number", "text", "ordinal", "bool"])
    spec = st.builds(Spec, kinds, st.sampled_from([4, 2, 7, 14, 1]), st.sampled_from([0, 0.15, 0, 0.6]))
    return make_case(
        draw(st.integers(0, 2**16)),
        draw(st.sampled_from([40, 12, 70, 25, 5, 2])),
        draw(st.lists(spec, min_size=1, max_size=4)),
        draw(st.sampled_from(criteria)),
        draw(st.sampled_from([2, 3, 6])),
        draw(st.sampled_from(weights)),
        categorical_split=draw(st.sampled_from(CATEGORICAL_SPLITS)),
        **{name: draw(LIMITS[name]) for name in draw(st.lists(st.sampled_from(limits), max_size=2))},
    )


@st.composite
def cases_of_many_categories(draw, criterion):
    """The first column has enough of them to be charged, in part or in full."""
    many = st.builds(Spec, st.just("text"), st.sampled_from([40, 20, 26]), st.sampled_from([0, 0.15]))
    other = st.builds(Spec, st.sampled_from(["number", "text"]), st.sampled_from([3, 24]), st.sampled_from([0, 0.15]))
    limits = draw(st.lists(st.sampled_from(sorted(LIMITS)), max_size=2))
    return make_case(
        draw(st.integers(0, 2**16)),
        draw(st.sampled_from([90, 250])),
        [draw(many), *draw(st.lists(other, max_size=1))],
        criterion,
        draw(st.sampled_from([2, 3, 6])),
        draw(st.sampled_from(WEIGHTS)),
        max_bins=draw(st.sampled_from(["auto", "auto", "auto", None])),
        **{name: draw(LIMITS[name]) for name in limits},
    )


@pytest.mark.parametrize("criterion", CLASS_CRITERIA + REGRESSION_CRITERIA)
@settings(max_examples=settings().max_examples // 4)
@given(data=st.data())
def test_many_categories_are_charged_as_the_reference_charges_them(criterion, data):
    case = data.draw(cases_of_many_categories(criterion))
    assert_follows_rules(case.fit(kernel="numba"), *case[1:])


@pytest.mark.parametrize(
    ("criterion", "n_classes", "weights"),
    [("gini", 2, None), ("entropy", 3, "fractions"), ("squared_error", 0, "whole"), ("poisson", 0, None)],
)
def test_the_xla_kernel_charges_many_categories_alike(criterion, n_classes, weights):
    for seed in range(3):
        case = make_case(seed, 400, [Spec("text", 40, 0.15), Spec("text", 20)], criterion, n_classes, weights)
        model = case.fit(kernel="xla")
        assert_follows_rules(model, *case[1:])
        assert_same_tree(model.tree_, case.fit(kernel="numba").tree_)


@pytest.mark.parametrize("criterion", CLASS_CRITERIA + REGRESSION_CRITERIA + ID3_CRITERIA)
@given(data=st.data())
def test_the_tree_is_the_references(criterion, data):
    case = data.draw(cases([criterion]))
    assert_follows_rules(case.fit(kernel="numba"), *case[1:])


@pytest.mark.parametrize(
    ("criterion", "categorical_split", "n_classes", "weights", "limits"),
    [
        ("gini", "subset", 2, None, {}),
        ("entropy", "subset", 6, "fractions", {"min_samples_leaf": 2}),
        ("gini", "onehot", 3, "uneven", {"max_leaf_nodes": 7}),
        ("squared_error", "subset", 0, None, {"min_impurity_decrease": 0.002}),
        ("poisson", "multiway", 0, "fractions", {"min_weight_fraction_leaf": 0.03125}),
        ("gain_ratio", "multiway", 3, None, {"min_gain": 0.05}),
    ],
)
def test_the_xla_kernel_grows_the_same_tree(criterion, categorical_split, n_classes, weights, limits):
    """It compiles for each shape, so the shape stays and only the rows change."""
    specs = [Spec("number", 7, 0.15), Spec("text", 14), Spec("ordinal", 4), Spec("text", 4, 0.15), Spec("bool", 2)]
    for seed in range(3):
        case = make_case(seed, 60, specs, criterion, n_classes, weights, categorical_split=categorical_split, **limits)
        model = case.fit(kernel="xla")
        assert_follows_rules(model, *case[1:])
        assert_same_tree(model.tree_, case.fit(kernel="numba").tree_)


@given(cases(weights=["whole"], limits=["max_depth", "min_impurity_decrease", "max_leaf_nodes", "min_gain"]))
def test_weights_act_as_repeated_rows(case):
    rows = np.arange(len(case.y)).repeat(case.weight.astype(int))
    assume(set(case.y[rows]) == set(case.y))
    repeated = clone(case.model).fit(case.X.iloc[rows], case.y[rows])
    assert_same_tree(case.fit().tree_, repeated.tree_, but=["n_node_samples"], rtol=1e-12)


@given(cases(), st.randoms())
def test_the_order_of_the_rows_changes_no_split_and_no_output(case, random):
    order = np.array(random.sample(range(len(case.y)), len(case.y)))
    weight = None if case.weight is None else case.weight[order]
    shuffled = clone(case.model).fit(case.X.iloc[order], case.y[order], weight)
    assert_same_tree(shuffled.tree_, case.fit().tree_, but=["impurity"])


@given(cases(weights=WEIGHTS[1:]), st.sampled_from([2.0**-400, 2.0**-30, 2.0**40, 2.0**400]))
def test_the_unit_of_the_weights_is_immaterial(case, unit):
    scaled = case._replace(weight=case.weight * unit).fit()
    assert_same_tree(scaled.tree_, case.fit().tree_, but=["weighted_n_node_samples"], rtol=1e-12)


@given(cases())
def test_a_binned_dataset_gives_the_tree_of_its_table(case):
    binned = jaxtree.bin_dataset(case.X, case.y, case.weight)
    assert_same_tree(clone(case.model).fit(binned).tree_, case.fit().tree_)


@given(cases([*CLASS_CRITERIA, "squared_error"], limits=["min_samples_split"]), st.integers(0, 9))
def test_drawing_features_stops_only_where_no_feature_could_split(case, seed):
    model = case.fit(max_features=1, random_state=seed, min_samples_split=2)
    check_tree(model.tree_)
    full = case.fit(min_samples_split=2)
    outputs = "predict_proba" if hasattr(model, "classes_") else "predict"
    seen = case.X if case.weight is None else case.X[case.weight > 0]
    assert_allclose(getattr(model, outputs)(seen), getattr(full, outputs)(seen), rtol=1e-9, atol=1e-12)


@given(cases(CLASS_CRITERIA))
def test_split_scores_are_the_best_gain_of_each_feature(case):
    criterion, categorical_split = case.model.criterion, case.model.categorical_split
    scores = jaxtree.split_scores(case.X, case.y, criterion, categorical_split, sample_weight=case.weight)
    problem = Problem(case.X, case.y, case.weight, Rules(criterion, categorical_split))
    root = problem.node(problem.rows, 0)
    assume(root.impurity > 0)
    assert list(scores.index) == list(case.X.columns)
    for feature, found in enumerate(scores.itertuples()):
        tied = problem.best_splits(root, feature)
        gain = tied[0].gain / root.weight if tied else 0
        assert_allclose([found.gain, found.conditional_entropy], [gain, root.impurity - gain], atol=1e-10)
        assert found.gain_ratio in [pytest.approx(s.gain / s.information, abs=1e-9) for s in tied] or not gain
        np.testing.assert_equal(
            found.threshold, tied[0].threshold if tied and tied[0].threshold is not None else np.nan
        )


def test_categories_with_equal_shares_of_a_class_keep_their_order():
    """Many classes sort the categories several ways at once, and small nodes are full of shares that are all 1."""
    specs = [Spec("number", 7, 0.15), Spec("text", 14), Spec("ordinal", 4), Spec("text", 4, 0.15), Spec("bool", 2)]
    for seed in range(40):
        case = make_case(seed, 60, specs, "entropy", 6, "fractions", categorical_split="subset", min_samples_leaf=2)
        assert_same_tree(case.fit(kernel="xla").tree_, case.fit(kernel="numba").tree_)
