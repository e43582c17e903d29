"""A threshold on a column of dates or durations, as a time again."""

import math

import numpy as np
import pandas as pd

from jaxtree.data.schema import Column, Kind

SECOND = 10**9


def last_nanosecond(column: Column, threshold: float) -> int:
    """The latest time that goes left, from 1970 UTC or as a duration. Times were rounded to float64, so it can lie
    a little above the threshold."""
    halfway = math.floor(threshold) + int(math.nextafter(threshold, math.inf) - threshold) // 2
    return column.origin * SECOND + (halfway if float(halfway) <= threshold else halfway - 1)


def sortable_text(column: Column, threshold: float) -> str:
    """The latest date that goes left, in full: as text it sorts after every shorter spelling of itself."""
    seconds, rest = divmod(last_nanosecond(column, threshold), SECOND)
    return f"{np.datetime64(seconds, 's')}.{rest:09}".replace("T", " ")


def time_text(column: Column, threshold: float) -> str:
    nanoseconds = last_nanosecond(column, threshold)
    whole = nanoseconds // 1000 * 1000
    if column.origin == 0 and float(whole) == threshold:  # no origin: training had whole microseconds only
        nanoseconds = whole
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
