"""How each database writes names and values, and reads a column, so that it compares them as the model does."""

import math
import sys
from decimal import Decimal
from fractions import Fraction
from typing import Any

from jaxtree.data.schema import Column
from jaxtree.export.words import native

SAFE_ERROR = Fraction(2, 5)  # of the step between doubles; correct rounding allows 1/2
BOUNDED_EXP = "EXP(LEAST(GREATEST({}, -700), 700))"  # for databases in which overflow and underflow are errors


class Dialect:
    """What SQLite and DuckDB both read. In each template, `{}` stands for an expression."""

    title = "SQLite or DuckDB"
    number = "NULLIF(CAST({} AS DOUBLE), 'NaN')"  # to DuckDB, NaN is the greatest number and not NULL
    integer = "({} + 0)"  # SQLite would compare a column of text as text
    text = "{}"
    date = "REPLACE(CAST({} AS TEXT), 'T', ' ')"  # SQLite has dates only as text, and DuckDB's cast to the same
    duration: str | None = None  # in nanoseconds
    zoned_date: str | None = None  # in nanoseconds from 1970 UTC
    double = "{}"  # a choice among literals, as a double
    exp = "EXP({})"
    infinity = "9e999"
    sees_row_in_from = True  # whether a subquery in a FROM can read the row of the query around it

    @property
    def heading(self) -> str:
        """MySQL would run the SQL of the others and give wrong answers. It alone parses this comment, and stops."""
        return f"/*! SQL for {self.title} */"

    def identifier(self, name: str) -> str:
        return _quoted(name, '"')

    def folded(self, name: str) -> bytes:
        """The same for names that the database cannot tell apart."""
        return name.encode(errors="replace").lower()  # of ASCII letters only

    def literal(self, value: Any) -> str:
        value = native(value)
        if isinstance(value, bool):
            return "TRUE" if value else "FALSE"
        if isinstance(value, float):
            return _double(value) if not math.isinf(value) else "-" * (value < 0) + self.infinity
        if isinstance(value, bytes):
            raise ValueError(f"SQL has no common way to write the bytes {value!r}. Decode them to text before fitting.")
        return str(value) if isinstance(value, int | Decimal) else self.string(str(value))

    def string(self, text: str) -> str:
        return _quoted(text, "'")

    def timestamp(self, text: str) -> str:
        """To compare with a `date`. The text has nine decimals."""
        return self.string(text)

    def nanoseconds(self, column: Column) -> str | None:
        return self.zoned_date if column.zone else self.duration


class SQLite(Dialect):
    title = "SQLite"
    number = "CAST({} AS DOUBLE)"
    text = "{} COLLATE BINARY"

    def identifier(self, name: str) -> str:
        """In double quotes, the name of a column that the table lacks would be taken for text."""
        return _quoted(name, "`")


class DuckDB(Dialect):
    title = "DuckDB"
    integer = "{}"
    text = 'CAST({} AS TEXT) COLLATE "binary"'
    duration = zoned_date = "epoch_ns({})"


class PostgreSQL(Dialect):
    title = "PostgreSQL"
    double = "CAST({} AS DOUBLE PRECISION)"
    number = f"NULLIF({double}, 'NaN')"
    integer = "{}"
    text = 'CAST({} AS TEXT) COLLATE "C"'
    date = "CAST({} AS TIMESTAMP)"
    duration = zoned_date = "(EXTRACT(EPOCH FROM {}) * 1000000000)"
    exp = BOUNDED_EXP
    infinity = double.format("'Infinity'")

    def folded(self, name: str) -> bytes:
        return name.encode(errors="replace")[:63]  # it keeps no more of a name

    def string(self, text: str) -> str:
        """What a backslash means in plain quotes depends on the server's settings."""
        return "E" * ("\\" in text) + super().string(text.replace("\\", "\\\\"))

    def timestamp(self, text: str) -> str:
        return _in_microseconds(text)


class MySQL(Dialect):
    title = "MySQL or MariaDB"
    number = "CAST({} AS DOUBLE)"
    integer = "{}"
    text = "CAST(CONVERT({} USING utf8mb4) AS BINARY)"  # its collations ignore case, accents and trailing spaces
    date = "CAST({} AS DATETIME(6))"
    exp = BOUNDED_EXP
    infinity = repr(sys.float_info.max)  # it has none
    sees_row_in_from = False

    @property
    def heading(self) -> str:
        return f"/* SQL for {self.title} */"

    def identifier(self, name: str) -> str:
        return _quoted(name, "`")

    def folded(self, name: str) -> bytes:
        return name.lower().encode(errors="replace")

    def string(self, text: str) -> str:
        """In hexadecimal, where its meaning would depend on the server's mode or the connection's character set."""
        is_plain = text.isascii() and text.isprintable() and "\\" not in text
        return f"_utf8mb4{super().string(text)}" if is_plain else f"_utf8mb4 X'{text.encode().hex()}'"

    def timestamp(self, text: str) -> str:
        return _in_microseconds(text)


DIALECTS = {None: Dialect(), "sqlite": SQLite(), "duckdb": DuckDB(), "postgresql": PostgreSQL(), "mysql": MySQL()}


def dialect_named(name: str | None) -> Dialect:
    if not isinstance(name, str | None) or name not in DIALECTS:
        raise ValueError(f"dialect must be one of {', '.join(map(repr, DIALECTS))}, not {name!r}.")
    return DIALECTS[name]


def _in_microseconds(text: str) -> str:
    """The database would round the nanoseconds, and so perhaps upwards."""
    return f"TIMESTAMP '{text[:-3]}'"


def _quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
    return quote + text.replace(quote, quote * 2) + quote


def _double(value: float) -> str:
    """Always with an exponent: DuckDB reads 2.45 as a DECIMAL, and would round it to the type of a FLOAT column."""
    text = repr(value)
    # SQLite's parser does not always round correctly, so digits that lie near the next double get more after them.
    if abs(Fraction(text) - Fraction(value)) > SAFE_ERROR * Fraction(math.ulp(value)):
        text = f"{value:.18g}"
    return text if "e" in text else f"{text.removesuffix('.0')}e0"
