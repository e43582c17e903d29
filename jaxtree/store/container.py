"""One checksummed file that holds arrays and a JSON document. docs/model-format.md gives the layout."""

import hashlib
import json
import math
import mmap
import os
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxtree.store.atomic import atomic_write

MAGIC = b"\x89JAXTREE"
FORMAT = 2  # format 1 has the same layout, and other fields in its document
HEAD = struct.Struct("<8sI")  # the magic and the format
TAIL = struct.Struct("<Q32s")  # where the index starts, and the SHA-256 of every byte before the checksum
CHECKSUM_BYTES = 32
ALIGNMENT = 64  # JAX takes a buffer without copying only at this alignment
MAX_UNPACKED_BYTES = 16 * 2**30
DTYPE = re.compile(r"[<|][biufmMSU]\d+(\[\w+\])?")  # plain values only: no object, and so no pointer

Path = str | os.PathLike[str]


def write(path: Path, document: Any, arrays: Sequence[np.ndarray], compress: bool = True) -> None:
    """Arrays that are not compressed will be mapped into memory by `read`, whatever their size."""
    if compress:
        _limit(sum(array.nbytes for array in arrays))
    checksum = hashlib.sha256()
    with atomic_write(path) as file:
        for piece in _pieces(document, arrays, compress):
            checksum.update(piece)
            file.write(piece)
        file.write(checksum.digest())


def read(path: Path) -> tuple[Any, list[np.ndarray]]:
    """The document and the arrays. Those that were not compressed are read-only views of the file."""
    with open(path, "rb") as file:
        _check_head(file.read(HEAD.size))
        whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    if hashlib.sha256(whole[:-CHECKSUM_BYTES]).digest() != whole[-CHECKSUM_BYTES:]:
        raise ValueError("it was cut short or altered, as its checksum does not match.")
    index_start, _ = TAIL.unpack(whole[-TAIL.size :])
    index = json.loads(bytes(whole[index_start : -TAIL.size]))
    _limit(sum(_unpacked_bytes(member) for member in index["arrays"] if member["compressed"]))
    return index["document"], [_array(whole[:index_start], member) for member in index["arrays"]]


def _pieces(document: Any, arrays: Sequence[np.ndarray], compress: bool) -> Iterator[Any]:
    yield HEAD.pack(MAGIC, FORMAT)
    position = HEAD.size
    members = []
    for array in arrays:
        array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        raw = array.reshape(-1).view(np.uint8).data
        stored, padding = (zlib.compress(raw, 1), 0) if compress else (raw, -position % ALIGNMENT)
        yield from (bytes(padding), stored)
        place = {"start": position + padding, "length": len(stored), "compressed": compress}
        members.append({"dtype": array.dtype.str, "shape": array.shape, **place})
        position += padding + len(stored)
    yield json.dumps({"arrays": members, "document": document}, allow_nan=False, separators=(",", ":")).encode()
    yield position.to_bytes(8, "little")


def _check_head(head: bytes) -> None:
    if len(head) < HEAD.size or not head.startswith(MAGIC):
        raise ValueError("it is not a file that jaxtree saved.")
    if not 1 <= (found := HEAD.unpack(head)[1]) <= FORMAT:
        raise ValueError(f"it has format {found}, and this jaxtree reads up to {FORMAT}. A newer jaxtree may read it.")


def _limit(n_bytes: int) -> None:
    if n_bytes > MAX_UNPACKED_BYTES:
        raise ValueError(f"its arrays unpack to {n_bytes:,} bytes, and the limit is {MAX_UNPACKED_BYTES:,}.")


def _unpacked_bytes(member: dict[str, Any]) -> int:
    if not DTYPE.fullmatch(member["dtype"]) or not all(type(size) is int and size >= 0 for size in member["shape"]):
        raise ValueError("an array has an invalid type or shape.")
    return math.prod(member["shape"]) * np.dtype(member["dtype"]).itemsize


def _array(whole: memoryview, member: dict[str, Any]) -> np.ndarray:
    n_bytes = _unpacked_bytes(member)
    raw: Any = whole[member["start"] : member["start"] + member["length"]]
    if member["compressed"]:
        # One byte more than declared is enough to expose an index that understates the size.
        raw = bytearray(zlib.decompressobj().decompress(raw, n_bytes + 1))
    if len(raw) != n_bytes:
        raise ValueError("an array does not have the size that the index declares.")
    return np.frombuffer(raw, member["dtype"]).reshape(member["shape"])
