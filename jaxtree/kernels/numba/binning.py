"""Raw values to bins, by a table and a comparison in place of a binary search.

Each column has a *grid*, even around its median and geometric further out. A value's square of the grid takes a few
vector operations to find, and gives the lowest bin that the value can be in. Most squares hold one edge at most.
"""

import numpy as np

from jaxtree.data.bins import Bins
from jaxtree.kernels.numba.blocks import flatten
from jaxtree.kernels.numba.jit import Pointer, float_bits, helper, kernel, pointer

SQUARES = 2048
RUN = 256  # rows taken together, so that their values stay in the first cache from column to column
HAS_MISSING, HAS_STRANGER = 1, 2


class Binner:
    """Bins blocks of rows. Any number of threads may call it at once."""

    def __init__(self, bins: Bins) -> None:
        self._bins = bins
        self._parts = [self._lay_grids(bins.narrow, np.uint8), self._lay_grids(bins.wide, np.uint32)]

    def _lay_grids(self, features: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shapes, grids = np.empty((len(features), 3)), np.empty((len(features), SQUARES + 1), dtype)
        if len(features):
            lay_grids(self._bins.upper, self._bins.start, features, shapes, grids)
        return features, shapes, grids

    def __call__(
        self, block: np.ndarray, narrow: np.ndarray, wide: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fill `narrow` and `wide`. Returns masks: the columns with missing values, and the columns and the rows with a
        *stranger*, a value that its lossless column has no bin for."""
        bins = self._bins
        flags, strange_rows = np.zeros(block.shape[1], np.uint8), np.zeros(len(block), bool)
        scratch = np.empty(RUN), np.empty(RUN, np.int32)
        for out, part in zip((narrow, wide), self._parts, strict=True):
            if out.size:
                bin_block(
                    *flatten(block), bins.upper, bins.start, bins.lossless, *part, *scratch, out, flags, strange_rows
                )
        return flags & HAS_MISSING > 0, flags & HAS_STRANGER > 0, strange_rows


@helper
def square_of(value: float, centre: float, spread: float, density: float) -> int:
    """Never decreases as `value` grows, however it rounds. A float's bits are its logarithm, near enough."""
    distance = value - centre
    steps = (float_bits(abs(distance) + spread) - float_bits(spread)) * density
    steps = steps if steps < SQUARES // 2 - 1 else SQUARES // 2 - 1.0
    return np.int32(SQUARES // 2 + np.copysign(steps, distance))


@kernel
def lay_grids(
    upper: np.ndarray, start: np.ndarray, features: np.ndarray, shapes: np.ndarray, grids: np.ndarray
) -> None:
    for column in range(len(features)):
        feature = features[column]
        edges, n_bins = pointer(upper, start[feature]), start[feature + 1] - start[feature] - 1
        centre, spread, density = 0.0, 1.0, 0.0
        if n_bins > 1:
            last = n_bins - 1 - (edges[n_bins - 1] == np.inf)
            middle, half = edges[last // 2], (edges[last - last // 4] - edges[last // 4]) / 2
            reach = max(edges[last] - middle, middle - edges[0])
            if half > 0 and reach + half < np.inf:
                centre, spread = middle, half
                density = (SQUARES // 2 - 2) / (float_bits(reach + spread) - float_bits(spread))
        shapes[column, 0], shapes[column, 1], shapes[column, 2] = centre, spread, density
        grid, square = pointer(grids, column * (SQUARES + 1)), 0
        for found in range(n_bins + 1):
            stop = square_of(edges[found], centre, spread, density) + 1 if found < n_bins else SQUARES + 1
            for at in range(square, stop):
                grid[at] = found
            square = stop


@helper
def first_not_below(edges: Pointer, value: float, low: int, high: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        below = value > edges[middle]
        low, high = middle + 1 if below else low, high if below else middle
    return low


@kernel
def bin_block(
    block: np.ndarray, row_step: int, column_step: int,
    upper: np.ndarray, start: np.ndarray, lossless: np.ndarray,
    features: np.ndarray, shapes: np.ndarray, grids: np.ndarray,
    values_array: np.ndarray, squares_array: np.ndarray,
    out: np.ndarray, flags: np.ndarray, strange_rows: np.ndarray,
) -> None:  # fmt: skip
    n_rows, width = out.shape
    values, squares = pointer(values_array, 0), pointer(squares_array, 0)
    for first in range(0, n_rows, RUN):
        count = min(RUN, n_rows - first)
        for column in range(width):
            feature = features[column]
            source, target = (
                pointer(block, first * row_step + feature * column_step),
                pointer(out, first * width + column),
            )
            edges, missing = pointer(upper, start[feature]), start[feature + 1] - start[feature] - 1
            grid, exact = pointer(grids, column * (SQUARES + 1)), lossless[feature]
            centre, spread, density = shapes[column, 0], shapes[column, 1], shapes[column, 2]
            for i in range(count):
                values[i] = source[i * row_step]
            for i in range(count):
                squares[i] = square_of(values[i], centre, spread, density)
            for i in range(count):
                value = values[i]
                found = np.int64(grid[squares[i]])
                found += value > edges[found]
                if not (value == edges[found] if exact else value <= edges[found]):
                    if value != value:
                        found = missing
                        flags[feature] |= HAS_MISSING
                    else:
                        found = first_not_below(edges, value, found, np.int64(grid[squares[i] + 1]))
                        if exact and value != edges[found]:
                            flags[feature] |= HAS_STRANGER
                            strange_rows[first + i] = True
                target[i * width] = found
