"""The inputs of an ONNX graph, and the operators that turn them into the numbers that the trees compare."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxtree.data.origins import HALF_WORD
from jaxtree.data.schema import EXACT_INTEGERS, UNSEEN, Column, Kind, Schema

if TYPE_CHECKING:
    from jaxtree.export.onnx.graph import Graph

MATRIX = "X"
INT64 = np.iinfo(np.int64)
MISSING_INTEGER = INT64.min  # which is what NaT is
MISSING_TEXTS = ("", "None", "nan", "<NA>")  # ONNX has no null, and onnxruntime makes these of Python's


def read_features(graph: Graph, schema: Schema) -> tuple[str, np.ndarray]:
    """A float64 matrix, and [copies, features]: each feature's columns there. One that was left out has none.

    onnxruntime merges a test for a set with one on the same column just below it, even if they send missing values
    different ways. So a table with categories is given twice, and the depths of a tree take the copies in turn.
    """
    is_read = np.array([column.kind is not Kind.IGNORED or not schema.named for column in schema.columns])
    matrix = _from_columns(graph, schema) if schema.named else _from_matrix(graph, schema)
    positions = is_read.cumsum() - 1
    if not any(column.levels for column in schema.columns):
        return matrix, positions[None]
    return graph.apply("Concat", matrix, matrix, axis=1), np.array([positions, positions + is_read.sum()])


def _from_columns(graph: Graph, schema: Schema) -> str:
    columns = [column for column in schema.columns if column.kind is not Kind.IGNORED]
    return _encoded(graph, columns, [graph.input(column.name, _input_type(column)) for column in columns])


def _from_matrix(graph: Graph, schema: Schema) -> str:
    for column in schema.columns:
        if _input_type(column) is not np.float64:
            raise ValueError(
                f"The one input of a model that was fitted on an array is float64, which cannot hold column "
                f"{column.name!r}. Fit on a DataFrame, whose columns each get an input of their own."
            )
    matrix = graph.input(MATRIX, np.float64, len(schema))
    if schema.is_numeric:
        return matrix
    inputs = [graph.apply("Gather", matrix, feature, axis=1) for feature in range(len(schema))]
    return _encoded(graph, list(schema.columns), inputs)


def _input_type(column: Column) -> Any:
    if column.is_time:
        return np.int64
    if column.origin:
        return _integer_type(column, [column.origin])
    if all(isinstance(category, Real) for category in column.levels):
        large = [category for category in column.levels if isinstance(category, int) and abs(category) > EXACT_INTEGERS]
        return _integer_type(column, large) if large else np.float64
    if all(isinstance(category, str) for category in column.levels):
        return object
    raise ValueError(
        f"ONNX has categories of text or of numbers, and those of column {column.name!r} are neither, or both. "
        "Convert it to text before fitting."
    )


def _integer_type(column: Column, integers: list[int]) -> Any:
    if min(integers) < INT64.min or max(integers) > INT64.max:
        raise ValueError(f"The whole numbers of column {column.name!r} are too large for ONNX's int64. Shift them.")
    return np.int64


def _encoded(graph: Graph, columns: list[Column], inputs: list[str]) -> str:
    encoded = [_encode(graph, column, values) for column, values in zip(columns, inputs, strict=True)]
    return graph.apply("Concat", *(graph.apply("Unsqueeze", values, [1]) for values in encoded), axis=1)


def _encode(graph: Graph, column: Column, values: str) -> str:
    dtype = _input_type(column)
    if dtype is object:
        missing = [text for text in MISSING_TEXTS if text not in column.codes]
        return _codes(graph, values, len(column.levels), len(missing), keys_strings=[*column.levels, *missing])
    if column.levels:
        numbers = _codes(graph, values, len(column.levels), 0, keys_tensor=np.array(column.levels, dtype))
    elif dtype is np.int64:
        numbers = _counted(graph, values, column.offset)
    else:
        return values
    is_missing = graph.apply("Equal", values, MISSING_INTEGER) if dtype is np.int64 else graph.apply("IsNaN", values)
    return graph.apply("Where", is_missing, np.nan, numbers)


def _codes(graph: Graph, values: str, n_categories: int, n_missing: int, **keys: Any) -> str:
    """The keys are the categories, and then the spellings of a missing value."""
    positions = graph.apply(
        "LabelEncoder", values, values_int64s=range(n_categories + n_missing), default_int64=-1, **keys
    )
    codes = np.r_[np.arange(n_categories), np.full(n_missing, np.nan), UNSEEN]  # position -1 is the last
    return graph.apply("Gather", codes, positions)


def _counted(graph: Graph, integers: str, origin: int) -> str:
    """As `origins.count_integers` does it."""
    low = graph.apply("Mod", integers, HALF_WORD)
    high = graph.apply("Div", graph.apply("Sub", integers, low), HALF_WORD)
    high = graph.apply("Sub", graph.as_double(high), float(origin // HALF_WORD))
    low = graph.apply("Sub", graph.as_double(low), float(origin % HALF_WORD))
    return graph.apply("Add", graph.apply("Mul", high, float(HALF_WORD)), low)
