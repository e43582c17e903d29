"""A file that is read in batches gives exactly what the same table gives in memory."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from checks import assert_same_tree
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from pyarrow import parquet

import jaxtree
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, bin_dataset
from jaxtree.cli import main, training
from jaxtree.data import batches
from jaxtree.data.schema import Kind
from jaxtree.files import delimited, table
from jaxtree.files.parquet import Parquet

pytestmark = pytest.mark.filterwarnings("ignore:Column .* is left out")


@pytest.fixture(autouse=True)
def in_small_parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(batches, "PART_CELLS", 1)
    monkeypatch.setattr(batches, "PART_ROWS", 1)
    monkeypatch.setattr(table, "HELD_BYTES", 0)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1 << 14)
    monkeypatch.setattr(delimited, "BLOCK_BYTES_PER_COLUMN", 1)


@pytest.fixture
def passes(monkeypatch):
    """The number of columns that each whole pass over a file asked for."""
    widths = []
    for source in Parquet, delimited.Delimited:

        def counted(self, columns, spellings, read=source.batches):
            yield from read(self, columns, spellings)
            widths.append(len(columns))

        monkeypatch.setattr(source, "batches", counted)
    return widths


def mixed(n_rows):
    """Each column has something that only its later rows show."""
    rng, row = np.random.default_rng(0), np.arange(n_rows)
    late, missing = row > 0.8 * n_rows, rng.random(n_rows) < 0.1
    start = 1_700_000_000 * 10**9
    x = rng.normal(size=n_rows)
    return pa.table(
        {
            "x": pa.array(x.astype(np.float32), mask=missing),
            "count": pa.array(rng.integers(0, 9, n_rows), mask=missing & late),
            "code": pa.array(rng.integers(0, 5, n_rows).astype(np.int32), mask=missing & late),
            "flag": pa.array(x > 1, mask=missing & late),
            "town": pa.array(np.where(late, "Aal", rng.choice(["Ulm", "Bonn", "Kiel"], n_rows)), mask=row < n_rows / 4),
            "id": [f"r{at}" for at in row],
            "visitor": pa.array([f"v{at % (n_rows // 2)}" for at in row], pa.large_string()),
            "shop": pa.array([f"s{9 - 9 * at // n_rows}" for at in row], mask=row < n_rows / 4).dictionary_encode(),
            "size": pa.DictionaryArray.from_arrays(pa.array(row % 3, pa.int8()), ["S", "M", "L", "XL"], ordered=True),
            "fine": pa.array(start + row**2 * 10**6 + late, pa.timestamp("ns", "Europe/Berlin"), mask=missing),
            "plain": pa.array(start + row * 10**9, pa.timestamp("ns")),
            "day": [dt.date(2024, 1, 1 + at % 28) for at in row],
            "wait": pa.array(row % 50, pa.duration("s")),
            "price": [Decimal(int(at % 70)) / 10 for at in row],
            "nothing": pa.nulls(n_rows),
            "w": np.where(row < n_rows / 8, 0, rng.integers(0, 3, n_rows)),
            "y": np.where(late & missing, "rare", np.where(x + rng.normal(size=n_rows) > 0, "up", "down")),
        }
    )


def assert_same_dataset(found, wanted):
    assert found.schema == wanted.schema
    for name in "narrow", "wide", "has_missing", "weight", "kept":
        assert_array_equal(getattr(found, name), getattr(wanted, name), name)
    for name in "upper", "start", "lossless":
        assert_array_equal(getattr(found.bins, name), getattr(wanted.bins, name), name)
    for one, other in zip(found.target.labels, wanted.target.labels, strict=True):
        assert_array_equal(one, other, strict=True)
    assert_same_tree(*(DecisionTreeClassifier(max_depth=5).fit(data).tree_ for data in (found, wanted)))


@pytest.mark.parametrize(
    ("group_rows", "weighted", "options"),
    [
        (13, False, {}),
        (37, True, {"max_bins": 16}),
        (64, True, {"max_bins": None, "categorical_features": ["code", "id", "plain", "size"]}),
        (300, False, {"categorical_features": [1, 3]}),
    ],
)
def test_every_type_of_column(group_rows, weighted, options):
    parquet.write_table(mixed(300), "a.parquet", row_group_size=group_rows)
    whole = parquet.read_table("a.parquet")
    found = bin_dataset("a.parquet", "y", "w" if weighted else None, ignore=[] if weighted else ["w"], **options)
    wanted = bin_dataset(whole.drop_columns(["w", "y"]), whole["y"], whole["w"] if weighted else None, **options)
    assert_same_dataset(found, wanted)
    if not options:
        columns = {column.name: column for column in found.schema.columns}
        assert columns["id"].kind is Kind.IGNORED and columns["visitor"].kind is Kind.NOMINAL
        assert columns["fine"].origin and not columns["plain"].origin


def test_the_sample_and_the_values_that_it_misses(passes):
    rng, n_rows = np.random.default_rng(0), 90_000
    X = pd.DataFrame({"lossy": rng.normal(size=n_rows), "few": rng.integers(0, 9, n_rows), "edge": 0})
    y = (X["lossy"] + rng.normal(size=n_rows) > 0).astype(np.int32)
    X.assign(y=y).to_parquet("a.parquet", row_group_size=7_001)
    assert_same_dataset(bin_dataset("a.parquet", "y"), bin_dataset(X, y))
    assert passes == [1, 3, 3]

    X.loc[::4_000, "few"] = 10 + np.arange(23)
    X.loc[::300, "edge"] = np.arange(300)
    X.assign(y=y).to_parquet("a.parquet", row_group_size=20_000)
    found = bin_dataset("a.parquet", "y")
    assert_same_dataset(found, bin_dataset(X, y))
    assert found.bins.lossless.tolist() == [False, True, False]


def test_a_folder_whose_files_have_their_own_dictionaries(tmp_path):
    parts = [pd.DataFrame({"c": pd.Categorical(list(text)), "y": [0.5, 2, 3]}) for text in ("zyz", "aza", "mmb")]
    for key, part in enumerate(parts):
        (tmp_path / f"all/k={key}").mkdir(parents=True)
        part.to_parquet(f"all/k={key}/part.parquet")
    X = pd.DataFrame({"c": list("zyzazammb"), "k": np.arange(3).repeat(3)})
    found = DecisionTreeRegressor().fit(bin_dataset(tmp_path / "all", "y"))
    wanted = DecisionTreeRegressor().fit(X, [0.5, 2, 3] * 3)
    assert found.schema_ == wanted.schema_
    assert_same_tree(found.tree_, wanted.tree_)


def test_fit_takes_a_path_and_the_names_of_columns():
    frame = mixed(300).select(["x", "town", "w", "y"]).to_pandas()
    frame.to_parquet("a.parquet", row_group_size=64)
    wanted = DecisionTreeClassifier().fit(frame[["x", "town"]], frame["y"], frame["w"])
    assert_same_tree(DecisionTreeClassifier().fit("a.parquet", "y", "w").tree_, wanted.tree_)


def test_rows_are_dropped_from_string_views():
    text = pa.array(list("abab"), pa.string_view())
    parquet.write_table(pa.table({"x": text, "y": text, "w": [1, 1, 0, 1]}), "a.parquet")
    assert np.asarray(bin_dataset("a.parquet", "y", "w").narrow).tolist() == [[0], [1], [1]]


@pytest.fixture
def late_text():
    """A CSV file whose first rows are misleading."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.integers(0, 999, 4_000) / 8, "zip": rng.integers(10, 20, 4_000).astype(str)})
    X.loc[3_900:, "zip"] = "007"
    y = np.where(X["x"] + rng.normal(0, 20, 4_000) > 60, "up", "down").astype(object)
    X.assign(y=y).to_csv("a.csv", index=False)
    return X, y


@pytest.mark.parametrize("held_bytes", [0, 20_000, 10**9])
def test_csv_whose_types_change(late_text, monkeypatch, held_bytes):
    monkeypatch.setattr(table, "HELD_BYTES", held_bytes)
    assert_same_dataset(bin_dataset("a.csv", "y"), bin_dataset(*late_text))


@pytest.mark.parametrize("held_bytes", [0, 10**9])
def test_the_command_trains_the_tree_of_its_rows(monkeypatch, passes, held_bytes):
    monkeypatch.setattr(table, "HELD_BYTES", held_bytes)
    frame = mixed(3_000).select(["x", "count", "town", "w", "y"]).to_pandas().assign(town=lambda f: f.town[::-1].values)
    frame["x"] = (frame["x"].astype(float) * 64).round() / 64 + 2**-7
    frame["count"] += 0.5
    frame.loc[::7, "y"] = None
    frame.to_csv("a.csv", index=False)
    result = CliRunner().invoke(main, "train a.csv --target y --weight w --ccp-alpha 0 --max-depth 6 -o m")
    assert result.exit_code == 0, result.output
    assert len(passes) == (1 if held_bytes else 4)

    assert f"{frame['x'].isna().sum()} missing" in result.output
    frame = frame.dropna(subset="y")
    held = training.held_out(len(frame), 0.2)
    X, y = frame[["x", "count", "town"]], frame["y"]
    wanted = DecisionTreeClassifier(criterion="entropy", max_depth=6).fit(X[~held], y[~held], frame["w"][~held])
    assert_same_tree(jaxtree.load("m").tree_, wanted.tree_)
    assert f"accuracy {wanted.score(X[held], y[held]):.4f}," in result.output


@pytest.mark.parametrize("n_rows", [4, 6])
def test_a_file_that_changes_between_passes(n_rows):
    batch = pa.record_batch({"x": np.arange(n_rows)})
    with pytest.raises(ValueError, match="changed while"):
        DecisionTreeClassifier().fit(batches.Batches(lambda _: [batch], ["x"], pa.repeat(True, 5)), [0, 1, 0, 1, 0])


@pytest.mark.parametrize(
    ("columns", "arguments", "error", "message"),
    [
        ({"x": [1, 2], "y": [0, 1]}, ["z"], ValueError, "'z'"),
        ({"x": [1, 2], "y": [0, 1]}, [[0, 1]], TypeError, "name of a column"),
        ({"x": [1, 2], "y": [0, 1]}, ["y", "Y"], ValueError, "both"),
        ({"x": [1, 2], "y": [0, 1], "w": [1, None]}, ["y", "w"], ValueError, "missing"),
        ({"x": [1, 2], "y": ["a", None]}, ["y"], ValueError, "y is missing"),
        ({"x": [[1], [2]], "y": [0, 1]}, ["y"], ValueError, "'x' holds lists"),
        ({"y": [0, 1]}, ["y"], ValueError, "no column"),
        ({"x": [], "y": []}, ["y"], ValueError, "no rows"),
    ],
)
def test_mistakes(columns, arguments, error, message):
    parquet.write_table(pa.table(columns), "a.parquet")
    with pytest.raises(error, match=message):
        DecisionTreeClassifier().fit(bin_dataset("a.parquet", *arguments))


def test_predict_takes_no_path():
    parquet.write_table(mixed(300).select(["x", "code", "y"]), "a.parquet")
    model = DecisionTreeClassifier(max_depth=1).fit("a.parquet", "y")
    with pytest.raises(ValueError, match="only fit and bin_dataset"):
        model.predict("a.parquet")


def test_a_warning_names_the_files_of_a_folder_that_are_not_read(tmp_path):
    (tmp_path / "parts").mkdir()
    parquet.write_table(mixed(300).select(["x", "y"]), "parts/a.parquet")
    (tmp_path / "parts/b.csv").write_text("x,y\n1,up\n")
    with pytest.warns(UserWarning, match="b.csv"):
        assert len(bin_dataset("parts", "y")) == 300


@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
def test_a_file_agrees_with_the_frame_that_wrote_it(name):
    row = np.arange(60)
    X = pd.DataFrame({"at": [dt.time(at % 24, at) for at in row], "serial": 2**60 + row * 7 % 60})
    if name == "a.parquet":
        X["shop"] = pd.Categorical(np.where(row % 9 == 0, None, 30 - row % 4 * 10))
        X["stars"] = pd.Categorical(row % 3 == 0)
    y = row % 4 % 2
    X.assign(y=y).to_parquet(name, row_group_size=7) if name == "a.parquet" else X.assign(y=y).to_csv(name, index=False)
    assert_same_dataset(bin_dataset(name, "y"), bin_dataset(X, y))


@pytest.mark.parametrize(
    ("name", "labels", "reason"),
    [("a.csv", range(30), "counts the rows"), ("a.csv", range(1, 31), "counts the rows"), ("a.pq", [5] * 30, "index")],
)
def test_labels_of_the_rows_are_left_out_and_named(name, labels, reason):
    frame = pd.DataFrame({"x": [*range(29), 0], "y": np.arange(30) // 15}, pd.Index(labels, name="id"))
    frame.to_csv(name) if name == "a.csv" else frame.to_parquet(name)
    with pytest.warns(UserWarning, match=f"'id'.*{reason}"):
        assert bin_dataset(name, "y").schema.names == ["x"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n1,a\n2,b\nNA,NA\n", "y is missing"),
        ("x,y\n1,a\n2,a\nabout 3,b\n", "about 3"),
        ("x,y\n01/02/2024,a\n", "which is the day"),
        ("name,x,y\na,1,1\nb,2,1\nTotal,3,2\n", "total"),
    ],
)
def test_a_python_caller_is_told_no_flag(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match=cause) as caught:
        DecisionTreeClassifier().fit("a.csv", "y")
    assert "--" not in str(caught.value)
