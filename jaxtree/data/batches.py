"""Rows that are read again each time they are needed, as Arrow batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxtree.data.contents import from_arrow

PART_CELLS = 1 << 22  # small batches are joined, as each column of a part costs some calls from Python
PART_ROWS = 1 << 14  # and for that reason a part of a wide table has more cells
FEW_INTEGERS = 2**16


class Part(NamedTuple):
    """Consecutive rows, of which only the `kept` ones count."""

    table: pa.Table
    kept: np.ndarray  # bool

    def column(self, name: str) -> pa.ChunkedArray:
        return self.table[name] if self.kept.all() else self.table[name].filter(self.kept)

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: from_arrow(self.column(name)) for name in self.table.column_names}, copy=False)

    def where(self, mask: np.ndarray) -> "Part":
        return Part(self.table, _within(self.kept, mask))


@dataclass(frozen=True)
class Batches:
    """Some rows and columns of a file. `fit` takes it as X, and never holds more than a part of it."""

    read: Callable[[Sequence[str]], Iterable[pa.RecordBatch]]  # these columns, from the first row
    names: Sequence[str]
    kept: pa.BooleanArray  # [rows of the file], at a bit each

    @property
    def shape(self) -> tuple[int, int]:
        return self.kept.true_count, len(self.names)

    def __getitem__(self, mask: np.ndarray) -> "Batches":
        return replace(self, kept=pa.array(_within(np.asarray(self.kept), mask)))

    def parts(self, names: Sequence[str]) -> Iterator[Part]:
        """One pass over these columns."""
        start = 0
        for table in _joined(self.read(names), max(PART_CELLS // len(names), PART_ROWS)):
            start += len(table)
            if start > len(self.kept):
                break
            yield Part(table, np.asarray(self.kept[start - len(table) : start]))
        pa.default_memory_pool().release_unused()  # Arrow would keep it, and what follows needs the memory
        if start != len(self.kept):
            raise ValueError(f"The file changed while it was being read: it no longer has {len(self.kept):,} rows.")


def as_target(values: pa.ChunkedArray) -> pd.Series:
    """A whole column as y. Text and a narrow range of integers become categories, which take a byte or two a row."""
    few = values.type in (pa.string(), pa.large_string())
    if pa.types.is_integer(values.type) and values.type.bit_width > 16 and not values.null_count:
        extremes = pc.min_max(values).as_py()
        few = extremes["max"] - extremes["min"] < FEW_INTEGERS
    return from_arrow(values.dictionary_encode() if few else values)


def _within(kept: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`mask` has one item for each row that is `kept`."""
    narrowed = np.zeros_like(kept)
    narrowed[kept] = mask
    return narrowed


def _joined(batches: Iterable[pa.RecordBatch], least_rows: int) -> Iterator[pa.Table]:
    waiting = []
    n_rows = 0
    for batch in filter(len, batches):
        waiting.append(batch)
        n_rows += len(batch)
        if n_rows >= least_rows:
            yield pa.Table.from_batches(waiting)
            waiting = []
            n_rows = 0
    if waiting:
        yield pa.Table.from_batches(waiting)
