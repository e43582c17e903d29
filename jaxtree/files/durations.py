"""Durations, and times of day as the time since midnight."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxtree.files.cells import count_matches

# A column has one shape or the other: beside 1:02:03, the cell 12:30 may well be minutes and seconds.
_CLOCK = r"^([01]?\d|2[0-3]):[0-5]\d$"
_FULL = r"^(-?\d+ days?,? \+?|-)?\d+:[0-5]\d:[0-5]\d(\.\d+)?$|^-?\d+ days?$"

TYPE = pa.duration("us")


def lack_seconds(cells: pa.Array) -> bool:
    return count_matches(cells, _CLOCK) > count_matches(cells, _FULL)


def parse(cells: pa.Array, short: bool) -> pa.Array:
    """Durations, null where a clean cell is not one. `short` ones are hours and minutes."""
    coded = pc.if_else(pc.match_substring_regex(cells, _CLOCK if short else _FULL), cells, None).dictionary_encode()
    texts = pc.binary_join_element_wise(coded.dictionary, ":00" if short else "", "")
    spans = pd.to_timedelta(texts.to_pylist(), errors="coerce").as_unit("us")
    return pa.array(spans, TYPE).take(coded.indices)
