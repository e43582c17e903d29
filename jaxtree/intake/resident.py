"""Binning where a JAX array already is. This imports JAX, so it is imported only when needed."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from jaxtree.data.schema import Column, Kind, Schema
from jaxtree.data.tables import Stream, Table
from jaxtree.kernels.binning import Binned, bin_table
from jaxtree.kernels.xla.binning import Binner, DeviceMatrix
from jaxtree.kernels.xla.table import DeviceTable
from jaxtree.runtime.threads import Workers


def bin_on_device(
    table: Table | Stream, columns: Sequence[Column], limit: int | None, device: Any, workers: Workers
) -> Binned:
    make_binner, matrix = partial(Binner, device=device), partial(DeviceMatrix, device)
    binned: Any = bin_table(table, columns, limit, make_binner, workers, matrix=matrix)
    return binned._replace(narrow=binned.narrow.finished(), wide=binned.wide.finished())


def learn_schema(table: Table, categorical_features: Any, guarded: bool) -> tuple[Schema, Table]:
    assert isinstance(table, DeviceTable)
    schema = Schema.of_numbers(table.shape[1])
    if isinstance(categorical_features, str) or not len(categorical_features):
        return schema, table
    import pandas as pd

    from jaxtree.data import columns, frames

    nominal, is_bool = frames.nominal_names(categorical_features, schema.names), table.dtype == bool
    learned = tuple(
        columns.describe(name, pd.Series(table.distinct(at)), True, guarded)
        if name in nominal
        else Column(name, Kind.BOOL if is_bool else Kind.NUMBER)
        for at, name in enumerate(schema.names)
    )
    return Schema(learned, named=False), table.following(learned)
