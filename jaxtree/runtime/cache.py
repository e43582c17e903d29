"""Where compiled code is kept between processes. Whatever goes wrong here only means compiling again.

An entry is one file, named by a digest of all that its code depends on. It starts with a checksum, because running
damaged machine code crashes the process.
"""

import contextlib
import hashlib
import os
import tempfile
import time
from functools import cache
from pathlib import Path

import platformdirs

SUFFIX = ".compiled"  # the folder may be the user's choice, so no other file in it is ever deleted
MOST_BYTES = 1 << 30
MOST_IDLE_SECONDS = 30 * 24 * 60 * 60
CHECKSUM_BYTES = hashlib.sha256().digest_size


def private_folder() -> Path | None:
    """The cache folder, if it can be made and only this user can write to it: its entries are run as code."""
    if os.environ.get("JAXTREE_CACHE") == "off":
        return None
    folder = Path(os.environ.get("JAXTREE_CACHE") or platformdirs.user_cache_dir("jaxtree"))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    shared = hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022)
    return None if shared else folder


def entry(name: str, facts: object) -> Path | None:
    """The file for the code that these facts determine, or None if there is no cache. Their `repr` is the key."""
    folder = private_folder()
    key = hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
    return folder and folder / f"{name}-{key}{SUFFIX}"


def read(path: Path) -> bytes | None:
    """What was written, or None if the entry is absent or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content = stored[CHECKSUM_BYTES:]
    if stored[:CHECKSUM_BYTES] != _checksum(content):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # marks it as in use
    return content


def write(path: Path, content: bytes) -> None:
    """Other processes see the whole entry or none of it."""
    with contextlib.suppress(OSError):
        _evict(path.parent)
    with contextlib.suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=SUFFIX, delete=False) as draft:
            draft.write(_checksum(content) + content)
        os.replace(draft.name, path)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


@cache
def _evict(folder: Path) -> None:
    """Once a process, delete the entries that have long been idle, and the least recently used beyond the capacity."""
    entries = [(path.stat(), path) for path in folder.glob(f"*{SUFFIX}")]
    entries.sort(key=lambda pair: pair[0].st_mtime, reverse=True)
    total = 0
    for status, path in entries:
        total += status.st_size
        if total > MOST_BYTES or time.time() - status.st_mtime > MOST_IDLE_SECONDS:
            path.unlink(missing_ok=True)
