"""Which reader a file needs, and what its failures mean to the user."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path

import pyarrow as pa

from jaxtree.files.arff import read_arff
from jaxtree.files.bundled import read_bundled
from jaxtree.files.compressed import COMPRESSED
from jaxtree.files.delimited import Delimited
from jaxtree.files.options import ReadOptions
from jaxtree.files.parquet import Parquet, is_parquet
from jaxtree.files.sheets import Sheet
from jaxtree.files.source import Source

BUNDLED_PREFIX = "sklearn:"
SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_DECODING_ERRORS = (EOFError, csv.Error, pa.ArrowException, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def open_source(data: str | PathLike[str], options: ReadOptions) -> Source:
    """`data` is a local file or folder, taken literally: it is never a pattern or a URL."""
    if fspath(data).startswith(BUNDLED_PREFIX):
        return read_bundled(fspath(data).removeprefix(BUNDLED_PREFIX))
    path = Path(data)
    if not path.exists():
        raise ValueError("There is no such file.")
    if not (path.is_file() or path.is_dir()):
        raise ValueError("A pipe cannot be read twice. Save it to a file.")
    if path.is_dir() or is_parquet(path):
        return Parquet(path)
    suffix = (path.with_suffix("") if path.suffix.lower() in COMPRESSED else path).suffix.lower()
    if suffix in SHEET_SUFFIXES:
        return Sheet(path, options)
    return read_arff(path, options.encoding) if suffix == ".arff" else Delimited(path, options)


@contextmanager
def blaming(data: str | PathLike[str], options: ReadOptions) -> Iterator[None]:
    """Whatever goes wrong in reading becomes a ValueError that names the file."""
    try:
        yield
    except UnicodeError as error:
        advice = "Name its encoding with --encoding, such as cp1252, gb18030 or utf-16."
        raise ValueError(f"{data}: This is not {options.encoding} text. {advice}") from error
    except (ValueError, OSError, *_DECODING_ERRORS) as error:
        raise ValueError(f"{data}: {error}") from error
