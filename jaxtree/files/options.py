"""What a caller can tell the readers, and the error that asks for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ReadOptions:
    """The first group are the command line's flags of the same names."""

    encoding: str = "utf-8"
    separator: str | None = None
    header: bool | None = None  # None expects one, and refuses it if it looks like data
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()

    expected: tuple[str, ...] = ()  # names of columns, by which the header is told from a title above it
    usual_separator: str | None = None  # the training file's, for a file that does not show it
    usual_decimal: Mapping[str, str] = field(default_factory=dict)  # likewise, by separator
    usual_date_order: Mapping[str, str] = field(default_factory=dict)  # likewise, by column


class ReadError(ValueError):
    """The message gives a fix that suits any caller. Only the command line adds the `flags` that would do instead."""

    def __init__(self, message: str, flags: str = "") -> None:
        super().__init__(message)
        self.flags = flags
