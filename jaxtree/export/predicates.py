"""Conditions as SQL."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from jaxtree.data.schema import Column, Kind
from jaxtree.export import times
from jaxtree.export.conditions import Condition
from jaxtree.export.dialects import Dialect


@dataclass(frozen=True)
class Predicates:
    """Nothing here is ever negated, so NULL does as well as false."""

    dialect: Dialect
    columns: Mapping[str, str]  # SQL that the user gave for some of the columns

    def passes(self, condition: Condition) -> str:
        known = self.value_passes(condition)
        if condition.missing < 1:
            return known
        missing = self.is_missing(condition.column)
        return missing if known == "FALSE" else f"({known} OR {missing})"

    def share(self, condition: Condition) -> str:
        """How much of a row passes, where C4.5 lets a part of one without a value through."""
        missing = self.is_missing(condition.column)
        known = self.value_passes(condition)
        return f"CASE WHEN {missing} THEN {self.dialect.literal(condition.missing)} WHEN {known} THEN 1 ELSE 0 END"

    def is_missing(self, column: Column) -> str:
        return f"{self._value(column)} IS NULL"

    def value_passes(self, condition: Condition) -> str:
        column = condition.column
        low = condition.low
        high = condition.high
        if condition.has_categories:
            return self._category_passes(condition)
        if condition.is_empty:
            return "FALSE"
        if low is None and high == math.inf:
            return f"{self._value(column)} IS NOT NULL"
        if column.kind is Kind.BOOL:
            return f"{self._source(column)} = {self.dialect.literal(low is not None)}"
        tests = [] if low is None else [f"{self._value(column)} > {self._bound(column, low)}"]
        if high < math.inf:
            tests.append(f"{self._value(column)} <= {self._bound(column, high)}")
        return " AND ".join(tests)

    def _category_passes(self, condition: Condition) -> str:
        column = condition.column
        listed = condition.barred is None
        codes = condition.codes if condition.barred is None else condition.barred
        if not codes:
            return "FALSE" if listed else f"{self._value(column)} IS NOT NULL"
        categories = [column.levels[code] for code in sorted(codes)]
        # MySQL would compare text with a number as a number, and take every word for 0.
        literals = map(self.dialect.literal, map(_as_text, categories) if _is_text(column) else categories)
        return f"{self._value(column)} {'IN' if listed else 'NOT IN'} ({', '.join(literals)})"

    def _value(self, column: Column) -> str:
        return self._template(column).format(self._source(column))

    def _source(self, column: Column) -> str:
        return f"({self.columns[column.name]})" if column.name in self.columns else self.dialect.identifier(column.name)

    def _template(self, column: Column) -> str:
        """How a column is read before it is compared."""
        if column.kind is Kind.NUMBER:
            return self.dialect.integer if column.origin else self.dialect.number
        if _is_plain_date(column):
            return self.dialect.date
        if column.is_time:
            return "{}" if column.name in self.columns else self._nanoseconds(column)
        if _is_text(column):
            return self.dialect.text
        return self.dialect.number if column.levels and isinstance(column.levels[0], float) else "{}"

    def _nanoseconds(self, column: Column) -> str:
        if template := self.dialect.nanoseconds(column):
            return template
        example = {column.name: f"epoch_ns({Dialect().identifier(column.name)})"}
        raise ValueError(
            f"{self.dialect.title} has no one way to hold {column.name!r}, a duration or a date with a time zone. Give "
            f"export_sql the SQL that turns it into nanoseconds. In DuckDB that is columns={example}."
        )

    def _bound(self, column: Column, threshold: float) -> str:
        if column.kind is Kind.NUMBER and not column.origin:
            return self.dialect.literal(threshold)
        if _is_plain_date(column):
            return self.dialect.timestamp(times.sortable_text(column, threshold))
        return self.dialect.literal(times.last_integer(column, threshold))


def _is_plain_date(column: Column) -> bool:
    return column.kind is Kind.DATE and column.zone is None


def _is_text(column: Column) -> bool:
    """Whether a database would hold the column as text."""
    return any(isinstance(category, str) for category in column.levels)


def _as_text(category: object) -> object:
    return category if isinstance(category, bytes) else str(category)
