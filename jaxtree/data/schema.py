"""What each column of the training table was, and how its values became numbers."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

UNSEEN = -1  # the code of a level that training never saw
EXACT_INTEGERS = 2**53  # float64 holds every whole number up to this size


class Kind(StrEnum):
    NUMBER = "number"  # less `origin`
    BOOL = "bool"  # 0 and 1
    DATE = "date"  # nanoseconds since `origin`
    DURATION = "duration"  # nanoseconds more than `origin`; a time of day is the duration since midnight
    ORDINAL = "ordinal"  # the index in `levels`, whose order has a meaning
    NOMINAL = "nominal"  # the index in `levels`
    IGNORED = "ignored"  # an identifier: never read


@dataclass(frozen=True)
class Column:
    """One feature. Kernels and thresholds see each value as a float, NaN where it is missing."""

    name: str
    kind: Kind = Kind.NUMBER
    levels: tuple[Any, ...] = ()
    origin: int = 0  # 0 unless float64 would merge values. That of a time is in seconds, from 1970 UTC for a date.
    zone: str | None = None  # the time zone of a date column that has one

    @cached_property
    def codes(self) -> dict[Any, int]:
        """The index of each level. It is kept, as a file asks for it with every batch."""
        return {level: code for code, level in enumerate(self.levels)}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "codes"}


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    named: bool  # whether the names are the user's, or "x0", "x1" and so on

    @classmethod
    def of_numbers(cls, n_features: int) -> "Schema":
        return cls(tuple(Column(f"x{index}") for index in range(n_features)), named=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "is_numeric"}

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def is_numeric(self) -> bool:
        """Whether an array of numbers is read as it is."""
        return all(column.kind in (Kind.NUMBER, Kind.BOOL) and not column.origin for column in self.columns)
