"""What each format gives: named columns, in batches, as often as they are asked for."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import pyarrow as pa

from jaxtree.files.cells import tidy
from jaxtree.files.names import fold
from jaxtree.files.options import ReadOptions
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
    has_index = False  # the first column has no name, as when pandas or R write their row numbers

    @property
    def names(self) -> list[str]:
        return self.head.schema.names

    @abstractmethod
    def batches(self, columns: Sequence[int], spellings: Mapping[int, Spelling]) -> Iterator[list[pa.Array]]:
        """These columns, from the first row. One whose spelling is plain may come as numbers instead of text."""


class InMemory(Source):
    def __init__(self, table: pa.RecordBatch, untyped: Sequence[str] = ()) -> None:
        self._table, self.head, self.untyped = table, table[:HEAD_ROWS], frozenset(untyped)

    def batches(self, columns: Sequence[int], spellings: Mapping[int, Spelling]) -> Iterator[list[pa.Array]]:
        yield self._table.select(columns).columns


class Grid(Source):
    """Rows of text, in which a header has to be found."""

    def _lay_out(self, rows: Sequence[Row], options: ReadOptions) -> int:
        """Name the columns from the first rows of the file, and return how many of those precede the data."""
        if not any(map(filled, rows)):
            raise ValueError("The file is empty.")
        start = find_header(rows, options.expected) + 1 if options.header else 0
        header, body = [tidy(name) for name in rows[start - 1]] if start else [], rows[start:]
        names = _fit_header(header, body)
        if len(names) > MAX_COLUMNS:
            raise ValueError(f"There are {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")
        if titles := sum(filled(row) > 0 for row in rows[: max(start - 1, 0)]):
            self.notes += (f"{titles} {'line' if titles == 1 else 'lines'} above the header",)
        self.has_index = bool(header) and not header[0]
        names = [name or f"column{number}" for number, name in enumerate(names, 1)]
        body = [row for row in body if len(row) == len(names)]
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
    rows, wanted = rows[:TITLE_ROWS], set(map(fold, expected))
    counts = list(map(filled, rows))
    widest = max(counts)
    ranks = [(len(wanted.intersection(map(fold, row))), 2 * n > widest) for row, n in zip(rows, counts, strict=True)]
    return ranks.index(max(ranks))


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    return (Counter(len(row) for row in rows if filled(row)).most_common(1) or [(0, 0)])[0]


def transpose(rows: Sequence[Row], columns: Iterable[int]) -> list[pa.Array]:
    cells = list(zip(*rows, strict=True))
    return [pa.array(cells[column] if cells else (), pa.string()) for column in columns]


def _fit_header(header: list[str], body: Sequence[Row]) -> list[str]:
    """The header, as wide as the rows if they differ from it only in a separator at the end of each line."""
    width, _ = usual_width(body)
    surplus = [row[len(header) :] for row in body] if width > len(header) else [header[width:]]
    return (header + [""] * width)[:width] if not header or (width and not any(map(filled, surplus))) else header
