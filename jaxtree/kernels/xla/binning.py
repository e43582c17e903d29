"""Raw values to bins on a device, compared as integer keys.

Each column's range of keys is cut into equal *squares*. A value's square gives the lowest bin that it can be in, and
a binary search of a few steps does the rest.
"""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree import ragged
from jaxtree.data.bins import Bins
from jaxtree.data.tables import BLOCK_CELLS
from jaxtree.kernels.xla.arrays import keys_up_to, padded, take, to_keys
from jaxtree.kernels.xla.shards import SHARED, Shards, program
from jaxtree.kernels.xla.strategy import size_class
from jaxtree.kernels.xla.table import Block
from jaxtree.runtime.programs import exact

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


@program(SHARED, SHARED, SHARED, donates=(0,))
def write_rows(n_rows: int, matrix: Array, found: Array, start: Array) -> Array:
    return lax.dynamic_update_slice_in_dim(matrix, found[:n_rows], start, 0)


class DeviceMatrix:
    """Bins that stay on their device. Any number of threads may write at once, and each write is in place."""

    def __init__(self, device: jax.Device, shape: tuple[int, int], dtype: type) -> None:
        self._device, self._shards, self._writing = device, Shards([device]), threading.Lock()
        with exact():
            self._array = jnp.zeros(shape, dtype, device=device)

    def __getitem__(self, rows: slice) -> Callable[[Array], None]:
        """What writes these rows."""
        return partial(self._write, rows)

    def finished(self) -> Array:
        return jax.device_put(self._array, self._device).block_until_ready()

    def _write(self, rows: slice, found: Array) -> None:
        with self._writing:
            self._array = self._shards.run(write_rows, rows.stop - rows.start, self._array, found, np.int64(rows.start))


class Binner:
    """See kernels/binning.py. Any number of threads may call it at once.

    A block is a NumPy array or a `Block`, and what it fills is a NumPy array or rows of a `DeviceMatrix`.
    """

    def __init__(self, bins: Bins, wanted: np.ndarray, device: jax.Device) -> None:
        self._bins, self._wanted, self._device, self._shards = bins, wanted, device, Shards([device])
        self._grids = cache(partial(_grids_on, self._shards, bins))

    def __call__(self, block: Any, narrow: Any, wide: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (n_rows, n_features), fetch = block.shape, self._shards.fetch
        (has_missing, strange_columns), strange_rows = np.zeros((2, n_features), bool), np.zeros(n_rows, bool)
        for is_wide, out, features in (False, narrow, self._bins.narrow), (True, wide, self._bins.wide):
            if n_rows and self._wanted[features].any():
                found, gaps, columns, rows = self._bin(block, features, is_wide)
                if callable(out):
                    out(found)
                else:
                    out[:] = fetch(found)[:n_rows]
                has_missing[features], strange_columns[features] = fetch((gaps, columns))
                if strange_columns[features].any():
                    strange_rows |= fetch(rows)[:n_rows]
        return has_missing, strange_columns, strange_rows

    def _bin(self, block: np.ndarray | Block, features: np.ndarray, is_wide: bool) -> tuple[Array, ...]:
        values = block.values if isinstance(block, Block) else block
        if len(features) < block.shape[1]:
            with exact():
                values = values[:, features]
        usual = max(64, BLOCK_CELLS // max(len(self._wanted), 16))
        if isinstance(values, np.ndarray):
            # Padding repeats a row, so that it raises no flag of its own.
            values = padded(values, min(size_class(len(values), 1024), size_class(len(values), usual, 2)), values[0])
        (steps, grids), is_small = self._grids(is_wide, values.dtype), len(values) < usual
        dtype, checks = np.uint32 if is_wide else np.uint8, bool(self._bins.lossless[features].any())
        search = Search(size_class(steps, 4, 2) if is_small else steps, dtype, checks)
        return Shards([self._device], hasty=is_small).run(bin_block, search, values, grids)


def _square_of(keys: Any, lowest: Any, shift: Any, xp: Any) -> Any:
    # Shifted first, since the distance between two keys may overflow.
    return xp.clip((keys >> shift) - (lowest >> shift), 0, (1 << SQUARE_BITS) - 1)


def _grids_on(shards: Shards, bins: Bins, is_wide: bool, dtype: np.dtype) -> tuple[int, Grids]:
    """The steps that a search needs, and the grids on the device."""
    features = bins.wide if is_wide else bins.narrow
    counts = bins.missing[features] + 1
    upper, bounds = bins.upper[ragged.ranges(bins.start[features], counts)], ragged.offsets(counts)
    edges, start, missing = keys_up_to(upper, dtype), bounds[:-1], bounds[1:] - 1
    is_value = edges == -keys_up_to(-upper, dtype)  # it rounds down and up alike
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
    grids = padded(edges, size), padded(is_value, size), start, missing, bins.lossless[features]
    return steps, shards.share(Grids(*grids, lowest, shift, squares))
