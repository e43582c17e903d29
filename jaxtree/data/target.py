"""The y that users pass."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from jaxtree.data.tables import is_numeric_array
from jaxtree.outputs import as_y

MAX_CLASSES = 2**16  # labels are uint16
MANY_CLASSES = 100  # y looks like an identifier from this many classes,
IDENTIFIER_SHARE = 0.9  # if there are this many for each row
MAX_MAGNITUDE = 1e150  # above this a target's square, or a sum of weights times it, overflows
NUMBER_OBJECTS = "boolean", "integer", "floating", "mixed-integer-float"  # as pandas calls them


class Labels(NamedTuple):
    classes: np.ndarray  # sorted
    codes: np.ndarray  # uint16: each row's index in `classes`
    n_declared: int  # a pandas category also counts the classes that no row has


class Target:
    """y as it was given. Whether it holds classes or numbers is for the estimator to say."""

    def __init__(self, y: Any, n_rows: int, kept: np.ndarray | None = None) -> None:
        """Only the `kept` rows are used, but as in scikit-learn the others still declare their classes."""
        if y is None:
            raise ValueError("Fitting requires y to be passed, but the target y is None.")
        self._given = _one_column(y)
        if len(self._given) != n_rows:
            raise ValueError(f"X and y have inconsistent numbers of samples: X has {n_rows} and y {len(self._given)}.")
        self._rows: slice | np.ndarray = slice(None) if kept is None else kept

    @classmethod
    def of_labels(cls, labels: Labels) -> "Target":
        """Its rows pick from the classes, as others pick from y."""
        target = cls(labels.classes, len(labels.classes))
        target.labels, target._rows = labels, labels.codes
        return target

    @property
    def outputs(self) -> tuple["Target", ...]:
        """A target of one column for each column of y."""
        return (self,)

    @property
    def n_outputs(self) -> int:
        return len(self.outputs)

    def as_numbers(self, is_regression: bool) -> np.ndarray:
        """The values, or the codes of the labels: [rows], or [rows, outputs] for several."""
        return as_y([output.values if is_regression else output.labels.codes for output in self.outputs])

    def portable(self) -> np.ndarray | Labels:
        """y in a form that a file can hold: the numbers of all the rows given, or else the labels of those kept."""
        if not isinstance(self._rows, slice) and self._rows.dtype != bool:  # it came from `of_labels`
            return self.labels
        if is_numeric_array(self._given):
            return self._given
        try:
            return self.labels
        except ValueError:
            numbers = np.zeros(len(self._given))
            numbers[self._rows] = self.values
            return numbers

    def detach(self) -> None:
        """Stop sharing memory with the caller, who may change it later."""
        self._given = self._given.copy()

    @cached_property
    def labels(self) -> Labels:
        y = self._given
        classes, codes = find_classes(y)
        if len(classes) >= max(MANY_CLASSES, IDENTIFIER_SHARE * len(y)):
            warnings.warn(
                f"y has {len(classes):,} classes in {len(y):,} rows, like an identifier. The fit will be slow and "
                "learn nothing. Check that it is the right column, and if it is a quantity, use regression.",
                stacklevel=2,
            )
        return Labels(classes, codes[self._rows], len(getattr(y.dtype, "categories", classes)))

    @cached_property
    def values(self) -> np.ndarray:
        try:
            if self._given.dtype.kind in "mM":
                raise TypeError(f"it has the type {self._given.dtype}")
            values = np.ascontiguousarray(self._given[self._rows], np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"y must be numbers for regression, with none missing: {error}") from error
        if not max(values.max(), -values.min()) <= MAX_MAGNITUDE:
            _refuse_missing(np.isnan(values))
            raise ValueError(f"y contains infinity or a value too large to square: the limit is {MAX_MAGNITUDE:g}.")
        return values


class SeveralTargets(Target):
    """A y of two or more columns. Only its `outputs` have labels or values, so no code can take it for one column."""

    def __init__(self, outputs: Sequence[Target]) -> None:
        self._outputs = tuple(outputs)

    @property
    def outputs(self) -> tuple[Target, ...]:
        return self._outputs

    def detach(self) -> None:
        for output in self._outputs:
            output.detach()

    @cached_property
    def labels(self) -> Labels:
        self._refuse()

    @cached_property
    def values(self) -> np.ndarray:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise ValueError(f"y should be a 1d array here, but it has {self.n_outputs} columns.")


def read_target(y: Any, n_rows: int, kept: np.ndarray | None = None) -> Target:
    """A target of as many outputs as y has columns."""
    return joined([Target(column, n_rows, kept) for column in _columns(y)])


def joined(outputs: Sequence[Target]) -> Target:
    return outputs[0] if len(outputs) == 1 else SeveralTargets(outputs)


def find_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's index among them as uint16."""
    classes, codes = _number_classes(y) if is_numeric_array(y) else _any_classes(y)
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Is it a quantity?")
    return classes, codes.astype(np.uint16, copy=False)


def _columns(y: Any) -> list[Any]:
    """Each column of a DataFrame keeps its own type. What is no table of several columns is left for `Target`."""
    if isinstance(y, str):
        raise ValueError(f"y can name a column only where X is a file. Pass the values, as in y=X.pop({y!r}).")
    if sparse.issparse(y):
        raise TypeError("A sparse y is not supported. Pass y.toarray().")
    if hasattr(y, "to_pandas"):
        y = y.to_pandas()
    elif isinstance(y, list | tuple):
        y = _from_list(y)
    elif y is not None and not hasattr(y, "ndim"):
        y = np.asarray(y)
    if getattr(y, "ndim", None) != 2 or y.shape[1] < 2:
        return [y]
    if hasattr(y, "iloc"):
        return [column for _, column in y.items()]
    return list((y if np.ma.isMaskedArray(y) else np.asarray(y)).T)


def _one_column(y: Any) -> Any:
    """y as a 1-D NumPy array, or as a pandas array where NumPy would lose its type."""
    if hasattr(y, "to_pandas"):
        y = y.to_pandas()
    if getattr(y, "ndim", None) == 1 and hasattr(y, "array"):
        return y.to_numpy() if isinstance(y.dtype, np.dtype) else y.array
    if getattr(y, "ndim", None) == 1 and hasattr(y, "factorize"):
        return y
    if np.ma.is_masked(y):
        _refuse_missing(np.ma.getmaskarray(y))
    array = _from_list(y) if isinstance(y, list | tuple) else np.asarray(y)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported, in y.")
    return array if array.ndim == 1 else column_or_1d(array, warn=True)


def _from_list(y: Any) -> np.ndarray:
    try:
        array = np.asarray(y)
    except ValueError as error:
        raise ValueError("y is ragged: it must hold one value for each row.") from error
    if array.dtype.kind != "U":
        return array
    objects = np.array(y, object)  # NumPy would spell a NaN among texts as "nan"
    return objects if set(map(type, objects.flat)) - {str, np.str_} else array


def _refuse_missing(missing: np.ndarray) -> None:
    if missing.any():
        count = np.count_nonzero(missing)
        first = missing.argmax()
        raise ValueError(f"y is missing (NaN or None) in {count:,} rows, first in row {first}. Drop them.")


def _number_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = y.min(), y.max()
    if y.dtype.kind == "f":
        _refuse_missing(np.isnan(y))
        if np.isinf(low) or np.isinf(high):
            raise ValueError("y contains infinity.")
        if (y != np.rint(y)).any():
            raise ValueError("Unknown label type: continuous. y has fractions, so use a regressor.")
    if low < 0 or int(high) >= MAX_CLASSES:
        return np.unique(y, return_inverse=True)
    codes = y.astype(np.uint16)  # small whole numbers need no sort
    present = np.ones(int(high) + 1, bool)
    if high > 1 or low > 0:
        present = np.bincount(codes) > 0
    classes = np.flatnonzero(present).astype(y.dtype)
    return classes, codes if present.all() else (present.cumsum() - 1).astype(np.uint16).take(codes)


def _any_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    import pandas as pd

    codes, found = pd.factorize(y)
    _refuse_missing(codes < 0)
    found = np.asarray(found)
    if found.dtype == object and pd.api.types.infer_dtype(found) in NUMBER_OBJECTS:
        found = np.array(found.tolist())
    try:
        classes, order = _number_classes(found) if is_numeric_array(found) else np.unique(found, return_inverse=True)
    except TypeError as error:
        raise ValueError("Unknown label type: y mixes types, such as text and numbers. Convert it to one.") from error
    return classes, order.astype(np.uint16).take(codes)
