"""A table in bins, ready to grow any number of trees from."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxtree.data.bins import Bins
from jaxtree.data.decoding import BinnedRows
from jaxtree.data.matrices import DenseBins, PackedBins
from jaxtree.data.schema import Schema
from jaxtree.data.tables import EVERY, Rows, Table
from jaxtree.data.target import Target
from jaxtree.runtime.devices import local_devices
from jaxtree.runtime.processes import ALONE, Processes

# A large matrix that is nearly all zeros is refused even if it fits, as the xla kernel would read every one of them.
MANY_CELLS = 1 << 32
MOST_GROWTH = 100


class OneHot(NamedTuple):
    """JAX arrays of 0 and 1. `einsum("rfb,rc->fbc", bins, labels)` is the histogram of the root."""

    bins: Any  # [rows, features, the most bins of any feature]; feature f is missing in bin `data.bins.missing[f]`
    labels: Any  # [rows, classes], in sorted order; None if y does not hold classes


@dataclass(frozen=True, eq=False, repr=False)
class BinnedDataset:
    """Made by `bin_dataset`. It holds its bins in one form, and makes the other when first asked for it."""

    held: PackedBins | DenseBins
    has_missing: np.ndarray  # bool [features]
    bins: Bins
    schema: Schema
    target: Target
    weight: np.ndarray | None  # float64 [rows], all positive
    kept: np.ndarray | None  # bool [rows given], if rows of zero weight were dropped
    guarded: bool  # whether subsets of many categories pay a charge, and identifiers are left out; not if max_bins=None

    processes = ALONE  # that hold the table's rows between them
    first_row = 0  # how many of them the processes before this one hold

    def __len__(self) -> int:
        return self.held.n_rows

    def __repr__(self) -> str:
        return f"BinnedDataset(rows={len(self)}, features={len(self.schema)})"

    def __getstate__(self) -> dict[str, Any]:
        """Without the forms that can be made again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.schema)

    @property
    def total_rows(self) -> int:
        """Of all the processes."""
        return len(self)

    @property
    def own_rows(self) -> slice:
        """Where this process's rows lie among those of all."""
        return slice(self.first_row, self.first_row + len(self))

    @cached_property
    def dense(self) -> DenseBins:
        """In JAX's arrays if the bins were made on a device, and otherwise in NumPy's."""
        if isinstance(self.held, DenseBins):
            return self.held
        n_cells = len(self) * len(self.schema)
        n_bytes = sum(array.nbytes for array in self.held)
        if n_cells > max(MANY_CELLS, MOST_GROWTH * n_bytes):
            raise MemoryError(
                f"The bins of this sparse table take {n_bytes / 1e9:,.2f} GB, and the xla kernel would make them a "
                f'dense matrix of {n_cells / 1e9:,.1f} GB or more. Use device="cpu" with kernel="numba".'
            )
        return self.held.dense(self.bins)

    @cached_property
    def packed(self) -> PackedBins:
        return self.held if isinstance(self.held, PackedBins) else PackedBins.of(self.held, self.bins)

    @cached_property
    def _without_steps(self) -> DenseBins:
        return self.held if isinstance(self.held, DenseBins) else self.held.dense(self.bins, with_steps=False)

    @cached_property
    def narrow(self) -> Any:
        """A uint8 JAX array [rows, features of up to 255 bins]. Column `j` is feature `bins.narrow[j]`."""
        return _in_jax(self._without_steps.narrow)

    @cached_property
    def wide(self) -> Any:
        """A uint32 JAX array [rows, the other features]. Column `j` is feature `bins.wide[j]`."""
        return _in_jax(self._without_steps.wide)

    @cached_property
    def matrix(self) -> Any:
        """A JAX array [rows, features] of every column's bins: uint8 if all fit, and otherwise uint32."""
        return side_by_side(self.narrow, self.wide, self.bins)

    @property
    def n_bins(self) -> int:
        """Every bin in `matrix` is lower than this."""
        return int(self.bins.missing.max()) + 1

    def one_hot(self, rows: Rows = EVERY, dtype: Any = np.int32) -> OneHot:
        """The bins and labels of these rows, on the dataset's device. At 256 items a cell, take a block at a time."""
        import jax

        cells = side_by_side(self.narrow[rows], self.wide[rows], self.bins)
        bins = jax.nn.one_hot(cells, self.n_bins, dtype=dtype)
        try:
            classes, codes, _ = self.target.labels
        except ValueError:
            return OneHot(bins, None)
        codes = jax.device_put(codes[rows].astype(np.int32), cells.device)
        return OneHot(bins, jax.nn.one_hot(codes, len(classes), dtype=dtype))

    def restore_rows(self, values: np.ndarray) -> np.ndarray:
        """One result for each row that was given, from one for each that was kept; NaN for the others."""
        if self.kept is None:
            return values
        restored = np.full((len(self.kept), *values.shape[1:]), np.nan)
        restored[self.kept] = values
        return restored

    def as_table(self, rows: np.ndarray) -> Table:
        """Stand-ins for the raw values of these rows, which any tree grown from these bins routes as it would them."""
        return BinnedRows(self.packed, self.bins, rows, np.arange(len(self.schema)))


@dataclass(frozen=True, eq=False, repr=False)
class Shard(BinnedDataset):
    """One process's rows during a fit. The bins, the schema, the classes and `has_missing` are the whole table's."""

    processes: Processes = ALONE
    first_row: int = 0
    total_rows: int = 0


def side_by_side(narrow: Any, wide: Any, bins: Bins) -> Any:
    """One matrix in the order of the features, from JAX's two."""
    import jax
    import jax.numpy as jnp

    if not len(bins.wide):
        return narrow
    with jax.ensure_compile_time_eval():
        return jnp.hstack([narrow.astype(wide.dtype), wide]).take(bins.side_by_side.astype(np.int32), axis=1)


def _in_jax(matrix: Any) -> Any:
    """On the CPU it shares the memory of a NumPy array."""
    import jax

    with jax.ensure_compile_time_eval():  # the result is kept, and may first be asked for inside the user's `jit`
        return jax.device_put(matrix, local_devices("cpu")[0]) if isinstance(matrix, np.ndarray) else matrix
