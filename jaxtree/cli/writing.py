"""Predictions as CSV, TSV or Parquet, written whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from jaxtree.files.parquet import is_parquet
from jaxtree.store.atomic import atomic_write

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", "")

# What a spreadsheet would run. A lone sign and a signed number are harmless, and are common as classes.
_FORMULA = r"^\s*[-+=@].|^[\t\r]"
_NUMBER = r"^[-+][\d.,]+$"


def write_file(batches: Iterable[pa.RecordBatch], path: Path) -> None:
    """There must be a batch, even if it is empty."""
    suffix = path.suffix.lower()
    if suffix not in TEXT_SUFFIXES and not is_parquet(path):
        raise ValueError(f"{path}: Predictions are written as .csv, .tsv or .parquet.")
    with atomic_write(path) as file:
        if is_parquet(path):
            _write_parquet(batches, file)
        else:
            write_text(batches, file, "\t" if suffix == ".tsv" else ",")


def write_stream(batches: Iterable[pa.RecordBatch], stream: IO[bytes]) -> None:
    """CSV, held back until it is complete: the next program in a pipe could not tell half of it from all."""
    with tempfile.TemporaryFile() as spool:
        write_text(batches, spool)
        spool.seek(0)
        shutil.copyfileobj(spool, stream)
    stream.flush()


def defuse(cells: pa.Array) -> pa.Array:
    """An apostrophe before each text that a spreadsheet would take for a formula."""
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    runs = pc.and_not(pc.match_substring_regex(cells, "(?s)" + _FORMULA), pc.match_substring_regex(cells, _NUMBER))
    return pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def write_text(batches: Iterable[pa.RecordBatch], file: IO[bytes], separator: str = ",") -> None:
    for index, batch in enumerate(batches):
        safe = pa.record_batch(list(map(defuse, batch.columns)), defuse(pa.array(batch.schema.names)).to_pylist())
        text = safe.to_pandas(integer_object_nulls=True).to_csv(sep=separator, index=False, header=not index)
        file.write(text.encode())


def _write_parquet(batches: Iterable[pa.RecordBatch], file: IO[bytes]) -> None:
    from pyarrow import parquet

    rest = iter(batches)
    first = next(rest)
    with parquet.ParquetWriter(file, first.schema) as writer:
        for batch in chain([first], rest):
            writer.write_batch(batch)
