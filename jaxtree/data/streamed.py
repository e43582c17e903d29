"""The schema and the sample of a table that comes in parts. Both are what the whole table would give."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxtree.data import columns, contents, frames, origins
from jaxtree.data.batches import Batches, Part
from jaxtree.data.bins import sampled_rows
from jaxtree.data.evidence import Evidence, Inquiry, unite
from jaxtree.data.schema import Column, Kind, Schema
from jaxtree.data.tables import EVERY, NUMERIC, Columns, Matrix, Rows, Stream, Table
from jaxtree.runtime.processes import Processes
from jaxtree.runtime.threads import Workers


def learn_schema(
    X: Batches, categorical_features: Any, guarded: bool, limit: int | None, workers: Workers, processes: Processes
) -> tuple[Schema, Stream]:
    """One pass, and another over columns that need an origin. The stream holds the sample of all processes ready."""
    forced = frames.nominal_names(categorical_features, list(X.names))
    evidence, sample = _examine(X, forced, sampled_rows(X.shape[0], limit, processes), workers)
    schema = Inquiry(forced, guarded, processes, unite).schema(evidence, partial(_examine_in_full, X), named=True)
    blocks = [frames.follow_schema(rows, schema, True, 1).read(EVERY) for rows in sample]
    joined = np.concatenate([block for theirs in processes.gather(blocks) for block in theirs])
    return schema, _Encoded(X, schema, Matrix(joined), workers)


def _examine(
    X: Batches, forced: set[str], sampled: Rows, workers: Workers
) -> tuple[dict[str, Evidence], list[pd.DataFrame]]:
    """The evidence of each column, and the sampled rows as they were read."""
    in_sample = np.zeros(X.shape[0], bool)
    in_sample[sampled] = True
    evidence = {name: Evidence() for name in X.names}
    sample = []
    start = 0
    for part in X.parts(X.names):
        stop = start + int(np.count_nonzero(part.kept))
        rows = part.where(in_sample[start:stop]).frame()
        for name, found in zip(X.names, workers.map(partial(_evidence, part, rows, forced), X.names), strict=True):
            evidence[name].add(found)
        sample += [rows] if len(rows) else []
        start = stop
    return evidence, sample


def _evidence(part: Part, sample: pd.DataFrame, forced: set[str], name: str) -> Evidence:
    values = sample[name]
    if name not in forced and values.dtype.kind in NUMERIC and not origins.is_long(values):
        # Of these numbers only the type matters, and whether there are any, so they are not converted.
        cells = part.table[name]
        return Evidence(len(cells), len(cells) - cells.null_count, [values.iloc[:0]])
    return Evidence.of(name, contents.from_arrow(part.column(name)), name in forced)


def _examine_in_full(X: Batches, names: list[str]) -> dict[str, Evidence]:
    evidence = {name: Evidence() for name in names}
    for part in X.parts(names):
        for name, values in part.frame().items():
            evidence[name].add(Evidence.of(name, values, False, every_value=True))
    return evidence


class _Encoded(Stream):
    def __init__(self, X: Batches, schema: Schema, sample: Table, workers: Workers) -> None:
        self._X = X
        self._schema = schema
        self._workers = workers
        self.shape, self.sample = X.shape, sample

    def parts(self) -> Iterator[Table]:
        used = [column.name for column in self._schema.columns if column.kind is not Kind.IGNORED]
        for part in self._X.parts(used):
            yield self._encode(part)

    def _encode(self, part: Part) -> Table:
        """Rows are picked afterwards, a block at a time, which spares a copy of the part."""

        def encode(column: Column) -> np.ndarray:
            if column.kind is Kind.IGNORED:
                return columns.blank(len(part.table))
            return columns.follow(column, contents.from_arrow(part.table[column.name]))

        table = Columns(self._workers.map(encode, self._schema.columns))
        return table if part.kept.all() else table.select(np.flatnonzero(part.kept))
