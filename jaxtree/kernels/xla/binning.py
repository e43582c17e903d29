"""Raw values to bins on a device, compared as integer keys.

Each column's range of keys is cut into equal *squares*. A value's square gives the lowest bin that it can be in, and
a binary search of a few steps does the rest.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtree import ragged
from jaxtree.data.bins import Bins
from jaxtree.data.tables import BLOCK_CELLS
from jaxtree.kernels.xla.arrays import padded, take, to_keys
from jaxtree.kernels.xla.shards import SHARED, Shards, program
from jaxtree.kernels.xla.strategy import size_class

SQUARE_BITS = 12


class Grids(NamedTuple):
    """For some of the columns, whose edges lie in turn."""

    edges: Any  # keys, rounded down to the type of the values; a missing bin's is the highest
    is_value: Any  # bool, by edge: it is a value of that type
    start: Any  # int32 [columns]
    missing: Any  # int32 [columns]: the place of the missing bin among the edges
    lossless: Any
    lowest: Any  # the key where the squares begin
    shift: Any
    squares: Any  # int32 [columns, squares]: places among the edges


class Search(NamedTuple):
    steps: int
    dtype: type
    checks: bool  # some column is lossless


@program(SHARED, SHARED)
def bin_block(search: Search, block: Array, grids: Grids) -> tuple[Array, Array, Array, Array]:
    keys = to_keys(block)
    square = _square_of(keys, grids.lowest, grids.shift, jnp).astype(jnp.int32)
    found = take(grids.squares.ravel(), square + (jnp.arange(block.shape[1], dtype=jnp.int32) << SQUARE_BITS))
    for power in reversed(range(search.steps)):
        edge = take(grids.edges, jnp.minimum(found + (1 << power) - 1, grids.missing))
        found += (keys > edge).astype(jnp.int32) << power
    is_gap = jnp.isnan(block)
    bins = (jnp.where(is_gap, grids.missing, found) - grids.start).astype(search.dtype)
    strange = jnp.zeros(block.shape, bool)
    if search.checks:
        strange = grids.lossless & ~is_gap & ~((take(grids.edges, found) == keys) & take(grids.is_value, found))
    return bins, is_gap.any(0), strange.any(0), strange.any(1)


class Binner:
    """See kernels/binning.py. Any number of threads may call it at once."""

    def __init__(self, bins: Bins, wanted: np.ndarray, device: jax.Device) -> None:
        self._bins, self._wanted, self._device = bins, wanted, device
        self._grids = cache(partial(_grids_on, Shards([device]), bins))

    def __call__(
        self, block: np.ndarray, narrow: np.ndarray, wide: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        n_rows, n_features = block.shape
        (has_missing, strange_columns), strange_rows = np.zeros((2, n_features), bool), np.zeros(n_rows, bool)
        for is_wide, out, features in (False, narrow, self._bins.narrow), (True, wide, self._bins.wide):
            if n_rows and self._wanted[features].any():
                values = block if len(features) == n_features else block[:, features]
                found, gaps, columns, rows = self._bin(values, is_wide, bool(self._bins.lossless[features].any()))
                out[:], has_missing[features], strange_columns[features] = found[:n_rows], gaps, columns
                strange_rows |= rows[:n_rows]
        return has_missing, strange_columns, strange_rows

    def _bin(self, values: np.ndarray, is_wide: bool, checks: bool) -> tuple[np.ndarray, ...]:
        steps, grids = self._grids(is_wide, values.dtype)
        usual = max(64, BLOCK_CELLS // max(len(self._wanted), 16))
        height = min(size_class(len(values), 1024), size_class(len(values), usual, 2))
        is_small = height < usual
        search = Search(size_class(steps, 4, 2) if is_small else steps, np.uint32 if is_wide else np.uint8, checks)
        shards = Shards([self._device], hasty=is_small)
        # Padding repeats a row, so that it raises no flag of its own.
        return shards.fetch(shards.run(bin_block, search, padded(values, height, values[0]), grids))


def _square_of(keys: Any, lowest: Any, shift: Any, xp: Any) -> Any:
    # Shifted first, since the distance between two keys may overflow.
    return xp.clip((keys >> shift) - (lowest >> shift), 0, (1 << SQUARE_BITS) - 1)


def _grids_on(shards: Shards, bins: Bins, is_wide: bool, dtype: np.dtype) -> tuple[int, Grids]:
    """The steps that a search needs, and the grids on the device."""
    features = bins.wide if is_wide else bins.narrow
    counts = bins.missing[features] + 1
    upper, bounds = bins.upper[ragged.ranges(bins.start[features], counts)], ragged.offsets(counts)
    with np.errstate(over="ignore", under="ignore"):
        rounded = upper.astype(dtype)
    edges, start, missing = to_keys(rounded), bounds[:-1], bounds[1:] - 1
    edges -= rounded > upper
    edges[missing] = np.iinfo(edges.dtype).max

    # The last edge of a lossy column is infinite, so the squares end at the one before.
    lowest, highest = edges[start], edges[np.maximum(missing - 2, start)]
    shift = (np.frexp(highest.astype(float) - lowest)[1] - SQUARE_BITS).clip(1).astype(edges.dtype)
    column = ragged.owners(counts)
    places = column << SQUARE_BITS | _square_of(edges, lowest[column], shift[column], np)
    crowds = np.bincount(places, minlength=len(features) << SQUARE_BITS)
    squares = np.minimum(ragged.offsets(crowds)[:-1].reshape(len(features), -1), missing[:, None])
    most = int(np.bincount(np.delete(places, missing), minlength=1).max())

    size, steps = size_class(len(edges), 4096), most.bit_length()
    start, missing, squares = (array.astype(np.int32) for array in (start, missing, squares))
    grids = padded(edges, size), padded(rounded == upper, size), start, missing, bins.lossless[features]
    return steps, shards.share(Grids(*grids, lowest, shift, squares))
