"""What a caller can tell the readers."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ReadOptions:
    """Each of these but the last three is the command line's flag of the same name."""

    encoding: str = "utf-8"
    separator: str | None = None
    header: bool = True
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()

    expected: tuple[str, ...] = ()  # names of columns, by which the header is told from a title above it
    usual_decimal: Mapping[str, str] = field(default_factory=dict)  # by separator, for a file that does not show it
    usual_date_order: Mapping[str, str] = field(default_factory=dict)  # by column, likewise
