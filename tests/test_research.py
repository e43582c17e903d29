"""The level functions, as a researcher calls them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxtree import Criterion, DecisionTreeClassifier, best_splits, entropy, level_histograms, level_scores
from jaxtree.split.candidates import MISSING_ALONE, MISSING_LEFT, MISSING_RIGHT

RNG = np.random.default_rng(0)
BINS = RNG.integers(0, 8, (300, 3), np.uint8)
LABELS = ((BINS[:, 1] > 4) + (RNG.random(300) < 0.3)).astype(int)
NODES = RNG.integers(0, 2, 300)
SIZES = {"n_channels": 3, "n_bins": 8}


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64(True):
        yield


def best_of(histogram, **options):
    """The best split of one feature in one node."""
    search = jax.jit(lambda sums: best_splits(level_scores(sums, **options)))
    return jax.tree.map(np.ndarray.item, jax.device_get(search(np.array(histogram)[None, None])))


@pytest.mark.parametrize("one_scatter", [False, True])
def test_histograms_add_each_weight_to_its_cell(one_scatter):
    weights, wanted = np.arange(300) + 2**40, np.zeros((2, 3, 8, 3), np.int64)
    np.add.at(wanted, (NODES[:, None], np.arange(3), BINS, LABELS[:, None]), weights[:, None])
    found = level_histograms(BINS, LABELS, NODES, weights, n_nodes=2, one_scatter=one_scatter, **SIZES)
    assert_array_equal(found, wanted)


def test_what_is_out_of_range_adds_nothing():
    bins, labels, nodes = [[0, 1], [2, -1], [0, 0], [0, 0], [0, 0], [0, 0]], [1, 0, 2, -1, 0, 0], [0, 0, 0, 0, -1, 2]
    found = level_histograms(np.array(bins), np.array(labels), np.array(nodes), n_channels=2, n_nodes=2, n_bins=2)
    assert np.argwhere(found).tolist() == [[0, 0, 0, 1], [0, 1, 1, 1]]


def test_a_candidates_gain_is_the_decrease_in_weighted_impurity():
    counts = np.asarray(level_histograms(BINS, LABELS, NODES, n_nodes=2, **SIZES))
    gain = jax.jit(level_scores, static_argnums=1)(counts, "entropy").gain
    left, total = counts.cumsum(2), counts.sum(2, keepdims=True)
    whole, first, second = (side.sum(-1) * entropy(side) for side in (total, left, total - left))
    assert_allclose(gain[..., :-1], (whole - first - second)[..., :-1], rtol=1e-9)
    assert (gain[..., -1] == -np.inf).all()


def test_one_call_finds_the_stump_of_every_bootstrap():
    def stump(weights):
        return best_splits(level_scores(level_histograms(BINS, NODES, weights=weights, n_channels=2, n_bins=8)))

    draws = np.random.default_rng(1).poisson(1, (6, 300))
    found = jax.jit(jax.vmap(stump))(draws)
    trees = [DecisionTreeClassifier(max_depth=1).fit(BINS, NODES, weights).tree_ for weights in draws]
    assert found.feature[:, 0].tolist() == [tree.feature[0] for tree in trees]
    assert found.position[:, 0].tolist() == [int(tree.threshold[0]) for tree in trees]
    assert len(set(found.feature[:, 0].tolist())) > 1


def test_regression_adds_weight_and_target_as_two_terms():
    y = np.array([1, 1, 5, 7])
    sums = level_histograms(
        np.arange(4)[:, None], np.array([[0, 1]]), weights=np.c_[[1] * 4, y], n_channels=2, n_bins=4
    )
    best = best_of(sums[0, 0], criterion="squared_error")
    assert (best.position, best.gain) == (1, 25)


@pytest.mark.parametrize(
    ("histogram", "position", "side"),
    [
        ([[5, 0], [0, 5], [0, 3]], 0, MISSING_RIGHT),
        ([[5, 0], [0, 5], [3, 0]], 0, MISSING_LEFT),
        ([[5, 0], [5, 0], [0, 3]], 1, MISSING_ALONE),
    ],
)
def test_missing_values_take_the_best_side(histogram, position, side):
    best = best_of(histogram, missing=2)
    assert (best.position, best.side) == (position, side)


@pytest.mark.parametrize(("method", "gain"), [("ordered", 4 / 3), ("onehot", 4 / 3), ("subset", 4), ("multiway", 4)])
def test_each_method_on_alternating_categories(method, gain):
    assert best_of([[2, 0], [0, 2], [2, 0], [0, 2]], method=method).gain == pytest.approx(gain)


def test_ties_go_to_the_first_feature_and_bin_and_an_empty_node_has_no_split():
    counts = np.zeros((2, 2, 3, 2), int)
    counts[0] = [[2, 0], [0, 2], [2, 0]]
    best = jax.jit(lambda sums: best_splits(level_scores(sums)))(counts)
    assert (best.feature[0], best.position[0], best.gain[1]) == (0, 0, -np.inf)


def test_a_criterion_of_ones_own_scores_here_and_trains_on_both_kernels():
    errors = Criterion(lambda counts: 1 - counts.max(-1) / jnp.maximum(counts.sum(-1), 1))
    assert best_of([[4, 1], [1, 3]], criterion=errors).gain == pytest.approx(2)
    for kernel in ("numba", "xla"):
        tree = DecisionTreeClassifier(criterion=errors, max_depth=1, kernel=kernel).fit(BINS, LABELS).tree_
        assert (tree.feature[0], tree.threshold[0]) == (1, 4.5)


@pytest.mark.parametrize(
    "call",
    [lambda: level_histograms(BINS, LABELS, **SIZES), lambda: level_scores(BINS), lambda: best_splits(None)],
)
def test_outside_a_64_bit_scope_each_says_so(call):
    with jax.enable_x64(False), pytest.raises(RuntimeError, match="enable_x64"):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: level_histograms(BINS, LABELS, weights=np.ones(300), **SIZES), "weights must be integers"),
        (lambda: level_histograms(BINS, LABELS[:5], **SIZES), "labels has the shape"),
        (lambda: level_histograms(BINS[0], LABELS, **SIZES), "bins must have the axes"),
        (lambda: level_scores(BINS), "histograms must have the axes"),
        (lambda: level_scores(BINS[None, None], "ginny"), "criterion must be one of"),
        (lambda: level_scores(BINS[None, None], "squared_error"), "two channels"),
        (lambda: level_scores(BINS[None, None], method="sorted"), "method must be one of"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
