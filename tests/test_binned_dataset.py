"""A BinnedDataset on disk, and its views for JAX."""

import pickle
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from checks import assert_same_tree
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import jaxtree
from jaxtree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, bin_dataset, level_histograms
from jaxtree.cli import main
from jaxtree.store import container, values

FORMAT_1 = Path(__file__).parent / "datasets" / "dataset.format1.jaxtree"
ROWS = np.arange(600)
X = pd.DataFrame({"wide": ROWS / 7, "missing": np.where(ROWS % 5, ROWS % 11, np.nan), "town": list("abc") * 200})
CLASSES, WEIGHTS = ROWS % 11 // 4, ROWS % 4
NAMES = np.array(["low", "mid", "top"])[CLASSES]


@pytest.mark.parametrize(
    ("y", "models"),
    [
        (CLASSES, [DecisionTreeClassifier, DecisionTreeRegressor]),
        (pd.Series(CLASSES, dtype="Int64"), [DecisionTreeClassifier, DecisionTreeRegressor]),
        (pd.Series(CLASSES / 3, dtype="Float64"), [DecisionTreeRegressor]),
        (NAMES, [DecisionTreeClassifier]),
        (pd.Categorical(NAMES, ["top", "unused", "low", "mid"]), [C45Classifier]),
    ],
)
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_a_saved_dataset_grows_the_same_tree(tmp_path, y, models, weights):
    data = bin_dataset(X, y, weights)
    data.save(tmp_path / "a")
    jaxtree.load(tmp_path / "a").save(tmp_path / "a")
    loaded = jaxtree.load(tmp_path / "a")
    assert isinstance(loaded, jaxtree.BinnedDataset) and isinstance(loaded.narrow, jax.Array)
    for model in models:
        found, wanted = (model(max_depth=4).fit(one, sample_weight=1 + ROWS % 3) for one in (loaded, data))
        assert_same_tree(found.tree_, wanted.tree_)
        assert_array_equal(found.predict(X), wanted.predict(X), strict=True)


def test_the_bins_are_mapped_and_not_copied(tmp_path):
    bin_dataset(X, CLASSES).save(tmp_path / "a")
    loaded, saved = jaxtree.load(tmp_path / "a"), parts_of(tmp_path / "a")
    # The list of edges is a view of the mapping, and the bins lie as far from it as they do in the file.
    for name, matrix in [("by_row", np.asarray(loaded.narrow)), ("by_column", loaded.packed.by_column)]:
        distance = loaded.bins.upper.ctypes.data - matrix.ctypes.data
        assert distance == saved["bins"]["upper"].ctypes.data - saved["held"][name].ctypes.data


def parts_of(path):
    document, arrays = container.read(path)
    return values.decode(document["dataset"], arrays)


def assert_refused(parts, path, message, compress=False):
    arrays = []
    container.write(path, {"dataset": values.encode(parts, arrays)}, arrays, compress)
    with pytest.raises(ValueError, match=f"Cannot load .*{message}"):
        jaxtree.load(path)


def test_a_dataset_of_format_1_grows_the_tree_that_it_grew(tmp_path):
    data = jaxtree.load(FORMAT_1)
    wanted = jaxtree.load(FORMAT_1.with_name("tree.format1.jaxtree")).tree_
    assert len(data.bins.wide) and not data.bins.lossless.all() and not len(data.bins.stepped)
    data.save(tmp_path / "a")
    for one in data, jaxtree.load(tmp_path / "a"):
        found = DecisionTreeClassifier(max_depth=6, categorical_split="onehot").fit(one).tree_
        for name in "feature", "threshold", "missing_branch", "n_node_samples", "level", "level_branch", "output":
            assert_array_equal(getattr(found, name), getattr(wanted, name))


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("narrow", lambda a: a | np.uint8(128), "bin that its column lacks"),
        ("wide", lambda a: a[1:], "type or shape"),
        ("bins", lambda b: b | {"divided": True}, "lacks its steps"),
    ],
)
def test_an_invalid_file_of_format_1_is_refused(tmp_path, name, spoil, message):
    parts = parts_of(FORMAT_1)
    assert_refused(parts | {name: spoil(parts[name])}, tmp_path / "a", message)


@pytest.fixture(scope="module")
def stored_every_way():
    """Narrow columns with steps and without, a wide one, and sparse ones that have steps or are mostly missing."""
    rng = np.random.default_rng(0)
    rare = rng.normal(size=(6_000, 12)) * (rng.random((6_000, 12)) < [0.1, *[0.01] * 11])
    frame = pd.DataFrame(rare).add_prefix("rare").assign(rare11=np.where(rare[:, 11], 1, np.nan))
    frame = frame.assign(real=np.where(rare[:, 1], np.nan, rng.random(6_000)), few=rng.integers(0, 5, 6_000))
    return bin_dataset(frame.assign(town=pd.Categorical(np.arange(6_000) % 300)), rng.integers(0, 2, 6_000))


def test_every_kind_of_column_is_saved_and_pickled(tmp_path, stored_every_way):
    assert set(stored_every_way.packed.storage) == {0, 1, 2} and stored_every_way.packed.sparse_step.any()
    stored_every_way.save(tmp_path / "a")
    for copy in jaxtree.load(tmp_path / "a"), pickle.loads(pickle.dumps(stored_every_way)):
        for found, wanted in zip(copy.packed, stored_every_way.packed, strict=True):
            assert_array_equal(found, wanted, strict=True)
    by_row = copy.packed.by_row
    assert by_row.base.ctypes.data + by_row.base.nbytes >= by_row.ctypes.data + by_row.nbytes + 64


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("storage", lambda a: np.where(a == 1, 0, a), "wrong form"),
        ("storage", lambda a: np.where(a == 2, 0, a), "type or shape"),
        ("by_column", lambda a: a | np.uint8(128), "bin that its column lacks"),
        ("by_column", lambda a: a[:, ::-1], "different bins"),
        ("by_row", lambda a: a.view(np.int8), "type or shape"),
        ("wide", lambda a: a * np.uint16(2), "bin that its column lacks"),
        ("wide", lambda a: a[:, 1:], "type or shape"),
        ("steps", np.ones_like, "step that its bin lacks"),
        ("common", lambda a: a - 1000, "bin that its column lacks"),
        ("common", lambda a: a + 1000, "bin that its column lacks"),
        ("common", np.zeros_like, "common bin is stored"),
        ("row_start", lambda a: a + 1, "type or shape"),
        ("row_start", lambda a: np.r_[0, a[-1], a[2:]], "ends too soon"),
        ("sparse_bin", lambda a: a + np.uint32(10**6), "bin that its column lacks"),
        ("sparse_bin", lambda a: np.full_like(a, a.max() + 3), "dense column"),
        ("sparse_bin", np.zeros_like, "out of order"),
        ("sparse_step", np.ones_like, "step that its bin lacks"),
    ],
)
def test_invalid_bins_are_refused(tmp_path, stored_every_way, name, spoil, message):
    stored_every_way.save(tmp_path / "a")
    parts = parts_of(tmp_path / "a")
    parts["held"][name] = spoil(parts["held"][name])
    assert_refused(parts, tmp_path / "b", message)


def test_bins_that_are_not_mapped_are_refused(tmp_path, stored_every_way):
    stored_every_way.save(tmp_path / "a")
    assert_refused(parts_of(tmp_path / "a"), tmp_path / "b", "compressed", compress=True)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("has_missing", np.zeros_like, "misstated"),
        ("weight", lambda a: a - 1, "no weight"),
        ("weight", lambda a: a * np.inf, "must lie between"),
        ("kept", np.ones_like, "miscounted"),
        ("target", lambda y: (y[0][:2], y[1], 3), "unknown class"),
        ("target", lambda y: (y[0], y[1][1:], 3), "type or shape"),
        ("target", lambda _: CLASSES[1:], "inconsistent"),
        ("bins", lambda b: b | {"start": b["start"][::-1]}, "no bins"),
        ("bins", lambda b: b | {"upper": -b["upper"]}, "out of order"),
        ("bins", lambda b: b | {"upper": b["upper"] + 1}, "not its categories"),
        ("bins", lambda b: b | {"upper": np.nan_to_num(b["upper"])}, "misplaced"),
    ],
)
def test_an_invalid_file_is_refused(tmp_path, name, spoil, message):
    bin_dataset(X, NAMES, WEIGHTS).save(tmp_path / "a")
    parts = parts_of(tmp_path / "a")
    assert_refused(parts | {name: spoil(parts[name])}, tmp_path / "b", message)


def test_a_dataset_is_not_a_model(tmp_path):
    bin_dataset(X, CLASSES).save(tmp_path / "a")
    assert "not a model" in CliRunner().invoke(main, ["show", str(tmp_path / "a")]).stderr


def test_one_hot_multiplies_out_to_the_histogram():
    data = bin_dataset(X, NAMES)
    bins, labels = data.one_hot()
    assert isinstance(bins, jax.Array) and bins.shape == (600, 3, 601)
    assert_array_equal(labels, np.eye(3)[CLASSES])
    cells = np.column_stack([ROWS, X["missing"].fillna(11).astype(int), ROWS % 3])
    with jax.enable_x64(True):
        (wanted,) = jax.device_get(level_histograms(cells, CLASSES, n_channels=3, n_bins=601))
    assert_array_equal(np.einsum("rfb,rc->fbc", bins, labels), wanted)


def test_one_hot_of_some_rows_and_of_a_quantity():
    bins, labels = bin_dataset(X, ROWS / 3).one_hot(slice(5, 9), bool)
    assert labels is None and bins.dtype == bool
    assert np.asarray(bins).argmax(2).tolist() == [[5, 11, 2], [6, 6, 0], [7, 7, 1], [8, 8, 2]]


def test_the_matrix_has_every_column_in_order(stored_every_way):
    data = bin_dataset(X, NAMES)
    assert isinstance(data.matrix, jax.Array) and data.n_bins == 601
    assert_array_equal(data.matrix, np.column_stack([ROWS, X["missing"].fillna(11).astype(int), ROWS % 3]))
    assert_array_equal(data.transform(X), data.matrix, strict=True)
    assert_array_equal(stored_every_way.matrix[:, -1], np.arange(6_000) % 300)


def test_new_rows_take_the_first_bin_that_they_do_not_exceed():
    data = bin_dataset(X, NAMES)
    new = pd.DataFrame({"town": ["c", "new", None], "missing": [-1, 2.5, 99], "wide": [np.nan, 0.1, np.inf]})
    assert data.transform(new).tolist() == [[600, 0, 2], [1, 3, 3], [599, 10, 3]]
    with pytest.raises(ValueError, match="lacks columns"):
        data.transform(new[["town"]])
