"""Text laid out for a terminal."""

import unicodedata
from collections.abc import Sequence
from typing import Any


def printable(value: Any) -> str:
    """A line break or an escape code in a user's text must not rearrange the screen."""
    return "".join(repr(char)[1:-1] if unicodedata.category(char) == "Cc" else char for char in str(value))


def aligned(rows: Sequence[Sequence[Any]], numeric: bool = False) -> str:
    """Columns two spaces apart. If `numeric`, all but the first are set to the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - _width(cell))
        return gap + cell if numeric and index else cell + gap

    return "\n".join("  ".join(padded(*item) for item in enumerate(row)).rstrip() for row in cells)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
