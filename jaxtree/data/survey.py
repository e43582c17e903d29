"""The schema and the sample of a table that comes in parts. Both are what the whole table would give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from jaxtree.data import columns, frames
from jaxtree.data.batches import Batches, Part
from jaxtree.data.schema import Column, Kind, Schema
from jaxtree.data.tables import EVERY, Columns, Matrix, Rows, Stream, Table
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
        pieces = self.pieces + later.pieces
        self.pieces = list(filter(_size, pieces)) or pieces[:1]  # an empty one gives the type, if no other does
        if sum(map(_size, self.pieces)) >= 2 * _size(self.pieces[0]):  # so each value is merged only a few times
            self.pieces = [self.values()]

    def values(self) -> pd.Series:
        dtype = self.pieces[0].dtype
        if len(self.pieces) == 1:
            return self.pieces[0]
        if not isinstance(dtype, pd.CategoricalDtype):
            return pd.concat(self.pieces, ignore_index=True).drop_duplicates()
        joined = union_categoricals(self.pieces, sort_categories=not dtype.ordered, ignore_order=True).unique()
        return pd.Series(joined.as_ordered() if dtype.ordered else joined)


@dataclass
class Survey:
    """What consecutive rows tell of a table. Those of its parts add up, in order, to that of the whole."""

    evidence: dict[str, Evidence] = field(default_factory=dict)
    sample: list[pd.DataFrame] = field(default_factory=list)  # the sampled rows, as they were read

    @classmethod
    def of(cls, X: Batches, forced: set[str], in_sample: np.ndarray, workers: Workers) -> "Survey":
        """One pass. `in_sample` marks the sampled rows of X."""
        survey, start = cls(), 0
        for part in X.parts(X.names):
            stop = start + int(np.count_nonzero(part.kept))
            sample = part.where(in_sample[start:stop]).frame()
            found = workers.map(partial(_evidence, part, sample, forced), X.names)
            survey.add(cls(dict(zip(X.names, found, strict=True)), [sample] if len(sample) else []))
            start = stop
        return survey

    @classmethod
    def of_times(cls, X: Batches, names: Sequence[str]) -> "Survey":
        """One pass for the distinct values of these columns."""
        survey = cls()
        for part in X.parts(names):
            found = {name: Evidence.of(name, values, False, every_time=True) for name, values in part.frame().items()}
            survey.add(cls(found))
        return survey

    def add(self, later: "Survey") -> None:
        for name, evidence in later.evidence.items():
            self.evidence.setdefault(name, Evidence()).add(evidence)
        self.sample += later.sample

    def lacking_origin(self, forced: set[str]) -> list[str]:
        """The columns whose evidence has to be replaced by that `of_times`."""
        unforced = {name: one for name, one in self.evidence.items() if name not in forced}
        return [name for name, one in unforced.items() if columns.need_origin(one.pieces[0]).any()]

    def schema(self, forced: set[str], guarded: bool) -> Schema:
        described = (
            columns.describe(name, one.values(), name in forced, guarded, (one.n_rows, one.n_known))
            for name, one in self.evidence.items()
        )
        return Schema(tuple(described), named=True)

    def encoded_sample(self, schema: Schema) -> Table:
        return Matrix(np.concatenate([frames.follow_schema(rows, schema, True, 1).read(EVERY) for rows in self.sample]))


def learn_schema(
    X: Batches, categorical_features: Any, guarded: bool, sampled: Rows, workers: Workers
) -> tuple[Schema, Stream]:
    """One pass, and another over any times that need an origin. The stream holds its `sampled` rows ready."""
    forced = frames.nominal_names(categorical_features, list(X.names))
    in_sample = np.zeros(X.shape[0], bool)
    in_sample[sampled] = True
    survey = Survey.of(X, forced, in_sample, workers)
    if times := survey.lacking_origin(forced):
        survey.evidence |= Survey.of_times(X, times).evidence
    schema = survey.schema(forced, guarded)
    frames.warn_of_identifiers(schema)
    return schema, _Encoded(X, schema, survey.encoded_sample(schema), workers)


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


def _evidence(part: Part, sample: pd.DataFrame, forced: set[str], name: str) -> Evidence:
    if name not in forced and (values := sample[name]).dtype.kind in "biuf":  # of numbers, only the type matters
        return Evidence(pieces=[values.iloc[:0]])
    return Evidence.of(name, columns.from_arrow(part.column(name)), name in forced)


def _size(values: pd.Series) -> int:
    return len(getattr(values.dtype, "categories", values))
