"""Arrays, sparse matrices and lists give the tree of their values, and are left as they were."""

import pickle
import tracemalloc

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from checks import assert_same_tree
from numpy.testing import assert_array_equal
from scipy import sparse

from jaxtree import DecisionTreeClassifier as Classifier
from jaxtree import DecisionTreeRegressor as Regressor
from jaxtree import bin_dataset


def table(n_rows, missing):
    rng = np.random.default_rng(0)
    X = rng.integers(-40, 100, (n_rows, 5)).clip(0).astype(float)
    y = (X[:, 0] + X[:, 3] + rng.normal(0, 9, n_rows) > 60).astype(int)
    return np.where(rng.random(X.shape) < missing, np.nan, X), y


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def untidy_csr(X):
    """Each row's columns descend, and each value is stored as two halves, zeros included."""
    n_rows, n_columns = X.shape
    columns = np.tile(np.arange(n_columns)[::-1].repeat(2), n_rows)
    return sparse.csr_matrix((X[:, ::-1].ravel().repeat(2) / 2, columns, np.arange(n_rows + 1) * 2 * n_columns))


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda X: X.astype(">f8"),
    "float16": lambda X: X.astype(np.float16),
    "float32": lambda X: X.astype(np.float32),
    "longdouble": lambda X: X.astype(np.longdouble),
    "masked": lambda X: np.ma.array(np.nan_to_num(X, nan=7).astype(np.int16), mask=np.isnan(X)),
    "jax": jnp.asarray,
    "bfloat16": lambda X: jnp.asarray(X, jnp.bfloat16),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "untidy csr": untidy_csr,
    "frame": pd.DataFrame,
    "sparse frame": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
}
LISTS = {
    "lists": lambda X: X.tolist(),
    "tuples with None": lambda X: tuple(tuple(None if np.isnan(x) else x for x in row) for row in X),
    "lists with NA": lambda X: [[pd.NA if np.isnan(x) else x for x in row] for row in X],
    "list of arrays": list,
    "lil": sparse.lil_array,
    "dok": sparse.dok_array,
}


@pytest.mark.parametrize(
    ("layout", "n_rows"), [(name, 200) for name in LAYOUTS | LISTS] + [(name, 70_000) for name in LAYOUTS]
)
def test_any_layout_gives_the_tree_of_its_values(layout, n_rows):
    X, y = table(n_rows, missing=0.05)
    weight = np.arange(n_rows) % 3.0
    given = (LAYOUTS | LISTS)[layout](X)
    before = pickle.dumps((given, y, weight))
    model, plain = (Classifier(max_depth=5).fit(values, y, weight) for values in (given, X))
    assert_same_tree(model.tree_, plain.tree_)
    found = model.predict_proba(given)
    assert type(found) is np.ndarray
    assert_array_equal(found, plain.predict_proba(X))
    assert pickle.dumps((given, y, weight)) == before


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"])
def test_whole_numbers_stay_apart_at_both_ends_of_their_range(dtype):
    low, high = (0, 1) if dtype == "?" else (max(np.iinfo(dtype).min, -(2**53)), min(np.iinfo(dtype).max, 2**53))
    X = np.array(sorted({low, low + 1, high - 1, high}), dtype)[:, None]
    y = np.arange(len(X))
    for given in (X, sparse.csr_array(X), pd.DataFrame({"x": X[:, 0], "beside": np.float32(0)})):
        assert_array_equal(Classifier().fit(given, y).predict(given), y)


def test_the_numbers_in_a_list_with_text_stay_numbers():
    model = Classifier().fit([[1, "a"], [3, "a"], [1, "b"], [3, None]], [0, 1, 2, 3])
    assert list(model.predict([[1.9, "a"], [2.1, "a"], [1, "b"]])) == [0, 1, 2]


@pytest.mark.parametrize(
    "values", [["a", "b", "c"], np.array(["2020", "2021", "2022"], "M8[ns]"), np.arange(3).astype("m8[s]")]
)
def test_arrays_of_text_or_times_may_be_masked(values):
    X = np.array(values)[[0, 1, 2, 0], None]
    masked = np.ma.array(X, mask=[0, 0, 0, 1])
    model = Classifier().fit(masked, range(4))
    assert list(model.predict(masked)) == [0, 1, 2, 3]
    assert list(model.predict(X)) == [0, 1, 2, 0]


def test_a_sparse_matrix_is_never_dense_in_floats():
    n_rows, n_columns = 150_000, 400
    rows = np.arange(n_rows)
    X = sparse.csr_array((np.ones(n_rows), (rows, rows % n_columns)))
    bin_dataset(X[:6_000], rows[:6_000])  # so that compiling is not measured
    tracemalloc.start()
    try:
        binned = bin_dataset(X, rows, n_jobs=1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert_array_equal(np.asarray(binned.narrow).argmax(1), rows % n_columns)
    assert peak < 4 * n_rows * n_columns


@pytest.mark.parametrize("hold", [list, np.array, pd.Series, pd.Categorical, pd.array, pd.Index, pl.Series, pa.array])
@pytest.mark.parametrize(
    "labels", [["b", "a", "nan"], [7, -1, 70_000], [5, 0, 2], [2.0, 0.0, 1.0], [True, False, True]]
)
def test_labels_come_back_as_they_were_given(labels, hold):
    X = np.arange(3)[:, None]
    model = Classifier().fit(X, hold(labels))
    assert model.classes_.tolist() == sorted(set(labels))
    assert [(type(label), label) for label in model.predict(X).tolist()] == [(type(label), label) for label in labels]


def test_classes_are_sorted_and_present_whatever_a_category_declares():
    y = pd.Categorical(["z", "a"], ["z", "unused", "a"], ordered=True)
    assert list(Classifier().fit([[0], [1]], y).classes_) == ["a", "z"]


@pytest.mark.parametrize(
    "hold", [list, read_only, jnp.asarray, pd.array, pl.Series, pa.array, lambda y: y.repeat(2)[::2]]
)
def test_targets_and_weights_in_any_container(hold):
    model = Regressor().fit([[0], [0], [1]], hold(np.array([1.0, 5.0, 0.5])), hold(np.array([3.0, 1.0, 2.0])))
    assert list(model.predict([[0], [1]])) == [2, 0.5]


def test_neither_a_dataset_nor_a_model_changes_with_the_arrays_it_came_from():
    X, y = table(200, missing=0)
    y, weight, rows = y.astype(float), np.arange(1.0, 201), X.copy()
    binned, model = bin_dataset(X, y, weight), Regressor().fit(X, y, weight)
    wanted = model.predict(rows)
    X[:], y[:], weight[:] = 0, 0, 0
    model.predict(rows)[:] = -1
    assert_array_equal(model.predict(rows), wanted)
    assert_same_tree(Regressor().fit(binned).tree_, model.tree_)
