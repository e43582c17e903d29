"""Parquet, as one file or a folder of them."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from jaxtree.files.names import listed
from jaxtree.files.source import BATCH_ROWS, Source
from jaxtree.files.spelling import Spelling

PARQUET_CELLS = 1 << 22  # in a batch
BUFFER_BYTES = 1 << 16  # for each column


class Parquet(Source):
    """One file, or a folder's files in the order of their names. A subfolder named `key=value` gives a column."""

    def __init__(self, path: Path) -> None:
        self._files = self._list(path) if path.is_dir() else [path]
        schemas = list(map(_schema, self._files))
        for file, schema in zip(self._files, schemas, strict=True):
            if differing := sorted(set(schema.names) ^ set(schemas[0].names)):
                raise ValueError(f"Only one of {self._files[0]} and {file} has the columns {listed(differing)}.")
        stored = pa.unify_schemas(schemas, promote_options="permissive")
        self._keys = _partition_keys([file.relative_to(path).parent for file in self._files], stored.names)
        fields = [*stored, *(pa.field(name, values.type) for name, values in self._keys.items())]
        self.head = pa.RecordBatch.from_pylist([], pa.schema(fields))
        self.index = [name for name in (stored.pandas_metadata or {}).get("index_columns", ()) if name in stored.names]

    def batches(self, columns: Sequence[int], spellings: Mapping[int, Spelling]) -> Iterator[list[pa.Array]]:
        wanted = [self.head.schema.field(column) for column in columns]
        stored = list({field.name for field in wanted} - self._keys.keys())
        size = max(1024, min(BATCH_ROWS, PARQUET_CELLS // self.head.num_columns))
        # Arrow's scanner of datasets reads ahead without limit, even within a row group.
        for number, file in enumerate(self._files):
            reader = _open(file)
            for group in range(reader.num_row_groups):
                for batch in reader.iter_batches(size, [group], stored):
                    yield [self._column(field, batch, number) for field in wanted]

    def _column(self, field: pa.Field, batch: pa.RecordBatch, file_number: int) -> pa.Array:
        if field.name in self._keys:
            return pa.repeat(self._keys[field.name][file_number], len(batch))
        cells = batch[field.name]
        return (cells.dictionary_encode() if pa.types.is_dictionary(field.type) else cells).cast(field.type)

    def _list(self, folder: Path) -> list[Path]:
        """Names that start with _ or . are the writer's own records. Numbers count as such: part-2 precedes part-10."""
        names = [file.relative_to(folder) for file in folder.rglob("*") if file.is_file()]
        names = [name for name in names if not any(part.startswith(("_", ".")) for part in name.parts)]
        parts = [name for name in sorted(names) if is_parquet(name) or not name.suffix]
        if not parts:
            raise ValueError("The folder holds no Parquet files.")
        if others := sorted(map(str, set(names) - set(parts))):
            self.notes = (f"files that are not named as Parquet: {listed(others)}",)
        parts.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name)))
        return [folder / name for name in parts]


def is_parquet(path: Path) -> bool:
    """Writers name the codec too, as in a.parquet.gzip, though it is used inside the file."""
    return bool(re.search(r"\.(parquet|parq|pq)(\.(gz|gzip|snappy|zstd?|lz4|br|brotli|bz2))?$", path.name.lower()))


def _open(file: Path) -> ParquetFile:
    """In nanoseconds, the INT96 times that Spark writes would wrap around after the year 2262."""
    stream = pa.OSFile(bytes(file))
    return ParquetFile(stream, buffer_size=BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us")


def _schema(file: Path) -> pa.Schema:
    """Arrow restores only categories of text, but the schema that its writer saved shows those of numbers too."""
    reader = _open(file)
    schema = reader.schema_arrow
    saved = (reader.metadata.metadata or {}).get(b"ARROW:schema")
    written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved))) if saved else ()
    nominal = {field.name for field in written if pa.types.is_dictionary(field.type) and not field.type.ordered}
    for position, field in enumerate(schema):
        if field.name in nominal and pa.types.is_primitive(field.type):
            schema = schema.set(position, field.with_type(pa.dictionary(pa.int32(), field.type)))
    return schema


def _partition_keys(folders: list[Path], stored: list[str]) -> dict[str, pa.Array]:
    """Each folder's value of each key that the files lack: whole numbers if they all are, and otherwise text."""
    pairs = [dict(unquote(part).split("=", 1) for part in folder.parts if "=" in part) for folder in folders]
    keys = {}
    for name in dict.fromkeys(name for found in pairs for name in found if name not in stored):
        texts = [found.get(name) for found in pairs]
        keys[name] = pa.array([None if text == "__HIVE_DEFAULT_PARTITION__" else text for text in texts], pa.string())
        with suppress(pa.ArrowInvalid):
            keys[name] = keys[name].cast(pa.int32())
    return keys
