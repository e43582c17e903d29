"""Text laid out for a terminal."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from jaxtree.export.words import one_line


def aligned(rows: Sequence[Sequence[Any]], numeric: bool = False) -> str:
    """Columns two spaces apart. If `numeric`, all but the first are set to the right."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - _width(cell))
        return padding + cell if numeric and index else cell + padding

    return "\n".join("  ".join(padded(*item) for item in enumerate(row)).rstrip() for row in cells)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
