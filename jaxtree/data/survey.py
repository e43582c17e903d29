"""The schema and the sample of a table that comes in parts. Both are what the whole table would give."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from jaxtree.data import columns, frames
from jaxtree.data.batches import Batches, Part
from jaxtree.data.schema import Column, Kind, Schema
from jaxtree.data.tables import Columns, Matrix, Rows, Stream, Table
from jaxtree.runtime.threads import Workers


@dataclass
class Evidence:
    """All that some rows tell of a column: their counts, and values that `columns.describe` treats as it would them."""

    n_rows: int = 0
    n_known: int = 0
    pieces: list[pd.Series] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, values: pd.Series, nominal: bool, every_time: bool = False) -> "Evidence":
        """Times are seldom counted from an origin, so unless `every_time` is asked for, one that needs it is enough."""
        values = columns.plain(values)
        if columns.has_levels(values, nominal) or every_time:
            telling = columns.distinct(name, values)
        else:
            telling = values[columns.need_origin(values)][:1].copy()
        return cls(len(values), int(values.count()), [telling])

    def add(self, later: "Evidence") -> None:
        self.n_rows += later.n_rows
        self.n_known += later.n_known
        self.pieces += later.pieces
        if sum(map(_size, self.pieces)) >= 2 * _size(self.pieces[0]):  # so each value is merged only a few times
            self.pieces = [self.values()]

    def values(self) -> pd.Series:
        dtype = self.pieces[0].dtype
        if not isinstance(dtype, pd.CategoricalDtype):
            return pd.concat(self.pieces, ignore_index=True).drop_duplicates()
        pieces = [piece for piece in self.pieces if _size(piece)] or self.pieces[:1]  # an empty one may lack a type
        joined = union_categoricals(pieces, sort_categories=not dtype.ordered, ignore_order=True).unique()
        return pd.Series(joined.as_ordered() if dtype.ordered else joined)


def learn_schema(
    X: Batches, categorical_features: Any, guarded: bool, sampled: Rows, workers: Workers
) -> tuple[Schema, Stream]:
    """One pass, and another over any times that need an origin. The stream holds its `sampled` rows ready."""
    forced = frames.nominal_names(categorical_features, list(X.names))
    in_sample = np.zeros(X.shape[0], bool)
    in_sample[sampled] = True
    evidence, sample, start = {name: Evidence() for name in X.names}, [], 0
    for part in X.parts(X.names):
        stop = start + np.count_nonzero(part.kept)
        sample.append(part.where(in_sample[start:stop]).frame())
        _gather(evidence, part, _telling(sample[-1], forced), workers)
        start = stop
    times = [name for name, one in evidence.items() if name not in forced and columns.need_origin(one.values()).any()]
    if times:
        evidence |= {name: Evidence() for name in times}
        for part in X.parts(times):
            _gather(evidence, part, lambda name, part: Evidence.of(name, _series(part, name), False, True), workers)

    def describe(name: str) -> Column:
        one = evidence[name]
        return columns.describe(name, one.values(), name in forced, guarded, (one.n_rows, one.n_known))

    schema = Schema(tuple(map(describe, X.names)), named=True)
    frames.warn_of_identifiers(schema)
    blocks = [frames.follow_schema(frame, schema, True, 1).read(slice(None)) for frame in sample if len(frame)]
    return schema, _Encoded(X, schema, Matrix(np.concatenate(blocks)), workers)


class _Encoded(Stream):
    def __init__(self, X: Batches, schema: Schema, sample: Table, workers: Workers) -> None:
        self._X, self._schema, self._workers = X, schema, workers
        self.shape, self.sample = X.shape, sample

    def parts(self) -> Iterator[Table]:
        used = [column.name for column in self._schema.columns if column.kind is not Kind.IGNORED]
        for part in self._X.parts(used or self._schema.names):
            yield self._encode(part)

    def _encode(self, part: Part) -> Table:
        """Rows are picked afterwards, a block at a time, which spares a copy of the part."""

        def encode(column: Column) -> np.ndarray:
            if column.kind is Kind.IGNORED:
                return columns.blank(len(part.table))
            return columns.follow(column, columns.from_arrow(part.table[column.name]))

        table = Columns(self._workers.map(encode, self._schema.columns))
        return table if part.kept.all() else table.select(np.flatnonzero(part.kept))


def _telling(sample: pd.DataFrame, forced: set[str]) -> Callable[[str, Part], Evidence]:
    def evidence(name: str, part: Part) -> Evidence:
        if name not in forced and sample[name].dtype.kind in "biuf":  # of numbers, only the type matters
            return Evidence(pieces=[sample[name][:0]])
        return Evidence.of(name, _series(part, name), name in forced)

    return evidence


def _gather(evidence: dict[str, Evidence], part: Part, find: Callable[[str, Part], Evidence], workers: Workers) -> None:
    names: Sequence[str] = part.table.column_names
    workers.map(lambda name: evidence[name].add(find(name, part)), names)


def _series(part: Part, name: str) -> pd.Series:
    return columns.from_arrow(part.column(name))


def _size(values: pd.Series) -> int:
    return len(getattr(values.dtype, "categories", values))
