"""Host arrays: whether they fit, how JAX and Numba both take them, and a quick sum."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from jaxtree.runtime.threads import Workers

ALIGNMENT = 64  # JAX copies a NumPy buffer that is aligned to less
FEW_ROWS = 256
PAGE = 1 << 12
STRETCH = 1 << 22  # two huge pages
ALWAYS_FITS = 1 << 26  # bytes. Asking the system would slow a small fit.
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_memory(n_bytes: int, what: str, way_out: str) -> None:
    """Call before allocating, since the system grants more than it has and then kills the process that uses it.

    `what` is the subject of a sentence, such as "The bins of 10 rows", and `way_out` is a whole sentence.
    """
    if not fits_in_memory(n_bytes):
        free = free_memory()
        raise MemoryError(f"{what} would take {n_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {way_out}")


def fits_in_memory(n_bytes: int) -> bool:
    return n_bytes <= ALWAYS_FITS or n_bytes <= free_memory()


def free_memory() -> int:
    """In bytes. A container sees the whole machine's memory, but may use only its own share."""
    import psutil

    free = psutil.virtual_memory().available
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else "max"
    return free if limit == "max" else min(free, int(limit) - psutil.Process().memory_info().rss)


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An uninitialised array that JAX can wrap without a copy. At least ALIGNMENT bytes past its end can be read."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + 2 * ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % ALIGNMENT)


def touch(arrays: Sequence[np.ndarray], workers: Workers) -> None:
    """Have the system provide the pages of new arrays, each thread its own. Two that need one page both clear it."""
    large = [array.reshape(-1).view(np.uint8) for array in arrays if array.nbytes > STRETCH and workers.count > 1]
    stretches = [flat[first : first + STRETCH : PAGE] for flat in large for first in range(0, len(flat), STRETCH)]
    workers.map(lambda stretch: stretch.fill(0), stretches)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba compiles for read-only and writable arrays apart, so inputs are always made the first."""
    view = array.view()
    view.flags.writeable = False
    return view


def row_sums(matrix: np.ndarray) -> np.ndarray:
    """Of integers or flags. `sum(1)` takes several times as long over many short rows."""
    return matrix.sum(1, dtype=np.int64) if len(matrix) < FEW_ROWS else np.einsum("ij->i", matrix, dtype=np.int64)
