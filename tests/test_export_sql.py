"""The SQL is run in each database, and must give what the model gives."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import NamedTuple

import databases
import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from databases import in_duckdb, in_sqlite
from ensembles import BOOSTED, LINKS, boosted, linked_ensemble, mixed_tables, ordered_categories
from numpy.testing import assert_allclose

from jaxtree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
    export_sql,
)
from jaxtree.ensemble import Ensemble
from jaxtree.export.dialects import DIALECTS

DATABASES = {
    "sqlite by default": (None, lambda: nullcontext(in_sqlite)),
    "duckdb by default": (None, lambda: nullcontext(in_duckdb)),
    "sqlite": ("sqlite", lambda: nullcontext(in_sqlite)),
    "duckdb": ("duckdb", lambda: nullcontext(in_duckdb)),
    "postgresql": ("postgresql", databases.postgresql),
    "mariadb": ("mysql", lambda: databases.mysql("mariadbd", "mariadb")),
    "mysql": ("mysql", lambda: databases.mysql("mysqld", "mysql")),
}


class Database(NamedTuple):
    dialect: str | None
    run: Callable

    def predict(self, model, X, **options):
        return self.run(export_sql(model, dialect=self.dialect, **options), X)


@pytest.fixture(scope="module", params=DATABASES)
def database(request):
    dialect, start = DATABASES[request.param]
    with start() as run:
        yield Database(dialect, run)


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
def test_missing_and_unseen_values(model, database):
    X, y, new = mixed_tables(400, 3)
    assert model.fit(X, y).get_depth() > 7  # so that the flat CASEs are used too
    assert database.predict(model, new) == model.predict(new).tolist()


def test_cuts_in_the_order_of_many_categories(database):
    X, y, new = ordered_categories()
    model = DecisionTreeRegressor(max_leaf_nodes=80).fit(X, y)
    assert database.predict(model, new) == model.predict(new).tolist()


def test_c45_votes_over_missing_values(database):
    X, y, new = mixed_tables(150, 3)
    model = C45Classifier(pruned=False).fit(X, y)
    shares = model.predict_proba(new)
    assert database.predict(model, new) == model.predict(new).tolist()  # one row's vote is an exact tie
    assert_allclose(database.predict(model, new, probability_of=1), shares[:, 1], atol=1e-12)


@pytest.mark.parametrize("y", ["bbbaaa", "bbbaaaccc"])
def test_a_tied_vote_goes_to_the_first_class(y, database):
    model = C45Classifier().fit(pd.DataFrame({"jaxtree_score": list(y.upper())}), list(y))
    assert database.predict(model, pd.DataFrame({"jaxtree_score": [None, "B", "new"]})) == ["a", "b", "a"]


def test_probabilities(database):
    X = pd.DataFrame({"x": [0, 0, 0, 0, 1]})
    model = DecisionTreeClassifier().fit(X, list("abbba"))
    assert database.predict(model, X, probability_of="b") == [0.75] * 4 + [0]
    with pytest.raises(ValueError, match="'c'"):
        export_sql(model, probability_of="c")


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), C45Classifier(pruned=False)], ids=repr)
def test_depth_60_on_60_columns(model, database):
    X = pd.DataFrame(np.where(np.eye(61, 60), "on", "off").repeat(2, axis=0)).add_prefix("c")
    y = np.append(np.ones(120, int), np.zeros(200, int))
    model.fit(X.iloc[np.arange(320).clip(max=121)], y)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.02)
    assert model.get_depth() == 60
    assert database.predict(model, X) == model.predict(X).tolist()


def test_any_name_or_category_stays_text(database):
    categories = [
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
        "a ",
        "á",
        "\\'",
        "{}",
        "🌲",
    ]
    X = pd.DataFrame({'select "x", [y] `z` {}; --': categories})
    assert database.predict(ID3Classifier(max_bins=None).fit(X, categories[::-1]), X) == categories[::-1]


@pytest.mark.parametrize(
    "values",
    [
        [-np.inf, -1.5, 0.1, np.nextafter(0.1, 1), 0.3, 0.1 + 0.2, 1, 1 + 2**-52, 1e22, np.inf, np.nan],
        np.array([0.1, np.nextafter(np.float32(0.1), np.float32(1)), 0.7, 2**24], np.float32),
        [20260130, 20260131, 2**53 - 2, 2**53 - 1, 2**53],
        [-5, 2**60 - 1, 2**60, 2**60 + 1, 2**60 + 2],
        pd.to_datetime(
            ["1960-01-01", "2024-01-01", "2024-01-01 00:00:00.000001", "2024-01-02", None], format="ISO8601"
        ),
        pd.Categorical([3, 1, 2, None]),
        pd.Categorical([0.5, 0.1, 2.0, None]),
    ],
    ids=["float64", "float32", "int64", "large", "dates", "integer categories", "float categories"],
)
def test_neighbouring_values_stay_apart(values, database):
    X = pd.DataFrame({"x": values})
    model = DecisionTreeClassifier().fit(X, range(len(X)))
    if database.dialect == "mysql":  # which cannot hold them
        X = X[~X.x.isin([-np.inf, np.inf])]
    assert database.predict(model, X) == list(X.index)


def test_doubles_are_read_back_exactly(database):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=1500) * 10.0 ** rng.integers(-30, 30, 1500)).tolist()
    dialect = DIALECTS[database.dialect]
    cases = " ".join(f"WHEN {at} THEN {dialect.literal(value)}" for at, value in enumerate(values))
    assert database.run(dialect.double.format(f"CASE x {cases} END"), pd.DataFrame({"x": range(1500)})) == values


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
def test_durations_and_zones(values, database):
    X = pd.DataFrame({"x": values})
    model = DecisionTreeClassifier().fit(X, range(4))
    if database.dialect in ("duckdb", "postgresql"):
        assert database.predict(model, X) == list(range(4))
    else:
        with pytest.raises(ValueError, match="nanoseconds"):
            database.predict(model, X)
    seconds = pd.DataFrame({"s": values.as_unit("s").asi8})
    assert database.predict(model, seconds, columns={"x": "s * 1000000000"}) == list(range(4))


def test_what_sql_cannot_say_is_refused():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"a": [0, 0], "A": [0, 1]}), [0, 1])
    with pytest.raises(ValueError, match="letter case"):
        export_sql(model)
    with pytest.raises(ValueError, match="'b'"):
        export_sql(model, columns={"b": "c"})
    assert in_sqlite(export_sql(model, columns={"A": "t.big"}), pd.DataFrame({"big": [1, 0]})) == [1, 0]
    with pytest.raises(ValueError, match=r"dialect.*'postgresql'"):
        export_sql(model, dialect="oracle")
    with pytest.raises(ValueError, match="NUL"):
        export_sql(DecisionTreeClassifier().fit(pd.DataFrame({"a\0": [0, 1]}), [0, 1]))


def test_numbers_that_sqlite_imported_as_text_are_compared_as_numbers():
    X = pd.DataFrame({"x": [2.0, 9.0, 10.0, 100.0, 300.0, 1000.0, 2000.0]})
    model = DecisionTreeClassifier().fit(X, list("aabbbbb"))
    with closing(sqlite3.connect(":memory:")) as database:
        X.astype(str).to_sql("imported", database)
        found = database.execute(f"SELECT {export_sql(model)} FROM imported").fetchall()
    assert [name for (name,) in found] == list("aabbbbb")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_forest_votes(n_classes, database):
    X, y, new = mixed_tables(100, n_classes)
    model = RandomForestClassifier(4, random_state=0).fit(X, np.array(["a", "B", "雪"])[y])
    shares = model.predict_proba(new)
    assert (np.sort(shares)[:, -1] == np.sort(shares)[:, -2]).any()  # so that some votes are tied
    assert database.predict(model, new) == model.predict(new).tolist()
    assert_allclose(database.predict(model, new, probability_of="a"), shares[:, 1], atol=1e-12)


def test_a_forest_of_more_trees_than_an_expression_can_be_deep(database):
    X = pd.DataFrame({"x": [1.0, 2.0, 3.0]})
    model = RandomForestRegressor(4, random_state=0).fit(X, X.x)
    few = Ensemble.of(model)
    many = replace(few, trees=few.trees * 300, first_score=[0] * 1200, divisor=1200)
    assert_allclose(database.predict(many, X), model.predict(X))


@pytest.mark.parametrize("kind", BOOSTED)
def test_a_booster(kind, database):
    X, y, new = mixed_tables(200, 5)
    model = boosted(kind, X, y)
    assert_allclose(database.predict(model, new), model.predict(new), atol=1e-12)
    if hasattr(model, "classes_"):
        assert_allclose(database.predict(model, new, probability_of=1), model.predict_proba(new)[:, 1], atol=1e-9)


@pytest.mark.parametrize(("link", "scale"), LINKS)
def test_scores_with_a_bias_and_a_link(link, scale, database):
    ensemble, new, wanted = linked_ensemble(link, scale)
    if ensemble.classes is None:
        assert_allclose(database.predict(ensemble, new), wanted[:, 0], atol=1e-12)
        return
    assert database.predict(ensemble, new) == ensemble.classes[wanted.argmax(1)].tolist()
    for name, probabilities in zip(ensemble.classes, wanted.T, strict=True):
        assert_allclose(database.predict(ensemble, new, probability_of=name), probabilities, atol=1e-9)


def test_a_split_with_one_answer_on_both_sides_is_dropped(database):
    X = pd.DataFrame({"decides": [0] * 8 + [1] * 4, "refines": [0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1]})
    model = DecisionTreeClassifier().fit(X, list("aaaaaaabbbbb"))
    assert "refines" not in export_sql(model, dialect=database.dialect)
    assert "refines" in export_sql(model, dialect=database.dialect, probability_of="a")
    assert database.predict(model, X) == list("aaaaaaaabbbb")


def test_numbers_among_words_are_compared_as_text(database):
    model = ID3Classifier().fit(pd.DataFrame({"c": [0, "many", "few", "few"]}), list("abcc"))
    assert database.predict(model, pd.DataFrame({"c": ["0", "many", "new"]})) == list("abc")


def test_the_sql_names_its_database_and_mysql_refuses_that_of_any_other(database):
    X = pd.DataFrame({"x": [1.0, 2.0]})
    model = DecisionTreeClassifier().fit(X, [0, 1])
    assert (database.dialect or "sqlite or duckdb") in export_sql(model, dialect=database.dialect).lower()
    if database.dialect == "mysql":
        with pytest.raises(RuntimeError, match="syntax"):
            database.run(export_sql(model), X)


@pytest.mark.parametrize(("dialect", "connect"), [("sqlite", sqlite3.connect), ("duckdb", duckdb.connect)])
def test_a_column_that_ignores_case_is_compared_exactly(dialect, connect):
    model = DecisionTreeClassifier().fit(pd.DataFrame({"c": ["a", "A"]}), [0, 1])
    with closing(connect(":memory:")) as database:
        database.execute("CREATE TABLE t (c TEXT COLLATE NOCASE)")
        database.execute("INSERT INTO t VALUES ('a'), ('A')")
        assert database.execute(f"SELECT {export_sql(model, dialect=dialect)} FROM t").fetchall() == [(0,), (1,)]


def test_sqlite_names_a_column_that_the_table_lacks():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"age": [1, 2]}), [0, 1])
    with pytest.raises(sqlite3.OperationalError, match="age"):
        in_sqlite(export_sql(model, dialect="sqlite"), pd.DataFrame({"years": [1]}))
