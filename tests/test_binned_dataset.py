"""A BinnedDataset on disk, and its one-hot view."""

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

ROWS = np.arange(600)
X = pd.DataFrame({"wide": ROWS / 7, "gaps": np.where(ROWS % 5, ROWS % 11, np.nan), "town": list("abc") * 200})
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
    loaded, (_, arrays) = jaxtree.load(tmp_path / "a"), container.read(tmp_path / "a")
    assert_array_equal(loaded.narrow, arrays[0])
    # The list of edges is a view of the mapping, and the bins lie as far from it as they do in the file.
    distance = loaded.bins.upper.ctypes.data - np.asarray(loaded.narrow).ctypes.data
    assert distance == arrays[3].ctypes.data - arrays[0].ctypes.data


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("narrow", lambda a: a + np.uint8(1), "bin that its column lacks"),
        ("wide", lambda a: a * np.uint32(2), "bin that its column lacks"),
        ("wide", lambda a: a[1:], "type or shape"),
        ("narrow", lambda a: a.view(np.int8), "type or shape"),
        ("has_missing", np.zeros_like, "misstated"),
        ("weight", lambda a: a - 1, "no weight"),
        ("weight", lambda a: a * np.inf, "must lie between"),
        ("kept", np.ones_like, "miscounted"),
        ("target", lambda y: (y[0][:2], y[1], 3), "unknown class"),
        ("target", lambda y: (y[0], y[1][1:], 3), "type or shape"),
        ("target", lambda _: CLASSES[1:], "inconsistent"),
        ("bins", lambda b: b | {"start": b["start"][::-1]}, "no bins"),
        ("bins", lambda b: b | {"upper": -b["upper"]}, "out of order"),
        ("bins", lambda b: b | {"upper": b["upper"] + 1}, "not its levels"),
        ("bins", lambda b: b | {"upper": np.nan_to_num(b["upper"])}, "misplaced"),
    ],
)
def test_an_invalid_file_is_refused(tmp_path, name, spoil, message):
    bin_dataset(X, NAMES, WEIGHTS).save(tmp_path / "a")
    document, arrays = container.read(tmp_path / "a")
    parts, arrays = values.decode(document["dataset"], arrays), []
    document = {"dataset": values.encode(parts | {name: spoil(parts[name])}, arrays)}
    container.write(tmp_path / "b", document, arrays, compress=False)
    with pytest.raises(ValueError, match=f"Cannot load .*{message}"):
        jaxtree.load(tmp_path / "b")


def test_a_dataset_is_not_a_model(tmp_path):
    bin_dataset(X, CLASSES).save(tmp_path / "a")
    assert "not a model" in CliRunner().invoke(main, ["show", str(tmp_path / "a")]).stderr


def test_one_hot_multiplies_out_to_the_histogram():
    data = bin_dataset(X, NAMES)
    bins, labels = data.one_hot()
    assert isinstance(bins, jax.Array) and bins.shape == (600, 3, 601)
    assert_array_equal(labels, np.eye(3)[CLASSES])
    cells = np.column_stack([ROWS, X["gaps"].fillna(11).astype(int), ROWS % 3])
    with jax.enable_x64(True):
        (wanted,) = jax.device_get(level_histograms(cells, CLASSES, n_channels=3, n_bins=601))
    assert_array_equal(np.einsum("rfb,rc->fbc", bins, labels), wanted)


def test_one_hot_of_some_rows_and_of_a_quantity():
    bins, labels = bin_dataset(X, ROWS / 3).one_hot(slice(5, 9), bool)
    assert labels is None and bins.dtype == bool
    assert np.asarray(bins).argmax(2).tolist() == [[5, 11, 2], [6, 6, 0], [7, 7, 1], [8, 8, 2]]
