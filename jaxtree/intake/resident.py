"""The schema of a JAX array, learned where it is. It is imported only when needed, as the xla engine is."""

from typing import Any

from jaxtree.data.inputs import is_from_dtype
from jaxtree.data.schema import Column, Kind, Schema
from jaxtree.data.tables import Table
from jaxtree.kernels.xla.table import DeviceTable


def learn_schema(table: Table, categorical_features: Any, guarded: bool) -> tuple[Schema, Table]:
    assert isinstance(table, DeviceTable)
    schema = Schema.of_numbers(table.shape[1])
    if is_from_dtype(categorical_features):
        return schema, table
    import pandas as pd

    from jaxtree.data import columns, frames

    nominal = frames.nominal_names(categorical_features, schema.names)
    is_bool = table.dtype == bool
    learned = tuple(
        columns.describe(name, pd.Series(table.distinct(at)), True, guarded)
        if name in nominal
        else Column(name, Kind.BOOL if is_bool else Kind.NUMBER)
        for at, name in enumerate(schema.names)
    )
    return Schema(learned, named=False), table.following(learned)
