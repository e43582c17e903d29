"""A device's part of the table, its entries, and how a program reads them. Each node's entries lie together."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtree.data.matrices import DenseBins
from jaxtree.data.steps import STEP_BITS
from jaxtree.kernels.xla.arrays import find, take
from jaxtree.kernels.xla.plan import Facts, Plan
from jaxtree.split.objectives import Classes, Means, Newton
from jaxtree.split.scales import Scale, to_fixed_point, whole_mass

AXIS = "rows"  # of a mesh of devices
LIFT_BITS = 64
LIFT = 2.0**LIFT_BITS  # real targets and weights are held at this multiple, since XLA would flush subnormals to zero
PIECE = 32  # neighbouring entries, which share the search for their node

Carry = TypeVar("Carry")


class DeviceRows(NamedTuple):
    bins: DenseBins  # with None for a matrix that has no columns
    target: Array  # labels, float64 targets × LIFT, or Newton's amounts


class Entries(NamedTuple):
    row: Array  # int32: in the device's own part of the table
    node: Array  # int32, or NO_LEAF
    weight: Array | None  # float64 × LIFT, or int32


class Ranges(NamedTuple):
    """int32 [nodes]: where each one's entries lie on this device."""

    start: Array
    size: Array


class Chunk(NamedTuple):
    """Entries in [pieces, PIECE]. Those of a piece that are real are in one range."""

    owner: Array  # [pieces, 1]: which range
    entries: Entries
    is_real: Array


class Work(NamedTuple):
    """What every step of a level reads."""

    plan: Plan
    facts: Facts
    rows: DeviceRows
    entries: Entries

    def bins(self, row: Array, feature: Array, is_wide: bool | None = None) -> Array:
        """It saves time to say which matrix holds the features."""
        narrow, wide, _ = self.rows.bins
        place = take(self.facts.place, feature)
        if is_wide is None and narrow is not None and wide is not None:
            return jnp.where(place < 0, self.bins(row, feature, True), self.bins(row, feature, False))
        return take(wide, row, ~place).astype(jnp.int32) if is_wide or narrow is None else take(narrow, row, place)

    def codes(self, row: Array, feature: Array, bins: Array, is_needed: Array) -> Array:
        """Of features with steps. A step that is not needed is any, and costs no miss of the cache."""
        step = take(self.rows.bins.steps, jnp.where(is_needed, row, 0), take(self.facts.step_place, feature))
        return (bins.astype(jnp.int32) << STEP_BITS) | step

    def target(self, entries: Entries) -> Array:
        return take(self.rows.target, entries.row)

    def exact_amounts(self, entries: Entries, scale: Scale) -> tuple[Array, Array, Array]:
        """The moments and squares of several targets have them on a first axis."""
        target = 0.0 if isinstance(self.plan.objective, Classes) else self.target(entries)
        if isinstance(self.plan.objective, Means):
            target = jnp.moveaxis(target, -1, 0)
        return to_fixed_point(LIFT if entries.weight is None else entries.weight, target, scale)

    def terms(self, entries: Entries, scale: Any) -> list[tuple[Any, Any]]:
        """Each channel that some entries add to, and what they add. Either may be one number for all.

        Several targets give a slice of the channels, and have them on a first axis.
        """
        objective = self.plan.objective
        target = self.target(entries)
        if isinstance(objective, Newton):
            return [(0, target[..., 0]), (1, target[..., 1])]
        mass: Any = 1 if entries.weight is None else entries.weight
        counts = [(objective.n_channels - 1, 1)] * objective.counts_rows
        if objective.is_scaled:
            exact_mass, moment, _ = self.exact_amounts(entries, scale)
            mass = 1 if entries.weight is None else whole_mass(exact_mass)
        if isinstance(objective, Classes):
            return [(target.astype(jnp.int32), mass), *counts]
        channel = slice(1, 1 + objective.n_columns) if isinstance(objective, Means) else 1
        return [(0, mass), (channel, moment.astype(jnp.int64)), *counts]

    def fold(self, ranges: Ranges, add: Callable[[Carry, Chunk], Carry], carry: Carry) -> Carry:
        """Over the pieces that hold the entries of some ranges, a chunk at a time. No others are read."""
        per_chunk = min(self.plan.strategy.chunk_rows, self.plan.capacity.entries) // PIECE
        pieces = jax.tree.map(lambda field: field.reshape(-1, PIECE), self.entries)
        stop = ranges.start + ranges.size
        after = (stop + PIECE - 1) // PIECE
        ends = lax.cumsum(jnp.where(ranges.size > 0, after - ranges.start // PIECE, 0))

        def add_chunk(number: Array, carry: Carry) -> Carry:
            turn = number * per_chunk + jnp.arange(per_chunk, dtype=jnp.int32)
            owner = jnp.minimum(find(ends, turn), len(ends) - 1)
            piece = turn + take(after - ends, owner)
            place = piece[:, None] * PIECE + jnp.arange(PIECE, dtype=jnp.int32)
            is_real = (place >= take(ranges.start, owner)[:, None]) & (place < take(stop, owner)[:, None])
            entries = jax.tree.map(lambda field: take(field, piece), pieces)
            return add(carry, Chunk(owner[:, None], entries, is_real & (turn < ends[-1])[:, None]))

        return lax.fori_loop(jnp.int32(0), (ends[-1] + per_chunk - 1) // per_chunk, add_chunk, carry)

    def combined(self, values: Any, collective: Callable[..., Any] = lax.psum) -> Any:
        """The sum over the devices, or another reduction."""
        return values if self.plan.n_devices == 1 else collective(values, AXIS)

    def on_earlier_devices(self, counts: Array) -> Array:
        if self.plan.n_devices == 1:
            return jnp.zeros_like(counts)
        return lax.cumsum(lax.all_gather(counts, AXIS))[lax.axis_index(AXIS)] - counts
