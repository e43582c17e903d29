"""Conditions and values as people read them."""

import math
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from jaxtree import parameters
from jaxtree.data.schema import Column, Kind
from jaxtree.export.conditions import Condition
from jaxtree.export.times import last_integer, time_text
from jaxtree.parameters import NONE, whole

LEAST_DIGITS = 6
FEW_CATEGORIES = 5  # more are given as "not in" the other branch's, if those are fewer
SHORTEST_RANGE = 4
RANGE_MARK = " .. "
ALLOWED = {"precision": (whole(1), NONE), "max_levels": (whole(1), NONE), "decimals": (whole(0), NONE)}


@dataclass(frozen=True)
class Wording:
    precision: int | None = None  # significant digits of a threshold; None for as many as keep its sides apart
    max_levels: int | None = None  # a longer list of categories is cut short
    decimals: int | None = None  # of a threshold, in place of `precision`

    def __post_init__(self) -> None:
        parameters.check(vars(self), ALLOWED)

    def sentence(self, condition: Condition) -> str:
        """Such as `age <= 30`, or `30 < age <= 40 or missing`."""
        name = one_line(condition.column.name)
        low = condition.low
        if _is_between(condition) and low is not None:
            above = self._bound(condition.column, low, condition.margins[0])
            return f"{above} < {name} {self._at_most(condition)}{_or_missing(condition)}"
        return f"{name} {self.phrase(condition)}"

    def phrase(self, condition: Condition) -> str:
        """One branch's condition without the name of its column."""
        if condition.is_empty:
            return "is missing"
        if condition.has_categories:
            return self._categories(condition) + _or_missing(condition)
        if condition.low is None and condition.high == math.inf:
            return "is not missing"
        if condition.column.kind is Kind.BOOL:
            return f"= {condition.low is not None}{_or_missing(condition)}"
        if condition.low is None:
            return self._at_most(condition) + _or_missing(condition)
        return f"> {self._bound(condition.column, condition.low, condition.margins[0])}{_or_missing(condition)}"

    def _at_most(self, condition: Condition) -> str:
        return f"<= {self._bound(condition.column, condition.high, condition.margins[1])}"

    def _bound(self, column: Column, threshold: float, margin: float) -> str:
        if column.is_time and math.isfinite(threshold):
            return time_text(column, threshold)
        if column.origin and math.isfinite(threshold):
            return str(last_integer(column, threshold))
        if self.decimals is not None:
            return f"{threshold:.{self.decimals}f}"
        shown = shortest(threshold, margin) if self.precision is None else rounded(threshold, self.precision)
        return repr(shown).removesuffix(".0")

    def _categories(self, condition: Condition) -> str:
        column = condition.column
        codes = sorted(condition.codes)
        if len(codes) == len(column.levels) > 1 and not condition.missing:
            return "is not missing"
        if column.kind is Kind.ORDINAL and len(codes) > 1:
            if codes[0] == 0:
                return f"<= {category_text(column, codes[-1])}"
            if codes[-1] == len(column.levels) - 1:
                return f">= {category_text(column, codes[0])}"
        is_ranged = condition.by_order and column.kind is Kind.NOMINAL
        passing = _items(codes, is_ranged)
        others = _items(sorted(condition.barred or ()), is_ranged)
        if others and len(passing) > max(FEW_CATEGORIES, len(others)):
            return self._among(column, others, "!=", "not in")
        return self._among(column, passing, "=", "in")

    def _among(self, column: Column, items: list[list[int]], one: str, several: str) -> str:
        texts = [_item_text(column, item) for item in items[: self.max_levels]]
        if n_hidden := sum(map(len, items[len(texts) :])):
            texts.append(f"... {n_hidden:,} more")
        return f"{one} {texts[0]}" if sum(map(len, items)) == 1 else f"{several} {{{', '.join(texts)}}}"


def _items(codes: list[int], is_ranged: bool) -> list[list[int]]:
    """What a list of ascending codes shows: each alone, or if it `is_ranged`, a long run of them as one item."""
    items = []
    for _, pairs in groupby(enumerate(codes), lambda pair: pair[1] - pair[0]):
        run = [code for _, code in pairs]
        items += [run] if is_ranged and len(run) >= SHORTEST_RANGE else [[code] for code in run]
    return items


def _item_text(column: Column, codes: list[int]) -> str:
    first = category_text(column, codes[0])
    return first if len(codes) == 1 else f"{first}{RANGE_MARK}{category_text(column, codes[-1])}"


def shortest(threshold: float, margin: float) -> float:
    """Rounded by a small part of the way to the nearest training value, and so not at all if that is unknown."""
    roundings = (rounded(threshold, digits) for digits in range(LEAST_DIGITS, 17))
    return next((each for each in roundings if abs(each - threshold) <= margin / 100), threshold)


def rounded(threshold: float, digits: int) -> float:
    """To significant digits, but always with the first decimal, which is what keeps two whole numbers apart."""
    return float(f"{threshold:.1f}" if abs(threshold) >= 10 ** (digits - 1) else f"{threshold:.{digits}g}")


def category_text(column: Column, code: int) -> str:
    """A category, in quotes if it could be taken for another, for several, or for a missing value."""
    category = column.levels[code]
    text = value_text(category)
    if not isinstance(category, str):
        return text
    beside_numbers = not isinstance(column.levels[0], str) or not isinstance(column.levels[-1], str)
    has_blank_ends = not category or category != category.strip()
    reads_as_several = "," in category or RANGE_MARK in category
    is_unclear = beside_numbers or has_blank_ends or reads_as_several or category.endswith("missing")
    return f'"{text}"' if is_unclear else text


def value_text(value: Any) -> str:
    value = native(value)
    return one_line(str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value))


def native(value: Any) -> Any:
    """A NumPy scalar as Python's or pandas' own. `item` would turn a time in nanoseconds into an integer."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return pd.Timestamp(value) if isinstance(value, np.datetime64) else pd.Timedelta(value)
    return value.item() if isinstance(value, np.generic) else value


def one_line(text: str) -> str:
    """Control characters are spelled out: they would break a line, drive a terminal or make XML invalid."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def amount(value: float) -> str:
    """A mean or a weight, to six digits but never rounding its whole part."""
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e16 else f"{value:,.6g}"


def percent(share: float) -> str:
    """100% and 0% are kept for all and none."""
    return f"{min(max(share, 0.001), 0.999) if 1e-12 < share < 1 - 1e-12 else share:.1%}".replace(".0%", "%")


def _is_between(condition: Condition) -> bool:
    bounded = condition.low is not None and condition.low < condition.high < math.inf
    return bounded and condition.column.kind is not Kind.BOOL


def _or_missing(condition: Condition) -> str:
    if not (condition.saw_missing and condition.missing):
        return ""
    return " or missing" if condition.missing == 1 else f" or {percent(condition.missing)} of missing"
