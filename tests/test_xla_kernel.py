"""The xla kernel gives the numba kernel's bins and trees to the last bit, by every strategy."""

from unittest import mock

import jax
import numpy as np
import pytest
from checks import assert_same_tree
from jaxtree.kernels.family import NO_SLOT
from jaxtree.kernels.xla.cells import add_by_bin, by_bin
from jaxtree.kernels.xla.routing import assign
from jaxtree.kernels.xla.shards import Shards
from numpy.testing import assert_array_equal
from random_tables import Spec, make_table, make_weights
from sklearn.base import clone

from jaxtree import C45Classifier, ID3Classifier, RandomForestClassifier, bin_dataset
from jaxtree import DecisionTreeClassifier as Classifier
from jaxtree import DecisionTreeRegressor as Regressor
from jaxtree.kernels.xla.strategy import CPU, GPU, STRATEGIES

NUMBERS = [Spec("number", 200), Spec("number", 100), Spec("number", 150)]
GAPS = [Spec("number", 12, 0.1), Spec("text", 6, 0.1), Spec("text", 14)]
WIDE = [Spec("number", 700, 0.05), Spec("text", 400, 0.05)]

# Without `small_rows`, these tables take the path of large ones.
ON_GPU = GPU._replace(small_rows=0)
CRAMPED = CPU._replace(small_rows=0, chunk_rows=64, tile_sums=2048, store_bytes=1 << 15)

# The strategy, model, columns, classes and weights.
CASES = {
    "gpu, counts": (ON_GPU, Classifier(min_samples_split=12), NUMBERS, 2, None),
    "gpu, fixed point": (ON_GPU, Regressor(max_depth=3, min_samples_leaf=20), GAPS[:2], 0, "fractions"),
    "gpu, spread rows": (ON_GPU, C45Classifier(pruned=False, max_depth=2), GAPS[:2], 3, None),
    "cramped": (CRAMPED, Classifier(max_depth=6), NUMBERS, 2, None),
    "cramped, forest": (CRAMPED, RandomForestClassifier(3, max_depth=3, max_features=2, random_state=0), GAPS, 2, None),
    "subsets": (CPU, Classifier(criterion="entropy"), GAPS, 5, None),
    "best first": (CPU, Classifier(criterion="entropy", max_leaf_nodes=20), GAPS, 5, None),
    "least gain": (CPU, Classifier(criterion="entropy", min_impurity_decrease=0.003), GAPS, 5, None),
    "onehot": (CPU, Classifier(criterion="entropy", categorical_split="onehot"), GAPS, 5, None),
    "gain ratio": (CPU, ID3Classifier(criterion="gain_ratio"), GAPS, 5, None),
    "exact and guarded": (CPU, Regressor(), WIDE, 0, None),
}


def trees(model):
    return [one.tree_ for one in getattr(model, "estimators_", [model])]


def assert_same_on_both_kernels(model, *data):
    ours, theirs = (clone(model).set_params(kernel=kernel).fit(*data) for kernel in ("xla", "numba"))
    assert ours.fit_report_.kernel == "xla"
    for tree, other in zip(trees(ours), trees(theirs), strict=True):
        assert tree.node_count > 3
        assert_same_tree(tree, other)
    return ours


def spying(method):
    return mock.patch.object(Shards, method, autospec=True, side_effect=getattr(Shards, method))


def numbers(n_rows=3_000, n_classes=2):
    return make_table(np.random.default_rng(0), n_rows, NUMBERS, n_classes, noise=0.4)


@pytest.mark.parametrize("name", CASES)
def test_the_tree_is_the_numba_kernels_and_the_host_waits_once_a_level(name, monkeypatch):
    strategy, model, specs, n_classes, weights = CASES[name]
    monkeypatch.setitem(STRATEGIES, "cpu", strategy)
    rng = np.random.default_rng(0)
    X, y = make_table(rng, 3_000, specs, n_classes, noise=0.4)
    data = bin_dataset(X, y, make_weights(rng, len(y), weights))
    with spying("fetch") as fetch:
        fitted = assert_same_on_both_kernels(model, data)
    # One wait is for the roots' census. The last level is not searched if it is at max_depth, or pure.
    n_levels = len(fitted.fit_report_.levels) or model.max_depth + 1
    assert n_levels <= fetch.call_count <= n_levels + (model.max_depth is None)


def test_subnormal_targets_are_not_flushed():
    X, y = make_table(np.random.default_rng(0), 3_000, WIDE, 0)
    assert_same_on_both_kernels(Regressor(max_depth=4), bin_dataset(X, y * 1e-310))


def test_subnormal_weights_are_not_flushed():
    X, y = make_table(np.random.default_rng(0), 3_000, GAPS, 5)
    weights = make_weights(np.random.default_rng(0), len(y), "fractions") * 1e-310
    assert_same_on_both_kernels(Classifier(max_depth=3), bin_dataset(X, y, weights))


def test_a_level_reads_only_smaller_children(monkeypatch):
    monkeypatch.setitem(STRATEGIES, "cpu", ON_GPU)
    data = bin_dataset(*numbers())
    with spying("run") as run:
        tree = Classifier(max_depth=2, kernel="xla").fit(data).tree_
    root, children = (call.args[-1] for call in run.call_args_list if call.args[1] is add_by_bin)
    assert (root.size.sum(), children.size.sum()) == (len(data), tree.n_node_samples[1:3].min())
    _, kept = (call.args[-2] for call in run.call_args_list if call.args[1] is by_bin)
    assert (kept.parent != NO_SLOT).sum() == 1


def test_entries_that_spread_beyond_their_room_are_spread_again():
    rng = np.random.default_rng(0)
    X, y = make_table(rng, 600, [Spec("text", 9, 0.4), Spec("text", 6, 0.4)], 3, noise=0.1)
    with spying("fetch") as fetch:
        model = C45Classifier(pruned=False, max_depth=2)
        assert_same_on_both_kernels(model, bin_dataset(X, y))
    assert fetch.call_count > 1 + model.max_depth


@pytest.mark.parametrize("wins", [False, True])
def test_room_for_thousands_of_levels_is_made_only_where_they_are_split_on(wins):
    x, level = np.arange(6_000) % 4, np.arange(6_000) // 2
    data = bin_dataset(np.c_[x, level], level % 3 if wins else x, categorical_features=[1])
    with spying("fetch") as fetch:
        assert_same_on_both_kernels(Classifier(categorical_split="multiway"), data)
    longest = max(np.size(array) for call in fetch.call_args_list for array in jax.tree.leaves(call.args[1]))
    assert (longest > 2_048 * 4) == wins


def test_further_draws_route_the_entries_once_more_at_most():
    X = np.zeros((200, 12))
    X[:, 5] = np.arange(200) % 4
    with spying("run") as run:
        fitted = assert_same_on_both_kernels(Classifier(max_features=1, random_state=0), bin_dataset(X, X[:, 5]))
    depth = fitted.tree_.max_depth
    assert depth < sum(call.args[1] is assign for call in run.call_args_list) <= 2 * depth


def test_the_callers_settings_neither_matter_nor_change():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert_same_on_both_kernels(Classifier(max_depth=3), *numbers(500))
    assert not jax.config.jax_enable_x64


def test_small_tables_share_their_programs(caplog):
    Classifier(kernel="xla").fit(bin_dataset(*numbers(500)))
    X, y = numbers(700)
    data = bin_dataset(X.iloc[:, :2], y)
    with jax.log_compiles():
        Classifier(kernel="xla").fit(data)
    assert not [line for line in caplog.messages if "Compiling" in line]


@pytest.mark.parametrize("max_bins", [None, 20, 255, 1_000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_bins_are_the_numba_kernels(dtype, max_bins):
    rng, limits, n_rows = np.random.default_rng(0), np.finfo(dtype), 40_000
    ends = [0.0, -0.0, np.inf, -np.inf, np.nan, limits.max, limits.min, limits.smallest_subnormal]
    columns = [
        rng.normal(size=n_rows),
        rng.choice(ends, n_rows),
        rng.integers(-400, 400, n_rows) * float(limits.smallest_subnormal),
        1 + rng.integers(0, 400, n_rows) * float(limits.eps),
        np.where(np.arange(n_rows) % 1_000, 7.0, np.arange(n_rows)) % 17_000,  # some of them outside any sample
        np.full(n_rows, np.nan),
    ]
    X, y = np.column_stack(columns).astype(dtype), np.zeros(n_rows)
    ours, theirs = (bin_dataset(X, y, max_bins=max_bins, kernel=kernel) for kernel in ("xla", "numba"))
    assert_array_equal(ours.bins.upper, theirs.bins.upper)
    for name in ("narrow", "wide", "has_missing"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), name)


@pytest.mark.parametrize("model", [Classifier(max_depth=1), Regressor(max_depth=1)])
@pytest.mark.parametrize("rare_label", [0, 1])
def test_rare_levels_can_end_the_left_side_in_a_large_table_without_gaps(model, rare_label):
    level = np.r_[np.arange(19_400) % 2, 2 + np.arange(600) // 2]
    y = np.where(level < 2, 1 - rare_label, rare_label)
    fitted = clone(model).set_params(kernel="xla", categorical_features=[0]).fit(level[:, None], y)
    assert sorted(fitted.tree_.n_node_samples) == [600, 19_400, 20_000]
    np.testing.assert_array_equal(fitted.predict(level[:, None]), y)
