"""Tables of numbers, read a block at a time so that none is ever copied whole."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

BLOCK_CELLS = 1 << 19  # a block stays in cache between being converted and being used
STORED_CELLS = 1 << 18  # likewise of a sparse matrix, whose values take more bytes
LEAST_BLOCK_ROWS = 64
EVERY = slice(None)
NUMERIC = "biuf"  # the kinds of dtype that are read as they are

Rows = slice | np.ndarray


def is_numeric_array(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in NUMERIC


def exact_float(*dtypes: np.dtype) -> type[np.floating]:
    """float32 if that rounds no value of these types, otherwise float64."""
    return np.float32 if all(np.can_cast(dtype, np.float32) for dtype in dtypes) else np.float64


class Table(ABC):
    shape: tuple[int, int]

    @abstractmethod
    def read(self, rows: Rows, columns: slice = EVERY) -> np.ndarray:
        """A float32 or float64 block, contiguous by rows or by columns. It may be the user's own memory."""

    def __len__(self) -> int:
        return self.shape[0]

    def locate(self, columns: slice) -> tuple[np.ndarray, np.ndarray, int]:
        """A block that holds these columns, the table's rows in it, and the first of the columns in it."""
        return self.read(EVERY, columns), np.arange(len(self)), 0

    def blocks(self, threads: int = 1, cells: int = BLOCK_CELLS) -> list[slice]:
        """Several threads get equally many blocks of equal size."""
        n_rows, n_features = self.shape
        step = max(LEAST_BLOCK_ROWS, cells // max(n_features, 16))
        if threads > 1:
            step = math.ceil(n_rows / (threads * math.ceil(n_rows / (threads * step))))
        return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]

    def select(self, rows: Rows) -> "Table":
        """These rows, not yet read. The only slice is `EVERY`."""
        return self if isinstance(rows, slice) else _Selection(self, rows)


class Stream(ABC):
    """A table that is never in memory whole."""

    shape: tuple[int, int]
    sample: Table  # the rows that `bins.sampled_rows` names

    @abstractmethod
    def parts(self) -> Iterator[Table]:
        """All the rows in order, read anew."""

    def __len__(self) -> int:
        return self.shape[0]


class _Selection(Table):
    def __init__(self, table: Table, rows: np.ndarray) -> None:
        self._table, self._rows = table, rows
        self.shape = (len(rows), table.shape[1])

    def read(self, rows: Rows, columns: slice = EVERY) -> np.ndarray:
        return self._table.read(self._rows[rows], columns)

    def locate(self, columns: slice) -> tuple[np.ndarray, np.ndarray, int]:
        if isinstance(self._table, Matrix) and self._table.is_block:
            return self._table.read(EVERY), self._rows, columns.start
        return super().locate(columns)


class Matrix(Table):
    def __init__(self, array: np.ndarray) -> None:
        self._array = array
        self.shape = array.shape

    @property
    def is_block(self) -> bool:
        """Whether reading it whole copies nothing."""
        return self._array.flags.forc and self._array.dtype in (np.float32, np.float64)

    def read(self, rows: Rows, columns: slice = EVERY) -> np.ndarray:
        block = self._array[rows, columns]
        return block.astype(exact_float(block.dtype), order="K", copy=not block.flags.forc)

    def locate(self, columns: slice) -> tuple[np.ndarray, np.ndarray, int]:
        return (self._array, np.arange(len(self)), columns.start) if self.is_block else super().locate(columns)


class Stored(NamedTuple):
    """Rows of a sparse matrix in SciPy's CSR form, but for `indptr`, which need not begin at 0."""

    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32, ascending in a row
    data: np.ndarray  # float32 or float64


class SparseMatrix(Table):
    def __init__(self, matrix: Any) -> None:
        self.matrix = copy.copy(matrix.tocsr())  # which shares the arrays, but not what SciPy notes about them
        self.shape = matrix.shape
        _check_indices(self.matrix)
        if not self.matrix.has_canonical_format:
            self.matrix = self.matrix.copy()
            self.matrix.sum_duplicates()

    @property
    def n_stored(self) -> int:
        return int(self.matrix.nnz)

    def read(self, rows: Rows, columns: slice = EVERY) -> np.ndarray:
        block = self.matrix[rows]
        block = (block if columns == EVERY else block[:, columns]).toarray()
        return block.astype(exact_float(block.dtype), copy=False)

    def select(self, rows: Rows) -> "SparseMatrix":
        return self if isinstance(rows, slice) else SparseMatrix(self.matrix[rows])

    def only(self, features: np.ndarray) -> "SparseMatrix":
        """These columns, which ascend."""
        return SparseMatrix(self.matrix[:, features])

    def stored(self, rows: slice) -> Stored:
        start, stop, _ = rows.indices(len(self))
        indptr = self.matrix.indptr[start : stop + 1].astype(np.int64)
        own = slice(indptr[0], indptr[-1])
        values = np.ascontiguousarray(self.matrix.data[own], exact_float(self.matrix.dtype))
        return Stored(indptr, np.ascontiguousarray(self.matrix.indices[own], np.int32), values)

    def stored_blocks(self, cells_a_row: int) -> list[slice]:
        """Blocks of about equal work, if each row takes so many cells beside those that it stores."""
        work = self.matrix.indptr + np.arange(len(self) + 1) * (cells_a_row + 1)
        ends = np.unique([*work.searchsorted(np.arange(0, work[-1], STORED_CELLS)), len(self)]).tolist()
        return list(map(slice, ends[:-1], ends[1:]))


def _check_indices(matrix: Any) -> None:
    """SciPy builds a matrix without reading them, and the kernels trust them."""
    indices = matrix.indices[: matrix.nnz]
    is_inside = not len(indices) or 0 <= indices.min() <= indices.max() < matrix.shape[1]
    if not is_inside or (np.diff(matrix.indptr) < 0).any():
        raise ValueError("X is a sparse matrix with invalid indices. X.check_format() says more.")


class Columns(Table):
    def __init__(self, columns: Sequence[np.ndarray]) -> None:
        self._columns = columns
        self._dtype = exact_float(*{column.dtype for column in columns})
        self.shape = (len(columns[0]), len(columns))

    def read(self, rows: Rows, columns: slice = EVERY) -> np.ndarray:
        parts = [column[rows] for column in self._columns[columns]]
        return np.concatenate(parts, dtype=self._dtype, casting="same_kind").reshape(len(parts), -1).T
