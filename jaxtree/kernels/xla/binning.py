"""Raw values to bins on a device. They are compared as integer keys, so that each falls exactly as on the host."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtree.data.bins import Bins
from jaxtree.data.matrices import DenseBins
from jaxtree.data.steps import step_of
from jaxtree.data.tables import Table
from jaxtree.kernels.binning import BinningPlan, Findings
from jaxtree.kernels.xla.arrays import padded, take, to_keys
from jaxtree.kernels.xla.strategy import size_class
from jaxtree.kernels.xla.table import Block, block_height, blocks_of, in_float64, join_rows, put_on
from jaxtree.runtime.devices import free_bytes
from jaxtree.runtime.programs import program

LEAST_EDGES = 1 << 12
HELD_AT_ONCE = 2  # the blocks, and the matrices that they are joined into


class Edges(NamedTuple):
    """`Bins`, as arrays."""

    upper: Any  # by bin, as keys; a missing bin's is the highest
    density: Any  # by bin: this and the next are the `Steps`
    origin: Any
    start: Any  # int32 [features]
    missing: Any  # int32 [features]: the place of the missing bin among all
    lossless: Any
    narrow: Any  # this and the next two list features
    wide: Any
    stepped: Any

    @classmethod
    def of(cls, bins: Bins) -> "Edges":
        start = bins.start[:-1].astype(np.int32)
        missing = (start + bins.missing).astype(np.int32)
        upper = to_keys(bins.upper)
        upper[missing] = np.iinfo(np.int64).max
        size = size_class(len(upper), LEAST_EDGES)
        steps = bins.steps if len(bins.stepped) else (np.ones(0), np.ones(0))
        by_bin = [padded(array, size) for array in (upper, *steps)]
        return cls._make([*by_bin, start, missing, bins.lossless, bins.narrow, bins.wide, bins.stepped])


class XlaBinner:
    """See kernels/binning.py. A block is a NumPy array or a `Block`, and only its findings come to the host."""

    def __init__(self, plan: BinningPlan, device: jax.Device) -> None:
        _require_capacity(plan, device)
        self._device = device
        self._edges = put_on(device, Edges.of(plan.bins))
        self._n_halvings = size_class(int(plan.bins.missing.max()).bit_length(), 8, 2)
        self._parts: dict[tuple[int, int], DenseBins] = {}  # by their first row and their end

    def blocks(self, part: Table) -> list[slice]:
        return blocks_of(*part.shape)

    def fill(self, block: Any, rows: slice) -> Findings:
        n_rows = rows.stop - rows.start
        height = block_height(n_rows, len(self._edges.start))
        # Padding repeats a row, so that it makes no finding of its own.
        values = block.on_device(height) if isinstance(block, Block) else padded(block, height, block[0])
        dense, found = bin_block(self._n_halvings, values, self._edges, on=self._device)
        self._parts[rows.start, rows.stop] = dense
        has_missing, unseen_columns = jax.device_get((found.has_missing, found.unseen_columns))
        unseen_rows = jax.device_get(found.unseen_rows)[:n_rows] if unseen_columns.any() else np.zeros(n_rows, bool)
        return Findings(has_missing, unseen_columns, unseen_rows)

    def finished(self) -> DenseBins:
        spans = sorted(self._parts)
        lengths = tuple(stop - start for start, stop in spans)
        return jax.block_until_ready(join_rows(lengths, [self._parts.pop(span) for span in spans], on=self._device))


@program()
def bin_block(n_halvings: int, block: Array, edges: Edges) -> tuple[DenseBins, Findings]:
    values = in_float64(block)
    keys = to_keys(values)
    is_missing = jnp.isnan(values)
    place = jnp.where(is_missing, edges.missing, _search(n_halvings, keys, edges))
    bins = place - edges.start
    steps = step_of(_off_subnormals(values, keys), take(edges.density, place), take(edges.origin, place))
    dense = DenseBins(
        _columns(bins.astype(jnp.uint8), edges.narrow),
        _columns(bins.astype(jnp.uint32), edges.wide),
        _columns(jnp.where(is_missing, 0, steps).astype(jnp.uint8), edges.stepped),
    )
    is_unseen = edges.lossless & ~is_missing & (take(edges.upper, place) != keys)
    return dense, Findings._make([is_missing.any(0), is_unseen.any(0), is_unseen.any(1)])


def _search(n_halvings: int, keys: Array, edges: Edges) -> Array:
    """The place of the first bin of its column whose edge each key does not exceed."""
    place = jnp.broadcast_to(edges.start, keys.shape)
    for power in reversed(range(n_halvings)):
        probe = place + jnp.minimum((1 << power) - 1, edges.missing - place)
        place = jnp.where(keys > take(edges.upper, probe), probe + 1, place)
    return place


def _off_subnormals(values: Array, keys: Array) -> Array:
    """XLA may take a subnormal for zero. Steps are so wide that the least normal number of its sign shares its step."""
    limits = np.finfo(np.float64)
    return jnp.where(abs(keys) < 1 << limits.nmant, jnp.sign(keys) * float(limits.smallest_normal), values)


def _columns(matrix: Array, features: Array) -> Array:
    return matrix if len(features) == matrix.shape[1] else jnp.take(matrix, features, axis=1, mode="clip")


def _require_capacity(plan: BinningPlan, device: jax.Device) -> None:
    bins = plan.bins
    needed = HELD_AT_ONCE * plan.n_rows * (len(bins.narrow) + 4 * len(bins.wide) + len(bins.stepped))
    free = free_bytes(device)
    if free is not None and needed > free:
        raise MemoryError(
            f"Binning {plan.n_rows:,} rows would take {needed / 1e9:,.1f} GB of {device}, and {free / 1e9:,.1f} GB is "
            'free. Use device="cpu", or several devices.'
        )
