"""A file that is written whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` when the block ends. After an error `path` is as it was."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as stream:  # a pipe or a device is written to, never replaced
            yield stream
        return
    target = Path(os.path.realpath(path))  # a link keeps pointing at the file
    draft = target.with_name(f".jaxtree-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        with open(draft, "r+b") as file:  # opened anew, as a writer in the block may have closed it
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
