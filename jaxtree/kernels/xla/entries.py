"""The table and its entries on the devices. Entries stay in place from level to level, and only their nodes change."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtree.data.tables import EVERY
from jaxtree.kernels.frames import Frames, remainder, to_fixed_point
from jaxtree.kernels.interface import Plan, Roots
from jaxtree.kernels.xla.arrays import padded, take
from jaxtree.kernels.xla.shards import Shards
from jaxtree.kernels.xla.strategy import size_class, strategy_for

NO_NODE = np.iinfo(np.int32).max  # of padding, and of entries that have reached a leaf
MOST_ENTRIES = 7 << 28  # on one device, so that padded places fit int32
LIFT_BITS = 64
LIFT = 2.0**LIFT_BITS  # targets and weights are held at this multiple, since XLA would flush subnormals to zero
SMALL_FEATURES = 256
HASTY_CELLS = 1 << 17


class Entries(NamedTuple):
    node: Array  # int32
    row: Array  # int32: in the device's own part of the table
    target: Array  # uint16 labels, or float64 targets × LIFT
    weight: Array | None  # float64 × LIFT, or int32


class Channels(NamedTuple):
    """What an entry adds to the sums."""

    n_classes: int
    counts_rows: bool
    width: int
    dtype: type


class Features(NamedTuple):
    """int32 [features]"""

    place: Any  # this and the next as in Bins
    missing: Any
    method: Any
    kind: Any  # its number among the tiler's


class Term(NamedTuple):
    """Each is by entry, or one number for them all."""

    channel: Array | int
    amount: Array | int


class Workspace:
    """What holds for a whole fit. A process gives its own rows, and each of its devices gets an equal run of them."""

    def __init__(self, plan: Plan, devices: Sequence[jax.Device]) -> None:
        self.plan, self.strategy, shards = plan, strategy_for(devices[0].platform), Shards(devices)
        n_rows, n_features = plan.data.shape
        self._run = max(1, -(-n_rows // len(shards.local)))
        height = shards.most(self._run)
        self.is_small = height <= self.strategy.small_rows and n_features <= SMALL_FEATURES
        self.shards = Shards(devices, hasty=self.is_small or height * n_features <= HASTY_CELLS)
        self.narrow, self.wide = (self._share_out(matrix, height) for matrix in (plan.data.narrow, plan.data.wide))
        dtype = plan.sum_type(height * shards.count)
        self.channels = Channels(plan.n_classes, plan.rule.counts_rows, plan.n_channels, dtype)
        # Programs know a feature's method from its kind, so fits that differ only in `multiway` may share them.
        self.rule = plan.rule._replace(multiway=False)

    def capacity(self, n_entries: int) -> int:
        """The length of a device's arrays of entries."""
        if n_entries > MOST_ENTRIES:
            raise ValueError(f"{n_entries:,} rows are too many for one device: the limit is {MOST_ENTRIES:,}.")
        if self.is_small:
            return size_class(n_entries, 1024)
        step = max(1024, size_class(n_entries, 1, 2) // 16)
        return -(-n_entries // step) * step

    def entries(self, roots: Roots) -> Entries:
        plan, n_local = self.plan, len(self.shards.local)
        node = np.arange(len(roots.sizes), dtype=np.int32).repeat(roots.sizes)
        row = np.arange(len(node), dtype=np.uint32) if roots.rows is None else roots.rows
        target = plan.target if roots.rows is None else plan.target[row]
        target = target if plan.n_classes else target * LIFT
        parts: list = [EVERY] if n_local == 1 else [np.flatnonzero(row // self._run == at) for at in range(n_local)]
        capacity = self.capacity(self.shards.most(max(len(node[part]) for part in parts)))

        def put(values: np.ndarray, fill: int = 0) -> Array:
            return self.shards.put([padded(values[part], capacity, fill) for part in parts])

        row = (row if n_local == 1 else row % self._run).astype(np.int32)
        weight = None if roots.weights is None else put(roots.weights * (LIFT if plan.rule.weighted else 1))
        return Entries(put(node, NO_NODE), put(row), put(target), weight)

    def width(self, n_features: int) -> int:
        """The length of an axis of features, which small tables share."""
        return size_class(n_features, 16) if self.is_small else n_features

    def _share_out(self, matrix: np.ndarray, height: int) -> Array | None:
        width = matrix.shape[1]
        if self.is_small:
            # One shape serves both matrices of many tables.
            height, width = size_class(height, 1024), self.width(len(self.plan.method))
            matrix = padded(np.asarray(matrix, np.uint32), width, axis=1)
        elif not width:
            return None
        n_local, run = len(self.shards.local), self._run
        parts = [matrix] if n_local == 1 else [matrix[at * run : (at + 1) * run] for at in range(n_local)]
        return self.shards.put([padded(part, height) for part in parts])


def addends(channels: Channels, entries: Entries, frames: Frames | None, owner: Array) -> tuple[list[Term], list]:
    """What each entry adds to the channels, and to `Survey.extras`. `owner` says which of the frames is its own."""
    ones = jnp.ones(entries.target.shape, channels.dtype)
    mass, moment, extras = ones if entries.weight is None else entries.weight, ones, []
    if frames is not None:
        weight = LIFT if entries.weight is None else entries.weight
        target = 0.0 if channels.n_classes else entries.target
        frame = (take(field, owner) for field in frames)
        exact = to_fixed_point(weight, target, *frame)
        mass, moment, square = (amount.astype(jnp.int64) for amount in exact)
        lost = remainder(exact[0], mass.clip(1)), remainder(exact[1], moment)
        extras = [square, *(part.astype(jnp.int64) for part in lost)]
        mass = ones if entries.weight is None else mass.clip(1)
    terms: list = [(entries.target, mass)] if channels.n_classes else [(0, mass), (1, moment)]
    terms += [(channels.width - 1, ones)] * channels.counts_rows
    return [Term(jnp.full(ones.shape, channel, jnp.int32), amount) for channel, amount in terms], extras
