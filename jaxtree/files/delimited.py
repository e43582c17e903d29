"""CSV and TSV. Arrow's parser reads for as long as the file is regular, and Python's takes over where it is not."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from jaxtree.files.cells import count_matches, holds_any
from jaxtree.files.compressed import PYTHON_CODECS, is_utf8, open_bytes, open_text
from jaxtree.files.names import fold
from jaxtree.files.options import ReadError, ReadOptions
from jaxtree.files.source import HEAD_ROWS, TITLE_ROWS, Grid, Row, filled, find_header, usual_width
from jaxtree.files.spelling import Holds, Spelling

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
        self._start = self._lay_out([row for _, row in head], options)
        self._title_lines = head[self._start - 1][0] if self._start else 0

    def batches(self, columns: Sequence[int], spellings: Mapping[int, Spelling]) -> Iterator[list[pa.Array]]:
        done = 0
        if is_utf8(self._encoding) and self._path.suffix.lower() not in PYTHON_CODECS and self.separator != " ":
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
        with open_bytes(self._path) as stream, pyarrow.csv.open_csv(stream, reading, parsing, converting) as reader:
            for batch in reader:
                if any(_has_doubtful_quotes(cells) for cells in batch.columns if cells.type == pa.string()):
                    raise pa.ArrowInvalid
                yield batch

    def _rows(self) -> Iterator[tuple[int, Row]]:
        """Each row with the number of its last line."""
        lines: list[str] = []

        def keep(line: str) -> str:
            lines.append(_blanks_as_spaces(line) if self.separator == " " else line)
            return lines[-1]

        with open_text(self._path, self._encoding) as text:
            reader = csv.reader(map(keep, text), delimiter=self.separator, skipinitialspace=True)
            try:
                for row in reader:
                    if len(lines) > 1:  # a quote that is never closed would swallow the rows below it
                        next(csv.reader(lines, reader.dialect, strict=True))
                    yield reader.line_num, row
                    lines.clear()
            except csv.Error as error:
                first = reader.line_num - len(lines) + 1
                raise ValueError(f"Line {first:,} opens a quote that is not closed in its place: {error}.") from error

    def _data_rows(self) -> Iterator[Row]:
        width = self.head.num_columns
        for line, row in islice(self._rows(), self._start, None):
            if len(row) == width:
                yield row
            elif filled(row):
                table = f"The table has {width} columns separated by {self.separator!r}"
                raise ReadError(f"{table}, but line {line:,} has {len(row)}. Mend the line.", "the right --separator")
            elif width == 1:
                yield [""]  # with one column, an empty line is a row whose value is missing


def _find_separator(lines: list[str], options: ReadOptions) -> str:
    """The one that sets the expected names apart, and failing that, gives the most rows the same number of cells."""
    wanted = set(map(fold, options.expected))
    is_aligned = 2 * sum(bool(re.search(r"[^\s,;|]  +[^\s,;|]", line)) for line in lines) > len(lines)
    likely = (options.usual_separator or "") + " " * is_aligned + SEPARATORS
    space_weight = 0 if options.usual_separator else 0.5  # single spaces are far more often inside cells

    def merit(separator: str) -> tuple[int, float]:
        cut = map(_blanks_as_spaces, lines) if separator == " " else lines
        rows = list(csv.reader(cut, delimiter=separator, skipinitialspace=True)) or [[]]
        width, count = usual_width(rows)
        n_named = len(wanted.intersection(map(fold, rows[find_header(rows, wanted)])))
        return n_named, (width > 1) * count * (1 if separator in likely else space_weight)

    return max(likely + " ", key=merit)


def _blanks_as_spaces(line: str) -> str:
    """Where spaces part the columns, so does any run of spaces and tabs."""
    return line.replace("\t", " ").strip() + "\n"


def _conversions(names: list[str], spellings: Mapping[int, Spelling]) -> pyarrow.csv.ConvertOptions:
    """Plain numbers are converted as they are parsed, which spares holding them as text."""
    plain = {names[column]: spelling for column, spelling in spellings.items() if spelling.plain}
    first = next(iter(plain.values()), Spelling(Holds.NUMBER, ()))
    types = {name: pa.float64() if plain.get(name) == first else pa.string() for name in names}
    return pyarrow.csv.ConvertOptions(column_types=types, null_values=first.missing, decimal_point=first.decimal)


def _has_doubtful_quotes(cells: pa.Array) -> bool:
    """Arrow lets a quote run on to the end of the file, and does not see one that follows a space."""
    return holds_any(cells, b"\n", b"\r") or (holds_any(cells, b'"') and count_matches(cells, '^ +"') > 0)
