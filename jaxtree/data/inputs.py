"""The X that users pass, checked and turned into a table of numbers."""

import warnings
from collections.abc import Callable
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from jaxtree.data.schema import EXACT_INTEGERS, Schema
from jaxtree.data.tables import NUMERIC, Matrix, SparseMatrix, Table, is_numeric_array
from jaxtree.runtime.threads import Workers


def is_batched(X: Any) -> bool:
    """Whether X is a `batches.Batches`. Asking for the class would import pandas for those who pass arrays."""
    return hasattr(type(X), "parts")


def check_features(X: Any) -> Any:
    """X as a 2-D NumPy array, a CSR matrix or a pandas DataFrame, with a row and a column at least."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in NUMERIC:
        return X
    if isinstance(X, str | PathLike):
        raise ValueError("X is a path or text, which only fit and bin_dataset read. Pass the table itself.")
    if hasattr(type(X), "collect"):
        raise TypeError(f"X is a {type(X).__name__}, which holds no rows yet. Collect it first.")
    if hasattr(X, "columns") or hasattr(X, "column_names"):
        from jaxtree.data.frames import as_frame

        return as_frame(X)
    if isinstance(X, list | tuple) and _needs_columns(X):
        from jaxtree.data.frames import frame_of_rows

        return frame_of_rows(X)
    if np.ma.isMaskedArray(X):
        X = np.where(np.ma.getmaskarray(X), _missing_value(X.dtype), X.data)
    X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    # JAX's bfloat16 and other short types are numbers of no kind that NumPy knows.
    return X.astype(np.float32) if X.dtype.kind not in NUMERIC and np.can_cast(X.dtype, np.float32) else X


def _missing_value(dtype: np.dtype) -> np.ndarray:
    if dtype.kind in "mM":
        return np.array("NaT", dtype)
    return np.array(np.nan if dtype.kind in NUMERIC else None)


def _needs_columns(rows: Any) -> bool:
    """Whether one type for the whole table would not do: for text, None, or whole numbers that a float rounds."""
    if not rows:
        raise ValueError("X is empty: it has 0 rows.")
    try:
        array = np.asarray(rows)
    except ValueError as error:
        raise ValueError("X is ragged: its rows do not all have the same length.") from error
    if array.ndim != 2:
        return False
    if array.dtype == np.float64:
        size = np.abs(array)
        return bool(((size >= EXACT_INTEGERS) & (size <= 2.0**64)).any())
    return array.dtype.kind in "OUS"


def has_names(X: Any) -> bool:
    """Whether a checked X names its columns. pandas' own 0, 1, 2 and so on are positions."""
    return hasattr(X, "columns") and list(X.columns) != list(range(X.shape[1]))


def column_names(X: Any) -> list[str]:
    return [str(name) for name in X.columns] if has_names(X) else Schema.of_numbers(X.shape[1]).names


def is_from_dtype(categorical_features: Any) -> bool:
    """Whether the parameter lists no column. The only text that it may be is "from_dtype"."""
    return isinstance(categorical_features, str) or not len(categorical_features)


def has_large_integers(X: Any) -> bool:
    """Whether X is an array with whole numbers that float64 would round."""
    if not (is_numeric_array(X) and X.dtype.kind in "iu" and X.itemsize == 8):
        return False
    return bool(X.max() > EXACT_INTEGERS or X.min() < -EXACT_INTEGERS)


def learn_schema(X: Any, categorical_features: Any, guarded: bool, workers: Workers) -> tuple[Schema, Table]:
    """The columns of a checked training table, and its values as numbers."""
    if is_from_dtype(categorical_features) and not has_large_integers(X) and (table := _as_numbers(X)) is not None:
        return Schema.of_numbers(X.shape[1]), table
    if sparse.issparse(X):
        raise ValueError("categorical_features needs a dense array or a DataFrame, not a sparse matrix.")
    from jaxtree.data import frames

    return frames.learn_schema(X, column_names(X), has_names(X), categorical_features, guarded, workers)


def follow_schema(
    X: Any, schema: Schema, model_name: str, n_jobs: int | None = 1, is_used: Callable[[int], bool] | None = None
) -> Table:
    """New rows as the numbers that the training table would have given.

    `is_used` says whether the model splits on a feature. No warning is given about the values of one that it does not.
    """
    X = check_features(X)
    if not schema.named and has_names(X):
        from jaxtree.data.frames import in_position_order

        X = in_position_order(X, len(schema))
    by_name = schema.named and hasattr(X, "columns") and (has_names(X) or "0" in schema.names)
    if not by_name and X.shape[1] != len(schema):
        raise ValueError(f"X has {X.shape[1]} features, but {model_name} is expecting {len(schema)} features as input.")
    if schema.named and not by_name:
        warnings.warn(f"X does not have valid feature names, but {model_name} was fitted with them.", stacklevel=5)
    if schema.is_numeric and (table := _as_numbers(X)) is not None:
        return table
    from jaxtree.data import frames

    return frames.follow_schema(X.toarray() if sparse.issparse(X) else X, schema, by_name, n_jobs, is_used)


def _as_numbers(X: Any) -> Table | None:
    if is_numeric_array(X):
        return Matrix(X)
    return SparseMatrix(X) if sparse.issparse(X) else None
