"""Columns of text cells, without the differences that nobody can see."""

import unicodedata
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from jaxtree.data.contents import BLANK

# Missing among a target's classes too, where None and a dash are often meant.
NO_CLASS = (*BLANK, "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", "#N/A")

_PADDING = " \t\r\n\0\ufeff\u200b"
_TYPESET = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")  # curly quotes, and dashes


def tidy(text: str) -> str:
    """macOS stores an accent apart from its letter, and web pages hold no-break spaces."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip(_PADDING).strip()


def as_keyed(text: str) -> str:
    """Tidy, and without a word processor's punctuation. It serves for matching: values keep theirs."""
    return tidy(text).translate(_TYPESET)


def clean(cells: pa.Array, missing: Collection[str]) -> pa.Array:
    """Tidy cells, null where they are one of the `missing` words."""
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pc.ascii_trim(cells, _PADDING[:5])
    else:
        coded = cells.dictionary_encode()
        cells = pa.array(map(tidy, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
    return pc.if_else(pc.is_in(cells, pa.array(missing, pa.string())), None, cells)


def count_matches(cells: pa.Array, pattern: str) -> int:
    return pc.match_substring_regex(cells, pattern).true_count


def holds_any(cells: pa.Array, *marks: bytes) -> bool:
    """A search of the cells' shared memory, which is far quicker than one of each cell."""
    text = bytes(cells.buffers()[2] or b"")
    return any(mark in text for mark in marks)
