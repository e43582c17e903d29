"""Spreadsheets. Any cell can have any type, so all are written out as text and read as a CSV file's would be."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from jaxtree.files.names import fold, listed
from jaxtree.files.options import ReadOptions
from jaxtree.files.source import HEAD_ROWS, TITLE_ROWS, Grid, Row, find_header
from jaxtree.files.spelling import Holds, Spelling


class Sheet(Grid):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._decimal = options.decimal or "."
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            if options.sheet not in (None, *book.sheet_names):
                raise ValueError(f"There is no sheet {options.sheet!r}. The sheets are {listed(book.sheet_names)}.")
            names = [options.sheet] if options.sheet else shown
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
            self._sheet = self._choose(sheets, set(map(fold, options.expected)))
            if len(book.sheet_names) > 1:
                self.notes = (f"the sheets other than {self._sheet.name!r}",)
        self._start = self._lay_out(list(islice(self._rows(self._sheet, {}), HEAD_ROWS)), options)

    def batches(self, columns: Sequence[int], spellings: Mapping[int, Spelling]) -> Iterator[list[pa.Array]]:
        # A true 1.234 among text like 2,5 must not pass for 1234.
        marks = {column: one.decimal for column, one in spellings.items() if one.holds is Holds.NUMBER}
        return self._batched(islice(self._rows(self._sheet, marks), self._start, None), columns)

    def _choose(self, sheets: list[Any], wanted: set[str]) -> Any:
        """The first with the most wanted names in a row, and of several, one that does not list another's columns."""
        heads = [list(islice(self._rows(sheet, {}), TITLE_ROWS)) or [[]] for sheet in sheets]
        headers = [set(map(fold, rows[find_header(rows, wanted)])) - {""} for rows in heads]

        def merit(number: int) -> tuple[int, bool, bool]:
            columns = [set(map(fold, cells)) for cells in zip(*heads[number], strict=True)]
            shared = ((len(names & cells), len(names)) for names in headers for cells in columns)
            describes = any(count > max(1, min(total, TITLE_ROWS) / 2) for count, total in shared)
            return len(wanted & headers[number]), bool(headers[number]), not describes

        return sheets[max(range(len(sheets)), key=merit)]

    def _rows(self, sheet: Any, marks: Mapping[int, str]) -> Iterator[Row]:
        for row in sheet.iter_rows() if sheet.height else ():
            yield [_text(cell, marks.get(column, self._decimal)) for column, cell in enumerate(row)]


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)
