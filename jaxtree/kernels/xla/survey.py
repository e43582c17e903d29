"""Each node's size, extremes and totals."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree.kernels.interface import EXTRAS, Extremes
from jaxtree.kernels.xla.arrays import from_keys, to_keys
from jaxtree.kernels.xla.entries import LIFT, Channels, Entries, Term, Workspace, addends
from jaxtree.kernels.xla.shards import OWN, SHARED, combined, of_each, program
from jaxtree.kernels.xla.strategy import size_class


class Tally(NamedTuple):
    """Reductions by node. Entries take turns among `replicas` copies of the result, so that they seldom meet."""

    channels: Channels
    n_nodes: int  # padded. The last is never a real one, and so stands for NO_NODE where indices are clipped.
    replicas: int
    chunk_rows: int

    @classmethod
    def of(cls, space: Workspace, n_nodes: int) -> "Tally":
        size = size_class(n_nodes + 1, 256, 8 if n_nodes < 1 << 14 else 2)
        return cls(space.channels, size, max(1, space.strategy.census_sums // size), space.strategy.chunk_rows)

    def add(self, entries: Entries, terms_of: Callable[[Entries], list[Term]], width: int, dtype: type) -> Array:
        """[nodes, width], on this device. A chunk at a time, so that the terms of all the entries are never held."""
        size = self.replicas * self.n_nodes * width

        def add_chunk(sums: Array, chunk: Entries) -> tuple[Array, None]:
            places = self._places(chunk.node).astype(jnp.int32 if size < 2**31 else jnp.int64) * width
            for channel, amount in terms_of(chunk):
                sums = sums.at[places + channel].add(amount, mode="promise_in_bounds", wrap_negative_indices=False)
            return sums, None

        length = math.gcd(len(entries.node), self.chunk_rows)
        chunks = jax.tree.map(lambda field: field.reshape(-1, length), entries)
        sums, _ = lax.scan(add_chunk, jnp.zeros(size, dtype), chunks)
        return sums.reshape(self.replicas, self.n_nodes, width).sum(0, dtype=jnp.int64)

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
    node, n_classes = entries.node, tally.channels.n_classes
    if n_classes and entries.weight is None:
        counts = tally.add(entries, lambda chunk: [Term(chunk.target, 1)], n_classes, jnp.int32)
        return Census(of_each(counts.sum(1)), combined(counts), None, None, None)
    lowest = highest = heaviest = None
    if not n_classes:
        lowest, highest = tally.least(node, to_keys(entries.target)), -tally.least(node, -to_keys(entries.target))
    if entries.weight is not None:
        heaviest = -tally.least(node, -to_keys(entries.weight))
    sizes = tally.add(entries, lambda _: [Term(0, 1)], 1, jnp.int32)[:, 0]
    return Census(of_each(sizes), None, lowest, highest, heaviest)


@program(OWN, SHARED)
def add_up(tally: Tally, entries: Entries, frames: Array) -> Array:
    """[nodes, channels + EXTRAS]: the two fields of `Sums`, side by side."""
    channels = tally.channels

    def terms_of(chunk: Entries) -> list[Term]:
        terms, extras = addends(channels, chunk, frames, chunk.node)
        return (
            terms
            if channels.n_classes
            else terms + [Term(at, extra) for at, extra in enumerate(extras, channels.width)]
        )

    return combined(tally.add(entries, terms_of, channels.width + EXTRAS, jnp.int64))
