"""Conditions as SQL."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from jaxtree.data.schema import Column, Kind
from jaxtree.export import times
from jaxtree.export.conditions import Condition
from jaxtree.export.literals import identifier, literal


@dataclass(frozen=True)
class Predicates:
    """Nothing here is ever negated, so NULL does as well as false."""

    columns: Mapping[str, str]  # SQL that the user gave for some of the columns

    def passes(self, condition: Condition) -> str:
        known = self.value_passes(condition)
        if condition.missing < 1:
            return known
        missing = self.is_missing(condition.column)
        return missing if known == "FALSE" else f"({known} OR {missing})"

    def share(self, condition: Condition) -> str:
        """How much of a row passes, where C4.5 lets a part of one without a value through."""
        missing, known = self.is_missing(condition.column), self.value_passes(condition)
        return f"CASE WHEN {missing} THEN {literal(condition.missing)} WHEN {known} THEN 1 ELSE 0 END"

    def is_missing(self, column: Column) -> str:
        return f"{self._value(column)} IS NULL"

    def value_passes(self, condition: Condition) -> str:
        column, low, high = condition.column, condition.low, condition.high
        if condition.has_levels:
            return self._level_passes(condition)
        if condition.is_empty:
            return "FALSE"
        if low is None and high == math.inf:
            return f"{self._value(column)} IS NOT NULL"
        if column.kind is Kind.BOOL:
            return f"{self._source(column)} = {literal(low is not None)}"
        tests = [] if low is None else [f"{self._value(column)} > {_bound(column, low)}"]
        if high < math.inf:
            tests.append(f"{self._value(column)} <= {_bound(column, high)}")
        return " AND ".join(tests)

    def _level_passes(self, condition: Condition) -> str:
        column, listed = condition.column, condition.barred is None
        codes = condition.levels if condition.barred is None else condition.barred
        if not codes:
            return "FALSE" if listed else f"{self._source(column)} IS NOT NULL"
        levels = ", ".join(literal(column.levels[code]) for code in sorted(codes))
        return f"{self._value(column)} {'IN' if listed else 'NOT IN'} ({levels})"

    def _value(self, column: Column) -> str:
        source = self._source(column)
        if (column.kind is Kind.NUMBER and not column.origin) or (
            column.levels and isinstance(column.levels[0], float)
        ):
            return f"NULLIF(CAST({source} AS DOUBLE), 'NaN')"  # to DuckDB, NaN is the greatest number and not NULL
        return f"REPLACE(CAST({source} AS TEXT), 'T', ' ')" if _is_plain_date(column) else source

    def _source(self, column: Column) -> str:
        if column.name in self.columns:
            return f"({self.columns[column.name]})"
        if column.kind is Kind.DURATION or column.zone:
            example = {column.name: f"epoch_ns({identifier(column.name)})"}
            raise ValueError(
                f"Databases have no common way to hold {column.name!r}, a duration or a date with a time zone. Give "
                f"export_sql the SQL that turns it into nanoseconds. In DuckDB that is columns={example}."
            )
        return identifier(column.name)


def _is_plain_date(column: Column) -> bool:
    """SQLite has dates only as ISO 8601 text, and DuckDB's dates cast to the same."""
    return column.kind is Kind.DATE and column.zone is None


def _bound(column: Column, threshold: float) -> str:
    if column.kind is Kind.NUMBER and not column.origin:
        return literal(threshold)
    return literal((times.sortable_text if _is_plain_date(column) else times.last_integer)(column, threshold))
