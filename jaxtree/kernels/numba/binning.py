"""Raw values to bins, by a table and a comparison in place of a binary search.

Each column has a *grid*, even around its median and geometric further out. A value's position on the grid takes a few
vector operations to find, and its square gives the lowest bin that it can be in. Most squares hold one edge at most,
and in a narrow lossy column the position within the square nearly always tells which side of it the value is on.
"""

from typing import NamedTuple

import numpy as np

from jaxtree.data.matrices import DenseBins
from jaxtree.data.steps import step_of
from jaxtree.data.tables import Table
from jaxtree.kernels.binning import Findings, Plan
from jaxtree.kernels.numba.blocks import flatten
from jaxtree.kernels.numba.intrinsics import Pointer, float_bits, int64, pointer, prefetch
from jaxtree.kernels.numba.jit import helper, kernel
from jaxtree.runtime.memory import aligned

NARROW_SQUARES = 2048
FINE_BITS, FINE = 16, 1 << 16  # steps within a square
CROWDED = -(1 << 30)
RUN = 256  # rows taken together, so that their values stay in the first cache from column to column
LINE = 64  # bytes that one prefetch brings
HAS_MISSING, HAS_STRANGER, UNSURE = 1, 2, 4

Shape = tuple[float, float, float, float]


class Grids(NamedTuple):
    """Of the columns to fill in one matrix."""

    column: np.ndarray
    feature: np.ndarray
    shape: np.ndarray  # [columns, 3]: see `position_of`
    consecutive: np.ndarray  # the column is lossless, and its values go up in steps of 1: it needs no grid
    lowest: np.ndarray  # [columns, squares + 1]: the lowest bin of each square
    carries: np.ndarray  # int32 [narrow columns, squares]: that × FINE, plus the steps after the square's edge


class Binner:
    """See kernels/binning.py."""

    def __init__(self, plan: Plan) -> None:
        self._bins = bins = plan.bins
        self._dense = DenseBins(
            aligned((plan.n_rows, len(bins.narrow)), np.uint8),
            aligned((plan.n_rows, len(bins.wide)), np.uint32),
            aligned((plan.n_rows, len(bins.stepped)), np.uint8),
        )
        self._edges = bins.upper, bins.start, bins.lossless
        self._grids = []
        for features, dtype in (bins.narrow, np.uint8), (bins.wide, np.uint32):
            columns = np.arange(len(features))
            n_squares = NARROW_SQUARES if dtype is np.uint8 else 2 * bins.missing.max()
            lowest = np.zeros((len(columns), n_squares + 1), dtype)
            carries = np.zeros((len(columns) if dtype is np.uint8 else 0, n_squares), np.int32)
            shape, consecutive = np.empty((len(columns), 3)), np.empty(len(columns), bool)
            grids = Grids(columns, features[columns], shape, consecutive, lowest, carries)
            if len(columns):
                lay_grids(*self._edges, grids)
            self._grids.append(grids)

    def blocks(self, part: Table) -> list[slice]:
        return part.blocks()

    def finished(self) -> DenseBins:
        return self._dense

    def fill(self, block: np.ndarray, rows: slice) -> Findings:
        bins = self._bins
        narrow, wide, steps = (matrix[rows] for matrix in self._dense)
        flags, strange_rows = np.zeros(block.shape[1], np.uint8), np.zeros(len(block), np.uint8)
        scratch = np.empty(RUN, block.dtype), np.empty(RUN, np.int32)
        for out, grids in zip((narrow, wide), self._grids, strict=True):
            if len(grids.column):
                bin_block(*flatten(block), *self._edges, grids, *scratch, out, flags, strange_rows)
        if len(bins.stepped):
            at = bins.start[bins.stepped] + narrow[:, bins.place[bins.stepped]]
            values = block[:, bins.stepped].astype(np.float64)
            with np.errstate(all="ignore"):
                steps[:] = np.where(np.isnan(values), 0, step_of(values, bins.steps.density[at], bins.steps.origin[at]))
        return Findings(flags & HAS_MISSING > 0, flags & HAS_STRANGER > 0, strange_rows.view(bool))


@helper
def position_of(value: float, centre: float, spread: float, density: float, half: float) -> float:
    """From 1 to `2 * half - 1`. Never decreases as `value` grows, however it rounds.

    A float's bits are its logarithm, near enough.
    """
    distance = value - centre
    steps = (float_bits(abs(distance) + spread) - float_bits(spread)) * density
    return half + np.copysign(steps if steps < half - 1 else half - 1, distance)


@kernel
def lay_grids(upper: np.ndarray, start: np.ndarray, lossless: np.ndarray, grids: Grids) -> None:
    n_squares = grids.lowest.shape[1] - 1
    for index in range(len(grids.feature)):
        feature, lowest = grids.feature[index], pointer(grids.lowest, index * (n_squares + 1))
        edges, n_bins = pointer(upper, start[feature]), start[feature + 1] - start[feature] - 1
        centre, spread, density = 0.0, 1.0, 0.0
        if n_bins > 1:
            last = n_bins - 1 - (edges[n_bins - 1] == np.inf)
            middle, quartile = edges[last // 2], (edges[last - last // 4] - edges[last // 4]) / 2
            reach = max(edges[last] - middle, middle - edges[0])
            if quartile > 0 and reach + quartile < np.inf:
                centre, spread = middle, quartile
                density = (n_squares // 2 - 2) / (float_bits(reach + spread) - float_bits(spread))
        grids.shape[index, 0], grids.shape[index, 1], grids.shape[index, 2] = centre, spread, density
        consecutive = lossless[feature] and abs(edges[0]) + n_bins < 2**24  # which float32 counts exactly
        for found in range(n_bins):
            lowest[int(position_of(edges[found], centre, spread, density, n_squares / 2)) + 1] += 1
            consecutive &= edges[found] == np.floor(edges[0]) + found
        grids.consecutive[index], below = consecutive, 0
        for square in range(n_squares + 1):
            lowest[square] = below = below + lowest[square]
        if len(grids.carries) and not lossless[feature]:
            carries = pointer(grids.carries, index * n_squares)
            for square in range(n_squares):
                carries[square] = lowest[square] << FINE_BITS
            for found in range(n_bins):
                fine = int(position_of(edges[found], centre, spread, density, n_squares / 2) * FINE)
                square = fine >> FINE_BITS
                carry = (found << FINE_BITS) + (~fine & FINE - 1)
                carries[square] = CROWDED if lowest[square + 1] - lowest[square] > 1 else carry


@helper
def count_up(values: Pointer, count: int, first: float, n_bins: int, bins: Pointer) -> int:
    """The bins of a consecutive column, in vectors. Returns UNSURE unless every value has one."""
    misses = 0
    for at in range(count):
        step = values[at] - first
        bins[at] = found = np.int32(step if (step > 0) & (step < n_bins) else 0.0)
        misses |= values[at] != first + found
    return UNSURE * misses


@helper
def carry_over(values: Pointer, count: int, shape: Shape, carries: Pointer, missing: int, bins: Pointer) -> int:
    """The bins of a narrow lossy column. Returns its flags, or UNSURE if a value is too near an edge to tell."""
    for at in range(count):
        bins[at] = np.int32(position_of(values[at], *shape) * FINE)
    for at in range(count):
        bins[at] = carries[bins[at] >> FINE_BITS] + (bins[at] & FINE - 1)
    flags = 0
    for at in range(count):
        is_gap, unsure = values[at] != values[at], (bins[at] < 0) | (bins[at] & FINE - 1 == FINE - 1)
        flags |= HAS_MISSING if is_gap else UNSURE * unsure
        bins[at] = missing if is_gap else bins[at] >> FINE_BITS
    return flags


@helper
def look_up(
    values: Pointer, count: int, shape: Shape, edges: Pointer, missing: int, exact: bool,
    lowest: Pointer, bins: Pointer, strange: Pointer,
) -> int:  # fmt: skip
    """The bins of any column. Returns its flags."""
    for at in range(count):
        bins[at] = np.int32(position_of(values[at], *shape))
    flags = 0
    for at in range(count):
        value, square = values[at], bins[at]
        found = int64(lowest[square])
        found += value > edges[found]
        if not (value == edges[found] if exact else value <= edges[found]):
            high = int64(lowest[square + 1])
            while found < high:
                middle = (found + high) >> 1
                found, high = (middle + 1, high) if value > edges[middle] else (found, middle)
            if value != value:
                found, flags = missing, flags | HAS_MISSING
            elif exact and value != edges[found]:
                strange[at], flags = 1, flags | HAS_STRANGER
        bins[at] = found
    return flags


@kernel
def bin_block(
    block: np.ndarray, row_step: int, column_step: int, upper: np.ndarray, start: np.ndarray, lossless: np.ndarray,
    grids: Grids, values_array: np.ndarray, bins_array: np.ndarray,
    out: np.ndarray, flags: np.ndarray, strange_rows: np.ndarray,
) -> None:  # fmt: skip
    n_rows, width = out.shape
    values, bins, n_columns = pointer(values_array, 0), pointer(bins_array, 0), len(grids.column)
    half, per_line = (grids.lowest.shape[1] - 1) / 2, LINE // block.itemsize
    share = RUN * row_step // (per_line * n_columns) + 1 if 1 < row_step <= RUN else 0
    for first in range(0, n_rows, RUN):
        count = min(RUN, n_rows - first)
        for index in range(n_columns):
            # Each column fetches its share of the next run, which would otherwise all be waited for in the first.
            for line in range(index * share, (index + 1) * share):
                prefetch(pointer(block, (first + RUN) * row_step + line * per_line))
            feature = grids.feature[index]
            source = pointer(block, first * row_step + feature * column_step)
            for at in range(count):
                values[at] = source[at * row_step]
            edges, missing = pointer(upper, start[feature]), start[feature + 1] - start[feature] - 1
            shape, found = (grids.shape[index, 0], grids.shape[index, 1], grids.shape[index, 2], half), UNSURE
            if grids.consecutive[index]:
                found = count_up(values, count, edges[0], missing, bins)
            elif len(grids.carries) and not lossless[feature]:
                found = carry_over(values, count, shape, pointer(grids.carries, index * NARROW_SQUARES), missing, bins)
            if found & UNSURE:
                lowest, strange = pointer(grids.lowest, index * grids.lowest.shape[1]), pointer(strange_rows, first)
                found = look_up(values, count, shape, edges, missing, lossless[feature], lowest, bins, strange)
            flags[feature] |= found
            target = pointer(out, first * width + grids.column[index])
            for at in range(count):
                target[at * width] = bins[at]
