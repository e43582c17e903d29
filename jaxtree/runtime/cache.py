"""Where compiled code is kept between processes."""

import hashlib
import os
from functools import cache
from pathlib import Path

import platformdirs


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


@cache
def source_digest(*patterns: str) -> str:
    """A digest of the package's files that match, so that an edit to any of them outdates what was compiled."""
    package = Path(__file__).parents[1]
    paths = sorted(path for pattern in patterns for path in package.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]
