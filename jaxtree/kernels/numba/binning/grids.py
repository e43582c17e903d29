"""A table that takes the place of a binary search among a column's edges.

A column's *grid* is even around its median and geometric further out. A value's position on it takes a few vector
operations to find. The high bits of the position are its *square*, and the low ones say where in the square it lies.
Most squares hold one edge at most, and then the position nearly always tells which side of the edge the value is on.
"""

from typing import NamedTuple

import numpy as np

from jaxtree.kernels.numba.binning.entries import Codebook
from jaxtree.kernels.numba.binning.vectors import single_bits
from jaxtree.kernels.numba.intrinsics import Pointer, pointer
from jaxtree.kernels.numba.jit import helper, kernel

SQUARES = 2048
FINE_BITS = 12
LAST_FINE = (1 << FINE_BITS) - 1
MIDDLE = SQUARES // 2 << FINE_BITS  # the position of the median
REACH = MIDDLE - (2 << FINE_BITS)  # from there to that of the furthest edge
CROWDED = 1 << 30
WHOLE_FLOATS = 2**24  # float32 counts exactly up to here
LARGEST = 1e37  # sums of a few stay within float32

Shape = tuple[np.float32, np.float32, np.float32]


class Grids(NamedTuple):
    """Of the narrow columns, or of the wide ones.

    For a wide column, `table` has the lowest bin of each square. For a narrow one it has a *carry*: added to a position
    in the square, that gives the bin above FINE_BITS. It is the square's lowest bin, and the sum carries into the next
    if the position is past the edge. The low bits are LAST_FINE for a value at the edge's own position, and a square of
    several edges adds CROWDED.
    """

    shape: np.ndarray  # float32 [columns, 3]: see `position_of`
    consecutive: np.ndarray  # the column is lossless, and its values go up by 1: it needs no table
    table: np.ndarray  # int32 [columns, SQUARES + 1]

    @classmethod
    def of(cls, book: Codebook, features: np.ndarray, is_narrow: bool) -> "Grids":
        count = len(features)
        grids = cls(np.empty((count, 3), np.float32), np.empty(count, bool), np.empty((count, SQUARES + 1), np.int32))
        if count:
            _lay_grids(book, features, is_narrow, grids)
        return grids


@helper
def shape_of(grids: Grids, column: int) -> Shape:
    return grids.shape[column, 0], grids.shape[column, 1], grids.shape[column, 2]


@helper
def position_of(value: float, centre: np.float32, spread: np.float32, density: np.float32) -> np.int32:
    """It never decreases as `value` grows, however it rounds, and is the same for a float32 as for its float64."""
    distance = np.float32(value - centre)
    reach = _logarithm(abs(distance), spread) * density
    limit = np.float32(REACH + (1 << FINE_BITS))
    return np.int32(MIDDLE + np.int32(np.copysign(reach if reach < limit else limit, distance)))


@helper
def _logarithm(distance: np.float32, spread: np.float32) -> np.float32:
    """Of `1 + distance / spread`, in some unit. A float's bits are its logarithm, near enough."""
    return np.float32(np.int32(single_bits(abs(distance + spread)) - single_bits(spread)))


@kernel
def _lay_grids(book: Codebook, features: np.ndarray, is_narrow: bool, grids: Grids) -> None:
    for column, feature in enumerate(features):
        edges = pointer(book.upper, book.start[feature])
        n_bins = book.start[feature + 1] - book.start[feature] - 1
        grids.consecutive[column] = book.lossless[feature] and _are_consecutive(edges, n_bins)
        if grids.consecutive[column]:
            continue
        shape = _fit_shape(edges, n_bins)
        grids.shape[column, 0], grids.shape[column, 1], grids.shape[column, 2] = shape
        table = pointer(grids.table, column * (SQUARES + 1))
        _lay_table(edges, max(n_bins - 1, 0), shape, is_narrow, table)  # no value goes past the last bin


@helper
def _are_consecutive(edges: Pointer, n_bins: int) -> bool:
    if not abs(edges[0]) + n_bins < WHOLE_FLOATS:
        return False
    at = 0
    while edges[at] == np.floor(edges[0]) + at:  # the missing bin's NaN ends this
        at += 1
    return at == n_bins


@helper
def _fit_shape(edges: Pointer, n_bins: int) -> Shape:
    """Any shape gives the right bins. A good one leaves few squares crowded."""
    first = int(edges[0] == -np.inf)
    last = n_bins - 1 - (n_bins > 0 and edges[n_bins - 1] == np.inf)
    if last < first or not max(-edges[first], edges[last]) < LARGEST:
        return np.float32(0), np.float32(1), np.float32(REACH / (1 << 30))  # which reaches every float32
    quarter = (last - first) // 4
    centre = np.float32(edges[(first + last) // 2])
    spread = np.float32((edges[last - quarter] - edges[first + quarter]) / 2)
    spread = spread if spread > 0 else np.float32(1)
    furthest = np.float32(max(edges[last] - centre, centre - edges[first], spread))
    return centre, spread, np.float32(REACH / _logarithm(furthest, spread))


@helper
def _lay_table(edges: Pointer, n_edges: int, shape: Shape, is_narrow: bool, table: Pointer) -> None:
    for square in range(SQUARES + 1):
        table[square] = 0
    for found in range(n_edges):
        table[(position_of(edges[found], *shape) >> FINE_BITS) + 1] = found + 1
    lowest = 0
    for square in range(SQUARES + 1):
        lowest = max(lowest, table[square])
        table[square] = (lowest - square) << FINE_BITS if is_narrow else lowest
    last_square = -1
    for found in range(n_edges if is_narrow else 0):
        position = position_of(edges[found], *shape)
        square = position >> FINE_BITS
        if square == last_square:
            table[square] = ((found - square) << FINE_BITS) + CROWDED
        else:
            table[square] += ~position & LAST_FINE
        last_square = square
