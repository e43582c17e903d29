"""A JAX array is binned and predicted on its device, with the results of the host, and is not brought back."""

from contextlib import contextmanager
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from checks import assert_same_tree
from ensembles import LINKS, numeric_ensemble, numeric_table
from numpy.testing import assert_allclose, assert_array_equal

from jaxtree import (
    C45Classifier,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
    bin_dataset,
    predict,
    predict_on_device,
)
from jaxtree import DecisionTreeClassifier as Classifier
from jaxtree import DecisionTreeRegressor as Regressor
from jaxtree.data.bins import sampled_rows
from jaxtree.kernels.binning import BinningPlan
from jaxtree.kernels.xla import table
from jaxtree.kernels.xla.binning import XlaBinner
from jaxtree.runtime import devices, programs
from jaxtree.tree import MULTIWAY, ORDINAL, SUBSET, THRESHOLD

N_ROWS = 900


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "HOST_PLATFORMS", ())


@contextmanager
def watched():
    """Lists the bytes of each JAX array that is read on the host.

    On the CPU a transfer guard sees nothing, and NumPy reads through the buffer protocol, so the doors are watched.
    """
    sizes = []

    def watch(function):
        def watching(value, *args, **options):
            sizes.extend(leaf.nbytes for leaf in jax.tree.leaves(value) if isinstance(leaf, jax.Array))
            return function(value, *args, **options)

        return watching

    doors = {name: watch(getattr(np, name)) for name in ("array", "asarray", "asanyarray", "ascontiguousarray")}
    with mock.patch.multiple(np, **doors), mock.patch.object(jax, "device_get", watch(jax.device_get)):
        yield sizes


def on_device(X):
    with jax.enable_x64(True):
        return jnp.asarray(X)


def assert_same_bins(ours, theirs):
    assert ours.schema == theirs.schema
    assert_array_equal(ours.bins.upper, theirs.bins.upper)
    assert_array_equal(ours.has_missing, theirs.has_missing)
    for found, wanted in zip(ours.dense, theirs.dense, strict=True):
        assert_array_equal(np.asarray(found), np.asarray(wanted), strict=True)


def assert_predicts_as_the_host(model, X):
    there = on_device(X)
    for method in filter(lambda name: hasattr(model, name), ("predict", "predict_proba", "apply")):
        with jax.enable_x64(True):
            found = getattr(model.set_params(kernel="xla"), method)(there)
        assert isinstance(found, jax.Array) and found.device == there.device
        assert_array_equal(found, getattr(model, method)(X), method)


def test_only_the_sample_and_unseen_values_of_a_jax_array_come_back(monkeypatch):
    monkeypatch.setattr(table, "DEVICE_BLOCK_CELLS", 1 << 20)
    rng, n_rows = np.random.default_rng(0), 300_000
    X = rng.integers(0, 255, (n_rows, 4)).astype(np.float32)
    X[:, 0], X[::7, 1], X[:, 2] = rng.normal(size=n_rows), np.nan, X[:, 2] % 5
    X[np.setdiff1d(np.arange(n_rows), sampled_rows(n_rows, 255))[-1], 2] = 0.5
    y, there = X[:, 0] > X[:, 2] - 2, on_device(X)
    with watched() as sizes:
        data = bin_dataset(there, y, kernel="xla")
    assert X.nbytes // 10 < sum(sizes) < X.nbytes // 6  # the sample is a ninth
    model = Classifier(max_depth=2, kernel="xla").fit(data)
    expected = bin_dataset(X, y)
    assert 0.5 in data.bins.upper[data.bins.start[2] : data.bins.start[3]]
    assert_same_bins(data, expected)
    assert_same_tree(model.tree_, Classifier(max_depth=2).fit(X, y).tree_)
    with watched() as sizes:
        found = model.predict(there)
    assert not sizes
    assert_array_equal(found, model.predict(X))


def test_only_flags_come_back_for_host_data():
    X = np.random.default_rng(0).normal(size=(100_000, 4))
    with watched() as sizes:
        data = bin_dataset(X, X[:, 0] > 0, kernel="xla")
    assert 0 < sum(sizes) < 100
    assert_same_bins(data, bin_dataset(X, X[:, 0] > 0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_steps_are_the_hosts_on_their_edges_and_at_the_extremes(dtype):
    rng = np.random.default_rng(0)
    limits = np.finfo(dtype)
    whole = rng.integers(-3000, 3000, 6000)
    columns = [whole / 1000, whole / 7, whole * 1e9 + 1e15, whole * float(limits.smallest_subnormal)]
    X = np.column_stack([*columns, whole / 3000 * float(limits.max), np.where(whole % 9, *columns[::3])]).astype(dtype)
    X[:30] = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0]).repeat(6)[:, None]
    theirs = bin_dataset(X, whole > 0)
    assert theirs.bins.has_steps.all() and len(np.unique(theirs.dense.steps)) > 200
    assert_same_bins(bin_dataset(on_device(X), whole > 0, kernel="xla"), theirs)


def test_binning_takes_four_programs_and_new_rows_only_a_new_join(monkeypatch):
    monkeypatch.setattr(table, "DEVICE_BLOCK_CELLS", 16 * 4096)
    monkeypatch.setattr(programs, "_loaded", {})
    X = np.random.default_rng(0).normal(size=(14_001, 3))

    def programs_after(X):
        bin_dataset(X, np.zeros(len(X)), kernel="xla")
        return sorted(key[0].__name__ for key in programs._loaded)

    first = programs_after(on_device(X))
    assert first == ["bin_block", "join_rows", "read_rows", "read_rows"]
    assert programs_after(X[:9_000]) == sorted([*first, "join_rows"])


def test_a_table_that_would_overfill_the_device_is_refused():
    device = mock.Mock(memory_stats=lambda: {"bytes_limit": 10**9, "bytes_in_use": 10**8})
    plan = BinningPlan(bin_dataset([[0], [1]], [0, 1]).bins, 10**9, None)
    with pytest.raises(MemoryError, match=r"2\.0 GB.*0\.9 GB is free"):
        XlaBinner(plan, device)


def test_whole_numbers_above_2_to_the_53_stay_apart():
    X = 2**60 + np.arange(4)[:, None]
    assert_same_bins(bin_dataset(on_device(X), range(4), kernel="xla"), bin_dataset(X, range(4)))


@pytest.mark.parametrize("dtype", [np.float64, jnp.bfloat16, np.float16, np.int64, np.uint8, bool])
def test_each_type_gives_numpys_bins_with_categories_and_dropped_rows(dtype):
    rng = np.random.default_rng(0)
    X = rng.integers(0, [600, 4, 5], (N_ROWS, 3))
    if jnp.issubdtype(dtype, jnp.floating):
        X = np.where(X == 3, np.nan, X * [1, float(jnp.finfo(dtype).smallest_subnormal), -0.5])
    X = (X + 2**52 * np.array([0, 1, 0]) if dtype is np.int64 else X).astype(dtype)
    rest = np.zeros(N_ROWS), rng.integers(0, 3, N_ROWS)
    ours = bin_dataset(on_device(X), *rest, categorical_features=[1, 2], kernel="xla")
    theirs = bin_dataset(X, *rest, categorical_features=[1, 2])
    assert_same_bins(ours, theirs)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (Classifier(), SUBSET),
        (Regressor(), SUBSET),
        (ID3Classifier(), MULTIWAY),
        (C45Classifier(), MULTIWAY),
        (RandomForestClassifier(3, random_state=0), SUBSET),
        (RandomForestRegressor(7, random_state=0), SUBSET),
    ],
    ids=str,
)
def test_predictions_are_the_hosts_with_missing_values_and_unseen_categories(model, kind):
    model.set_params(categorical_features=[1, 2]).fit(*numeric_table(0))
    assert {THRESHOLD, kind} <= set(getattr(model, "estimators_", [model])[0].tree_.kind)
    assert_predicts_as_the_host(model, numeric_table(1, n_categories=7)[0])


@pytest.mark.parametrize(("link", "scale"), LINKS[:4])
def test_trees_that_take_the_scores_in_turn_add_up_as_on_the_host(link, scale):
    ensemble, X, wanted = numeric_ensemble(link, scale)
    with jax.enable_x64(True):
        there = predict_on_device.Predictor(ensemble, on_device(X))
    assert_array_equal(there.scores(), predict.scores(ensemble, X))
    assert_allclose(there.shares(), wanted, atol=1e-12)
    if ensemble.classes is not None:
        assert_array_equal(there.classes(), ensemble.classes[wanted.argmax(1)])
        assert_array_equal(predict.votes(ensemble, X), wanted.argmax(1))


def test_rounding_breaks_no_tie_in_a_forests_vote():
    forest = RandomForestClassifier(1).fit([[0], [0]], [False, True]).set_params(kernel="xla")
    stumps = [Classifier().fit(np.zeros((10, 1)), np.arange(10) >= count) for count in (1, 2, 9, 8)]
    forest.estimators_ = stumps
    assert 0.1 + 0.2 + 0.9 + 0.8 < 0.9 + 0.8 + 0.1 + 0.2
    for X in (np.zeros((1, 1)), jnp.zeros((1, 1))):
        assert not forest.predict(X)[0]


@pytest.mark.parametrize("model", [C45Classifier(), RandomForestClassifier(5, random_state=0)], ids=str)
def test_blocks_change_no_prediction(model, monkeypatch):
    monkeypatch.setattr(table, "DEVICE_BLOCK_CELLS", 16 * 400)
    X, y = numeric_table(0)
    assert_predicts_as_the_host(model.fit(X, y), X)


def test_a_forest_that_shares_its_last_tree_with_another_has_its_own_nodes():
    X, y = numeric_table(0)
    model = RandomForestRegressor(3, max_depth=2, random_state=0).fit(X, y)
    assert_predicts_as_the_host(model, X)
    model.estimators_ = [model.estimators_[at] for at in (1, 1, 2)]
    assert_predicts_as_the_host(model, X)


def test_ordered_categories_route_by_their_order():
    X, y = numeric_table(0)
    frame = pd.DataFrame(X).astype({1: pd.CategoricalDtype([0.0, 3.0, -3.0, 1.5, 4.5, -1.5], ordered=True)})
    model = Classifier().fit(frame, y)
    assert ORDINAL in model.tree_.kind
    assert_predicts_as_the_host(model, numeric_table(1, n_categories=7)[0])


@pytest.mark.parametrize("fitted", [np.float32, np.float64])
@pytest.mark.parametrize("given", [np.float32, np.float64])
def test_extreme_values_route_as_on_the_host(fitted, given):
    def values(dtype):
        limits = np.finfo(dtype)
        steps = np.arange(5, dtype=dtype)
        half = np.hstack([steps * limits.smallest_subnormal, 1 + steps * limits.eps, limits.max, dtype(np.inf)])
        return np.hstack([half, -half, dtype(np.nan)])[:, None]

    X = values(fitted)
    model = Regressor().fit(X, np.arange(len(X)))
    assert_predicts_as_the_host(model, np.vstack([values(given), values(np.float32)]))


def test_c45_brings_back_only_the_rows_that_it_spreads():
    X, y = numeric_table(0)
    model = C45Classifier().fit(X, y).set_params(kernel="xla")
    with watched() as sizes:
        model.predict_proba(on_device(X))
    assert 0 < sum(sizes) < X.nbytes // 4


@pytest.mark.parametrize(
    ("classes", "dtype"),
    [([3, 7], np.int32), ([False, True], bool), ([0.0, 1.0], np.float32), ([1, 2**40], None), (["no", "yes"], None)],
)
def test_classes_come_as_jax_arrays_only_if_they_come_unchanged(classes, dtype):
    X, y = numeric_table(0)
    model = Classifier().fit(X, np.take(classes, y % 2)).set_params(kernel="xla")
    found = model.predict(on_device(X))
    assert (found.dtype if isinstance(found, jax.Array) else None) == dtype
    assert_array_equal(found, model.predict(X))
    assert model.predict_proba(on_device(X)).dtype == np.float32


@pytest.mark.parametrize(("scale", "offset", "narrows"), [(0.1, 0, True), (1, 1e9, False), (1e60, 0, False)])
def test_a_regressor_keeps_float64_where_float32_would_blur_it(scale, offset, narrows):
    X, y = numeric_table(0)
    model = Regressor().fit(X, y * scale + offset).set_params(kernel="xla")
    found = model.predict(on_device(X))
    assert isinstance(found, jax.Array) == narrows
    assert_array_equal(found, model.predict(X).astype(np.float32 if narrows else np.float64), strict=True)


def test_the_numba_kernel_predicts_a_cpu_array_on_the_host():
    X, y = numeric_table(0)
    there = jax.device_put(X, jax.devices("cpu")[0])
    with mock.patch.object(predict_on_device, "evaluate") as run, watched() as sizes:
        assert type(Classifier().fit(there, y).predict(there)) is np.ndarray
    assert not run.called and there.nbytes in sizes


def test_a_wrong_array_gets_the_hosts_error():
    X, y = numeric_table(0)
    model = Classifier().fit(X, y).set_params(kernel="xla")
    with pytest.raises(ValueError, match="2 features, but DecisionTreeClassifier is expecting 3"):
        model.predict(on_device(X[:, :2]))
    with pytest.raises(ValueError, match="2D array"):
        model.predict(on_device(X[0]))
    model = Classifier().fit(np.array([["a"], ["b"]]), [0, 1]).set_params(kernel="xla")
    with pytest.raises(ValueError, match="were text in training"):
        model.predict(on_device(X[:, :1]))


def test_the_callers_guards_do_not_matter():
    X, y = numeric_table(0)
    there = on_device(X)
    with jax.transfer_guard("disallow"), jax.debug_nans(True), jax.numpy_dtype_promotion("strict"), jax.disable_jit():
        model = Classifier(max_depth=2, kernel="xla").fit(there, y)
        found = model.predict(there)
    assert_array_equal(found, Classifier(max_depth=2).fit(X, y).predict(X))
    assert (model.decision_path(there) != model.decision_path(X)).nnz == 0
