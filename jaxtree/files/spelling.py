"""What a column of text cells holds, and how it is written."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

import pyarrow as pa
import pyarrow.compute as pc

from jaxtree.data.contents import BLANK, NO_VALUE
from jaxtree.files import numbers, times
from jaxtree.files.cells import clean, count_matches, holds_any
from jaxtree.files.options import ReadError

STRAY_SHARE = 0.1  # up to this share of other cells among numbers or dates is a mistake, and not a column of text
FEW_WORDS = 3  # so are this many different words, however frequent, among more than
MANY_VALUES = 10  # this many different values


class Holds(StrEnum):
    NUMBER = "number"
    DATE = "date"
    DURATION = "duration"
    BOOL = "truth value"
    TEXT = "text"


@dataclass(frozen=True)
class Hints:
    """What is known of a column before its cells are seen."""

    holds: Holds | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None  # as the user gave it
    file_decimal: str | None = None  # as the other columns have it
    points_are_decimal: bool = True  # whether 1.234 needs no more evidence
    date_order: str | None = None


@dataclass(frozen=True)
class Spelling:
    """Two spellings are equal if they give the same values. Their other fields say how far to trust them."""

    holds: Holds
    missing: tuple[str, ...]
    decimal: str = "."
    unit: str = ""
    day_format: str = times.ISO
    zoned: bool = False
    lacks_seconds: bool = False
    long: bool = False  # whole numbers that need int64

    doubt: ReadError | None = field(default=None, compare=False)  # an ambiguity, unless later cells settle it
    note: str = field(default="", compare=False)  # why cells that look like numbers are text
    unmarked: bool = field(default=False, compare=False)  # only whole numbers were seen, so `decimal` is untried
    may_be_codes: bool = field(default=False, compare=False)  # and a leading zero would make them text
    plain: bool = field(default=False, compare=False)  # numbers that a CSV parser can convert by itself
    words: tuple[str, ...] | None = field(default=None, compare=False)  # all that was seen, if that is very little

    def parse(self, cells: pa.Array) -> tuple[pa.Array, int | None]:
        """The values, and the position of the first cell that is neither a value nor missing."""
        is_plain = (self.holds, self.decimal, self.missing) == (Holds.NUMBER, ".", NO_VALUE) and self.unit != "%"
        if is_plain and not self.long and (values := numbers.parse_plain(cells)) is not None:
            return values, None
        cells = clean(cells, self.missing)
        values = self.convert(cells)
        strays = pc.indices_nonzero(pc.and_(values.is_null(), cells.is_valid()))
        return values, strays[0].as_py() if strays else None

    def convert(self, cells: pa.Array) -> pa.Array:
        """Clean cells as values, null where they are not."""
        match self.holds:
            case Holds.NUMBER if self.long:
                return numbers.parse_plain(cells, "int64") or pa.nulls(len(cells), pa.int64())
            case Holds.NUMBER:
                return numbers.parse(cells, self.decimal, self.unit)
            case Holds.DATE:
                return times.parse_dates(cells, self.day_format, self.zoned)
            case Holds.DURATION:
                return times.parse_durations(cells, self.lacks_seconds)
            case Holds.BOOL:
                return pc.greater(pc.index_in(pc.ascii_lower(cells), pa.array(["false", "0", "true", "1"])), 1)
        return cells

    def is_open_to(self, cells: pa.Array) -> bool:
        """Whether these cells could change the guess, even if they all parse."""
        if self.unmarked and holds_any(cells, b".", b",") and count_matches(cells, numbers.MARK):
            return True
        if self.may_be_codes and numbers.first_code(pc.ascii_trim_whitespace(cells)):
            return True
        if self.holds is Holds.TEXT and self.words is not None:
            return not set(self.words).issuperset(clean(cells.unique(), self.missing).drop_null().to_pylist())
        return bool(self.doubt) or (self.unmarked and not self.long and numbers.any_long(cells))


def guess(cells: pa.Array, hints: Hints) -> Spelling:
    """The spelling that suits these cells best. It need not fit them all: a stray word does not make numbers text."""
    if hints.holds is Holds.TEXT:
        return Spelling(Holds.TEXT, ("", *hints.missing))
    values = clean(cells, NO_VALUE + hints.missing).drop_null()
    guessers = {Holds.NUMBER: _as_number, Holds.DATE: _as_date, Holds.DURATION: _as_duration, Holds.BOOL: _as_bool}
    if hints.holds:
        return guessers[hints.holds](values, hints)
    note = ""
    for guesser in guessers.values() if len(values) else ():
        spelling = guesser(values, hints)
        fitting = _resembling(values, spelling)
        if spelling.may_be_codes and (code := numbers.first_code(values)):
            note = f"codes like {code} (--number reads them as numbers)"
        elif _mostly(values, fitting, spelling):
            return spelling
        elif 2 * fitting.true_count > len(values):
            note = note or f"though {fitting.true_count / len(values):.0%} of the cells look like a {spelling.holds}"
    return _as_text(cells, values, hints, note)


def decimal_shown(cells: pa.Array) -> str | None:
    """The decimal mark, if these cells are numbers that leave no doubt of it."""
    values = clean(cells, NO_VALUE).drop_null()
    if not count_matches(values, numbers.MARK):
        return None
    unit = numbers.find_unit(values)
    marks = numbers.likely_decimals(values, unit)
    return marks if len(marks) == 1 and not numbers.parse(values, marks, unit).null_count else None


def _resembling(values: pa.Array, spelling: Spelling) -> pa.Array:
    """Which cells are of this kind, in any spelling. Two spellings in a column are a mistake, and do not make text."""
    fitting = spelling.convert(values).is_valid()
    if not (fitting.true_count and fitting.false_count):
        return fitting
    if spelling.holds is Holds.NUMBER:
        others = (numbers.parse(values, mark, unit) for mark in ".," for unit in {spelling.unit, ""})
        return pc.coalesce(*others).is_valid()
    return pc.or_(fitting, pc.match_substring_regex(values, times.SHAPE)) if spelling.holds is Holds.DATE else fitting


def _mostly(values: pa.Array, fitting: pa.Array, spelling: Spelling) -> bool:
    if not fitting.false_count or spelling.holds is Holds.BOOL:
        return not fitting.false_count
    if fitting.false_count <= max(1, STRAY_SHARE * len(values)):
        return fitting.true_count > fitting.false_count
    n_words, n_values = (len(values.filter(mask).unique()) for mask in (pc.invert(fitting), fitting))
    return n_words <= FEW_WORDS and n_values > MANY_VALUES


def _as_text(cells: pa.Array, values: pa.Array, hints: Hints, note: str) -> Spelling:
    words = clean(cells.unique(), BLANK + hints.missing).drop_null().unique()
    few = len(values.unique()) <= FEW_WORDS
    return Spelling(Holds.TEXT, BLANK + hints.missing, note=note, words=tuple(words.to_pylist()) if few else None)


def _as_number(values: pa.Array, hints: Hints) -> Spelling:
    unit = numbers.find_unit(values)
    marked = values.filter(pc.match_substring_regex(values, numbers.MARK))
    marks = hints.decimal or numbers.likely_decimals(marked, unit)
    decimal = marks if len(marks) == 1 else hints.file_decimal
    spelling = Spelling(Holds.NUMBER, NO_VALUE + hints.missing, decimal or ".", unit)
    marked = marked.filter(spelling.convert(marked).is_valid())
    if not len(marked):
        long = numbers.any_long(values) and numbers.parse_plain(values, "int64") is not None
        return replace(spelling, long=long, unmarked=True, may_be_codes=not hints.holds)
    if not decimal and (count_matches(marked, ",") or not hints.points_are_decimal):
        doubt = f"The mark in {marked[0].as_py()!r} may be a decimal mark or part thousands. Write numbers as 1234.5."
        return replace(spelling, doubt=ReadError(doubt, 'the decimal mark, as --decimal "." or --decimal ","'))
    plain = count_matches(values, rf"^[-+]?\d*[{spelling.decimal}]?\d*([eE][-+]?\d+)?$") == len(values)
    return replace(spelling, plain=plain)


def _as_date(values: pa.Array, hints: Hints) -> Spelling:
    formats = times.likely_formats(values, hints.date_order) or [times.ISO]
    formats = [name for name in formats if times.order(name) == hints.date_order] or formats
    spelling = Spelling(Holds.DATE, NO_VALUE + hints.missing, day_format=formats[0], zoned=times.is_zoned(values))
    if len(orders := {times.order(name) for name in formats}) > 1:
        doubt = f"Dates like {values[0].as_py()!r} do not show which is the day. Write them as 2024-01-31."
        return replace(spelling, doubt=ReadError(doubt, " or ".join(f"--date-order {one}" for one in sorted(orders))))
    return spelling


def _as_duration(values: pa.Array, hints: Hints) -> Spelling:
    return Spelling(Holds.DURATION, NO_VALUE + hints.missing, lacks_seconds=times.lack_seconds(values))


def _as_bool(values: pa.Array, hints: Hints) -> Spelling:
    return Spelling(Holds.BOOL, NO_VALUE + hints.missing, words=tuple(values.unique()[:2].to_pylist()))
