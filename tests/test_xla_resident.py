"""A JAX array is binned and predicted on its device, with the results of the host, and is not brought back."""

from contextlib import contextmanager
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from checks import assert_same_tree
from numpy.testing import assert_array_equal

from jaxtree import C45Classifier, ID3Classifier, RandomForestClassifier, RandomForestRegressor, bin_dataset
from jaxtree import DecisionTreeClassifier as Classifier
from jaxtree import DecisionTreeRegressor as Regressor
from jaxtree.data.bins import sampled_rows
from jaxtree.kernels.xla import table
from jaxtree.kernels.xla.shards import Shards
from jaxtree.tree import MULTIWAY, ORDINAL, SUBSET, THRESHOLD

N_ROWS = 900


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


def mixed(seed, n_levels=6):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=N_ROWS), *(rng.integers(0, n_levels, (2, N_ROWS)) * 1.5 - 3)])
    y = (X[:, 0] > 0) * 1 + (X[:, 1] % 2 > 0.7) + (X[:, 2] > 0) + (rng.random(N_ROWS) < 0.2)
    return np.where(rng.random(X.shape) < 0.02, np.nan, X).astype(np.float32), y


def assert_predicts_as_the_host(model, X):
    there = on_device(X)
    for method in filter(lambda name: hasattr(model, name), ("predict", "predict_proba", "apply")):
        with jax.enable_x64(True):
            found = getattr(model.set_params(kernel="xla"), method)(there)
        assert isinstance(found, jax.Array) and found.device == there.device
        assert_array_equal(found, getattr(model, method)(X), method)


def test_only_the_sample_and_strangers_of_a_jax_array_come_back(monkeypatch):
    monkeypatch.setattr(table, "DEVICE_BLOCK_CELLS", 1 << 20)
    rng, n_rows = np.random.default_rng(0), 300_000
    X = rng.integers(0, 255, (n_rows, 4)).astype(np.float32)
    X[:, 0], X[::7, 1], X[:, 2] = rng.normal(size=n_rows), np.nan, X[:, 2] % 5
    X[np.setdiff1d(np.arange(n_rows), sampled_rows(n_rows, 255))[-1], 2] = 0.5
    y, there = X[:, 0] > X[:, 2] - 2, on_device(X)
    with watched() as sizes:
        data = bin_dataset(there, y, kernel="xla")
        model = Classifier(max_depth=2, kernel="xla").fit(data)
    assert X.nbytes // 10 < sum(sizes) < X.nbytes // 6  # the sample is a ninth
    expected = bin_dataset(X, y)
    assert 0.5 in data.bins.upper[data.bins.start[2] : data.bins.start[3]]
    assert_array_equal(data.bins.upper, expected.bins.upper)
    assert_array_equal(data.narrow, expected.narrow)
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
    assert_array_equal(data.narrow, bin_dataset(X, X[:, 0] > 0).narrow)


@pytest.mark.parametrize("dtype", [np.float64, jnp.bfloat16, np.float16, np.int64, np.uint8, bool])
def test_each_type_gives_numpys_bins_with_levels_and_dropped_rows(dtype):
    rng = np.random.default_rng(0)
    X = rng.integers(0, [600, 4, 5], (N_ROWS, 3))
    if jnp.issubdtype(dtype, jnp.floating):
        X = np.where(X == 3, np.nan, X * [1, float(jnp.finfo(dtype).smallest_subnormal), -0.5])
    X = (X + 2**60 * np.array([0, 1, 0]) if dtype is np.int64 else X).astype(dtype)
    rest = np.zeros(N_ROWS), rng.integers(0, 3, N_ROWS)
    ours = bin_dataset(on_device(X), *rest, categorical_features=[1, 2], kernel="xla")
    theirs = bin_dataset(X, *rest, categorical_features=[1, 2])
    assert ours.schema == theirs.schema
    assert_array_equal(ours.bins.upper, theirs.bins.upper)
    for name in ("narrow", "wide", "has_missing"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), name)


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
def test_predictions_are_the_hosts_with_missing_values_and_unseen_levels(model, kind):
    model.set_params(categorical_features=[1, 2]).fit(*mixed(0))
    assert {THRESHOLD, kind} <= set(getattr(model, "estimators_", [model])[0].tree_.kind)
    assert_predicts_as_the_host(model, mixed(1, n_levels=7)[0])


def test_ordered_levels_route_by_their_order():
    X, y = mixed(0)
    frame = pd.DataFrame(X).astype({1: pd.CategoricalDtype([0.0, 3.0, -3.0, 1.5, 4.5, -1.5], ordered=True)})
    model = Classifier().fit(frame, y)
    assert ORDINAL in model.tree_.kind
    assert_predicts_as_the_host(model, mixed(1, n_levels=7)[0])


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
    X, y = mixed(0)
    model = C45Classifier().fit(X, y).set_params(kernel="xla")
    with watched() as sizes:
        model.predict_proba(on_device(X))
    assert 0 < sum(sizes) < X.nbytes // 4


@pytest.mark.parametrize(
    ("classes", "dtype"),
    [([3, 7], np.int32), ([False, True], bool), ([0.0, 1.0], np.float32), ([1, 2**40], None), (["no", "yes"], None)],
)
def test_classes_come_as_jax_arrays_only_if_they_come_unchanged(classes, dtype):
    X, y = mixed(0)
    model = Classifier().fit(X, np.take(classes, y % 2)).set_params(kernel="xla")
    found = model.predict(on_device(X))
    assert (found.dtype if isinstance(found, jax.Array) else None) == dtype
    assert_array_equal(found, model.predict(X))
    assert model.predict_proba(on_device(X)).dtype == np.float32


@pytest.mark.parametrize(("scale", "offset", "narrows"), [(0.1, 0, True), (1, 1e9, False), (1e60, 0, False)])
def test_a_regressor_keeps_float64_where_float32_would_blur_it(scale, offset, narrows):
    X, y = mixed(0)
    model = Regressor().fit(X, y * scale + offset).set_params(kernel="xla")
    found = model.predict(on_device(X))
    assert isinstance(found, jax.Array) == narrows
    assert_array_equal(found, model.predict(X).astype(np.float32 if narrows else np.float64), strict=True)


def test_the_numba_kernel_predicts_a_cpu_array_on_the_host():
    X, y = mixed(0)
    there = jax.device_put(X, jax.devices("cpu")[0])
    with mock.patch.object(Shards, "run") as run, watched() as sizes:
        assert type(Classifier().fit(there, y).predict(there)) is np.ndarray
    assert not run.called and there.nbytes in sizes


def test_a_wrong_array_gets_the_hosts_error():
    X, y = mixed(0)
    model = Classifier().fit(X, y).set_params(kernel="xla")
    with pytest.raises(ValueError, match="2 features, but DecisionTreeClassifier is expecting 3"):
        model.predict(on_device(X[:, :2]))
    with pytest.raises(ValueError, match="2D array"):
        model.predict(on_device(X[0]))
    model = Classifier().fit(np.array([["a"], ["b"]]), [0, 1]).set_params(kernel="xla")
    with pytest.raises(ValueError, match="were text in training"):
        model.predict(on_device(X[:, :1]))


def test_the_callers_guards_do_not_matter():
    X, y = mixed(0)
    there = on_device(X)
    with jax.transfer_guard("disallow"), jax.debug_nans(True), jax.numpy_dtype_promotion("strict"), jax.disable_jit():
        model = Classifier(max_depth=2, kernel="xla").fit(there, y)
        found = model.predict(there)
    assert_array_equal(found, Classifier(max_depth=2).fit(X, y).predict(X))
    assert (model.decision_path(there) != model.decision_path(X)).nnz == 0
