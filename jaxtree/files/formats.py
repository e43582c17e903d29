"""Which reader a file needs, and what its failures mean to the user."""

import csv
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError

from jaxtree.files.arff import read_arff
from jaxtree.files.compressed import ARROW_CODECS, PYTHON_CODECS, open_text
from jaxtree.files.delimited import Delimited
from jaxtree.files.options import ReadError, ReadOptions
from jaxtree.files.parquet import Parquet, is_parquet
from jaxtree.files.sheets import Sheet
from jaxtree.files.source import Source
from jaxtree.files.whole import read_bundled, read_json_lines, read_libsvm

_LIBSVM_LINE = re.compile(r"[-+\d.e]+(\s+(qid|0|[1-9]\d*):[-+\d.e]+)+\s*")  # its files often have no suffix
_DECODING_ERRORS = (EOFError, csv.Error, pa.ArrowException, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


class TableFile:
    """An opened file, whose columns are named but not yet typed."""

    def __init__(self, data: str, options: ReadOptions) -> None:
        self.data = data
        self.options = options
        with self.blamed():
            self.source = _open(data, options)
            self.names: list[str] = self.source.head.schema.names

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Whatever goes wrong in the block becomes a ReadError that names the file, once."""
        try:
            yield
        except UnicodeError as error:
            problem = f"{self.data}: This is not {self.options.encoding} text. Save it as UTF-8."
            raise ReadError(problem, "its --encoding, such as cp1252, gb18030 or utf-16") from error
        except (ValueError, OSError, CalamineError, *_DECODING_ERRORS) as error:
            problem = str(error).removeprefix(f"{self.data}: ")
            raise ReadError(f"{self.data}: {problem}", getattr(error, "flags", "")) from error


def _open(data: str, options: ReadOptions) -> Source:
    """`data` is a local file or folder, taken literally: it is never a pattern or a URL."""
    if data.startswith("sklearn:"):
        return read_bundled(data.removeprefix("sklearn:"))
    path = Path(data)
    if not (path.is_file() or path.is_dir()):
        raise ValueError("A pipe cannot be read twice. Save it." if path.exists() else "There is no such file.")
    if path.is_dir() or is_parquet(path):
        return Parquet(path)
    suffix = (path.with_suffix("") if path.suffix.lower() in (*ARROW_CODECS, *PYTHON_CODECS) else path).suffix.lower()
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return Sheet(path, options)
    with open_text(path, options.encoding) as text:
        if suffix == ".arff":
            return read_arff(text.read())
        if suffix in (".jsonl", ".ndjson", ".json"):
            return read_json_lines(text.read())
        line = text.readline()
        if suffix in (".libsvm", ".svm") or (options.header is not False and _LIBSVM_LINE.fullmatch(line)):
            return read_libsvm(line + text.read(), options.expected)
    return Delimited(path, options)
