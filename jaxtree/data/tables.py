"""Tables of numbers, read a block at a time so that none is ever copied whole."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

BLOCK_CELLS = 1 << 19  # a block stays in cache between being converted and being used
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

    def blocks(self, threads: int = 1) -> list[slice]:
        """Several threads get equally many blocks of equal size."""
        n_rows, n_features = self.shape
        step = max(64, BLOCK_CELLS // max(n_features, 16))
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


class Matrix(Table):
    def __init__(self, array: np.ndarray) -> None:
        self._array = array
        self.shape = array.shape

    def read(self, rows: Rows, columns: slice = EVERY) -> np.ndarray:
        block = self._array[rows, columns]
        return block.astype(exact_float(block.dtype), order="K", copy=not block.flags.forc)


class SparseMatrix(Table):
    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix.tocsr()
        self.shape = matrix.shape

    def read(self, rows: Rows, columns: slice = EVERY) -> np.ndarray:
        block = self._matrix[rows][:, columns].toarray()
        return block.astype(exact_float(block.dtype), copy=False)


class Columns(Table):
    def __init__(self, columns: Sequence[np.ndarray]) -> None:
        self._columns = columns
        self._dtype = exact_float(*{column.dtype for column in columns})
        self.shape = (len(columns[0]), len(columns))

    def read(self, rows: Rows, columns: slice = EVERY) -> np.ndarray:
        parts = [column[rows] for column in self._columns[columns]]
        return np.concatenate(parts, dtype=self._dtype, casting="same_kind").reshape(len(parts), -1).T
