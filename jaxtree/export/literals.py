"""Names and values as SQL that SQLite and DuckDB both read exactly."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

from jaxtree.export.words import native

SAFE_ERROR = Fraction(2, 5)  # of the step between doubles; correct rounding allows 1/2


def identifier(name: str) -> str:
    return _quoted(name, '"')


def literal(value: Any) -> str:
    value = native(value)
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float):
        return _double(value)
    if isinstance(value, bytes):
        raise ValueError(f"SQL has no common way to write the bytes {value!r}. Decode them to text before fitting.")
    return str(value) if isinstance(value, int | Decimal) else _quoted(str(value), "'")


def _quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
    return quote + text.replace(quote, quote * 2) + quote


def _double(value: float) -> str:
    """Always with an exponent: DuckDB reads 2.45 as a DECIMAL, and would round it to the type of a FLOAT column."""
    if math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    text = repr(value)
    # SQLite's parser does not always round correctly, so digits that lie near the next double get more after them.
    if abs(Fraction(text) - Fraction(value)) > SAFE_ERROR * Fraction(math.ulp(value)):
        text = f"{value:.18g}"
    return text if "e" in text else f"{text.removesuffix('.0')}e0"
