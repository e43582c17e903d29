"""What a column holds, whatever holds it: each is brought into the pandas type that means the same."""

import datetime as dt
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxtree.data.schema import EXACT_INTEGERS

BLANK = ("", "?")

_WORDS = ("NA", "N/A", "NaN", "null", "None", "NaT", "<NA>", "\\N", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".")
_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
# Missing only among numbers, dates or truth values: NA is also a region, and None a kind of alley.
NO_VALUE = (
    *BLANK,
    *sorted({case for word in _WORDS for case in (word, word.lower(), word.upper(), word.title())}),
    *_SPREADSHEET_ERRORS,
)

_NO_VALUE = frozenset(NO_VALUE)
_NUMERAL = re.compile(r"\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)\s*", re.IGNORECASE | re.ASCII)
_FRACTION = re.compile(r"\.\d|[eE]-")
_FIRST_ROWS = 32  # a word among these shows that a column is text, which spares a pass over it

# The first that fits a type is its sort: Python counts bools as numbers, and NumPy its durations too.
_SORTS: dict[str, Any] = {
    "text": str,
    "bools": bool | np.bool_,
    "durations": dt.timedelta | np.timedelta64 | dt.time,
    "dates": dt.date | np.datetime64 | pd.Period,
    "numbers": Real | Decimal,
}


def from_arrow(values: Any) -> pd.Series:
    """An Arrow column in the pandas type that means the same. Left to itself, pandas would round or box some."""
    if pa.types.is_decimal(values.type):
        values = _from_decimals(values)
    if pa.types.is_time(values.type):
        values = values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    nullable = {pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    series = values.to_pandas(date_as_object=False, types_mapper=nullable.get if values.null_count else None)
    if pa.types.is_dictionary(values.type) and not values.type.ordered:
        return series.cat.reorder_categories(series.cat.categories.sort_values())  # they come in the rows' order
    return series


def plain(values: pd.Series) -> pd.Series:
    """The same values, out of the containers that pandas has besides its usual ones."""
    if isinstance(values.dtype, pd.ArrowDtype):
        return from_arrow(pa.array(values.array))
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.to_timestamp()
    return values.sparse.to_dense() if isinstance(values.dtype, pd.SparseDtype) else values


def typed(name: str, values: pd.Series) -> pd.Series:
    """`plain` objects or text as the numbers, bools, dates or durations that they all are; otherwise as they came.

    The answer depends only on which values occur, so the distinct values of a column give that of the whole.
    """
    convert = _converter(values)
    try:
        return convert(values) if convert else values
    except (TypeError, ValueError, OverflowError) as error:
        fix = "Convert it, or list it in categorical_features."
        raise ValueError(f"The values of column {name!r} cannot be put in order ({error}). {fix}") from error


def as_numbers(values: pd.Series) -> pd.Series:
    """Numbers and numerals as float64, or as integers if they are whole and it would round them."""
    objects = _objects(values).to_numpy(object, na_value=np.nan)
    floats = objects.astype(np.float64)
    known = ~np.isnan(floats)
    if not EXACT_INTEGERS <= np.abs(floats[known]).max(initial=0) <= 2.0**64 or (floats[known] % 1).any():
        return pd.Series(floats)
    whole = [int(Decimal(value) if isinstance(value, str) else value) for value in objects[known]]
    integers = np.zeros(len(values), np.int64 if max(whole) < 2**63 else np.uint64)
    try:
        integers[known] = whole
    except OverflowError:
        return pd.Series(floats)
    return pd.Series(pd.arrays.IntegerArray(integers, ~known))


def as_dates(values: pd.Series) -> pd.Series:
    """Dates, periods and ISO 8601 text as timestamps. Those of several time zones are given in UTC."""
    objects = _replacing(_objects(values), pd.Period, pd.Period.to_timestamp)
    zones = {str(getattr(value, "tzinfo", None)) for value in objects.dropna().to_numpy()}
    if len(zones) > 1 and str(None) in zones:
        raise ValueError("some have a time zone and some have none")
    return pd.to_datetime(objects, format="ISO8601", utc=len(zones) > 1)


def as_durations(values: pd.Series) -> pd.Series:
    """Durations, times of day and text such as "2 days". pandas would take a bare number for nanoseconds."""
    objects = _replacing(_objects(values), dt.time, since_midnight)
    known = objects.dropna()
    if _sorts(known) != {"durations"} and any(map(_lacks_unit, known.drop_duplicates())):
        raise ValueError("it now holds numbers without a unit. Convert them with pd.to_timedelta.")
    return pd.to_timedelta(objects)


def since_midnight(time: dt.time) -> dt.timedelta:
    return dt.timedelta(hours=time.hour, minutes=time.minute, seconds=time.second, microseconds=time.microsecond)


def _lacks_unit(value: Any) -> bool:
    """Zero is the same in every unit."""
    is_number = _NUMERAL.fullmatch(value) if isinstance(value, str) else _sort_of(type(value)) == "numbers"
    return bool(is_number) and float(value) != 0


def _as_bools(values: pd.Series) -> pd.Series:
    return as_numbers(values).astype("boolean")


def _converter(values: pd.Series) -> Callable[[pd.Series], pd.Series] | None:
    may_hide_a_type = values.dtype == object or isinstance(values.dtype, pd.StringDtype)
    if not may_hide_a_type or not all(map(_NUMERAL.fullmatch, _texts(values.iloc[:_FIRST_ROWS]))):
        return None
    known = values.dropna()
    sorts = _sorts(known) if values.dtype == object else {"text"}
    if "other" in sorts:
        return None
    if "text" in sorts and (texts := _texts(distinct := known.drop_duplicates().tolist())):
        # Whole numerals are as likely to be codes, such as postcodes, but codes have no fractions.
        are_numerals = sorts <= {"text", "numbers"} and all(map(_NUMERAL.fullmatch, texts))
        return as_numbers if are_numerals and any(map(_has_fraction, distinct)) else None
    converters = {
        ("bools",): _as_bools,
        ("bools", "numbers"): as_numbers,
        ("numbers",): as_numbers,
        ("dates",): as_dates,
        ("durations",): as_durations,
    }
    return converters.get(tuple(sorted(sorts - {"text"})))


def _sorts(values: pd.Series) -> set[str]:
    return set(map(_sort_of, set(map(type, values.to_numpy()))))


def _sort_of(kind: type) -> str:
    return next((name for name, sort in _SORTS.items() if issubclass(kind, sort)), "other")


def _texts(values: Iterable[Any]) -> list[str]:
    return [value for value in values if isinstance(value, str) and value.strip() not in _NO_VALUE]


def _has_fraction(value: Any) -> bool:
    return bool(_FRACTION.search(value)) if isinstance(value, str) else float(value) % 1 > 0


def _objects(values: pd.Series) -> pd.Series:
    """The values as objects, with None for text that stands for no value."""
    objects = values.astype(object)
    return _replacing(
        objects.where(objects.notna(), None), str, lambda text: None if text.strip() in _NO_VALUE else text
    )


def _replacing(objects: pd.Series, kind: type, replacement: Callable[[Any], Any]) -> pd.Series:
    array = objects.to_numpy()
    if not any(issubclass(found, kind) for found in set(map(type, array))):
        return objects
    return pd.Series([replacement(value) if isinstance(value, kind) else value for value in array], dtype=object)


def _from_decimals(values: Any) -> Any:
    if values.type.scale == 0:
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.int64())
    return values.cast(pa.string()).cast(pa.float64())  # through text, to round as a parser would
