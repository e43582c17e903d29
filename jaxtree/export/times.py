"""A threshold on a column of dates, durations or large whole numbers, as such a value again."""

import math

import numpy as np
import pandas as pd

from jaxtree.data.schema import SECOND, Column, Kind


def last_integer(column: Column, threshold: float) -> int:
    """The greatest whole number that goes left; for a time, in nanoseconds from 1970 UTC or as a duration. Values were
    rounded to float64, so it can lie a little above the threshold."""
    halfway = math.floor(threshold) + int(math.nextafter(threshold, math.inf) - threshold) // 2
    return column.offset + (halfway if float(halfway) <= threshold else halfway - 1)


def sortable_text(column: Column, threshold: float) -> str:
    """The latest date that goes left, in full: as text it sorts after every shorter spelling of itself."""
    seconds, rest = divmod(last_integer(column, threshold), SECOND)
    return f"{np.datetime64(seconds, 's')}.{rest:09}".replace("T", " ")


def time_text(column: Column, threshold: float) -> str:
    nanoseconds = last_integer(column, threshold)
    if column.origin == 0:  # training had nothing finer than float64 tells apart, so the roundest equal time will do
        floors = (nanoseconds // unit * unit for unit in (10**6, 10**3))
        nanoseconds = next((floor for floor in floors if float(floor) == threshold), nanoseconds)
    if column.kind is Kind.DURATION:
        seconds, rest = divmod(abs(nanoseconds), SECOND)
        return "-" * (nanoseconds < 0) + f"{pd.Timedelta(np.timedelta64(seconds, 's'))}{_fraction(rest)}"
    seconds, rest = divmod(nanoseconds, SECOND)
    moment = pd.Timestamp(np.datetime64(seconds, "s"))
    if column.zone is None:
        return f"{moment}{_fraction(rest)}".removesuffix(" 00:00:00")
    local = str(_in_zone(moment.tz_localize("UTC"), column.zone))
    return local[:19] + _fraction(rest) + local[19:]


def _fraction(nanoseconds: int) -> str:
    return f".{nanoseconds:09}".rstrip("0") if nanoseconds else ""


def _in_zone(moment: pd.Timestamp, zone: str) -> pd.Timestamp:
    try:
        return moment.tz_convert(zone)
    except (KeyError, ValueError):  # a zone that has no IANA name: UTC gives the same instant
        return moment
