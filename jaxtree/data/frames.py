"""Tables whose columns have types of their own: pandas, Polars and Arrow."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxtree.data import columns, contents
from jaxtree.data.inputs import is_from_dtype
from jaxtree.data.schema import UNSEEN, Column, Kind, Schema
from jaxtree.data.tables import Columns, Table
from jaxtree.runtime.threads import Workers

THREADED_ROWS = 20_000  # shorter columns are encoded sooner on one thread

Result = TypeVar("Result")


def as_frame(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        table = pa.table(X)
        # What pandas leaves of an index without a name. As a feature, it would give away the order of the rows.
        table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
        X = pd.DataFrame({index: contents.from_arrow(column) for index, column in enumerate(table.columns)}, copy=False)
        X.columns = table.column_names
    if X.empty:
        raise ValueError(f"X is empty: it has {X.shape[0]} rows and {X.shape[1]} columns.")
    return X


def frame_of_rows(rows: Sequence[Any]) -> pd.DataFrame:
    """Lists of mixed values, typed column by column. NumPy would turn the numbers beside a text column into text."""
    return pd.DataFrame([[None if value is pd.NA else value for value in row] for row in rows])


def in_position_order(frame: pd.DataFrame, n_features: int) -> pd.DataFrame:
    """A frame labelled 0, 1, 2 and so on, with those columns back in that order and any named ones gone."""
    labels = [label for label in frame.columns if isinstance(label, int)]
    positions = list(range(n_features))
    return frame[positions] if sorted(labels) == positions else frame


def learn_schema(
    X: Any, names: list[str], named: bool, nominal: Any, guarded: bool, workers: Workers
) -> tuple[Schema, Table]:
    refuse_repeats(names, names)
    forced = nominal_names(nominal, names)
    series = [values for _, values in _framed(X).items()]
    learned = _each(lambda at: columns.learn(names[at], series[at], names[at] in forced, guarded), series, workers)
    schema = Schema(tuple(column for column, _ in learned), named)
    report_identifiers(schema)
    return schema, Columns([values for _, values in learned])


def report_identifiers(schema: Schema) -> None:
    left_out = [column.name for column in schema.columns if column.kind is Kind.IGNORED]
    fix = "If it holds numbers or dates, convert it; to use it as it is, list it in categorical_features."
    if len(left_out) == len(schema):
        raise ValueError(
            f"There is nothing to learn from: every column is left out ({', '.join(map(repr, left_out))}), "
            f"as nearly all its values are distinct, like those of an identifier. {fix}"
        )
    for name in left_out:
        warnings.warn(
            f"Column {name!r} is left out: nearly all its values are distinct, like those of an identifier. {fix}",
            stacklevel=2,
        )


def follow_schema(
    X: Any, schema: Schema, by_name: bool, n_jobs: int | None, is_used: Callable[[int], bool] | None = None
) -> Table:
    frame = _framed(X)
    names = [str(name) for name in frame.columns] if by_name else schema.names
    needed = [column.name for column in schema.columns if column.kind is not Kind.IGNORED]
    refuse_repeats(names, needed)
    given = {name: values for name, (_, values) in zip(names, frame.items(), strict=True)}
    if absent := [name for name in needed if name not in given]:
        raise ValueError(f"X lacks columns that the model was fitted on: {', '.join(map(repr, absent))}.")

    def encode(column: Column) -> np.ndarray:
        return columns.blank(len(frame)) if column.kind is Kind.IGNORED else columns.follow(column, given[column.name])

    with Workers(n_jobs if len(frame) >= THREADED_ROWS else 1) as workers:
        encoded = workers.map(encode, schema.columns)
    for feature, column in enumerate(schema.columns):
        if column.levels and _are_all_unseen(encoded[feature]) and (is_used is None or is_used(feature)):
            warnings.warn(
                f"No category in column {column.name!r} was seen in training, so the column tells the model nothing. "
                "Check that they are spelled as in the model's schema_.",
                stacklevel=2,
            )
    return Columns(encoded)


def _are_all_unseen(codes: np.ndarray) -> bool:
    """Missing values apart. The first row settles it for nearly every column."""
    return not codes[0] > UNSEEN and np.fmax.reduce(codes) == UNSEEN


def _each(work: Callable[[int], Result], series: list[pd.Series], workers: Workers) -> list[Result]:
    positions = range(len(series))
    return workers.map(work, positions) if len(series[0]) >= THREADED_ROWS else list(map(work, positions))


def _framed(X: Any) -> pd.DataFrame:
    return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, copy=False)


def refuse_repeats(names: list[str], needed: list[str]) -> None:
    counts = Counter(names)
    if repeated := sorted({name for name in needed if counts[name] > 1}):
        raise ValueError(f"X has more than one column named {', '.join(map(repr, repeated))}. Rename them.")


def nominal_names(chosen: Any, names: list[str]) -> set[str]:
    """The columns that `categorical_features` lists by name, by index or as a mask."""
    if is_from_dtype(chosen):
        return set()
    if np.asarray(chosen).dtype == bool:
        if len(chosen) != len(names):
            raise ValueError(f"categorical_features is a mask of {len(chosen)}, but X has {len(names)} columns.")
        return {names[at] for at in np.flatnonzero(chosen)}
    known = {key: name for at, name in enumerate(names) for key in (name, at, at - len(names))}
    if unknown := [key for key in chosen if key not in known]:
        raise ValueError(f"categorical_features lists {unknown}, but X has no such columns.")
    return {known[key] for key in chosen}
