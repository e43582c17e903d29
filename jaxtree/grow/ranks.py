"""Under absolute error, splits are searched on targets that are rounded to a limited number of values."""

from typing import NamedTuple

import numpy as np

from jaxtree.data.edges import midway
from jaxtree.runtime.processes import Processes
from jaxtree.split.objectives import RANK_BITS
from jaxtree.split.policy import Limits

MOST_VALUES = 1 << RANK_BITS  # so a table of up to so many rows is never rounded
USUAL_VALUES = 256
FEWEST_VALUES = 32
LEAF_SUMS = 1 << 26  # of all the leaves that a tree may have; its nodes then keep 1 GB


class Ranking(NamedTuple):
    values: np.ndarray  # ascending
    ranks: np.ndarray  # uint16: the nearest to each of this process's targets

    @classmethod
    def of(cls, y: np.ndarray, most: int, processes: Processes) -> "Ranking":
        values, counts = np.unique(processes.join(y), return_counts=True)
        if len(values) > most:
            values = _spread_over(values, counts, most)
        return cls(values, midway(values[:-1], values[1:]).searchsorted(y).astype(np.uint16))

    def padded_values(self) -> np.ndarray:
        """To a power of two, so that tables share compiled programs."""
        size = max(FEWEST_VALUES, 1 << (len(self.values) - 1).bit_length())
        return np.pad(self.values, (0, size - len(self.values)), mode="edge")


def affordable_values(n_rows: int, limits: Limits) -> int:
    """A node's search takes time, and its sums take memory, in proportion to the values."""
    n_leaves = min(n_rows // limits.min_rows_leaf, limits.max_leaves, 2 ** min(limits.max_depth, 32))
    by_time = max(MOST_VALUES**2 // n_rows, USUAL_VALUES)
    by_memory = max(LEAF_SUMS // max(n_leaves, 1), FEWEST_VALUES)
    return min(MOST_VALUES, by_time, by_memory)


def _spread_over(values: np.ndarray, counts: np.ndarray, most: int) -> np.ndarray:
    """Half as quantiles lie, and half by the root of the density, which rounds a long tail least.

    The quantiles keep the bulk in detail, however far off an outlier is.
    """
    between = (counts[:-1] + counts[1:]) / 2
    roots = np.sqrt(between * np.diff(values))
    along = np.append(0, (between / between.sum() + roots / roots.sum()).cumsum())
    return values[np.unique(along.searchsorted(np.linspace(0, along[-1], most)))]
