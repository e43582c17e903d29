"""An *order* lists a device's entries so that each node's lie together."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree import ragged
from jaxtree.kernels.xla.arrays import IN_BOUNDS, take
from jaxtree.kernels.xla.shards import OWN, SHARED, Shards, program

WORD = 32  # bits


class Layout(NamedTuple):
    """Where the nodes lie in each device's order."""

    start: np.ndarray  # [devices, nodes]
    size: np.ndarray
    rank: np.ndarray  # [nodes]: they come in the same sequence on every device

    @classmethod
    def packed(cls, size: np.ndarray, rank: np.ndarray) -> "Layout":
        """With nothing between the nodes."""
        in_sequence = size[:, np.argsort(rank)]
        return cls((in_sequence.cumsum(1) - in_sequence)[:, rank], size, rank)

    def regrown(self, n_branches: np.ndarray, child_size: np.ndarray) -> "Layout":
        """Packed, with each node as large as its children together."""
        ends = np.pad(child_size.cumsum(1), [(0, 0), (1, 0)])
        return self.packed(np.diff(ends[:, ragged.offsets(n_branches[: len(self.rank)])]), self.rank)

    def children(self, n_branches: np.ndarray, size: np.ndarray, capacity: int) -> "Layout":
        """The layout after `sort_by_branch`. The arguments may be padded.

        The entries of no node count as branch 0. So a first child stays where its parent began, less the entries that
        left from before it, and the other children fill the end of the order, by branch and then by parent.
        """
        parents = np.flatnonzero(n_branches)
        n_branches, size = n_branches[parents], size[:, : n_branches.sum()]
        parent, branch = parents.repeat(n_branches), ragged.ranges(0, n_branches)
        sequence = np.argsort(branch * len(self.rank) + self.rank[parent])
        staying, moving = np.split(sequence, [len(parents)])
        leavers = (np.add.reduceat(size, np.flatnonzero(branch == 0), 1).repeat(n_branches, 1) - size)[:, staying]
        start, rank = np.empty_like(size), np.empty_like(sequence)
        start[:, staying] = self.start[:, parent[staying]] - (leavers.cumsum(1) - leavers)
        start[:, moving[::-1]] = capacity - size[:, moving[::-1]].cumsum(1)
        rank[sequence] = np.arange(len(sequence))
        return Layout(start, size, rank)


@program(OWN, gives=OWN)
def first_order(_: None, node: Array) -> Array:
    return jnp.arange(len(node), dtype=jnp.int32)


def sort_by_branch(shards: Shards, order: Array, branch: Array, n_branches: int) -> Array:
    """A stable sort."""
    for bit in range((n_branches - 1).bit_length()):
        order = shards.run(sort_by_bit, None, order, branch, np.int32(bit))
    return order


@program(OWN, OWN, SHARED, gives=OWN)
def sort_by_bit(_: None, order: Array, branch: Array, bit: Array) -> Array:
    """Counting the bits of packed words is many times faster than a cumulative sum of them all."""
    places, lanes = jnp.arange(len(branch), dtype=jnp.int32), jnp.arange(WORD, dtype=jnp.uint32)
    ones = (take(branch, order) >> bit & 1).astype(jnp.uint32).reshape(-1, WORD)
    words = (ones << lanes).sum(1, dtype=jnp.uint32)
    counts = lax.population_count(words).astype(jnp.int32)
    ends = lax.cumsum(counts)
    in_word = lax.population_count(words[:, None] & (1 << lanes) - 1).astype(jnp.int32)
    before = ((ends - counts)[:, None] + in_word).ravel()
    goal = jnp.where(ones.ravel() > 0, len(order) - ends[-1] + before, places - before)
    return jnp.zeros_like(order).at[goal].set(order, unique_indices=True, **IN_BOUNDS)
