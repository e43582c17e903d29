"""What each column of the training table was, and how its values became numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

UNSEEN = -1  # the code of a category that training never saw
EXACT_INTEGERS = 2**53  # float64 holds every whole number up to this size
SECOND = 10**9  # nanoseconds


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

    @property
    def has_categories(self) -> bool:
        return self.kind in (Kind.NOMINAL, Kind.ORDINAL)

    @property
    def is_time(self) -> bool:
        return self.kind in (Kind.DATE, Kind.DURATION)

    @property
    def offset(self) -> int:
        """The origin in the unit of the thresholds, which for a time is the nanosecond."""
        return self.origin * SECOND if self.is_time else self.origin

    @cached_property
    def codes(self) -> dict[Any, int]:
        """The index of each category. It is kept, as a file asks for it with every batch."""
        return {category: code for code, category in enumerate(self.levels)}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "codes"}


NUMBERS = Column("")


class NumberedColumns(Sequence[Column]):
    """Those of an array, which equal a tuple of the same. A sparse one may have millions, so each is made on demand."""

    def __init__(self, count: int) -> None:
        self._indices = range(count)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, at: Any) -> Any:
        chosen = self._indices[at]
        return tuple(map(self.__getitem__, chosen)) if isinstance(at, slice) else Column(f"x{chosen}")

    def __iter__(self) -> Iterator[Column]:
        return (Column(f"x{index}") for index in self._indices)

    def __eq__(self, other: object) -> bool:
        return len(self) == len(other) if isinstance(other, NumberedColumns) else tuple(self) == other

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(tuple(self))


@dataclass(frozen=True)
class Schema:
    columns: Sequence[Column]  # a tuple, or NumberedColumns
    named: bool  # whether the names are the user's, or "x0", "x1" and so on

    @classmethod
    def of_numbers(cls, n_features: int) -> "Schema":
        return cls(NumberedColumns(n_features), named=False)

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
        return bool(self._each(lambda column: column.kind in (Kind.NUMBER, Kind.BOOL) and not column.origin).all())

    @property
    def is_bool(self) -> np.ndarray:
        return self._each(lambda column: column.kind is Kind.BOOL)

    @property
    def is_nominal(self) -> np.ndarray:
        return self._each(lambda column: column.kind is Kind.NOMINAL)

    @property
    def has_categories(self) -> np.ndarray:
        return self._each(lambda column: column.has_categories)

    @property
    def n_categories(self) -> np.ndarray:
        return self._each(lambda column: len(column.levels))

    def _each(self, fact: Callable[[Column], Any]) -> np.ndarray:
        """[features], of a fact that does not depend on a column's name."""
        if isinstance(self.columns, NumberedColumns):
            return np.array([fact(NUMBERS)]).repeat(len(self))
        return np.array([fact(column) for column in self.columns])
