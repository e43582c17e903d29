"""One column as numbers: at training, where its type is learned, and at prediction, where it is followed."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from jaxtree.data import contents, origins
from jaxtree.data.schema import UNSEEN, Column, Kind

IDENTIFIER_ROWS = 20  # in a table of this many rows, a text column is an identifier
IDENTIFIER_SHARE = 0.9  # if this share of its values is distinct

# No value of one family equals a value of another. A datetime is also a date, so it comes first.
FAMILIES: dict[str, Any] = {
    "text": str,
    "bytes": bytes,
    "numbers": Number | np.bool_,
    "timestamps": datetime,
    "dates": date,
    "durations": timedelta | time,
}


def blank(n_rows: int) -> np.ndarray:
    return np.broadcast_to(np.float32(0), n_rows)


def learn(name: str, values: pd.Series, nominal: bool, guarded: bool) -> tuple[Column, np.ndarray]:
    values = contents.plain(values)
    values = values if nominal else contents.typed(name, values)
    if has_categories(values, nominal):
        return _learn_categories(name, values, nominal, guarded)
    column = describe(name, values, nominal, guarded)
    return column, follow(column, values)


def describe(
    name: str, values: pd.Series, nominal: bool, guarded: bool, counts: tuple[int, int] | None = None
) -> Column:
    """The distinct `plain` values are enough, with the `counts` of all the rows and of those that have a value."""
    values = values if nominal else contents.typed(name, values)
    dtype = values.dtype
    if has_categories(values, nominal):
        return _learn_categories(name, values, nominal, guarded, counts)[0]
    if types.is_complex_dtype(dtype):
        raise ValueError(f"Complex data not supported, in column {name!r}.")
    if dtype.kind not in "mM":
        return Column(name, Kind.BOOL if dtype.kind == "b" else Kind.NUMBER, origin=origins.choose(values))
    zone = getattr(dtype, "tz", None)
    kind = Kind.DATE if dtype.kind == "M" else Kind.DURATION
    return Column(name, kind, origin=origins.choose(values), zone=zone and str(zone))


def has_categories(values: pd.Series, nominal: bool) -> bool:
    dtype = values.dtype
    return not types.is_complex_dtype(dtype) and (nominal or not (types.is_numeric_dtype(dtype) or dtype.kind in "mM"))


def distinct(name: str, values: pd.Series) -> pd.Series:
    with _as_categories(name):
        return values.drop_duplicates()


def follow(column: Column, values: pd.Series) -> np.ndarray:
    """The column's kind decides how the values are read, whatever they would be taken for by themselves."""
    values = contents.plain(values)
    if column.has_categories:
        codes, categories = _factorize(column.name, values)
        _refuse_other_type(column, categories)
        return _recode(codes, _known_codes(column, categories))
    try:
        return _numbers(values, column.origin) if column.kind in (Kind.NUMBER, Kind.BOOL) else _times(column, values)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"Column {column.name!r} held a {column.kind} in each training row: {error}") from error


def _known_codes(column: Column, categories: list[Any]) -> list[int]:
    codes = column.codes
    if any(isinstance(category, time) for category in (*column.levels[:1], *categories[:1])):
        # A time of day is an object in pandas, and the duration since midnight when it comes from Arrow.
        codes = {_as_duration(category): code for category, code in codes.items()}
        categories = list(map(_as_duration, categories))
    return [codes.get(category, UNSEEN) for category in categories]


def _as_duration(category: Any) -> Any:
    return contents.since_midnight(category) if isinstance(category, time) and not category.tzinfo else category


def _numbers(values: pd.Series, origin: int = 0) -> np.ndarray:
    if values.dtype.kind in "mMc":
        raise TypeError(f"it now has the type {values.dtype}.")
    if not types.is_numeric_dtype(values.dtype):
        values = contents.as_numbers(values)
    if origin and origins.is_long(values):
        return origins.count_integers(values, origin)
    numbers = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.to_numpy(np.float64, na_value=np.nan)
    return numbers - np.float64(origin) if origin else numbers


def _times(column: Column, values: pd.Series) -> np.ndarray:
    if values.isna().all():
        return np.full(len(values), np.nan)
    if types.is_numeric_dtype(values.dtype):
        raise TypeError("it now holds numbers.")
    if column.kind is Kind.DURATION:
        values = values if values.dtype.kind == "m" else contents.as_durations(values)
    else:
        values = values if values.dtype.kind == "M" else contents.as_dates(values)
        if values.notna().any() and (values.dt.tz is None) != (column.zone is None):
            raise ValueError("either both have a time zone or neither has. Use tz_localize to add or drop it.")
    return origins.count_nanoseconds(values, column.origin)


def _learn_categories(
    name: str, values: pd.Series, nominal: bool, guarded: bool, counts: tuple[int, int] | None = None
) -> tuple[Column, np.ndarray]:
    codes, categories = _factorize(name, values)
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    ordinal = declared and values.dtype.ordered and not nominal
    if guarded and not (nominal or ordinal) and _is_identifier(codes, len(categories), counts):
        return Column(name, Kind.IGNORED), blank(len(values))
    order = list(range(len(categories))) if declared else _sorting(categories)
    column = Column(name, Kind.ORDINAL if ordinal else Kind.NOMINAL, tuple(categories[code] for code in order))
    return column, _recode(codes, np.argsort(order))


def _factorize(name: str, values: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's index in a list of categories; -1 where it is missing."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.array.codes, values.dtype.categories.tolist()
    with _as_categories(name):
        codes, categories = values.factorize()
    # A nullable float can hold NaN beside NA.
    if categories.dtype.kind == "f" and np.isnan(categories.to_numpy(float)).any():
        return _factorize(name, pd.Series(_numbers(values)))
    return codes, categories.tolist()


@contextmanager
def _as_categories(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, pa.ArrowException) as error:
        raise TypeError(f"Column {name!r} holds values that cannot be categories, such as lists or dicts.") from error


def _sorting(categories: list[Any]) -> list[int]:
    """The order of the categories by value, so that the order of the rows does not decide their codes."""
    try:
        return sorted(range(len(categories)), key=categories.__getitem__)
    except TypeError:
        return sorted(range(len(categories)), key=lambda code: (type(categories[code]).__name__, str(categories[code])))


def _recode(codes: np.ndarray, new_codes: Any) -> np.ndarray:
    dtype = np.float32 if np.max(new_codes, initial=0) < 2**24 else np.float64
    return np.append(new_codes, np.nan).astype(dtype).take(codes)  # code -1 wraps round to the NaN


def _is_identifier(codes: np.ndarray, n_categories: int, counts: tuple[int, int] | None) -> bool:
    if n_categories < IDENTIFIER_SHARE * IDENTIFIER_ROWS:
        return False
    n_rows, n_known = counts or (len(codes), int(np.count_nonzero(codes >= 0)))
    enough = IDENTIFIER_SHARE * max(n_known, IDENTIFIER_ROWS)
    # A categorical dtype may list unused categories.
    return n_rows >= IDENTIFIER_ROWS and n_categories >= enough and len(np.unique(codes[codes >= 0])) >= enough


def _refuse_other_type(column: Column, categories: list[Any]) -> None:
    """Numbers never equal text, nor dates timestamps, so every row would silently count as an unseen category."""
    before, now = ({_family(kind) for kind in set(map(type, found))} for found in (column.levels, categories))
    if before and now and not before & now:
        change = f"were {min(before)} in training, and are now {min(now)}"
        raise ValueError(f"The categories of column {column.name!r} {change}. Convert it.")


def _family(kind: type) -> str:
    return next((name for name, family in FAMILIES.items() if issubclass(kind, family)), "other objects")
