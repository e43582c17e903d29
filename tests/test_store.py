"""What a model file keeps."""

import datetime as dt
import enum
import os
import pickle
import stat
from dataclasses import fields
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_tables import Spec, make_new_rows, make_table

import jaxtree
from jaxtree import DecisionTreeClassifier, ID3Classifier, Tree
from jaxtree.estimators.loading import MODELS
from jaxtree.store import container
from jaxtree.store.atomic import atomic_write

SPECS = [Spec("number", 30, 0.1), Spec("text", 7, 0.1), Spec("ordinal", 5, 0.1), Spec("bool", 2, 0.1)]
DAYS = pd.to_datetime(["2024-01-01 00:00:00.000000001", "2024-07-01 00:00:00.000000000"])


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        model.save(tmp_path / "model")
        return jaxtree.load(tmp_path / "model")

    return reload


@pytest.mark.parametrize("name", MODELS)
def test_a_model_comes_back_whole(name, reloaded):
    rng = np.random.default_rng(0)
    X, y = make_table(rng, 200, SPECS, 3)
    model = getattr(jaxtree, name)(**{"n_estimators": 3} if "Forest" in name else {}).fit(X, y)
    model.target_name_, model.reading_ = "类别", {"encoding": None, "formats": {"day": ["%d/%m"]}}
    loaded, new = reloaded(model), make_new_rows(rng, 200, SPECS)
    assert type(loaded) is type(model) and vars(loaded).keys() == vars(model).keys() - {"_sampling"}
    assert loaded.get_params() == model.get_params()
    for attribute in ("schema_", "target_name_", "reading_"):
        assert getattr(loaded, attribute) == getattr(model, attribute)
    for before, after in zip(*(getattr(each, "trees_", None) or [each.tree_] for each in (model, loaded)), strict=True):
        for field in fields(Tree):
            assert_array_equal(getattr(after, field.name), getattr(before, field.name), strict=True)
    assert_array_equal(loaded.predict(new), model.predict(new), strict=True)


@pytest.mark.parametrize("name", MODELS)
def test_equal_fits_give_equal_bytes(name, tmp_path):
    X, y = make_table(np.random.default_rng(0), 100, SPECS, 3)
    known = getattr(jaxtree, name)().get_params()
    options = {key: 3 for key in ("n_estimators", "max_iter", "random_state") if key in known}
    used, fresh = (getattr(jaxtree, name)(**options).fit(X, y) for _ in range(2))
    used.predict(X)
    used.save(tmp_path / "used")
    fresh.save(tmp_path / "fresh")
    assert (tmp_path / "used").read_bytes() == (tmp_path / "fresh").read_bytes()
    assert pickle.dumps(used) == pickle.dumps(fresh)
    assert used.fit_report_.seconds > 0


def test_the_results_of_pruning_and_of_bagging_are_kept(reloaded):
    X, y = make_table(np.random.default_rng(0), 60, SPECS)
    model = DecisionTreeClassifier(ccp_alpha="cv").fit(X, y)
    assert reloaded(model).ccp_alpha_ == model.ccp_alpha_
    np.testing.assert_equal(reloaded(model).cv_results_, model.cv_results_)
    forest = jaxtree.RandomForestClassifier(30, oob_score=lambda truth, found: 0.25, random_state=0).fit(X, y)
    loaded = reloaded(forest)
    assert (loaded.oob_score, loaded.oob_score_) == (True, 0.25)
    assert_array_equal(loaded.oob_decision_function_, forest.oob_decision_function_)


@pytest.mark.parametrize(
    "values",
    [
        ["007", "7"],
        ["\ud800", "\0"],
        [1, 2**70],
        [False, True],
        [b"a", b"\xff"],
        [np.int8(1), np.uint64(2**63)],
        [Decimal("1.10"), Decimal("2")],
        [UUID(int=1), UUID(int=2)],
        [(1, "a"), (2, np.inf)],
        [dt.date(2024, 1, 1), dt.date(2024, 1, 2)],
        [dt.time(1), dt.time(2, 0, 0, 1)],
        [dt.timedelta(-1, 1, 1), dt.timedelta(1)],
        DAYS,
        DAYS.tz_localize("Europe/Paris"),
        DAYS.tz_localize(dt.timezone(dt.timedelta(hours=-3))),
        DAYS - DAYS[0],
        pd.period_range("2024Q1", periods=2, freq="Q"),
        pd.interval_range(0.5, 2.5),
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_categories_and_classes_keep_their_types(values, reloaded):
    y = pd.Series(list(values), dtype=object)
    X = pd.DataFrame({"x": pd.Categorical.from_codes([0, 1], pd.Index(y, dtype=object, tupleize_cols=False))})
    model = ID3Classifier(class_weight={values[0]: 2.0}).fit(X, y)
    loaded = reloaded(model)
    assert repr(loaded.schema_) == repr(model.schema_)
    assert repr(loaded.class_weight) == repr(model.class_weight)
    assert repr(loaded.predict(X)) == repr(model.predict(X))


@pytest.mark.parametrize("dtype", ["U3", "S3", "int8", "float32", "bool", "M8[D]", "m8[ns]"])
def test_classes_keep_their_dtype(dtype, reloaded):
    y = np.array([0, 1]).astype(dtype)
    model = DecisionTreeClassifier(class_weight={y[0]: 1, y[1]: 1} if dtype[0] not in "mM" else None)
    loaded = reloaded(model.fit([[0], [1]], y))
    assert_array_equal(loaded.predict([[0], [1]]), y, strict=True)
    assert repr(loaded.class_weight) == repr(model.class_weight)


def test_dates_keep_their_origin_and_zone(reloaded):
    X = pd.DataFrame({"x": pd.date_range("2024", periods=4, freq="1ns", tz="Asia/Tokyo")})
    assert reloaded(DecisionTreeClassifier().fit(X, range(4))).predict(X).tolist() == [0, 1, 2, 3]


def test_parameters_that_belong_to_a_process(reloaded):
    X, y = pd.DataFrame({"a": [0, 1, 2, 3]}), [0, 1, 1, 0]
    model = DecisionTreeClassifier(
        criterion=jaxtree.Criterion(lambda counts: jaxtree.gini(counts)),
        device=jax.devices("cpu")[0],
        random_state=np.random.RandomState(1),
        categorical_features=X.columns,
    ).fit(X, y)
    loaded = reloaded(reloaded(model))
    assert (loaded.device, loaded.categorical_features) == ("auto", ["a"])
    assert loaded.random_state.rand() == model.random_state.rand()
    assert loaded.predict(X).tolist() == y and loaded.prune(1.0).get_n_leaves() == 1
    with pytest.raises(ValueError, match="Criterion of your own"):
        loaded.fit(X, y)


def test_what_cannot_be_kept_is_refused_and_the_old_file_stays(tmp_path):
    class Mine(DecisionTreeClassifier):
        pass

    path, size = tmp_path / "model", enum.Enum("Size", "S M")
    path.write_bytes(b"old")
    with pytest.raises(ValueError, match=r"categories of a column.*Size"):
        DecisionTreeClassifier().fit(pd.DataFrame({"x": list(size)}), [0, 1]).save(path)
    with pytest.raises(TypeError, match="Mine"):
        Mine().fit([[0], [1]], [0, 1]).save(path)
    assert path.read_bytes() == b"old"


# Each file was written by the jaxtree that introduced its format, and is never written again.
PROBE_ROWS = pd.DataFrame(
    {
        "age": [25, 60, np.nan, 41],
        "城市": ["Lyon", "北京", "Oslo", "new"],
        "size": ["S", "L", None, "M"],
        "member": [True, False, True, False],
        "joined": pd.to_datetime(["2020-01-01", "2024-06-01", None, "2022-02-02"]),
    }
)
FORMAT_1_OUTPUTS = {
    "DecisionTreeClassifier": [0.0, 0.923077, 0.0, 0.923077],
    "DecisionTreeRegressor": [2.0, 11.0, 6.8, 6.8],
    "ID3Classifier": [0.0, 1.0, 1.0, 0.5],
    "C45Classifier": [0.083333, 0.770833, 0.694444, 0.5],
    "RandomForestClassifier": [0.0, 0.666667, 0.666667, 0.333333],
    "RandomForestRegressor": [2.238889, 7.916667, 9.833333, 7.183333],
}
FORMAT_2_OUTPUTS = {
    "DecisionTreeClassifier": [0.0, 0.0, 0.4, 0.0],
    "C45Classifier": [0.947368, 0.5, 0.368421, 0.285714],
    "ExtraTreeRegressor": [3.13733, 9.583423, 3.470952, 5.580871],
    "RandomForestClassifier": [0.045455, 0.834615, 0.482143, 0.045455],
    "ExtraTreesRegressor": [3.241197, 9.736686, 2.753741, 2.924286],
    "HistGradientBoostingClassifier": [0.177775, 0.352778, 0.240496, 0.21187],
    "HistGradientBoostingRegressor": [5.149828, 7.037323, 5.488107, 5.149828],
}
OUTPUTS = {1: FORMAT_1_OUTPUTS, 2: FORMAT_2_OUTPUTS}
CLASSES = {1: ["no", "yes"], 2: ["low", "mid", "top"]}


@pytest.mark.parametrize(("version", "name"), [(version, name) for version in OUTPUTS for name in OUTPUTS[version]])
def test_a_file_of_each_format_still_loads(version, name):
    model = jaxtree.load(Path(__file__).parent / "models" / f"{name}.format{version}.jaxtree")
    assert type(model).__name__ == name
    if "Classifier" in name:
        assert model.classes_.tolist() == CLASSES[version]
        assert_allclose(model.predict_proba(PROBE_ROWS)[:, 1], OUTPUTS[version][name], atol=1e-6)
    else:
        assert_allclose(model.predict(PROBE_ROWS), OUTPUTS[version][name], atol=1e-6)


def test_uncompressed_arrays_are_mapped_and_aligned(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "MAX_UNPACKED_BYTES", 1)  # mapping takes no memory, and so has no limit
    arrays = [np.arange(3, dtype=np.uint8), np.arange(12.0).reshape(3, 4).T, np.empty((0, 2)), np.array([7], ">i4")]
    container.write(tmp_path / "file", {"any": [1]}, arrays, compress=False)
    document, found = container.read(tmp_path / "file")
    assert document == {"any": [1]}
    for before, after in zip(arrays, found, strict=True):
        assert_array_equal(after, before)
        assert not after.flags.writeable and (after.ctypes.data % 64 == 0 or not after.size)


def test_a_failed_write_leaves_no_trace(tmp_path):
    (tmp_path / "old").write_bytes(b"old")
    for name in ("old", "new"):
        with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / name) as file:
            file.write(b"half")
            raise KeyboardInterrupt
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"old": b"old"}
    with pytest.raises(FileNotFoundError, match="absent/mine"), atomic_write(tmp_path / "absent" / "mine"):
        pass


@pytest.mark.skipif(os.name != "posix", reason="needs links, modes and named pipes")
def test_a_write_keeps_links_modes_and_pipes(tmp_path):
    private, link, pipe = tmp_path / "private", tmp_path / "link", tmp_path / "pipe"
    private.touch(0o600)
    link.symlink_to(private)
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for path in (link, pipe):
            with atomic_write(path) as file:
                file.write(b"new")
        assert reader.read() == private.read_bytes() == b"new"
    assert link.is_symlink() and stat.S_IMODE(private.stat().st_mode) == 0o600
