"""What each format gives: named columns, in batches, as often as they are asked for."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise

import pyarrow as pa

from jaxtree.data.contents import NO_VALUE
from jaxtree.files.cells import tidy
from jaxtree.files.names import fold, listed
from jaxtree.files.options import ReadError, ReadOptions
from jaxtree.files.spelling import Spelling

MAX_COLUMNS = 100_000
TITLE_ROWS = 100  # the header is looked for in this many rows
HEAD_ROWS = 1_000  # the first guess at the columns' types is made from this many
BATCH_ROWS = 1 << 17
BATCH_CELLS = 1 << 20  # of Python strings

Row = Sequence[str]


class Source(ABC):
    """A file that has been opened, and whose cells have not been interpreted."""

    head: pa.RecordBatch  # all the columns, with the first rows if their types have to be guessed
    untyped: frozenset[str] = frozenset()  # the columns whose text may stand for numbers or dates
    separator = ","
    notes: tuple[str, ...] = ()  # what was passed over
    index: Sequence[str] = ()  # the columns in which pandas or R wrote their labels of the rows

    @abstractmethod
    def batches(self, columns: Sequence[int], spellings: Mapping[int, Spelling]) -> Iterator[list[pa.Array]]:
        """These columns, from the first row. One whose spelling is plain may come as numbers instead of text."""


class InMemory(Source):
    def __init__(self, table: pa.Table, untyped: Sequence[str] = ()) -> None:
        self._table = pa.record_batch([cells.combine_chunks() for cells in table.columns], table.column_names)
        self.head = self._table[:HEAD_ROWS]
        self.untyped = frozenset(untyped)

    def batches(self, columns: Sequence[int], spellings: Mapping[int, Spelling]) -> Iterator[list[pa.Array]]:
        yield self._table.select(columns).columns


class Grid(Source):
    """Rows of text, in which a header has to be found."""

    def _lay_out(self, rows: Sequence[Row], options: ReadOptions) -> int:
        """Name the columns from the first rows of the file, and return how many of those precede the data."""
        if not any(map(filled, rows)):
            raise ValueError("The file is empty.")
        start = find_header(rows, options.expected) + 1 if options.header is not False else 0
        header = [tidy(name) for name in rows[start - 1]] if start else []
        body = rows[start:]
        names = _fit_header(header, body)
        if len(names) > MAX_COLUMNS:
            raise ValueError(f"There are {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")
        if titles := sum(filled(row) > 0 for row in rows[: max(start - 1, 0)]):
            self.notes += (f"{titles} {'line' if titles == 1 else 'lines'} above the header",)
        self.index = ["column1"] if header[:1] == [""] else []
        names = [name or f"column{number}" for number, name in enumerate(names, 1)]
        body = [row for row in body if len(row) == len(names)]
        if options.header is None and _is_data(header, body, options.expected):
            problem = f"The header {listed(header)} looks like a row of data. Put a row of names above it."
            raise ReadError(problem, "--no-header, or --header if those are names")
        self.head = pa.record_batch(transpose(body, range(len(names))), names=names)
        self.untyped = frozenset(names)
        return start

    def _batched(self, rows: Iterator[Row], columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        size = min(BATCH_ROWS, max(256, BATCH_CELLS // self.head.num_columns))
        while batch := list(islice(rows, size)):
            yield transpose(batch, columns)


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_header(rows: Sequence[Row], expected: Iterable[str]) -> int:
    """The first row with the most expected names. A row that is half empty is a title, unless only it has them."""
    rows = rows[:TITLE_ROWS]
    wanted = set(map(fold, expected))
    widest = max(map(filled, rows))
    ranks = [(len(wanted.intersection(map(fold, row))), 2 * filled(row) > widest) for row in rows]
    return ranks.index(max(ranks))


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    return (Counter(len(row) for row in rows if filled(row)).most_common(1) or [(0, 0)])[0]


def transpose(rows: Sequence[Row], columns: Iterable[int]) -> list[pa.Array]:
    return [pa.array([row[column] for row in rows], pa.string()) for column in columns]


def _is_data(header: list[str], body: Sequence[Row], expected: Sequence[str]) -> bool:
    """Whether each name is like a cell below it, digits apart, or an expected one is a number that recurs."""
    numbers = [float(name) for name in header if re.fullmatch(r"-?\d+(\.\d+)?", name)]
    if numbers[1:] and all(later - earlier == 1 for earlier, later in pairwise(numbers)):
        return False  # years, or pandas' default names
    rows = [row for row in body if not all(map(str.__eq__, map(tidy, row), header))]  # a second header is no evidence
    columns = list(zip(header, zip(*rows, strict=True), strict=False))
    alike = (name in NO_VALUE or _shape(name) in map(_shape, cells) for name, cells in columns)
    recurring = (name in map(str.strip, cells) for name, cells in columns if name in expected and _shape(name) == "0")
    return bool(columns) and (all(alike) or any(recurring))


def _shape(cell: str) -> str:
    return re.sub(r"[-+]?[\d.,]*\d\.?([eE][-+]?\d+)?", "0", cell.strip())


def _fit_header(header: list[str], body: Sequence[Row]) -> list[str]:
    """The header, as wide as the rows if they differ from it only in a separator at the end of each line."""
    width, _ = usual_width(body)
    surplus = [row[len(header) :] for row in body] if width > len(header) else [header[width:]]
    return (header + [""] * width)[:width] if not header or (width and not any(map(filled, surplus))) else header
