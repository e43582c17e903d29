"""A file as typed columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from jaxtree.files.cells import clean
from jaxtree.files.formats import TableFile
from jaxtree.files.options import ReadError
from jaxtree.files.spelling import Hints, Holds, Spelling, decimal_shown, guess

DECIMAL_ROWS = 50  # rows of every column that are searched for the file's decimal mark
HELD_BYTES = 1 << 30  # `scan` keeps a table of up to this size, so that it is parsed only once


class Reader:
    """Types that `holds` does not give are guessed from the first rows, and settled by the rest in one pass."""

    def __init__(self, file: TableFile, columns: Mapping[str, int], holds: Mapping[str, Holds]) -> None:
        self._file = file
        self._columns = dict(columns)
        self._holds = holds
        self._head = {name: file.source.head.column(at) for name, at in columns.items()}
        self._evidence = {name: cells.cast(pa.string()) for name, cells in self._head.items() if self._is_parsed(name)}
        self._hints = self._file_hints()
        self.spellings = {name: self._guess(name, cells) for name, cells in self._evidence.items()}
        self._settled = not self.spellings
        self._stale = False  # whether a batch of this pass was read by a spelling that has since changed
        self._held: list[pa.RecordBatch] | None = None

    @property
    def schema(self) -> pa.Schema:
        """The schema of every batch. For a text file, finding it takes a pass over the rows."""
        if not self._settled:
            self.scan(len)
        return pa.schema({name: self._values(name, cells[:0], 0).type for name, cells in self._head.items()})

    def batches(self, names: Sequence[str] = ()) -> Iterator[pa.RecordBatch]:
        """Every row of these columns, or of all, in the file's order. Each call starts again from the first."""
        if not self._settled:
            self.scan(len)
        names = list(names or self._columns)
        return self._pass(names) if self._held is None else (batch.select(names) for batch in self._held)

    def scan(self, summarise: Callable[[pa.RecordBatch], Any], names: Sequence[str] = ()) -> list[Any]:
        """A summary of each batch, which has these columns at least. Misleading first rows cost a second pass."""
        if self._settled and names:
            return list(map(summarise, self.batches(names)))
        summaries = []
        held = []
        n_bytes = 0
        for batch in self._pass(list(self._columns)):
            summaries.append(summarise(batch))
            held.append(batch)
            n_bytes += batch.get_total_buffer_size()
            if n_bytes > HELD_BYTES:
                held.clear()
        if self._stale:
            del summaries, held
            return self.scan(summarise)
        self._held = held if n_bytes <= HELD_BYTES else None
        return summaries

    def _pass(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        # A column that is wanted twice, once as text, has to come as text.
        ordered = sorted(self.spellings.items(), key=lambda item: not item[1].plain)
        spellings = {self._columns[name]: spelling for name, spelling in ordered}
        positions = [self._columns[name] for name in names]
        n_rows, self._stale = 0, False
        with self._file.blamed():
            for arrays in self._file.source.batches(positions, spellings):
                if not self._settled:
                    self._refuse_second_header(dict(zip(positions, arrays, strict=True)), n_rows)
                columns = zip(names, arrays, strict=True)
                yield pa.record_batch({name: self._values(name, cells, n_rows) for name, cells in columns})
                n_rows += len(arrays[0])
            for name, spelling in self.spellings.items():
                if spelling.doubt:
                    raise ReadError(f"Column {name!r} is ambiguous. {spelling.doubt}", spelling.doubt.flags)
        self._settled = True

    def _refuse_second_header(self, columns: Mapping[int, pa.Array], n_before: int) -> None:
        """Files that were joined end to end have one, and among text it would pass for a row."""
        is_text = all(cells.type == pa.string() for cells in columns.values())
        if len(columns) < 2 or not is_text or self._file.names[0].isdigit():
            return
        rows = None
        for position, cells in columns.items():
            named = pc.equal(clean(cells if rows is None else cells.take(rows), ()), self._file.names[position])
            rows = pc.indices_nonzero(named) if rows is None else rows.filter(named)
            if not len(rows):
                return
        raise ValueError(f"Row {n_before + pc.min(rows).as_py() + 1:,} of the data repeats the header. Delete it.")

    def _values(self, name: str, cells: pa.Array, n_before: int) -> pa.Array:
        spelling = self.spellings.get(name)
        if spelling is None:
            return _kept(name, cells, self._holds.get(name))
        if cells.type == pa.float64():
            return cells
        cells = cells.cast(pa.string())
        values, stray = spelling.parse(cells)
        if not self._settled and (stray is not None or spelling.is_open_to(cells)):
            self._revise(name, cells[max(0, len(self._file.source.head) - n_before) :])
            self._stale |= n_before > 0 and self.spellings[name] != spelling
            values, stray = self.spellings[name].parse(cells)
        if stray is not None:
            raise self._stray_error(name, cells[stray].as_py()[:80], n_before + stray + 1)
        return values

    def _is_parsed(self, name: str) -> bool:
        """Text in a file that has types stays text, unless it is said to hold something else."""
        is_converted = self._holds.get(name, Holds.TEXT) is not Holds.TEXT and _is_text(self._head[name].type)
        return is_converted or self._file.names[self._columns[name]] in self._file.source.untyped

    def _guess(self, name: str, cells: pa.Array) -> Spelling:
        order = self._file.options.date_order or self._file.options.usual_date_order.get(name)
        return guess(cells, replace(self._hints, holds=self._holds.get(name), date_order=order))

    def _revise(self, name: str, cells: pa.Array) -> None:
        """Guess again, with these cells beside those that were seen before."""
        evidence = pa.concat_arrays([self._evidence[name], cells])
        before = self.spellings[name]
        self.spellings[name] = self._guess(name, evidence)
        if not (before.doubt and self.spellings[name].doubt):  # cells that settle nothing need not pile up
            self._evidence[name] = evidence

    def _stray_error(self, name: str, cell: str, row: int) -> ReadError:
        holds = f"{self.spellings[name].holds}s" + (f" in {unit}" if (unit := self.spellings[name].unit) else "")
        problem = f"Column {name!r} holds {holds}, but row {row:,} of the data has {cell!r}. Correct it."
        as_text = "" if name in self._holds else f", or --text {name!r} if the column is text"
        return ReadError(problem, f"--missing {cell.strip()!r} if it stands for no value{as_text}")

    def _file_hints(self) -> Hints:
        """A column like 1,234 does not show its decimal mark, so it takes the other columns', if they agree."""
        separator, options = self._file.source.separator, self._file.options
        marks = {decimal_shown(cells[:DECIMAL_ROWS]) for cells in self._evidence.values()} - {None}
        marks = marks or {options.usual_decimal.get(separator)} - {None}
        marks |= {"."} if separator == "," else set()
        agreed = next(iter(marks)) if len(marks) == 1 else None
        return Hints(None, options.missing, options.decimal, agreed, separator != ";" and "," not in marks)


def _is_text(declared: pa.DataType) -> bool:
    declared = declared.value_type if pa.types.is_dictionary(declared) else declared
    return declared in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


def _kept(name: str, cells: pa.Array, holds: Holds | None) -> pa.Array:
    """A column that has a type of its own. Bytes become text, and so do views of it, which Arrow cannot filter."""
    if holds is Holds.TEXT and pa.types.is_fixed_size_binary(getattr(cells.type, "storage_type", cells.type)):
        return pa.array([cell and str(cell) for cell in cells.to_pylist()], pa.string())  # a UUID or a hash
    is_raw = cells.type in (pa.string_view(), pa.binary(), pa.large_binary())
    try:
        return cells.cast(pa.large_string()) if is_raw or (holds is Holds.TEXT and not _is_text(cells.type)) else cells
    except pa.ArrowException as error:
        raise ReadError(f"Column {name!r} cannot be read ({error}). Drop it.", f"--ignore {name!r}") from error
