"""Columns as people have them: each type means the same in every library, in training and at prediction."""

import datetime as dt
import warnings
from decimal import Decimal
from unittest import mock

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from checks import assert_same_tree
from numpy.testing import assert_array_equal
from pyarrow import parquet

import jaxtree
from jaxtree import DecisionTreeClassifier as Classifier
from jaxtree.data import batches, inputs
from jaxtree.data.evidence import Evidence, Inquiry, concatenate

# Each value is a class, and so is the missing value. As ranks, the values ascend; the rows do not.
RANKS = [2, 0, None, 1, 1, 2, 0, None, 2]
Y = np.array([3 if rank is None else rank for rank in RANKS])
TEXTS, GRADES = ["", "nan", "雪"], ["low", "mid", "high"]
TIMES = [dt.datetime(1969, 12, 31, 23), dt.datetime(2026, 3, 29, 2, 30), dt.datetime(2026, 3, 29, 2, 30, 1)]
ZONED = [time.replace(tzinfo=dt.UTC) for time in TIMES]
DAYS = [dt.date(1900, 1, 1), dt.date(2024, 2, 29), dt.date(2024, 3, 1)]
SPANS = [dt.timedelta(days=-1), dt.timedelta(0), dt.timedelta(seconds=1)]
CLOCK = [dt.time(0), dt.time(9, 30), dt.time(23, 59, 59)]
LARGE = 2**60


def in_pandas(dtype):
    return lambda values: pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


def in_polars(dtype=None):
    return lambda values: pl.DataFrame({"c": pl.Series(values, dtype=dtype)})


def in_arrow(dtype=None):
    return lambda values: pa.table({"c": pa.array(values, dtype)})


def in_chunks(values):
    return pa.table({"c": pa.chunked_array([pa.array(part).dictionary_encode() for part in (values[:4], values[4:])])})


def as_decimals(make):
    return lambda values: make([None if value is None else Decimal(str(value)) for value in values])


def as_numerals(make, blank=None):
    return lambda values: make([blank if value is None else f" {value}" for value in values])


def in_units(*makers):
    return [make(unit) for unit in ("s", "ms", "us", "ns") for make in makers]


# A kind of column, three of its values, and the ways to hold them.
FAMILIES = {
    "floats": ("number", [-1.5, 0.25, 8.0], [
        *map(in_pandas, ["float16", "float32", "float64", "Float32", "Float64", "double[pyarrow]", "Sparse[float]"]),
        in_polars(pl.Float32), in_polars(), in_arrow(pa.float32()), in_arrow(), in_pandas(object),
        as_numerals(in_pandas(object), " "), as_numerals(in_pandas("string"), "?"), as_numerals(in_polars(), "NA"),
        as_numerals(in_arrow()), lambda values: in_pandas(object)(["" if value is None else value for value in values]),
    ]),
    "decimals": ("number", [0.1, 0.3, 1234567.89], [
        in_pandas(float), as_decimals(in_arrow()), as_decimals(in_polars(pl.Decimal(12, 2))),
        as_decimals(in_pandas(object)),
    ]),
    "integers": ("number", [0, 1, 127], [
        *map(in_pandas, ["Int8", "UInt16", "Int64", "UInt64", "int32[pyarrow]", object]),
        in_polars(pl.UInt8), in_polars(), in_arrow(pa.int16()), in_arrow(pa.uint64()),
    ]),
    "large integers": ("number", [2**53 - 2, 2**53 - 1, 2**53], [in_pandas("Int64"), in_polars(), in_arrow()]),
    "integers that float64 merges": ("number", [LARGE + 1, LARGE + 2, LARGE + 4], [
        *map(in_pandas, ["Int64", "UInt64", "int64[pyarrow]", object]), in_polars(), in_arrow(),
        as_decimals(in_pandas(object)), as_decimals(in_arrow()),
    ]),
    "whole numerals": ("nominal", ["007", "10", "7"], [in_pandas(object), in_pandas("string"), in_arrow()]),
    "numerals beside a word": ("nominal", ["1.5", "2.5", "many"], [in_pandas(object), in_arrow()]),
    "declared numerals": ("nominal", ["3.1", "3.10", "3.9"], [in_pandas("category"), in_chunks]),
    "declared integers": ("nominal", [1, 2, 3], [in_pandas(pd.CategoricalDtype([1, 2, 3])), in_chunks]),
    "text": ("nominal", TEXTS, [
        *map(in_pandas, [object, None, "string[python]", "string[pyarrow]", pd.ArrowDtype(pa.string()), "category"]),
        in_polars(), in_polars(pl.Categorical), in_arrow(), in_arrow(pa.large_string()), in_arrow(pa.string_view()),
        in_chunks,
    ]),
    "grades": ("ordinal", GRADES, [
        in_pandas(pd.CategoricalDtype(GRADES, ordered=True)), in_polars(pl.Enum(GRADES)),
        lambda values: pa.table(in_pandas(pd.CategoricalDtype(GRADES, ordered=True))(values)),
    ]),
    "times": ("date", TIMES, [
        *in_units(lambda unit: in_pandas(f"datetime64[{unit}]"), lambda unit: in_arrow(pa.timestamp(unit))),
        in_pandas("timestamp[us][pyarrow]"), in_polars(), in_pandas(object),
    ]),
    "zoned times": ("date", ZONED, [
        in_pandas("datetime64[ns, UTC]"), in_pandas("datetime64[s, Europe/Berlin]"), in_polars(),
        in_arrow(pa.timestamp("ms", "Asia/Kathmandu")), in_pandas(object),
        lambda values: in_pandas(object)(
            [value and value.astimezone(dt.timezone(dt.timedelta(hours=at))) for at, value in enumerate(values)]
        ),
    ]),
    "days": ("date", DAYS, [
        in_pandas("datetime64[s]"), in_pandas("date32[pyarrow]"), in_polars(), in_arrow(), in_arrow(pa.date64()),
        lambda values: pd.DataFrame({"c": pd.to_datetime(values).to_period("D")}), in_pandas(object),
        lambda values: in_pandas(object)([value and pd.Period(value, "D") for value in values]),
    ]),
    "durations": ("duration", SPANS, [
        *in_units(lambda unit: in_pandas(f"timedelta64[{unit}]"), lambda unit: in_arrow(pa.duration(unit))),
        in_polars(), in_pandas(object),
    ]),
    "times of day": ("duration", CLOCK, [
        in_pandas(object), in_pandas("time64[us][pyarrow]"), in_polars(), in_arrow(), in_arrow(pa.time32("s")),
    ]),
}  # fmt: skip


@pytest.mark.parametrize("family", FAMILIES)
def test_every_way_to_hold_a_column_gives_the_same_tree_and_is_understood_by_the_others(family):
    kind, values, makers = FAMILIES[family]
    tables = [make([None if rank is None else values[rank] for rank in RANKS]) for make in makers]
    first = Classifier().fit(tables[0], Y)
    for table in tables:
        model = Classifier().fit(table, Y)
        assert model.schema_.columns[0].kind == kind
        assert_same_tree(model.tree_, first.tree_)
        for other in tables:
            assert_array_equal(model.predict(other), Y)


@pytest.mark.parametrize("make", [*map(in_pandas, ["boolean", "bool[pyarrow]", object]), in_polars(), in_arrow()])
def test_true_false_and_unknown(make):
    model = Classifier().fit(make([True, None, False]), ["yes", "unknown", "no"])
    assert model.schema_.columns[0].kind == "bool"
    assert list(model.predict(in_pandas(object)([False, None, True]))) == ["no", "unknown", "yes"]
    assert list(model.predict(in_pandas(bool)([True, False]))) == ["yes", "no"]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT])
@pytest.mark.parametrize("known", ["a", 1.5])
def test_every_spelling_of_a_missing_value_is_the_same_missing_value(known, missing):
    model = Classifier().fit(pd.DataFrame({"c": [known, known, None]}), [0, 0, 1])
    assert list(model.predict(in_pandas(object)([missing, known]))) == [1, 0]
    assert list(model.predict(in_pandas(object)([missing]))) == [1]


@pytest.mark.parametrize("make", [in_pandas(float), in_pandas(object), in_arrow(), in_polars()])
def test_a_column_of_missing_values_alone_is_harmless_whatever_its_type(make):
    for values in (TEXTS, TIMES, ZONED, SPANS, [1, 2, 3]):
        model = Classifier().fit(pd.DataFrame({"c": [*values, None]}), [0, 0, 0, 1])
        assert list(model.predict(make([None, None]))) == [1, 1]
    assert Classifier().fit(make([None] * 3), [0, 1, 1]).get_n_leaves() == 1


def test_an_ordered_category_is_cut_in_its_own_order_and_a_plain_one_anywhere():
    y = [0, 1, 0]
    assert Classifier().fit(in_pandas(pd.CategoricalDtype(GRADES))(GRADES), y).get_n_leaves() == 2
    ordinal = in_pandas(pd.CategoricalDtype(GRADES, ordered=True))
    assert Classifier().fit(ordinal(GRADES), y).get_n_leaves() == 3
    model = Classifier().fit(ordinal(["low", "low", "mid"]), [0, 0, 1])
    assert list(model.predict(pd.DataFrame({"c": ["high", "unheard of"]}))) == [1, 0]


def test_categories_are_matched_by_value_and_not_by_code():
    model = Classifier().fit(in_pandas("category")(["a", "b", "c"]), [0, 1, 2])
    for dtype in (pd.CategoricalDtype(["z", "c", "a"]), pd.CategoricalDtype(["c", "a"], ordered=True)):
        assert list(model.predict(in_pandas(dtype)(["c", "a"]))) == [2, 0]


def test_categories_that_look_alike_stay_apart():
    X = in_pandas(object)(["1", 1, "1.0", " 1", "A", "a", "é", "e\u0301", "a\0b", "a\0c", "None", None, (1, 2)])
    assert_array_equal(Classifier().fit(X, range(len(X))).predict(X), range(len(X)))


@pytest.mark.parametrize("make", [in_pandas("Int64"), in_pandas("int64[pyarrow]"), in_polars(), in_arrow()])
def test_codes_beyond_the_reach_of_a_float_stay_apart_beside_a_missing_value(make):
    X = make([2**60, 2**60 + 1, None])
    assert list(Classifier(categorical_features=["c"]).fit(X, [0, 1, 2]).predict(X)) == [0, 1, 2]


def test_nan_in_a_nullable_float_is_a_missing_value_and_not_a_category():
    X = pd.DataFrame({"c": pd.arrays.FloatingArray(np.array([1, np.nan, 0]), np.array([False, False, True]))})
    assert Classifier(categorical_features=["c"]).fit(X, [0, 1, 1]).schema_.columns[0].levels == (1,)


@pytest.mark.parametrize("chosen", [["code"], [1], [-1], [False, True], np.array([1]), pd.Index(["code"])])
def test_numbers_can_be_declared_categories(chosen):
    X = pd.DataFrame({"x": 0.0, "code": [10, 20, 30]})
    model = Classifier(categorical_features=chosen).fit(X, [0, 1, 0])
    assert model.get_n_leaves() == 2
    assert list(model.predict(X.assign(code=[20.0, np.nan, 21.0]))) == [1, 0, 0]


@pytest.mark.parametrize(
    ("start", "unit"), [("2026-03-01", "ns"), ("1700-01-01", "ns"), ("2026-03-01", "us"), ("9999-12-31", "us")]
)
def test_times_one_tick_apart_stay_apart(start, unit):
    X = pd.DataFrame({"when": np.datetime64(start, unit) + np.arange(8)})
    assert_array_equal(Classifier().fit(X, range(8)).predict(X), range(8))


def test_a_far_date_that_stands_for_never_blurs_no_other():
    when = np.r_[np.datetime64("2026-03-01", "us") + np.arange(4), [np.datetime64("9999-12-31", "us")] * 9]
    X, y = pd.DataFrame({"when": when}), np.arange(13).clip(max=4)
    assert_array_equal(Classifier().fit(X, y).predict(X), y)


def test_dates_may_come_back_as_text_or_objects():
    model = Classifier().fit(in_pandas("datetime64[s]")(DAYS), [0, 1, 2])
    for values in (DAYS, [day.isoformat() for day in DAYS]):
        assert list(model.predict(in_pandas(object)(values))) == [0, 1, 2]


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ([1, 2, 3], TEXTS), ([1, 2, 3], TIMES), ([1, 2, 3], SPANS), (TEXTS, [1, 2, 3]), (TEXTS, [b"a"]),
        (TIMES, [1, 2, 3]), (TIMES, ZONED), (ZONED, TIMES), (TIMES, SPANS), (SPANS, TIMES),
    ],
)  # fmt: skip
def test_a_column_that_has_changed_type_is_named(before, now):
    model = Classifier().fit(pd.DataFrame({"age": before}), [0, 1, 2])
    with pytest.raises(ValueError, match="'age'"):
        model.predict(pd.DataFrame({"age": now}))


@pytest.mark.parametrize(("seconds", "dtype"), [([1, None], object), (["1", "0"], object), ([1, 0], "category")])
def test_a_number_is_never_taken_for_a_duration_in_nanoseconds(seconds, dtype):
    model = Classifier().fit(pd.DataFrame({"c": SPANS}), [0, 1, 2])
    with pytest.raises(ValueError, match=r"'c'.*without a unit"):
        model.predict(in_pandas(dtype)(seconds))
    assert list(model.predict(in_pandas(object)(["-1 days", 0, np.timedelta64(1, "s")]))) == [0, 1, 2]


@pytest.mark.parametrize("convert", [lambda X: X, pl.from_pandas, pa.table], ids=["pandas", "polars", "arrow"])
def test_columns_are_matched_by_name(convert):
    X, y = pd.DataFrame({"collect": [0, 0, 1, 1], "b": list("xyxy"), "unused": 0.0}), [0, 1, 2, 3]
    model = Classifier().fit(convert(X), y)
    assert list(model.feature_names_in_) == list(X.columns)
    assert list(model.predict(convert(X.assign(notes=[[1], [], [2], [3]]).iloc[:, ::-1]))) == y
    with pytest.raises(ValueError, match="'b'"):
        model.predict(convert(X.rename(columns={"b": "B"})))


@pytest.mark.parametrize("labels", [[0, 1], [1, 0], [7, 3], [("a", 1), ("a", 2)]])
def test_labels_that_are_not_text_are_matched_too(labels):
    X = pd.DataFrame([[0, 0], [0, 1], [1, 0], [1, 1]], columns=labels)
    model = Classifier().fit(X, range(4))
    for new in (X.iloc[:, ::-1], X.iloc[:, ::-1].assign(extra=9)):
        assert_array_equal(model.predict(new), range(4))


def test_a_model_of_named_columns_takes_an_array_by_position_and_says_so():
    X = pd.DataFrame({"x": [1, 2, 1], "c": list("aab")})
    with pytest.warns(UserWarning, match="feature names"):
        assert list(Classifier().fit(X, [0, 1, 2]).predict(X.to_numpy())) == [0, 1, 2]


def test_rows_are_paired_by_position_and_an_index_is_never_a_feature():
    X, y = pd.DataFrame({"x": [1, 2, 3]}, index=[9, 0, 4]), pd.Series(["a", "b", "c"], index=[4, 9, 0])
    for table in (X, pa.Table.from_pandas(X)):
        model = Classifier().fit(table, y, pd.Series([1, 1, 0], index=[0, 4, 9]))
        assert list(model.feature_names_in_) == ["x"]
        assert list(model.predict(table)) == ["a", "b", "b"]


def test_long_columns_are_encoded_alike_on_several_threads():
    rng = np.random.default_rng(0)
    ranks = rng.integers(0, 3, (4, 60_000))
    X = pd.DataFrame(
        {str(at): pd.Series(kind).take(ranks[at]).array for at, kind in enumerate([TEXTS, TIMES, SPANS, GRADES])}
    )
    y = 3 ** np.arange(4) @ ranks
    model = Classifier(n_jobs=3).fit(X, y)
    assert_array_equal(model.predict(pl.from_pandas(X)), y)
    assert_same_tree(model.tree_, Classifier(n_jobs=1).fit(X, y).tree_)


@pytest.mark.parametrize("n_categories", [61, 62, 63, 64, 65])
@pytest.mark.parametrize("ordered", [False, True])
def test_categories_around_the_width_of_a_mask_are_told_apart(n_categories, ordered):
    """Unseen and missing ones follow the heavier side."""
    categories = [f"v{code:02}" for code in range(n_categories)]
    X = pd.DataFrame({"x": pd.Categorical(categories * 3, categories, ordered)})
    new = pd.DataFrame({"x": [*categories, "new", None]})
    for rare in categories[0], categories[-2:], categories[-1]:
        model = Classifier().fit(X, np.isin(X.x, rare))
        assert list(model.predict(new)) == [*np.isin(categories, rare), False, False]


def kinds(model):
    return [column.kind for column in model.schema_.columns]


def test_each_column_of_an_array_of_objects_is_judged_by_itself():
    X = pd.DataFrame({"x": [0.5, 1.5, 2.5], "n": [1, 2, 3], "b": [True, False, True], "c": list("pqp"), "d": DAYS})
    assert kinds(Classifier().fit(X.to_numpy(), [0, 1, 2])) == ["number", "number", "bool", "nominal", "date"]
    assert kinds(Classifier().fit(X.to_numpy().astype(str)[:, :2], [0, 1, 2])) == ["number", "nominal"]


@pytest.mark.parametrize("values", [[1.5, 2.5, 3.5], ["1.5", "2.5", "3.5"], [Decimal(n) for n in "123"], DAYS, CLOCK])
def test_a_nominal_column_stays_nominal_whatever_it_holds(values, tmp_path):
    """Older models have such columns without having asked for them."""
    X = in_pandas(object)(values)
    Classifier(categorical_features=["c"]).fit(X, [0, 1, 0]).save(tmp_path / "model")
    model = jaxtree.load(tmp_path / "model")
    assert model.schema_.columns[0].levels == tuple(values)
    for table in [X] if values is DAYS else [X, in_arrow()(values)]:
        assert list(model.predict(table)) == [0, 1, 0]


def test_times_with_and_without_a_zone_have_no_order():
    with pytest.raises(ValueError, match=r"'c'.*time zone.*categorical_features"):
        Classifier().fit(in_pandas(object)([TIMES[0], ZONED[1]]), [0, 1])


@pytest.mark.parametrize(
    "values",
    [LARGE + np.arange(8), np.arange(8) + np.iinfo(np.int64).min, np.iinfo(np.uint64).max - np.arange(8, dtype="u8")],
)
def test_large_whole_numbers_stay_apart_in_an_array_and_in_a_saved_model(values, tmp_path):
    X = values[:, None]
    Classifier().fit(X, range(8)).save(tmp_path / "model")
    model = jaxtree.load(tmp_path / "model")
    for table in X, X.tolist(), X.astype(str), X.astype(object):
        assert_array_equal(model.predict(table), range(8))
    assert_array_equal(model.predict([[-np.inf], [np.inf]]), [values.argmin(), values.argmax()])


def test_large_whole_numbers_stay_apart_beside_fractions_in_a_list_of_rows():
    rows = [[LARGE + step, 0.5] for step in range(4)]
    assert_array_equal(Classifier().fit(rows, range(4)).predict(rows), range(4))


def test_a_large_column_is_compared_exactly_with_values_of_any_size_and_type():
    model = Classifier().fit(np.array([[LARGE], [LARGE + 1]]), [0, 1])
    assert list(model.predict(np.array([[-(2**63)], [0], [2**63 - 1]]))) == [0, 0, 1]
    assert list(model.predict(np.array([[LARGE], [2 * LARGE]], np.float32))) == [0, 1]
    assert list(model.predict(np.array([[7]], np.int8))) == [0]


def test_hashes_blur_no_small_number_beside_them():
    X = np.r_[0, 1, 2, LARGE + 2**40 * np.arange(9)][:, None]
    assert_array_equal(Classifier().fit(X, range(12)).predict(X), range(12))


def test_a_file_in_parts_is_judged_as_the_whole_table_is(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "PART_CELLS", 1)
    monkeypatch.setattr(batches, "PART_ROWS", 1)
    rows = range(40)
    X = pa.table(
        {
            "late fraction": [" ", *map(str, range(38)), "0.5"],
            "late word": [f"{row % 5}.5" for row in range(39)] + ["many"],
            "late and large": [None, *range(9), *range(LARGE, LARGE + 30)],
            "clock": [dt.time(row // 2, 30) for row in rows],
        }
    )
    y = np.arange(40) % 3
    parquet.write_table(X.append_column("y", pa.array(y)), tmp_path / "t.parquet", row_group_size=7)
    found, wanted = Classifier().fit(tmp_path / "t.parquet", "y"), Classifier().fit(X, y)
    assert kinds(found) == ["number", "nominal", "number", "duration"]
    assert found.schema_ == wanted.schema_ and found.schema_.columns[2].origin
    assert_same_tree(found.tree_, wanted.tree_)


def column_of_shards(*shards):
    def examine(every_value):
        return [{"c": Evidence.of("c", shard, False, every_value)} for shard in shards]

    cluster = mock.Mock(gather=mock.Mock(side_effect=[examine(False), examine(True)]))
    schema = Inquiry(set(), True, cluster, concatenate).schema({"c": None}, dict.fromkeys, named=True)
    return schema.columns[0]


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        (pd.Series(["1", "2"]), pd.Series(["2.5"]), "number"),
        (pd.Series(["1.5"]), pd.Series(["many"]), "nominal"),
        (pd.Series([1.5]), pd.Series(["2.5", " "]), "number"),
        (pd.Series([1.5]), pd.Series([2.5, pd.NA]), "number"),
        (pd.Series([1.5], dtype=object), pd.Series(["many"], dtype=object), "nominal"),
        (pd.Series([5, LARGE]), pd.Series([LARGE + 1, LARGE + 2, None], dtype=object), "number"),
        (pd.Series(TIMES), pd.Series(DAYS), "date"),
    ],
)
def test_shards_are_judged_as_the_whole_table_is(first, second, kind):
    whole = pd.DataFrame({"c": pd.concat([first, second])})
    column = column_of_shards(first, second)
    assert column.kind == kind
    assert column == Classifier().fit(whole, np.zeros(len(whole))).schema_.columns[0]


def test_integer_categories_that_differ_between_shards_stay_categories():
    column = column_of_shards(pd.Series([3, 1], dtype="category"), pd.Series([2, 3], dtype="category"))
    assert (column.kind, column.levels) == ("nominal", (1, 2, 3))


def test_a_column_whose_categories_are_all_unseen_gets_a_warning_if_it_is_used():
    X = pd.DataFrame({"answer": ["Yes", "No", "No"]})
    model, respelled = Classifier().fit(X, [1, 0, 0]), pd.DataFrame({"answer": [None, "Y", "N"]})
    with pytest.warns(UserWarning, match="'answer'"):
        model.predict(respelled)
    with warnings.catch_warnings(action="error"):
        model.predict(pd.DataFrame({"answer": ["Y", "No"]}))
        model.predict(pd.DataFrame({"answer": [None]}))
        inputs.follow_schema(respelled, model.schema_, "model", is_used=lambda feature: False)


def test_a_model_says_nothing_of_a_column_that_it_never_splits_on():
    X = pd.DataFrame({"x": [0, 1], "idle": "a"})
    with warnings.catch_warnings(action="error"):
        assert list(Classifier().fit(X, [0, 1]).predict(X.assign(idle="b"))) == [0, 1]


def test_split_scores_adds_the_origin_back():
    start = pd.Timestamp("2026-03-29")
    X = pd.DataFrame({"id": [LARGE + 1, LARGE + 3], "time": start + pd.to_timedelta([1, 3], unit="ns")})
    assert list(jaxtree.split_scores(X, [0, 1]).threshold) == pytest.approx([LARGE, start.value])


def test_the_exports_add_the_origin_back():
    X = LARGE + np.array([[0, 0], [2, 0]])
    model = Classifier(kernel="xla").fit(X, [0, 1])
    assert f"x0 <= {LARGE + 1} " in jaxtree.export_text(model)
    assert str(LARGE) in [label.get_text() for label in jaxtree.plot_decision_boundary(model, X).get_xticklabels()]
    assert list(model.predict(jnp.array([[5.0, 0], [2.0 * LARGE, 0]]))) == [0, 1]
    with pytest.raises(ValueError, match="'x0'"):
        jaxtree.to_sklearn(model)
