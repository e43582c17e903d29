"""Pruning a fitted tree, against hand-worked values and against every subtree there is."""

import copy
import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, tree
from sklearn.exceptions import NotFittedError

from jaxtree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, bin_dataset
from jaxtree.prune.path import collapse_alphas

SMALL = {
    "gini": DecisionTreeClassifier(max_depth=4),
    "entropy": DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=14),
    "multiway": ID3Classifier(max_depth=3),
    "c45": C45Classifier(pruned=False, max_depth=3),
    "squared_error": DecisionTreeRegressor(max_depth=4),
    "poisson": DecisionTreeRegressor(criterion="poisson", categorical_split="multiway", max_depth=3),
}


def table(seed, rows=120, categories="pqr", missing=0.05):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.choice(list(categories), rows), "b": rng.integers(0, 4, rows), "c": rng.random(rows)})
    y = ((X.a == "p") + X.b // 2 + (rng.random(rows) < 0.4)).to_numpy() % 3
    return X.assign(c=X.c.mask(rng.random(rows) < missing)), y, rng.integers(1, 4, rows)


def subtrees(grown, node=0):
    """The leaves of every subtree."""
    below = itertools.product(*(subtrees(grown, child) for child in grown.children(node)))
    return [[node]] + ([] if grown.is_leaf[node] else [list(itertools.chain(*parts)) for parts in below])


def costs_of(model, cost):
    nodes = model.tree_
    each = 1 - nodes.output.max(1) if cost == "error" and hasattr(model, "classes_") else nodes.impurity
    return each * nodes.weighted_n_node_samples / nodes.weighted_n_node_samples[0]


@pytest.mark.parametrize("cost", ["impurity", "error"])
@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("seed", range(3))
def test_every_alpha_gives_the_smallest_subtree_of_least_loss(seed, name, cost):
    model = SMALL[name].fit(*table(seed))
    costs, path = costs_of(model, cost), model.cost_complexity_pruning_path(cost=cost)
    totals, sizes = np.array([(costs[leaves].sum(), len(leaves)) for leaves in subtrees(model.tree_)]).T
    assert path.ccp_alphas[0] == 0 and path.n_leaves[0] == model.get_n_leaves() and path.n_leaves[-1] == 1
    assert (np.diff(path.ccp_alphas) > 0).all() and (np.diff(path.n_leaves) < 0).all()
    ends = np.append(path.ccp_alphas[1:], 1e3)
    for start, end, total, size in zip(path.ccp_alphas, ends, path.impurities, path.n_leaves, strict=True):
        for alpha in start, (start + end) / 2, end * (1 - 1e-6):
            pruned = model.prune(alpha, cost)
            assert pruned.get_n_leaves() == size
            assert costs_of(pruned, cost)[pruned.tree_.is_leaf].sum() == pytest.approx(total)
            losses = totals + alpha * sizes
            assert total + alpha * size == pytest.approx(losses.min(), rel=1e-12)
            assert alpha < 1e-300 or size == sizes[losses < losses.min() + 1e-13].min()


def test_a_path_worked_by_hand():
    """The pairs (0, 2) and (10, 14) have squared errors of 2 and 8, and all four rows of 131."""
    model = DecisionTreeRegressor().fit(np.arange(4)[:, None], [0, 2, 10, 14])
    path = model.cost_complexity_pruning_path()
    assert path.ccp_alphas * 4 == pytest.approx([0, 2, 8, 121])
    assert path.impurities * 4 == pytest.approx([0, 2, 10, 131])
    assert collapse_alphas(model.tree_) * 4 == pytest.approx([121, 2, 8, 0, 0, 0, 0])
    assert list(model.prune(0.5).predict(np.arange(4)[:, None])) == [1, 1, 10, 14]


def test_a_useless_split_lasts_as_long_as_the_splits_that_it_enables():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    path = DecisionTreeClassifier().cost_complexity_pruning_path(X, y)
    assert path.ccp_alphas == pytest.approx([0, 0.5 / 3]) and list(path.n_leaves) == [4, 1]
    stump = DecisionTreeClassifier(max_depth=1, ccp_alpha=0).fit(X, y)
    assert [stump.prune(alpha).get_n_leaves() for alpha in (0, 1e-300)] == [2, 1]


def test_the_path_is_scikit_learns():
    X, y = datasets.make_friedman1(600, noise=1, random_state=0)
    X, weights = X.astype(np.float32), np.random.default_rng(0).uniform(0.5, 2, 600)
    ours, theirs = (
        kind(min_samples_leaf=8, ccp_alpha=1.0) for kind in (DecisionTreeRegressor, tree.DecisionTreeRegressor)
    )
    found, expected = (model.cost_complexity_pruning_path(X, y, weights) for model in (ours, theirs))
    np.testing.assert_allclose(found.ccp_alphas, expected.ccp_alphas, rtol=1e-8)
    np.testing.assert_allclose(found.impurities, expected.impurities, rtol=1e-8)
    assert ours.ccp_alpha == 1.0 and not hasattr(ours, "tree_")
    for alpha in expected.ccp_alphas[1::10] * (1 + 1e-6):  # at the alpha itself, rounding decides for scikit-learn
        ours, theirs = (model.set_params(ccp_alpha=alpha).fit(X, y, weights) for model in (ours, theirs))
        np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


def test_an_outlier_hides_no_small_alpha():
    model = DecisionTreeRegressor().fit(np.arange(5)[:, None], [0, 2e-3, 1e-2, 1.4e-2, 1e9])
    assert model.cost_complexity_pruning_path().ccp_alphas[:4] * 5e6 == pytest.approx([0, 2, 8, 121])


def test_a_chain_deeper_than_the_recursion_limit():
    X, y = np.arange(1200)[:, None], np.arange(1200) % 2
    model = DecisionTreeClassifier().fit(X, y)
    assert model.cost_complexity_pruning_path(cost="error").n_leaves[[0, -1]].tolist() == [1200, 1]
    assert model.prune_reduced_error(X, y).score(X, y) == 1


def test_a_pruned_model_shares_nothing_that_can_change():
    X, y, _ = table(0)
    model = DecisionTreeClassifier(class_weight={0: 2}, ccp_alpha="cv").fit(X, y)
    before = copy.deepcopy(model)
    for pruned in model.prune(0), model.prune_reduced_error(X, y):
        assert not hasattr(pruned, "cv_results_") and not hasattr(pruned, "ccp_alpha_")
        assert pruned.fit_report_.stages["prune"] > model.fit_report_.stages["prune"]
        pruned.classes_[...] = 7
        pruned.class_weight.clear()
        pruned.fit_report_.levels.clear()
    assert model.class_weight == {0: 2} and model.fit_report_ == before.fit_report_
    np.testing.assert_equal(model.tree_.__getstate__(), before.tree_.__getstate__())
    np.testing.assert_equal((model.classes_, model.cv_results_), (before.classes_, before.cv_results_))


def test_a_model_on_a_named_device_can_be_pruned():
    import jax

    model = DecisionTreeClassifier(device=jax.devices("cpu")[0])
    assert model.cost_complexity_pruning_path([[0], [1]], [0, 1]).ccp_alphas.tolist() == [0, 0.5]
    assert model.fit([[0], [1]], [0, 1]).prune(np.inf).get_n_leaves() == 1


def test_the_path_of_a_binned_table():
    X, y, weights = table(0)
    found = ID3Classifier().cost_complexity_pruning_path(bin_dataset(X, y), sample_weight=weights)
    np.testing.assert_equal(dict(found), dict(ID3Classifier().fit(X, y, weights).cost_complexity_pruning_path()))


@pytest.mark.parametrize("name", [name for name in SMALL if name != "c45"])
@pytest.mark.parametrize("seed", range(3))
def test_reduced_error_gives_the_smallest_subtree_of_least_loss(seed, name):
    model = SMALL[name].fit(*table(seed, missing=0))
    # An unseen category and missing values stop rows above the leaves.
    X, y, weights = table(seed + 10, categories="pqrs")
    is_class, passes, stops = hasattr(model, "classes_"), model.decision_path(X).toarray(), model.apply(X)
    answers = model.tree_.vote if is_class else model.tree_.output[:, 0]

    def loss(predicted):
        return weights @ (predicted != y if is_class else (predicted - y) ** 2)

    def ends(leaves):
        return np.where(passes[:, leaves].any(1), passes[:, leaves] @ leaves, stops)

    best = min((round(loss(answers[ends(leaves)]), 9), len(leaves)) for leaves in subtrees(model.tree_))
    pruned = model.prune_reduced_error(X, y, weights)
    assert (loss(pruned.predict(X)), pruned.get_n_leaves()) == pytest.approx(best)


@pytest.mark.parametrize(("n_missing", "n_leaves"), [(3, 2), (5, 1)])
def test_reduced_error_counts_a_spread_row_by_its_shares(n_missing, n_leaves):
    """The split gets the one "q" right, and a quarter of each missing row wrong."""
    model = C45Classifier().fit(pd.DataFrame({"side": ["p"] * 12 + ["q"] * 4}), [0] * 12 + [1] * 4)
    X = pd.DataFrame({"side": ["q"] + [None] * n_missing})
    assert model.prune_reduced_error(X, [1] + [0] * n_missing).get_n_leaves() == n_leaves


@pytest.mark.parametrize(("class_weight", "n_leaves"), [(None, 1), ({"yes": 3}, 2)])
def test_reduced_error_matches_classes_by_value_and_weighs_them(class_weight, n_leaves):
    model = DecisionTreeClassifier(class_weight=class_weight).fit([[0]] * 5 + [[1]], ["no"] * 5 + ["yes"])
    assert model.prune_reduced_error([[1]] * 4, ["maybe", "no", "no", "yes"]).get_n_leaves() == n_leaves


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.prune(-1), "ccp_alpha must be a number from 0"),
        (lambda model: model.prune(np.nan), "ccp_alpha must be"),
        (lambda model: model.prune("cv"), "ccp_alpha must be"),
        (lambda model: model.prune(0.1, cost="gini"), "cost must be 'impurity', 'error'"),
        (lambda model: model.cost_complexity_pruning_path(cost=None), "cost must be"),
        (lambda model: model.cost_complexity_pruning_path(y=[0, 1]), "need X"),
        (lambda model: model.prune_reduced_error([[0]], [0, 1]), "inconsistent numbers"),
        (lambda model: model.prune_reduced_error([[0]], ["0"]), "classes_"),
        (lambda model: model.prune_reduced_error([[0]], [np.nan]), "y is missing"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(DecisionTreeClassifier().fit([[0], [1]], [0, 1]))


def test_an_unfitted_model_cannot_be_pruned():
    model = DecisionTreeClassifier()
    for call in lambda: model.prune(0), model.cost_complexity_pruning_path, lambda: model.prune_reduced_error([], []):
        with pytest.raises(NotFittedError):
            call()
