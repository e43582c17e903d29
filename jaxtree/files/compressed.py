"""A file's bytes or text, unpacked if its suffix names a compression."""

import codecs
import io
import lzma
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    stream = _PYTHON_CODECS.get(path.suffix.lower(), open_native)(path)
    return io.TextIOWrapper(stream, "utf-8-sig" if _is_utf8(encoding) else encoding, newline="")


def is_native(path: Path, encoding: str) -> bool:
    """Whether Arrow can read the text with no help from Python."""
    return path.suffix.lower() not in _PYTHON_CODECS and _is_utf8(encoding)


def open_native(path: Path) -> Any:
    return pa.input_stream(pa.OSFile(os.fsencode(path)), _ARROW_CODECS.get(path.suffix.lower()))


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith("utf-8")


def _open_zip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(members) != 1:
            raise ValueError(f"The archive holds {len(members)} files. Unpack the one to read.")
        return archive.open(members[0])


_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_PYTHON_CODECS: dict[str, Callable[[Path], Any]] = {".xz": lzma.open, ".zip": _open_zip}
COMPRESSED = _ARROW_CODECS.keys() | _PYTHON_CODECS.keys()
