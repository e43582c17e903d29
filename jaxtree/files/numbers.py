"""Numbers as people write them: 1,234.5 or 1.234,5 or (3.75) or $12 or 45 %."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from jaxtree.files.cells import count_matches

CODE = r"^(0\d+|9\d{18}|\d{20,})$"  # a number would lose the leading zero, or need more than int64
MARK = r"[.,]\d"

_SYMBOL = "[$€£¥₹₩%°]"
_UNIT = re.compile(
    rf"[-+(]?(?:([A-Z]{{0,2}}{_SYMBOL}) ?)?[-+]?[\d.,' ]*\d\)?( ?{_SYMBOL}[CF]?| [^\W\d][^\d ]{{0,9}})?\)?"
)
_TYPOGRAPHY = {"\N{MINUS SIGN}": "-", "\N{NARROW NO-BREAK SPACE}": " ", "\N{THIN SPACE}": " ", "\u2019": "'"}
_TYPOGRAPHY |= {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789.-"}  # full width
_GROUPING = {".": "[, ']", ",": "[. ']"}


def parse(cells: pa.Array, decimal: str, unit: str = "") -> pa.Array:
    """float64, null where a clean cell is not a number."""
    if unit == "%":  # any other unit may go unwritten, but beside 45% a bare 0.3 may well be 30%
        cells = pc.if_else(pc.match_substring_regex(cells, r"%|^[0.,]+$"), cells, None)
    if unit:
        cells = pc.ascii_trim_whitespace(pc.replace_substring(cells, unit, "", max_replacements=1))
    if decimal == "." and (values := parse_plain(cells)) is not None:
        return values
    if pc.string_is_ascii(cells).false_count:
        for typeset, plain in _TYPOGRAPHY.items():
            cells = pc.replace_substring(cells, typeset, plain)
    cells = pc.replace_substring_regex(cells, r"^(?:\( ?(.*?) ?\)|(.*\d)-)$", r"-\1\2")  # accountants' negatives
    mark = re.escape(decimal)
    group = _GROUPING[decimal]
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}})"  # the last is Indian
    number = rf"(?i)^[-+]?(({whole}({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?|inf|infinity)$"
    cells = pc.if_else(pc.match_substring_regex(cells, number), cells, None)
    return pc.replace_substring(pc.replace_substring_regex(cells, group, ""), decimal, ".").cast(pa.float64())


def parse_plain(cells: pa.Array, dtype: str = "float64") -> pa.Array | None:
    """The numbers, if every cell is one as programs write them."""
    try:
        cells[:16].cast(dtype)  # a cast is slow to fail, since it goes through every cell first
        return cells.cast(dtype)
    except pa.ArrowInvalid:
        return None


def find_unit(cells: pa.Array) -> str:
    """The currency or unit written beside the numbers, if most cells have it."""
    if parse_plain(cells) is not None:
        return ""
    found = [match[1] or match[2] or "" for cell in cells[:100].to_pylist() if (match := _UNIT.fullmatch(cell))]
    unit = max(sorted(set(found)), key=found.count, default="")
    return unit.strip() if 2 * found.count(unit) >= min(len(cells), 100) else ""


def likely_decimals(cells: pa.Array, unit: str) -> str:
    """The decimal marks that make numbers of the most cells: both for 12 and for 1,234."""
    if parse_plain(cells) is not None and count_matches(cells, r"\.(\d{1,2}|\d{4,})$"):
        return "."  # the common case, for a fraction of the work
    point, comma = (parse(cells, decimal, unit).null_count for decimal in ".,")
    return "." * (point <= comma) + "," * (comma <= point)


def first_code(cells: pa.Array) -> str | None:
    lengths = pc.binary_length(cells)
    suspects = cells.filter(
        pc.or_(pc.and_(pc.starts_with(cells, "0"), pc.greater(lengths, 1)), pc.greater(lengths, 18))
    )
    return next(iter(suspects.filter(pc.match_substring_regex(suspects, CODE))[:1].to_pylist()), None)


def any_long(cells: pa.Array) -> bool:
    """Whether there is a whole number that float64 might round: one from 9e15, just below 2^53."""
    return count_matches(cells.filter(pc.greater(pc.binary_length(cells), 15)), r"^ *-?(9\d{15}|\d{17,19}) *$") > 0
