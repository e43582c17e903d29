"""Spreadsheets. Any cell can have any type, so all are written out as text and read as a CSV file's would be."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from jaxtree.files.names import fold, listed
from jaxtree.files.options import ReadOptions
from jaxtree.files.source import HEAD_ROWS, TITLE_ROWS, Grid, Row, filled
from jaxtree.files.spelling import Holds, Spelling


class Sheet(Grid):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._decimal = options.decimal or "."
        try:
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                self._sheet = self._choose(book, options)
                if len(book.sheet_names) > 1:
                    self.notes = (f"the sheets other than {self._sheet.name!r} (--sheet picks one)",)
        except CalamineError as error:
            raise ValueError(f"It is not a spreadsheet that can be read: {error}.") from error
        self._start = self._lay_out(list(islice(self._rows(self._sheet, {}), HEAD_ROWS)), options)

    def batches(self, columns: Sequence[int], spellings: Mapping[int, Spelling]) -> Iterator[list[pa.Array]]:
        # A true 1.234 among text like 2,5 must not pass for 1234.
        marks = {column: one.decimal for column, one in spellings.items() if one.holds is Holds.NUMBER}
        return self._batched(islice(self._rows(self._sheet, marks), self._start, None), columns)

    def _choose(self, book: CalamineWorkbook, options: ReadOptions) -> Any:
        """The sheet asked for, or else the first that has the most of the expected names."""
        load = partial(book.get_sheet_by_name, load_merged_cells=False)
        if options.sheet is not None:
            if options.sheet not in book.sheet_names:
                raise ValueError(f"There is no sheet {options.sheet!r}. The sheets are {listed(book.sheet_names)}.")
            return load(options.sheet)
        wanted = set(map(fold, options.expected))

        def merit(sheet: Any) -> int:
            rows = filter(filled, islice(self._rows(sheet, {}), TITLE_ROWS))
            return max((len(wanted.intersection(map(fold, row))) for row in rows), default=-1)

        return max(map(load, book.sheet_names), key=merit)

    def _rows(self, sheet: Any, marks: Mapping[int, str]) -> Iterator[Row]:
        for row in sheet.iter_rows() if sheet.height else ():
            yield [_text(cell, marks.get(column, self._decimal)) for column, cell in enumerate(row)]


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)
