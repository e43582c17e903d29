"""Parquet, as one file or a folder of them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from jaxtree.files.names import listed
from jaxtree.files.source import BATCH_ROWS, Source
from jaxtree.files.spelling import Spelling

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
PARQUET_CELLS = 1 << 22  # in a batch
BUFFER_BYTES = 1 << 16  # for each column

_CODEC_SUFFIXES = (".gz", ".gzip", ".snappy", ".zst", ".zstd", ".lz4", ".br", ".brotli", ".bz2")


class Parquet(Source):
    """One file, or a folder's files in the order of their names. A subfolder named `key=value` gives a column."""

    def __init__(self, path: Path) -> None:
        from pyarrow import dataset, fs

        files = [os.path.abspath(file) for file in (self._list(path) if path.is_dir() else [path])]
        layout = {"partitioning": "hive", "partition_base_dir": os.path.abspath(path)} if path.is_dir() else {}
        settings = {"format": "parquet", "filesystem": fs.LocalFileSystem(), **layout}
        found = dataset.dataset(files, **settings)
        schemas = [fragment.physical_schema for fragment in found.get_fragments()]
        for file, schema in zip(files, schemas, strict=True):
            if differing := sorted(set(schema.names) ^ set(schemas[0].names)):
                raise ValueError(f"Only one of {files[0]} and {file} has the columns {listed(differing)}.")
        schema = pa.unify_schemas([found.schema, *schemas], promote_options="permissive")
        self._dataset = dataset.dataset(files, schema, **settings)
        kept = [field for field in schema if not field.name.startswith("__index_level_")]  # pandas' row labels
        self.head = pa.RecordBatch.from_pylist([], pa.schema(kept))
        self._batch_rows = max(1024, min(BATCH_ROWS, PARQUET_CELLS // max(len(kept), 1)))

    def batches(self, columns: Sequence[int], spellings: Mapping[int, Spelling]) -> Iterator[list[pa.Array]]:
        from pyarrow import dataset, parquet

        wanted = [self.head.schema.field(column) for column in columns]
        # The dataset's own scanner reads ahead without limit, even within a row group.
        for file in self._dataset.get_fragments():
            keys = dataset.get_partition_keys(file.partition_expression)
            stored = {field.name for field in wanted} & set(file.physical_schema.names)
            with file.open() as stream:
                reader = parquet.ParquetFile(stream, buffer_size=BUFFER_BYTES, pre_buffer=False)
                for group in range(reader.num_row_groups):
                    for batch in reader.iter_batches(self._batch_rows, [group], list(stored)):
                        yield [_column(field, batch, stored, keys) for field in wanted]

    def _list(self, folder: Path) -> list[Path]:
        """Names that start with _ or . are the writer's own records. Numbers count as such: part-2 precedes part-10."""
        names = [file.relative_to(folder) for file in folder.rglob("*") if file.is_file()]
        names = [name for name in names if not any(part.startswith(("_", ".")) for part in name.parts)]
        parts = {name for name in names if is_parquet(name) or not name.suffix}
        if not parts:
            raise ValueError("The folder holds no Parquet files.")
        if others := sorted(map(str, set(names) - parts)):
            self.notes = (f"files that are not named as Parquet: {listed(others)}",)
        return [folder / name for name in sorted(parts, key=_in_number_order)]


def is_parquet(path: Path) -> bool:
    """Writers name the codec too, as in a.parquet.gzip, though it is used inside the file."""
    return (path.with_suffix("") if path.suffix.lower() in _CODEC_SUFFIXES else path).suffix.lower() in PARQUET_SUFFIXES


def _in_number_order(path: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), path


def _column(field: pa.Field, batch: pa.RecordBatch, stored: set[str], keys: Mapping[str, object]) -> pa.Array:
    if field.name in stored:
        return batch[field.name].cast(field.type)
    return pa.repeat(pa.scalar(keys.get(field.name), field.type), len(batch))
