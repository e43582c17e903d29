"""Entries to their children. An *order* lists the entries so that each node's lie together."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree import ragged
from jaxtree.data.bins import Bins
from jaxtree.kernels.interface import Splits
from jaxtree.kernels.xla.arrays import find, padded, take
from jaxtree.kernels.xla.entries import NO_NODE, Entries
from jaxtree.kernels.xla.shards import OWN, SHARED, own, program
from jaxtree.kernels.xla.strategy import size_class
from jaxtree.kernels.xla.survey import Tally
from jaxtree.tree import SPREAD

WORD = 32  # bits


class Layout(NamedTuple):
    """Where the nodes lie in each device's order."""

    start: np.ndarray  # [devices, nodes]
    size: np.ndarray
    rank: np.ndarray  # [nodes]: they come in the same sequence on every device

    @classmethod
    def in_turn(cls, size: np.ndarray) -> "Layout":
        return cls(size.cumsum(1) - size, size, np.arange(size.shape[1]))

    def children(self, parents: np.ndarray, n_branches: np.ndarray, size: np.ndarray, capacity: int) -> "Layout":
        """After a stable sort by branch, in which the entries of no node count as branch 0."""
        parent, branch = parents.repeat(n_branches), ragged.ranges(0, n_branches)
        sequence = np.argsort(branch * len(self.rank) + self.rank[parent])
        staying, moving = np.split(sequence, [len(parents)])
        leavers = (np.add.reduceat(size, np.flatnonzero(branch == 0), 1).repeat(n_branches, 1) - size)[:, staying]
        start, rank = np.empty_like(size), np.empty_like(sequence)
        start[:, staying] = self.start[:, parent[staying]] - (leavers.cumsum(1) - leavers)
        start[:, moving[::-1]] = capacity - size[:, moving[::-1]].cumsum(1)
        rank[sequence] = np.arange(len(sequence))
        return Layout(start, size, rank)


class Routes(NamedTuple):
    """Splits by node. Entries to spread go to a branch of their own at first, after the others."""

    place: Any  # as in Bins
    position: Any  # -1 for a nominal split
    missing: Any
    missing_branch: Any
    first_child: Any  # -1 for a leaf
    keys: Any  # node << 32 | level, ascending, or None if no split can be nominal
    branches: Any

    @classmethod
    def of(cls, splits: Splits, n_groups: np.ndarray, bins: Bins, n_nodes: int, nominal: bool) -> "Routes":
        levels, table = splits.levels, np.full((5, n_nodes), -1, np.int32)
        table[:, splits.nodes] = (
            bins.place[splits.feature],
            np.where(levels.per_node, -1, splits.position),
            bins.missing[splits.feature],
            np.where(splits.missing_branch == SPREAD, splits.n_branches, splits.missing_branch.clip(0)),
            ragged.offsets(n_groups)[:-1],
        )
        if not nominal:
            return cls._make([*table, None, None])
        keys, size = splits.nodes.repeat(levels.per_node) << 32 | levels.level, size_class(len(levels.level), 1024, 8)
        return cls._make([*table, padded(keys, size, np.iinfo(np.int64).max), padded(levels.branch, size)])


@program(OWN, OWN, OWN, OWN, SHARED, gives=(OWN, OWN, SHARED))
def assign(
    tally: Tally, narrow: Array | None, wide: Array | None, node: Array, row: Array, routes: Routes
) -> tuple[Array, Array, Array]:
    """Each entry's child and branch, and each node's lowest bin above its position."""
    place, position, missing, missing_branch, first_child = (take(field, node) for field in routes[:5])
    sources = (narrow, place), (wide, ~place)
    read = [take(matrix, row, column).astype(jnp.int32) for matrix, column in sources if matrix is not None]
    found = jnp.where(place >= 0, read[0], read[-1])
    branch = (found > position).astype(jnp.int32)
    if routes.keys is not None:
        item = find(routes.keys, (node.astype(jnp.int64) << 32 | found) - 1)
        branch = jnp.where(position < 0, take(routes.branches, item), branch)
    branch = jnp.where(first_child < 0, 0, jnp.where(found == missing, missing_branch, branch))
    above = tally.least(node, jnp.where(found > position, found, missing))
    return jnp.where(first_child < 0, NO_NODE, first_child + branch), branch, above


@program(OWN, OWN, SHARED, gives=OWN)
def sort_by_bit(_: None, order: Array, branch: Array, bit: Array) -> Array:
    """A stable partition. Counting the bits of packed words is many times faster than a cumulative sum of them all."""
    places = jnp.arange(len(branch), dtype=jnp.int32)
    ones = (take(branch, order) >> bit & 1).astype(jnp.uint32).reshape(-1, WORD)
    lanes = jnp.arange(WORD, dtype=jnp.uint32)
    words = (ones << lanes).sum(1, dtype=jnp.uint32)
    counts = lax.population_count(words).astype(jnp.int32)
    ends = lax.cumsum(counts)
    before = (
        (ends - counts)[:, None] + lax.population_count(words[:, None] & (1 << lanes) - 1).astype(jnp.int32)
    ).ravel()
    goal = jnp.where(ones.ravel() > 0, len(order) - ends[-1] + before, places - before)
    return (
        jnp.zeros_like(order)
        .at[goal]
        .set(order, mode="promise_in_bounds", unique_indices=True, wrap_negative_indices=False)
    )


class Spreading(NamedTuple):
    """Each child takes its own entries, and then a share of each of its parent's entries to spread."""

    end: Any  # [devices, children]: in the new entries
    start: Any
    own_start: Any  # in the old order
    own_size: Any
    spread_start: Any
    share: Any  # [children]


@program(OWN, OWN, SHARED, gives=OWN)
def spread(capacity: int, entries: Entries, order: Array, spreading: Spreading) -> Entries:
    """New entries, which lie child by child."""
    end, *fields = (own(field) for field in spreading[:-1])
    places = jnp.arange(capacity, dtype=jnp.int32)
    child = find(end, places)
    start, own_start, own_size, spread_start = (take(field, child) for field in fields)
    is_own = places - start < own_size
    source = take(order, places - start + jnp.where(is_own, own_start, spread_start - own_size))
    _, row, target, weight = jax.tree.map(lambda field: take(field, source), entries)
    share = jnp.where(is_own, 1, take(spreading.share, child))
    return Entries(jnp.where(places < end[-1], child, NO_NODE), row, target, weight * share)
