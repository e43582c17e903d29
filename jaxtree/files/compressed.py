"""A file's bytes or text, unpacked if its suffix names a compression."""

import codecs
import io
import lzma
import zipfile
from pathlib import Path
from typing import Any

import pyarrow as pa

ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
PYTHON_CODECS = (".xz", ".zip")


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig" if is_utf8(encoding) else encoding, newline="")


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith("utf-8")


def open_bytes(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix == ".xz":
        return lzma.open(path)
    if suffix != ".zip":
        return pa.input_stream(pa.OSFile(bytes(path)), ARROW_CODECS.get(suffix))
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(members) != 1:
            raise ValueError(f"The archive holds {len(members)} files. Unpack the one to read.")
        return archive.open(members[0])
