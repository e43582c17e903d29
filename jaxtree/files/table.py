"""A file as typed columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from jaxtree.files.cells import clean
from jaxtree.files.formats import blaming, open_source
from jaxtree.files.names import find_columns
from jaxtree.files.options import ReadOptions
from jaxtree.files.source import Source
from jaxtree.files.spelling import Hints, Holds, Spelling, decimal_shown, guess

DECIMAL_ROWS = 50  # rows of every column that are searched for the file's decimal mark
HELD_BYTES = 1 << 30  # `scan` keeps a table of up to this size, so that it is parsed only once

Summary = TypeVar("Summary")


class TableFile:
    """An opened file, whose columns are named but not yet typed."""

    def __init__(self, data: str | PathLike[str], options: ReadOptions) -> None:
        self.data, self.options = data, options
        with blaming(data, options):
            self.source: Source = open_source(data, options)
            self.names = self.source.names

    def find(self, wanted: Sequence[str]) -> list[int]:
        """The position of each of these columns."""
        with blaming(self.data, self.options):
            looks_like_data = self.source.untyped and any(name.isdigit() for name in self.names)
            return find_columns(wanted, self.names, " If that row is data, add --no-header." if looks_like_data else "")

    def select(self, columns: Mapping[str, int], holds: Mapping[str, Holds] | None = None) -> "Reader":
        """Read the columns at these positions under these names. What `holds` does not say of them is guessed."""
        with blaming(self.data, self.options):
            return Reader(self, columns, holds or {})


class Reader:
    """Types are guessed from the first rows, and revised if later ones disagree, so they are settled after one pass."""

    def __init__(self, file: TableFile, columns: Mapping[str, int], holds: Mapping[str, Holds]) -> None:
        self._file, self._columns, self._holds = file, dict(columns), holds
        source, options = file.source, file.options
        head = {name: source.head.column(at) for name, at in columns.items()}
        self._types = {name: cells.type for name, cells in head.items()}
        self._evidence = {
            name: cells.cast(pa.string())
            for name, cells in head.items()
            if file.names[columns[name]] in source.untyped or _needs_parsing(cells.type, holds.get(name))
        }
        hints = self._file_hints()
        orders = {name: options.date_order or options.usual_date_order.get(name) for name in self._evidence}
        self._hints = {name: replace(hints, holds=holds.get(name), date_order=order) for name, order in orders.items()}
        self.spellings = {name: guess(cells, self._hints[name]) for name, cells in self._evidence.items()}
        self._settled = not self.spellings
        self._stale = False  # whether a batch of this pass was read by a spelling that has since changed
        self._held: list[pa.RecordBatch] | None = None

    @property
    def schema(self) -> pa.Schema:
        """The schema of every batch. For a text file, finding it takes a pass over the rows."""
        if not self._settled:
            for _ in self._pass():
                pass
        types = {name: _kept_type(declared, self._holds.get(name)) for name, declared in self._types.items()}
        return pa.schema(types | {name: spelling.type for name, spelling in self.spellings.items()})

    def batches(self, names: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Every row of these columns, or of all, in the file's order. Each call starts again from the first."""
        schema, names = self.schema, list(names or self._columns)
        schema = pa.schema(map(schema.field, names))
        batches = self._pass(names) if self._held is None else (batch.select(names) for batch in self._held)
        return (pa.record_batch(batch.columns, schema=schema) for batch in batches)

    def scan(self, summarise: Callable[[pa.RecordBatch], Summary], names: Sequence[str] | None = None) -> list[Summary]:
        """A summary of each batch, which has these columns at least. It takes the pass that settles the types, and
        another only if the first rows were misleading."""
        if self._settled and names:
            return list(map(summarise, self.batches(names)))
        summaries, held, n_bytes = [], [], 0
        for batch in self._pass():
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

    def _pass(self, names: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        names = names or list(self._columns)
        # A column that is wanted twice, once as text, has to come as text.
        ordered = sorted(self.spellings.items(), key=lambda item: not item[1].plain)
        spellings = {self._columns[name]: spelling for name, spelling in ordered}
        positions = [self._columns[name] for name in names]
        n_rows, self._stale = 0, False
        with blaming(self._file.data, self._file.options):
            for arrays in self._file.source.batches(positions, spellings):
                if not self._settled:
                    self._refuse_second_header(dict(zip(positions, arrays, strict=True)), n_rows)
                columns = zip(names, arrays, strict=True)
                batch = pa.record_batch({name: self._values(name, cells, n_rows) for name, cells in columns})
                n_rows += batch.num_rows
                yield batch
            for name, spelling in self.spellings.items():
                if spelling.doubt:
                    raise ValueError(f"Column {name!r} is ambiguous. {spelling.doubt}")
        self._settled = True

    def _refuse_second_header(self, columns: Mapping[int, pa.Array], n_before: int) -> None:
        """Files that were joined end to end have one, and among text it would pass for a row."""
        if len(columns) < 2 or any(cells.type != pa.string() for cells in columns.values()):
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
            revised = self._revise(name, cells[max(0, len(self._file.source.head) - n_before) :])
            self._stale |= n_before > 0 and revised != spelling
            values, stray = revised.parse(cells)
        if stray is not None:
            raise ValueError(self._stray_message(name, cells[stray].as_py(), n_before + stray + 1))
        return values

    def _revise(self, name: str, cells: pa.Array) -> Spelling:
        """Guess again, with these cells beside those that were seen before."""
        evidence = pa.concat_arrays([self._evidence[name], cells])
        before, self.spellings[name] = self.spellings[name], guess(evidence, self._hints[name])
        if not (before.doubt and self.spellings[name].doubt):  # cells that settle nothing need not pile up
            self._evidence[name] = evidence
        return self.spellings[name]

    def _stray_message(self, name: str, cell: str, row: int) -> str:
        spelling = self.spellings[name]
        holds = f"{spelling.holds}s in {spelling.unit}" if spelling.unit else f"{spelling.holds}s"
        advice = "" if name in self._holds else f" If the column is text, add --text {name!r}."
        return (
            f"Column {name!r} holds {holds}, but row {row:,} of the data has {cell[:80]!r}. "
            f"Correct it, or if it stands for no value, add --missing {cell.strip()[:80]!r}.{advice}"
        )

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
    return declared in (pa.string(), pa.large_string(), pa.string_view())


def _needs_parsing(declared: pa.DataType, holds: Holds | None) -> bool:
    return holds not in (None, Holds.TEXT) and _is_text(_kept_type(declared, None))


def _kept_type(declared: pa.DataType, holds: Holds | None) -> pa.DataType:
    if (holds is Holds.TEXT and not _is_text(declared)) or declared in (pa.binary(), pa.large_binary()):
        return pa.string()
    if declared == pa.string_view():  # which Arrow cannot filter
        return pa.large_string()
    return pa.duration("ns") if pa.types.is_time(declared) else declared


def _kept(name: str, cells: pa.Array, holds: Holds | None) -> pa.Array:
    """A column that has a type of its own. A time of day becomes the time since midnight, which can be compared."""
    wanted = _kept_type(cells.type, holds)
    if pa.types.is_time(cells.type) and pa.types.is_duration(wanted):
        cells = cells.cast(pa.time64("ns")).cast(pa.int64())
    elif holds is Holds.TEXT and pa.types.is_fixed_size_binary(getattr(cells.type, "storage_type", cells.type)):
        return pa.array([cell and str(cell) for cell in cells.to_pylist()], wanted)  # a UUID or a hash
    try:
        return cells if cells.type == wanted else cells.cast(wanted)
    except pa.ArrowInvalid as error:
        raise ValueError(f"Column {name!r} cannot be read ({error}). Leave it out with --ignore {name!r}.") from error
