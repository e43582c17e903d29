"""The SQL is run in SQLite and DuckDB, and must give what the model gives."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from random_tables import Spec, make_new_rows, make_table

from jaxtree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, export_sql
from jaxtree.export.literals import literal

SPECS = [Spec("number", 30, 0.1), Spec("number", 5), Spec("text", 7, 0.1), Spec("text", 3)]
SPECS += [Spec("ordinal", 5, 0.1), Spec("bool", 2, 0.1)]


def in_sqlite(expression, X):
    with closing(sqlite3.connect(":memory:")) as database:
        X.reset_index(drop=True).to_sql("t", database, index_label="row")
        return [value for (value,) in database.execute(f'SELECT {expression} FROM t ORDER BY "row"')]


def in_duckdb(expression, X):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("t", X.assign(row=range(len(X))))
        return [value for (value,) in database.execute(f'SELECT {expression} FROM t ORDER BY "row"').fetchall()]


@pytest.fixture(params=[in_sqlite, in_duckdb])
def run(request):
    return request.param


def mixed_tables(n_rows, n_classes):
    rng = np.random.default_rng(0)
    X, y = make_table(rng, n_rows, SPECS, n_classes, noise=0.4)
    new = pd.concat([X, make_new_rows(rng, 300, SPECS)], ignore_index=True).astype({"ordinal4": object})
    new.loc[::17, "ordinal4"] = "never seen"
    return X, y, new


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(categorical_split="onehot"),
        DecisionTreeClassifier(categorical_split="multiway"),
        DecisionTreeRegressor(),
        ID3Classifier(),
    ],
    ids=repr,
)
def test_missing_and_unseen_values(model, run):
    X, y, new = mixed_tables(400, 3)
    assert model.fit(X, y).get_depth() > 7  # so that the flat CASEs are used too
    assert run(export_sql(model), new) == model.predict(new).tolist()


def test_c45_votes_over_missing_values(run):
    X, y, new = mixed_tables(150, 3)
    model = C45Classifier(pruned=False).fit(X, y)
    shares = model.predict_proba(new)
    assert run(export_sql(model), new) == model.predict(new).tolist()  # one row's vote is an exact tie
    assert_allclose(run(export_sql(model, probability_of=1), new), shares[:, 1], atol=1e-12)


@pytest.mark.parametrize("y", ["bbbaaa", "bbbaaaccc"])
def test_a_tied_vote_goes_to_the_first_class(y, run):
    model = C45Classifier().fit(pd.DataFrame({"jaxtree_score": list(y.upper())}), list(y))
    assert run(export_sql(model), pd.DataFrame({"jaxtree_score": [None, "B", "new"]})) == ["a", "b", "a"]


def test_probabilities(run):
    X = pd.DataFrame({"x": [0, 0, 0, 0, 1]})
    model = DecisionTreeClassifier().fit(X, list("abbba"))
    assert run(export_sql(model, probability_of="b"), X) == [0.75] * 4 + [0]
    with pytest.raises(ValueError, match="'c'"):
        export_sql(model, probability_of="c")


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), C45Classifier(pruned=False)], ids=repr)
def test_depth_60_on_60_columns(model, run):
    X = pd.DataFrame(np.where(np.eye(61, 60), "on", "off").repeat(2, axis=0)).add_prefix("c")
    y = np.append(np.ones(120, int), np.zeros(200, int))
    model.fit(X.iloc[np.arange(320).clip(max=121)], y)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.02)
    assert model.get_depth() == 60
    assert run(export_sql(model), X) == model.predict(X).tolist()


def test_any_name_or_level_stays_text(run):
    levels = [
        "O'Brien",
        'a "b"',
        "back\\",
        "--",
        "');",
        "%",
        "",
        " ",
        "NULL",
        "a\nb",
        "高级",
        "007",
        "7",
        "A",
        "a",
        "?",
    ]
    X = pd.DataFrame({'select "x", [y]; --': levels})
    assert run(export_sql(ID3Classifier().fit(X, levels[::-1])), X) == levels[::-1]


@pytest.mark.parametrize(
    "values",
    [
        [-np.inf, -1.5, 0.1, np.nextafter(0.1, 1), 0.3, 0.1 + 0.2, 1, 1 + 2**-52, 1e22, np.inf, np.nan],
        np.array([0.1, np.nextafter(np.float32(0.1), np.float32(1)), 0.7, 2**24], np.float32),
        [20260130, 20260131, 2**53 - 2, 2**53 - 1, 2**53],
        pd.to_datetime(
            ["1960-01-01", "2024-01-01", "2024-01-01 00:00:00.000001", "2024-01-02", None], format="ISO8601"
        ),
        pd.Categorical([3, 1, 2, None]),
        pd.Categorical([0.5, 0.1, 2.0, None]),
    ],
    ids=["float64", "float32", "int64", "dates", "integer levels", "float levels"],
)
def test_neighbouring_values_stay_apart(values, run):
    X = pd.DataFrame({"x": values})
    assert run(export_sql(DecisionTreeClassifier().fit(X, range(len(X)))), X) == list(range(len(X)))


def test_doubles_are_read_back_exactly(run):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=1500) * 10.0 ** rng.integers(-30, 30, 1500)).tolist()
    cases = " ".join(f"WHEN {at} THEN {literal(value)}" for at, value in enumerate(values))
    assert run(f"CASE x {cases} END", pd.DataFrame({"x": range(1500)})) == values


def test_nan_in_duckdb_is_missing():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": [0, np.nan, 1]}), ["low", "low", "high"])
    table = pa.table({"x": [np.nan, None, 1.0]})
    assert duckdb.from_arrow(table).select(export_sql(model)).fetchall() == [("low",), ("low",), ("high",)]


def test_dates_as_iso_text_in_sqlite():
    X = pd.DataFrame({"x": pd.to_datetime(["2024-01-01", "2024-01-03"])})
    texts = pd.DataFrame({"x": ["2024-01-02", "2024-01-02T00:00:00", "2024-01-02 00:00:00.000", "2024-01-02T00:00:01"]})
    assert in_sqlite(export_sql(DecisionTreeClassifier().fit(X, [0, 1])), texts) == [0, 0, 0, 1]


def test_nanoseconds_in_duckdb():
    X = pd.DataFrame({"x": pd.date_range("2024-01-01", periods=5, freq="1ns")})
    assert in_duckdb(export_sql(DecisionTreeClassifier().fit(X, range(5))), X) == list(range(5))


@pytest.mark.parametrize(
    "values",
    [pd.timedelta_range("-1s", periods=4, freq="1s"), pd.date_range("2024", periods=4, freq="1h", tz="Asia/Tokyo")],
)
def test_durations_and_zones_need_their_sql(values):
    X = pd.DataFrame({"x": values})
    model = DecisionTreeClassifier().fit(X, range(4))
    with pytest.raises(ValueError, match="epoch_ns"):
        export_sql(model)
    assert in_duckdb(export_sql(model, columns={"x": 'epoch_ns("x")'}), X) == list(range(4))


def test_what_sql_cannot_say_is_refused():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"a": [0, 0], "A": [0, 1]}), [0, 1])
    with pytest.raises(ValueError, match="letter case"):
        export_sql(model)
    with pytest.raises(ValueError, match="'b'"):
        export_sql(model, columns={"b": "c"})
    assert in_sqlite(export_sql(model, columns={"A": "t.big"}), pd.DataFrame({"big": [1, 0]})) == [1, 0]
    with pytest.raises(ValueError, match="NUL"):
        export_sql(DecisionTreeClassifier().fit(pd.DataFrame({"a\0": [0, 1]}), [0, 1]))


def test_numbers_that_sqlite_imported_as_text_are_compared_as_numbers():
    X = pd.DataFrame({"x": [2.0, 9.0, 10.0, 100.0, 300.0, 1000.0, 2000.0]})
    model = DecisionTreeClassifier().fit(X, list("aabbbbb"))
    with closing(sqlite3.connect(":memory:")) as database:
        X.astype(str).to_sql("imported", database)
        found = database.execute(f"SELECT {export_sql(model)} FROM imported").fetchall()
    assert [name for (name,) in found] == list("aabbbbb")
