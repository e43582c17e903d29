"""Formats that declare their columns' types: Parquet, ARFF, and the tables that scikit-learn bundles."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from jaxtree.files.delimited import open_text
from jaxtree.files.names import listed
from jaxtree.files.options import ReadOptions
from jaxtree.files.source import BATCH_ROWS, HEAD_ROWS, Source
from jaxtree.files.spelling import Spelling

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
PARQUET_CELLS = 1 << 22  # in a batch
BUFFER_BYTES = 1 << 16  # for each column
BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")

_ARFF_TYPE = re.compile(r"""^[ \t]*@attribute\s+('[^']*'|"[^"]*"|\S+)\s+(integer|date)\b.*""", re.I | re.M)


class Parquet(Source):
    """One file, or a folder's files in the order of their names. A subfolder named `key=value` gives a column."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        from pyarrow import dataset, fs

        files = [os.path.abspath(file) for file in (_parquet_files(path) if path.is_dir() else [path])]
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
            keys, stored = dataset.get_partition_keys(file.partition_expression), set(file.physical_schema.names)
            names = list({field.name for field in wanted} & stored)
            with file.open() as stream:
                reader = parquet.ParquetFile(stream, buffer_size=BUFFER_BYTES, pre_buffer=False)
                for group in range(reader.num_row_groups):
                    for batch in reader.iter_batches(self._batch_rows, [group], names):
                        yield [
                            batch[field.name].cast(field.type)
                            if field.name in stored
                            else pa.repeat(pa.scalar(keys.get(field.name), field.type), len(batch))
                            for field in wanted
                        ]


class InMemory(Source):
    def __init__(self, table: pa.RecordBatch, untyped: Sequence[str] = ()) -> None:
        self._table, self.head, self.untyped = table, table[:HEAD_ROWS], frozenset(untyped)

    def batches(self, columns: Sequence[int], spellings: Mapping[int, Spelling]) -> Iterator[list[pa.Array]]:
        yield self._table.select(columns).columns


def read_arff(path: Path, options: ReadOptions) -> Source:
    import arff

    dates = []

    def retype(line: re.Match[str]) -> str:
        """The library does not know dates, and would cut the fractions that Weka allows in an integer attribute."""
        is_date = line[2].lower() == "date"
        dates.extend([line[1].strip("'\"")] if is_date else [])
        return f"@attribute {line[1]} {'string' if is_date else 'numeric'}"

    with open_text(path, options.encoding) as file:
        text = re.sub(r"(?m)^(@\w+)\t", r"\1 ", re.sub(r"\r\n?", "\n", file.read()))
    try:
        content = arff.loads(_ARFF_TYPE.sub(retype, text), encode_nominal=True)
    except arff.ArffException as error:
        raise ValueError(f"It is not valid ARFF ({type(error).__name__}), at line {error.line}.") from error
    names, types = zip(*content["attributes"], strict=True)
    cells = zip(*content["data"], strict=True) if content["data"] else [()] * len(names)
    return InMemory(pa.record_batch(list(map(_arff_column, types, cells)), names=names), dates)


def read_bundled(name: str) -> Source:
    """The column to predict is named `target`."""
    if name not in BUNDLED:
        raise ValueError(f"scikit-learn bundles no such table. It has {listed(BUNDLED)}.")
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")(**({"scaled": False} if name == "diabetes" else {}))
    target = bunch.target_names[bunch.target] if "target_names" in bunch else bunch.target
    return InMemory(pa.record_batch(list(map(pa.array, [*bunch.data.T, target])), [*bunch.feature_names, "target"]))


def _arff_column(declared: str | list[str], cells: Sequence[Any]) -> pa.Array:
    if isinstance(declared, list):  # C4.5 counts the levels that no row has, too
        return pa.DictionaryArray.from_arrays(pa.array(cells, pa.int32()), pa.array(declared, pa.string()))
    return pa.array(cells, pa.string() if declared == "STRING" else pa.float64())


def _parquet_files(folder: Path) -> list[Path]:
    """Names that start with _ or . are the writer's own records. Numbers count as such: part-2 precedes part-10."""
    files = [
        file
        for file in folder.rglob("*")
        if file.is_file() and file.suffix.lower() in (*PARQUET_SUFFIXES, "")
        if not any(part.startswith(("_", ".")) for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise ValueError("The folder holds no Parquet files.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))
