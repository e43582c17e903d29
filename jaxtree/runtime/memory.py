"""Host arrays: as JAX and Numba both take them, and summed quickly."""

import math

import numpy as np
from numpy.typing import DTypeLike

ALIGNMENT = 64  # JAX copies a NumPy buffer that is aligned to less
FEW_ROWS = 256


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An uninitialised array that JAX can wrap without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % ALIGNMENT)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba compiles for read-only and writable arrays apart, so inputs are always made the first."""
    view = array.view()
    view.flags.writeable = False
    return view


def row_sums(matrix: np.ndarray) -> np.ndarray:
    """Of integers or flags. `sum(1)` takes several times as long over many short rows."""
    return matrix.sum(1, dtype=np.int64) if len(matrix) < FEW_ROWS else np.einsum("ij->i", matrix, dtype=np.int64)
