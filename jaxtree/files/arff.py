"""Weka's ARFF, which is held in memory whole."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import pyarrow as pa

from jaxtree.files.source import InMemory, Source

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_RETYPED = re.compile(rf"""^@attribute +({_QUOTED}|[^\s'"]+) +(integer|real|numeric|date)\b(.*)""", re.I | re.M)
# The fields of Java's date patterns, as strptime has them.
_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"}
_FIELDS |= {"HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p"}
_FIELDS |= {"EEEE": "%A", "EEE": "%a", "XXX": "%z", "Z": "%z"}


def read_arff(text: str) -> Source:
    import arff

    patterns = {}

    def retype(line: re.Match[str]) -> str:
        """The library does not know dates, and would cut the fractions that Weka allows in an integer attribute."""
        if line[2].lower() != "date":
            return f"@attribute {line[1]} numeric"
        patterns[line[1].strip("'\"")] = line[3].strip().strip("'\"")
        return f"@attribute {line[1]} string"

    text = "\n".join(map(_strict, re.split(r"\r\n?|\n", text)))
    try:
        content = arff.loads(_RETYPED.sub(retype, text), encode_nominal=True)
    except arff.ArffException as error:
        raise ValueError(f"It is not valid ARFF ({type(error).__name__}), at line {error.line}.") from error
    names, types = zip(*content["attributes"], strict=True)
    columns = zip(*content["data"], strict=True) if content["data"] else [()] * len(names)
    arrays = map(_column, types, columns, map(patterns.get, names))
    return InMemory(pa.table(list(arrays), names), untyped=list(patterns))


def _strict(line: str) -> str:
    """Weka allows a comment after anything, any blank for a comma, and none before a brace. The library does not."""
    line = re.sub(rf"""({_QUOTED})|(?<![^\s}}'"])%.*""", r"\1", line).strip() or "%"  # keeps its line number
    if line.startswith(("@", "{")):
        return re.sub(rf"({_QUOTED})|\t|(?<=\S)(?={{)", lambda part: part[1] or " ", line)
    return re.sub(rf"({_QUOTED}|\s*,\s*)|\s+", lambda part: part[1] or ",", line)


def _column(declared: str | list[str], cells: Sequence[Any], date_pattern: str | None) -> pa.Array:
    if isinstance(declared, list):  # C4.5 counts the categories that no row has, too
        return pa.DictionaryArray.from_arrays(pa.array(cells, pa.int32()), pa.array(declared, pa.string()))
    if date_pattern and {"y", "M"} <= set(date_pattern):
        form = re.sub(r"'(.*?)'|([A-Za-z])\2*", lambda part: part[1] or _FIELDS.get(part[0], part[0]), date_pattern)
        cells = [cell and _as_iso(cell, form) for cell in cells]
    return pa.array(cells, pa.string() if declared == "STRING" else pa.float64())


def _as_iso(cell: str, form: str) -> str:
    """A cell that does not fit its pattern is left as it is, to be judged as any text is."""
    with suppress(ValueError):
        return datetime.strptime(cell, form).isoformat()
    return cell
