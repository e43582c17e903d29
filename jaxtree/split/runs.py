"""Ragged arrays of a fixed shape, in JAX: an axis of *slots* in which each node has one run.

A node gets as many slots as it needs, so one program serves large nodes and small ones, and wastes little on either.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

MAGNITUDE = np.iinfo(np.int64).max  # every bit of a float64 but its sign


class Runs(NamedTuple):
    """The runs follow each other from slot 0. Arrays lead with the slots, or for `spread` with the nodes."""

    start: Array  # int32 [nodes]
    size: Array
    owner: Array  # int32 [slots]: the node, or one past the last for the slots after all the runs

    @classmethod
    def of(cls, size: Array, n_slots: int) -> "Runs":
        ends = lax.cumsum(size)
        return cls(ends - size, size, lax.cumsum(jnp.zeros(n_slots, jnp.int32).at[ends].add(1, mode="drop")))

    @classmethod
    def single(cls, n_slots: int) -> "Runs":
        return cls(jnp.zeros(1, jnp.int32), jnp.full(1, n_slots, jnp.int32), jnp.zeros(n_slots, jnp.int32))

    @property
    def slot(self) -> Array:
        return jnp.arange(len(self.owner), dtype=jnp.int32)

    @property
    def offset(self) -> Array:
        """Each slot's place in its run."""
        return self.slot - self.spread(self.start)

    @property
    def is_used(self) -> Array:
        return self.owner < len(self.start)

    @property
    def is_last(self) -> Array:
        return self.offset == self.spread(self.size) - 1

    def spread(self, by_node: Any) -> Any:
        """Give each slot its node's item, of every array of a pytree."""
        return jax.tree.map(lambda values: take(values, self.owner), by_node)

    def sum(self, values: Array) -> Array:
        return jax.ops.segment_sum(values, self.owner, len(self.start), mode="drop")

    def min(self, values: Array) -> Array:
        return jax.ops.segment_min(values, self.owner, len(self.start), mode="drop")

    def max(self, values: Array) -> Array:
        if values.dtype != jnp.float64:
            return jax.ops.segment_max(values, self.owner, len(self.start), mode="drop")
        # A GPU has an atomic maximum for integers only.
        keys = jnp.maximum(self.max(_in_order(values.view(jnp.int64))), _in_order(np.array(-np.inf).view(np.int64)))
        return _in_order(keys).view(jnp.float64)

    def running_sum(self, values: Array) -> Array:
        """Of integers, whose sum over all the runs may wrap around."""
        sums = lax.cumsum(values)
        return sums - self.spread(take(sums, self.start) - take(values, self.start))

    def running_max(self, values: Array) -> Array:
        """Of [slots, columns], by doubling the distance."""

        def double(power: Array, highest: Array) -> Array:
            earlier = self.slot - jnp.minimum(self.offset, 1 << power)
            return jnp.maximum(highest, take(highest, earlier))

        return lax.fori_loop(jnp.int32(0), bit_length(self.size.max()), double, values)


def take(array: Array, *indices: Any) -> Array:
    """Indices out of range, which padding has, read the nearest item."""
    return array.at[indices].get(mode="clip", wrap_negative_indices=False)


def bit_length(number: Array) -> Array:
    return 32 - lax.clz(number.astype(jnp.int32))


def bisect(is_beyond: Callable[[Array], Array], start: Array, size: Array) -> Array:
    """In each range the first place that `is_beyond`, as all later ones must be, or else the range's end."""
    n_bits = bit_length(size.max())

    def halve(step: Array, before: Array) -> Array:
        further = before + (1 << (n_bits - 1 - step))
        return jnp.where((further <= size) & ~is_beyond(start + further - 1), further, before)

    return start + lax.fori_loop(jnp.int32(0), n_bits, halve, jnp.zeros_like(start))


def _in_order(bits: Any) -> Any:
    """From the bits of floats to integers in the same order, and back."""
    return bits ^ ((bits >> 63) & MAGNITUDE)
