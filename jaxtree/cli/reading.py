"""New files, read as the model's training file was."""

import datetime
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxtree.data.contents import from_arrow
from jaxtree.data.schema import Column, Kind
from jaxtree.files import times
from jaxtree.files.cells import NO_CLASS, as_keyed
from jaxtree.files.formats import TableFile
from jaxtree.files.names import find_columns
from jaxtree.files.options import ReadOptions
from jaxtree.files.spelling import Holds
from jaxtree.files.table import Reader
from jaxtree.runtime.report import Progress

_HOLDS = {Kind.NUMBER: Holds.NUMBER, Kind.BOOL: Holds.BOOL, Kind.DATE: Holds.DATE, Kind.DURATION: Holds.DURATION}


class FileRows(NamedTuple):
    features: pd.DataFrame
    target: pd.Series | None
    kept: dict[str, pa.Array]


def read_options(no_header: bool, header: bool = True, **flags: Any) -> ReadOptions:
    """Only `train` has --header: a row that has a model's names is a header, whatever it looks like."""
    return ReadOptions(header=False if no_header else header or None, **flags)


def remember(file: TableFile, reader: Reader, target: str) -> dict[str, Any]:
    """`model.reading_`: what a later file may not show by itself."""
    spellings = reader.spellings
    marks = {one.decimal for one in spellings.values() if one.holds is Holds.NUMBER and not one.unmarked}
    truths = spellings[target].words if target in spellings and spellings[target].holds is Holds.BOOL else None
    return {
        "columns": file.names,
        "header": file.options.header is not False,
        "separator": file.source.separator,
        "missing": list(file.options.missing),
        "decimal": {file.source.separator: marks.pop()} if len(marks) == 1 else {},
        "date_order": {name: order for name, one in spellings.items() if (order := times.order(one.day_format))},
        "units": {name: one.unit for name, one in spellings.items() if one.unit},
        "truth_words": list(truths or ()),
    }


class ModelInput:
    """The model's columns in a file, with its `target` and the columns to `keep` if they are wanted."""

    def __init__(
        self, model: Any, data: str, options: ReadOptions, target: Column | None = None, keep: Sequence[str] = ()
    ) -> None:
        self._model = model
        self._target = target
        self._keep = keep
        self._memory = getattr(model, "reading_", None) or {}
        self._features = [column for column in model.schema_.columns if column.kind is not Kind.IGNORED]
        self._columns = self._features + ([target] if target else [])
        self._unseen: Counter[str] = Counter()
        names = [column.name for column in self._columns]
        file = self._open(data, options, names)
        with file.blamed():
            found = find_columns([*names, *keep], file.names)
        positions = dict(zip([*names, *map(_kept_key, keep)], found, strict=True))
        holds = {column.name: _holds(column) for column in self._columns}
        if file.source.untyped:  # kept columns stay as they are written
            holds = dict.fromkeys(positions, Holds.TEXT) | holds
        self._reader = Reader(file, positions or {"": 0}, holds)  # without a column, the rows could not be counted

    def batches(self) -> Iterator[FileRows]:
        """At least one, though it may have no rows."""
        schema = self._reader.schema
        n_rows = 0
        with Progress(True, "predicting", "rows") as progress:
            for batch in self._reader.batches():
                yield self._rows(batch)
                n_rows += len(batch)
                progress.advance(len(batch))
        if not n_rows:
            yield self._rows(pa.RecordBatch.from_pylist([], schema))
        for name, count in self._unseen.items():
            if 2 * count > n_rows and self._matters(name):
                message = f"In {count:,} of {n_rows:,} rows, {name!r} has a value unseen in training."
                warnings.warn(message, stacklevel=1)

    def _matters(self, name: str) -> bool:
        features = self._model.schema_.names
        return name not in features or self._model.feature_importances_[features.index(name)] > 0

    def _open(self, data: str, options: ReadOptions, names: list[str]) -> TableFile:
        options = replace(
            options,
            missing=(*options.missing, *self._memory.get("missing", ())),
            expected=tuple(names),
            usual_separator=self._memory.get("separator"),
            usual_decimal=self._memory.get("decimal", {}),
            usual_date_order=self._memory.get("date_order", {}),
        )
        if options.header:
            file = TableFile(data, options)
            if self._memory.get("header", True) or set(names) <= set(file.names):
                return file
        file = TableFile(data, replace(options, header=False))
        file.names = self._names_by_position(data, len(file.names))
        return file

    def _names_by_position(self, data: str, width: int) -> list[str]:
        """Without a header, a file has the training file's columns, with or without the target, or just the model's."""
        trained = self._memory.get("columns", [])
        target = getattr(self._model, "target_name_", None)
        own = self._model.schema_.names
        layouts = [trained, [name for name in trained if name != target], own]
        layouts += [[*own, self._target.name]] if self._target else []
        if names := next((names for names in layouts if len(names) == width), None):
            return names
        raise ValueError(f"{data} has no header and {width} columns, where training had {len(trained or own)}.")

    def _refuse_other_unit(self, name: str) -> None:
        """A unit may be left unwritten, but for %: a workbook holds 45% as 0.45, and its CSV export as 45%."""
        then = self._memory.get("units", {}).get(name, "")
        spelling = self._reader.spellings.get(name)
        now = spelling.unit if spelling else ""
        if then != now and ((then and now) or "%" in (then, now)):
            was, has = (f"in {unit!r}" if unit else "without a unit" for unit in (then, now))
            raise ValueError(f"Column {name!r} was {was} in training, and is now {has}. Convert it.")

    def _rows(self, batch: pa.RecordBatch) -> FileRows:
        for column in self._columns:
            if batch[column.name].null_count < len(batch):
                self._refuse_other_unit(column.name)
        values = {column.name: self._values(column, batch[column.name]) for column in self._columns}
        # A column that the model left out is never read, but a model without names counts its columns.
        frame = pd.DataFrame({name: values.get(name, 0) for name in self._model.schema_.names}, range(len(batch)))
        kept = {name: batch[_kept_key(name)] for name in self._keep}
        return FileRows(frame, values[self._target.name] if self._target else None, kept)

    def _values(self, column: Column, cells: pa.Array) -> pd.Series:
        """A category is recognised even if only one of the two files had spaces around it, or curly quotes in it."""
        if _holds(column) is not Holds.TEXT:
            return from_arrow(cells)
        known = dict.fromkeys(NO_CLASS) | {as_keyed(str(category)): category for category in column.levels}
        known |= {str(category): category for category in column.levels}
        coded = cells.cast(pa.large_string()).dictionary_encode()
        found = [text if text in known else as_keyed(text) for text in coded.dictionary.to_pylist()]
        codes, categories = pd.factorize(np.array([*(known.get(text, text) for text in found), None], object))
        indices = coded.indices.fill_null(-1).to_numpy()
        self._unseen[column.name] += int(np.array([*(text not in known for text in found), False])[indices].sum())
        return pd.Series(pd.Categorical.from_codes(codes[indices], categories))


def _kept_key(name: str) -> str:
    return f"{name} (kept)"


def _holds(column: Column) -> Holds:
    if column.kind in _HOLDS:
        return _HOLDS[column.kind]
    for kinds, holds in (bool, Holds.BOOL), (Number, Holds.NUMBER), (datetime.datetime, Holds.DATE):
        if column.levels and all(isinstance(category, kinds) for category in column.levels):
            return holds
    return Holds.TEXT
