"""A block of raw values as the loops take it."""

import numpy as np

from jaxtree.runtime.memory import frozen


def flatten(block: np.ndarray) -> tuple[np.ndarray, int, int]:
    """The block's memory, and the steps from row to row and column to column, so that one loop serves either order."""
    n_rows, n_columns = block.shape
    row_step, column_step = (n_columns, 1) if block.flags.c_contiguous else (1, n_rows)
    return frozen(block.ravel(order="K")), row_step, column_step
