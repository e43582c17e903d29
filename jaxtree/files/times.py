"""Dates and durations in their common spellings. A format is that of the day alone: any time of day may follow it."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxtree.files.cells import count_matches

ISO = "ISO8601"

_NAMED = ("%d %b {}", "%d %B {}", "%d-%b-{}", "%b %d, {}", "%B %d, {}", "%b %d {}")
# Each shape of cell, with the formats that it can stand for.
_SHAPES = {
    r"^\d{4}-\d\d-\d\d([ T]\d\d:|$)|^(19|20)\d\d-(0[1-9]|1[0-2])$": [ISO],
    r"^\d{4}[-/.年]\d\d?[-/.月]\d": ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日"],
    r"^\d\d?/\d\d?/\d\d": ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"],
    r"^\d\d?[-.]\d\d?[-.]\d{4}": ["%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%m.%d.%Y"],
    r"^\d\d[-.]\d\d[-.]\d\d( |$)": ["%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%d.%m.%y"],
    r"^(\d\d?[- ][A-Za-z]{3,9}[- ]|[A-Za-z]{3,9} \d\d?,? )\d\d": [f.format(y) for f in _NAMED for y in ("%Y", "%y")],
}
SHAPE = "|".join(_SHAPES)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_ZONE = r"(:\d\d(?:\.\d+)?(?: [AP]M)?) ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$"

# A column of durations has one shape or the other: beside 1:02:03, the cell 12:30 may well be minutes and seconds.
_CLOCK = r"^([01]?\d|2[0-3]):[0-5]\d$"
_FULL = r"^(-?\d+ days?,? \+?|-)?\d+:[0-5]\d:[0-5]\d(\.\d+)?$|^-?\d+ days?$"


def parse_dates(cells: pa.Array, day_format: str, zoned: bool = False) -> pa.Array:
    """Timestamps, null where a clean cell is not a date, or differs from the others in having a time zone."""
    coded = cells.dictionary_encode()
    left = coded.dictionary
    found = pa.nulls(len(left), pa.timestamp("us"))
    left = pc.if_else(pc.equal(pc.match_substring_regex(left, _ZONE), zoned), left, None)
    left = pc.if_else(pc.match_substring_regex(left, r"^.{6,}\d|\d.{4}"), left, None)  # pandas takes "now" and "2024"
    left = pc.replace_substring_regex(pc.replace_substring_regex(left, _ZONE, r"\1\2"), "(UTC|GMT)$", "Z")
    for whole_format in [ISO] if day_format == ISO else [day_format + time + "%z" * zoned for time in _TIMES]:
        if left.null_count < len(left):
            times = pd.to_datetime(left.to_pandas(), format=whole_format, errors="coerce", utc=True)
            found = pc.coalesce(found, pa.array(times.dt.as_unit("us")).cast(found.type))
            left = pc.if_else(found.is_null(), left, None)
    return found.cast(pa.timestamp("us", "UTC" if zoned else None)).take(coded.indices)


def is_zoned(cells: pa.Array) -> bool:
    return 2 * count_matches(cells, _ZONE) > len(cells)


def likely_formats(cells: pa.Array, stated_order: str | None) -> list[str]:
    """The formats that make dates of the most cells, if any does."""
    cells = cells.unique()
    possible = [name for shape, names in _SHAPES.items() if count_matches(cells, shape) for name in names]
    if possible and stated_order:  # a rare one, such as 24/01/31, would make the usual ones ambiguous if always tried
        possible += [mark.join(f"%{field}" for field in stated_order) for mark in "/."]
    failures = {name: parse_dates(cells, name, is_zoned(cells)).null_count for name in possible}
    fewest = min([*failures.values(), len(cells) - 1])
    return [name for name, count in failures.items() if count == fewest]


def order(day_format: str) -> str:
    """dmy, mdy or ymd, and nothing for a format that names the month or starts with a year in full."""
    fields = [part[0] for part in day_format.split("%")[1:]]
    return "".join(fields).lower() if "m" in fields and fields[0] != "Y" else ""


def lack_seconds(cells: pa.Array) -> bool:
    return count_matches(cells, _CLOCK) > count_matches(cells, _FULL)


def parse_durations(cells: pa.Array, short: bool) -> pa.Array:
    """Null where a clean cell is not a duration or a time of day. `short` ones are hours and minutes."""
    coded = pc.if_else(pc.match_substring_regex(cells, _CLOCK if short else _FULL), cells, None).dictionary_encode()
    texts = pc.binary_join_element_wise(coded.dictionary, ":00" if short else "", "")
    spans = pd.to_timedelta(texts.to_pylist(), errors="coerce").as_unit("us")
    return pa.array(spans, pa.duration("us")).take(coded.indices)
