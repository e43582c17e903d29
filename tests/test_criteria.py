"""The measures of impurity, a user's own, and the numbers that textbooks work by hand."""

import pickle
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from checks import assert_same_tree
from jaxtyping import TypeCheckError
from numpy.testing import assert_allclose
from random_tables import Spec, make_table
from scipy import stats
from sklearn.datasets import load_iris

from jaxtree import Criterion, ID3Classifier, entropy, gini, load, split_scores
from jaxtree import DecisionTreeClassifier as Classifier
from jaxtree import DecisionTreeRegressor as Regressor
from jaxtree.kernels.numba import user
from jaxtree.split.criteria import CRITERIA
from jaxtree.split.objectives import Classes, Mean, Weighting
from jaxtree.split.policy import Choice
from jaxtree.split.scores import Context, Rule, score

SPECS = [Spec("number", 20, 0.1), Spec("text", 6), Spec("number", 5)]


def test_known_impurities():
    counts = [[5, 5, 0], [9, 6, 0], [1, 1, 1], [0, 7, 0], [0, 0, 0]]
    assert_allclose(entropy(counts), [1, 0.9709505944546686, np.log2(3), 0, 0])
    assert_allclose(gini(counts), [0.5, 0.48, 2 / 3, 0, 0])
    assert entropy([0.25, 0.25], base=np.e) == pytest.approx(np.log(2))


def test_impurities_agree_with_scipy_over_the_last_axis_in_numpy_and_in_jax():
    counts = (10 ** np.random.default_rng(0).uniform(-2, 7, (20, 30, 4))).astype(int)
    counts[..., 1] += 1
    shares = counts / counts.sum(-1, keepdims=True)
    for measure, wanted in [(entropy, stats.entropy(counts, base=2, axis=-1)), (gini, 1 - (shares**2).sum(-1))]:
        assert type(measure(counts)) is np.ndarray
        assert_allclose(measure(counts), wanted, atol=1e-14)
        assert_allclose(jax.jit(measure)(counts), wanted, atol=1e-5)
        with jax.enable_x64(True):
            assert_allclose(jax.jit(jax.vmap(measure))(counts), wanted, atol=1e-14)


def test_a_nearly_pure_node_loses_no_digits():
    share = 1e-15
    with jax.enable_x64(True):
        for counts in ([1e15 - 1, 1], jnp.array([1e15 - 1, 1])):
            assert_allclose(gini(counts), 2 * share, rtol=1e-13)
            assert_allclose(entropy(counts, np.e), share * (1 - np.log(share)), rtol=1e-13)


def plain_gini(counts):
    return 1 - ((counts / counts.sum(-1, keepdims=True)) ** 2).sum(-1)


def plain_square(shift, mean):
    return shift**2


@pytest.mark.parametrize(
    ("make", "criterion", "n_classes"),
    [(Classifier, Criterion(plain_gini), 3), (Regressor, Criterion(divergence=plain_square), 0)],
)
def test_a_users_copy_of_a_criterion_grows_its_tree(make, criterion, n_classes, kernel):
    X, y = make_table(np.random.default_rng(0), 60, SPECS, n_classes)
    model = pickle.loads(pickle.dumps(make(criterion=criterion, kernel=kernel).fit(X, y)))
    assert_same_tree(model.tree_, make().fit(X, y).tree_, rtol=1e-12)


def test_a_users_criterion_sees_the_classes_in_order_and_is_never_mistaken_for_another():
    def caring_for(label):
        return Criterion(lambda counts: (share := counts[..., label] / counts.sum(-1)) * (1 - share))

    X, y = np.arange(8)[:, None], [0, 0, 1, 1, 2, 2, 3, 3]
    # With no weight in class 0, the others must not move up a place.
    assert Classifier(criterion=caring_for(1), class_weight={0: 0}).fit(X, y).tree_.threshold[0] == 3.5
    assert Classifier(criterion=caring_for(3)).fit(X, y).tree_.threshold[0] == 5.5


@pytest.mark.parametrize(
    "functions", [{}, {"impurity": plain_gini, "divergence": plain_square}, {"gain": max, "divergence": plain_square}]
)
def test_a_criterion_is_for_classes_or_for_regression(functions):
    with pytest.raises(ValueError, match="either impurity"):
        Criterion(**functions)


def test_a_criterion_of_the_other_task_is_refused():
    with pytest.raises(ValueError, match="Criterion with a divergence"):
        Regressor(criterion=Criterion(plain_gini)).fit([[0]], [0])


@pytest.mark.parametrize(
    ("criterion", "message"),
    [
        (Criterion(lambda counts: 1 - jnp.square(counts / counts.sum()).sum(-1)), "impurity mixes"),
        (Criterion(lambda counts: counts.max(1)), "impurity mixes"),
        (Criterion(lambda counts: counts.sum()), "impurity must give one number"),
        (Criterion(lambda counts: counts * (1 - counts)), "impurity must give one number"),
        (Criterion(lambda counts: (counts / counts.sum(-1)).max(-1)), "impurity was given"),
        (Criterion(gain=lambda left, right: left - right), "gain must give one number"),
        (Criterion(gain=lambda left, right: left[..., 0] / right.sum()), "gain mixes"),
        (Criterion(divergence=lambda shift, mean: jnp.square(shift).sum(-1)), "divergence must give one number"),
        (Criterion(divergence=lambda shift, mean: jnp.square(shift - shift.mean())), "divergence mixes"),
    ],
)
def test_a_criterion_of_the_wrong_shape_is_refused(criterion, message):
    make = Regressor if criterion.is_regression else Classifier
    with pytest.raises((TypeError, ValueError), match=message):
        make(criterion=criterion).fit([[0], [1], [2]], [0, 1, 2])


def test_a_gain_of_two_branches_describes_nodes_by_gini_and_refuses_multiway_splits():
    criterion = Criterion(gain=lambda left, right: jnp.abs(left - right).sum(-1))
    assert criterion.impurity is gini and criterion.cache_name is None
    with pytest.raises(ValueError, match="multiway"):
        Classifier(criterion=criterion, categorical_split="multiway").fit([[0], [1]], [0, 1])


def hellinger(left, right):
    total = left + right
    return jnp.sqrt(sum(jnp.square(jnp.diff(jnp.sqrt(side / total))[..., 0]) for side in (left, right)))


def test_a_gain_of_two_branches_chooses_the_split_and_is_saved_by_name(kernel, tmp_path):
    X, y = np.arange(12)[:, None], np.array([0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1])
    with jax.enable_x64(True):
        left = np.eye(2)[y].cumsum(0)
        wanted = np.asarray(hellinger(left[:-1], left[-1] - left[:-1]))
    criterion = Criterion(gain=hellinger)
    model = Classifier(criterion=criterion, max_depth=1, kernel=kernel).fit(X, y)
    assert model.tree_.threshold[0] == wanted.argmax() + 0.5 != Classifier().fit(X, y).tree_.threshold[0]
    assert_allclose(split_scores(X, y, criterion).gain, wanted.max())
    model.save(tmp_path / "model")
    assert_same_tree(load(tmp_path / "model").tree_, model.tree_)


def through_a_sort(function):
    """The same function, but one that cannot be translated."""
    return lambda *arguments: jnp.sort(function(*arguments)[..., None])[..., 0]


@pytest.mark.parametrize(
    ("make", "name", "function", "n_classes"),
    [
        (Classifier, "impurity", entropy, 3),
        (Classifier, "gain", hellinger, 2),
        (Regressor, "divergence", plain_square, 0),
    ],
)
def test_numba_calls_back_only_what_it_cannot_translate_and_grows_the_same_tree(make, name, function, n_classes):
    X, y = make_table(np.random.default_rng(0), 200, SPECS, n_classes)
    with mock.patch.object(user, "Callback", wraps=user.Callback) as callback:
        native = make(criterion=Criterion(**{name: function})).fit(X, y)
        assert not callback.called
        called_back = make(criterion=Criterion(**{name: through_a_sort(function)})).fit(X, y)
        assert callback.called
    assert_same_tree(native.tree_, called_back.tree_, rtol=1e-12)


def test_float32_counts_give_float32_impurities():
    for measure in (gini, entropy):
        assert measure(jnp.array([3, 1], jnp.float32)).dtype == jnp.float32


def test_poisson_leaves_never_predict_zero():
    X, y = np.arange(6)[:, None], [0, 0, 0, 3, 0, 8]
    assert_allclose(Regressor(criterion="poisson").fit(X, y).predict(X), [0.6] * 5 + [8])


@pytest.mark.parametrize("name", CRITERIA)
@pytest.mark.parametrize("is_plain", [True, False])
def test_the_scorer_has_the_shapes_that_its_signature_says(name, is_plain):
    """A fit may load the scorer from the cache and never trace it."""
    criterion = CRITERIA[name]
    options = () if is_plain else (Weighting.REAL, True)
    objective = Mean(criterion, *options) if criterion.is_regression else Classes(criterion, 2, *options)
    rule = Rule(objective, Choice.GAIN if is_plain else Choice.GAIN_RATIO)

    def shape_of_gain(n_channels):
        left, total = np.ones((5, 7, objective.n_channels), np.int64), np.ones((5, 1, n_channels), np.int64)
        context = Context(*np.ones((7, 5, 1)), multiway=not is_plain)
        return jax.eval_shape(lambda *sums: score(rule, *sums, context), left, total).gain.shape

    with jax.enable_x64(True):
        assert shape_of_gain(objective.n_channels) == (5, 7)
        with pytest.raises(TypeCheckError):
            shape_of_gain(1)  # which would broadcast


@pytest.mark.parametrize("criterion", ["gini", "entropy", "log_loss"])
def test_iris_petals_split_at_the_textbooks_thresholds(criterion):
    X, y = load_iris(return_X_y=True)
    tree = Classifier(criterion=criterion, max_depth=2).fit(X[:, 2:], y).tree_
    assert list(tree.feature) == [0, -2, 1, -2, -2]
    assert_allclose(tree.threshold[[0, 2]], [2.45, 1.75])


def test_gain_prefers_many_categories_and_gain_ratio_few():
    X, y = pd.DataFrame({"many": list("aabbccdd"), "few": list("pppppqqq")}), [0, 0, 0, 0, 1, 1, 1, 1]
    scores = split_scores(X, y, categorical_split="multiway")
    few = 1 - 5 / 8 * stats.entropy([4, 1], base=2)
    assert_allclose(scores.gain, [1, few])
    assert_allclose(scores.gain_ratio, [0.5, few / stats.entropy([5, 3], base=2)])
    assert [ID3Classifier(criterion=name).fit(X, y).tree_.feature[0] for name in ("gain", "gain_ratio")] == [0, 1]


@pytest.mark.parametrize(("limit", "n_leaves"), [(1.0, 2), (1 + 1e-9, 1)])
def test_a_gain_equal_to_its_limit_is_enough(limit, n_leaves):
    X, y = [[0], [0], [0], [1], [1], [1]], [0, 0, 0, 1, 1, 1]
    for model in (ID3Classifier(min_gain=limit), Classifier(criterion="entropy", min_impurity_decrease=limit)):
        assert model.fit(X, y).get_n_leaves() == n_leaves
