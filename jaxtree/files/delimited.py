"""CSV and TSV. Arrow's parser reads for as long as the file is regular, and Python's takes over where it is not."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from jaxtree.files.cells import count_matches, holds_any
from jaxtree.files.compressed import is_native, open_native, open_text
from jaxtree.files.names import fold
from jaxtree.files.options import ReadOptions
from jaxtree.files.source import HEAD_ROWS, TITLE_ROWS, Grid, Row, filled, find_header, usual_width
from jaxtree.files.spelling import Spelling

SEPARATORS = "\t;,|"  # a tie goes to the first: commas are also found inside numbers
MAX_CELL = 1 << 24  # characters
BLOCK_BYTES = 1 << 22
BLOCK_BYTES_PER_COLUMN = 1 << 14  # each column of a block costs some calls from Python


class Delimited(Grid):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        csv.field_size_limit(max(MAX_CELL, csv.field_size_limit()))
        self._path, self._encoding = path, options.encoding
        with open_text(path, options.encoding) as text:
            self.separator = options.separator or _find_separator(list(islice(text, TITLE_ROWS)), options)
        head = list(islice(self._rows(), HEAD_ROWS))
        start = self._lay_out([row for _, row in head], options)
        self._title_lines = head[start - 1][0] if start else 0

    def batches(self, columns: Sequence[int], spellings: Mapping[int, Spelling]) -> Iterator[list[pa.Array]]:
        done = 0
        if is_native(self._path, self._encoding) and self.separator != " ":
            with suppress(pa.ArrowInvalid):
                for batch in self._regular_batches(spellings):
                    yield [batch.column(column) for column in columns]
                    done += batch.num_rows
                return
        yield from self._batched(islice(self._data_rows(), done, None), columns)

    def _regular_batches(self, spellings: Mapping[int, Spelling]) -> Iterator[pa.RecordBatch]:
        """Raises ArrowInvalid at the first batch that `_data_rows` might read another way."""
        names = [str(column) for column in range(self.head.num_columns)]
        block = min(max(BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN * len(names)), 1 << 28)
        reading = pyarrow.csv.ReadOptions(column_names=names, skip_rows=self._title_lines, block_size=block)
        parsing = pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=len(names) > 1)
        converting = _conversions(names, spellings)
        with open_native(self._path) as stream, pyarrow.csv.open_csv(stream, reading, parsing, converting) as reader:
            for batch in reader:
                if any(map(_has_doubtful_quotes, batch.columns)):
                    raise pa.ArrowInvalid
                yield batch

    def _rows(self) -> Iterator[tuple[int, Row]]:
        """Each row with the number of its last line."""
        lines: list[str] = []

        def keep(line: str) -> str:
            lines.append(line)
            return line

        with open_text(self._path, self._encoding) as text:
            reader = csv.reader(map(keep, text), delimiter=self.separator, skipinitialspace=True)
            first = 1
            try:
                for row in reader:
                    if len(lines) > 1:  # a quote that is never closed would swallow the rows below it
                        next(csv.reader(lines, reader.dialect, strict=True))
                    yield reader.line_num, row
                    first = reader.line_num + 1
                    lines.clear()
            except csv.Error as error:
                message = f"Line {first:,} opens a quote that is not closed where it should be: {error}."
                raise ValueError(message) from error

    def _data_rows(self) -> Iterator[Row]:
        width = self.head.num_columns
        for line, row in self._rows():
            if line <= self._title_lines:
                continue
            if len(row) == width:
                yield row
            elif filled(row):
                raise ValueError(
                    f"The table has {width} columns separated by {self.separator!r}, but line {line:,} has {len(row)}. "
                    "Mend the line, or give the right --separator."
                )
            elif width == 1:
                yield [""]  # with one column, an empty line is a row whose value is missing


def _find_separator(lines: list[str], options: ReadOptions) -> str:
    """The one that sets the expected names apart, and failing that, gives the most rows the same number of cells."""
    wanted = set(map(fold, options.expected))

    def merit(separator: str) -> tuple[int, int]:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True)) or [[]]
        width, count = usual_width(rows)
        return len(wanted.intersection(map(fold, rows[find_header(rows, wanted)]))), count if width > 1 else 0

    return max(SEPARATORS, key=merit)


def _conversions(names: list[str], spellings: Mapping[int, Spelling]) -> pyarrow.csv.ConvertOptions:
    """Plain numbers are converted as they are parsed, which spares holding them as text."""
    types = dict.fromkeys(names, pa.string())
    plain = {column: spelling for column, spelling in spellings.items() if spelling.plain}
    if not plain:
        return pyarrow.csv.ConvertOptions(column_types=types)
    first = next(iter(plain.values()))
    types |= {names[column]: pa.float64() for column, spelling in plain.items() if spelling == first}
    return pyarrow.csv.ConvertOptions(column_types=types, null_values=first.missing, decimal_point=first.decimal)


def _has_doubtful_quotes(cells: pa.Array) -> bool:
    """Arrow lets a quote run on to the end of the file, and does not see one that follows a space."""
    if cells.type != pa.string():
        return False
    return holds_any(cells, b"\n", b"\r") or (holds_any(cells, b'"') and count_matches(cells, '^ +"') > 0)
