"""Each node's size, extremes and totals."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree.kernels.interface import Extremes
from jaxtree.kernels.xla.arrays import from_keys, to_keys
from jaxtree.kernels.xla.entries import LIFT, Channels, Entries, Workspace, addends
from jaxtree.kernels.xla.shards import OWN, SHARED, combined, of_each, program
from jaxtree.kernels.xla.strategy import size_class


class Tally(NamedTuple):
    """Reductions by node. Entries take turns among `replicas` copies of the result, so that they seldom meet."""

    channels: Channels
    n_nodes: int  # padded. The last is never a real one, and so stands for NO_NODE where indices are clipped.
    replicas: int

    @classmethod
    def of(cls, space: Workspace, n_nodes: int) -> "Tally":
        size = size_class(n_nodes + 1, 256, 8 if n_nodes < 1 << 14 else 2)
        return cls(space.channels, size, max(1, space.strategy.census_sums // size))

    def add(self, node: Array, amounts: Array, channel: Any = 0, width: int = 1) -> Array:
        """[nodes, width]"""
        sums = jnp.zeros(self.replicas * self.n_nodes * width, amounts.dtype)
        places = self._places(node).astype(jnp.int32 if sums.size < 2**31 else jnp.int64) * width + channel
        sums = sums.at[places].add(amounts, mode="promise_in_bounds", wrap_negative_indices=False)
        return sums.reshape(self.replicas, self.n_nodes, width).sum(0, dtype=sums.dtype)

    def least(self, node: Array, values: Array) -> Array:
        """[nodes], over all the devices."""
        found = jnp.full(self.replicas * self.n_nodes, jnp.iinfo(values.dtype).max, values.dtype)
        found = found.at[self._places(node)].min(values, mode="promise_in_bounds", wrap_negative_indices=False)
        return combined(found.reshape(self.replicas, self.n_nodes).min(0), lax.pmin)

    def _places(self, node: Array) -> Array:
        turn = jnp.arange(len(node), dtype=jnp.uint32) % self.replicas
        return turn.astype(jnp.int32) * self.n_nodes + jnp.minimum(node, self.n_nodes - 1)


class Census(NamedTuple):
    """All that can be known of the nodes before they have frames. What the plan has no use for is None."""

    sizes: Any  # [devices, nodes]
    counts: Any  # [nodes, classes], if they need no frames
    lowest: Any  # keys
    highest: Any
    heaviest: Any

    def extremes(self, n_nodes: int) -> Extremes:
        lowest, highest, heaviest = (
            np.full(n_nodes, absent) if keys is None else from_keys(keys[:n_nodes])
            for keys, absent in zip(self[2:], (0.0, 0.0, 1.0), strict=True)
        )
        return Extremes(lowest / LIFT, highest / LIFT, heaviest)


@program(OWN)
def take_census(tally: Tally, entries: Entries) -> Census:
    node, n_classes, ones = entries.node, tally.channels.n_classes, jnp.ones_like(entries.node)
    if n_classes and entries.weight is None:
        counts = tally.add(node, ones, entries.target, n_classes)
        return Census(of_each(counts.sum(1)), combined(counts.astype(jnp.int64)), None, None, None)
    lowest = highest = heaviest = None
    if not n_classes:
        lowest, highest = tally.least(node, to_keys(entries.target)), -tally.least(node, -to_keys(entries.target))
    if entries.weight is not None:
        heaviest = -tally.least(node, -to_keys(entries.weight))
    return Census(of_each(tally.add(node, ones)[:, 0].astype(jnp.int64)), None, lowest, highest, heaviest)


@program(OWN, SHARED)
def add_up(tally: Tally, entries: Entries, frames: Array) -> tuple[Array, Array]:
    """The fields of `Sums`."""
    channels, node = tally.channels, entries.node
    terms, squares = addends(channels, entries, frames, node)
    sums = sum(tally.add(node, amount, channel, channels.width) for channel, amount in terms)
    return combined((sums, jnp.zeros(tally.n_nodes, int) if channels.n_classes else tally.add(node, squares)[:, 0]))
