"""A level of the xla kernel.

The host waits for the devices twice a level: for the offers, and for the children's census. It waits once more for
sums that need frames, once more for the levels of nominal splits, and twice more where C4.5 spreads entries.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxtree import ragged
from jaxtree.kernels.interface import EXTRAS, Extremes, Frames, Levels, Plan, Query, Roots, Splits, Sums
from jaxtree.kernels.xla.arrays import padded
from jaxtree.kernels.xla.cells import NO_SLOT, first_order
from jaxtree.kernels.xla.entries import Entries, Workspace, frame_table
from jaxtree.kernels.xla.histograms import Nodes
from jaxtree.kernels.xla.routing import Layout, Routes, Spreading, assign, sort_by_bit, spread
from jaxtree.kernels.xla.search import Searcher
from jaxtree.kernels.xla.shards import Shards
from jaxtree.kernels.xla.store import Family
from jaxtree.kernels.xla.survey import Census, Tally, add_up, take_census
from jaxtree.split.candidates import ORDERED
from jaxtree.split.choice import Offers
from jaxtree.tree import SPREAD


class Fit(NamedTuple):
    space: Workspace
    searcher: Searcher


def first_level(plan: Plan, roots: Roots, devices: Sequence[jax.Device]) -> "XlaLevel":
    """`plan.data`, `plan.target` and `roots` are this process's own rows. The level's results are those of all."""
    space = Workspace(plan, devices)
    entries = space.entries(roots)
    return _in_turn(Fit(space, Searcher(space, len(entries.node))), 0, entries, len(roots.sizes))


def _in_turn(fit: Fit, depth: int, entries: Entries, n_nodes: int) -> "XlaLevel":
    """The level of entries that lie node by node."""
    shards = fit.space.shards
    census = shards.fetch(shards.run(take_census, Tally.of(fit.space, n_nodes), entries))
    layout = Layout.in_turn(census.sizes[:, :n_nodes])
    return XlaLevel(fit, depth, entries, census, layout, partial(shards.run, first_order, None, entries.node))


def _sorted(shards: Shards, order: Array, branch: Array, n_branches: int) -> Array:
    for bit in range((n_branches - 1).bit_length()):
        order = shards.run(sort_by_bit, None, order, branch, np.int32(bit))
    return order


class XlaLevel:
    def __init__(
        self, fit: Fit, depth: int, entries: Entries, census: Census, layout: Layout, sort: Callable[[], Array]
    ) -> None:
        """`sort` gives the order. The last level is never searched, and so never needs it."""
        self.sizes = layout.size.sum(0)
        self._fit, self._depth, self._entries, self._census, self._layout = fit, depth, entries, census, layout
        self._space, self._shards, self._sort = fit.space, fit.space.shards, sort
        self._tally = Tally.of(fit.space, len(self.sizes))
        self._frames: np.ndarray | None = None
        self._family = Family(np.arange(len(self.sizes)), np.full(len(self.sizes), NO_SLOT, np.int32))

    def extremes(self) -> Extremes:
        return self._census.extremes(len(self.sizes))

    def sums(self, frames: Frames | None) -> Sums:
        if frames is None:
            return Sums(self._census.counts[: len(self.sizes)], np.zeros((len(self.sizes), EXTRAS), np.int64))
        sibling, parent = self._family
        self._family = Family(sibling, np.where(frames.inherited & frames.inherited[sibling], parent, NO_SLOT))
        self._frames = frame_table(frames)
        return self._add_up(self._frames)

    def accumulate(self, nodes: np.ndarray) -> None:
        """Histograms are made tile by tile as they are searched, so this only says which to keep."""
        slots = self._fit.searcher.store.allot(nodes, self.sizes, self._depth)
        self._nodes = Nodes(self._entries, self._order, self._layout, self.sizes, self._frames, self._family, slots)

    def search(self, query: Query) -> Offers:
        return self._fit.searcher.search(query, self._nodes)

    def levels(self, nodes: np.ndarray, cuts: np.ndarray) -> Levels:
        return self._fit.searcher.levels(nodes, cuts, self._nodes)

    def route(self, splits: Splits) -> tuple["XlaLevel", np.ndarray]:
        spreads = splits.missing_branch == SPREAD
        level, above = self._divide(splits, splits.n_branches + spreads)
        if spreads.any():
            assert self._frames is not None
            level = level._spread(splits.n_branches, spreads, self._frames[splits.nodes])
        in_two = (splits.n_branches == 2) & ~spreads
        parent = np.where(in_two, self._nodes.slots[splits.nodes], NO_SLOT).repeat(splits.n_branches)
        branch = ragged.ranges(0, splits.n_branches)
        level._family = Family(np.arange(len(branch)) + (1 - 2 * branch) * (parent != NO_SLOT), parent)
        return level, above

    @cached_property
    def _order(self) -> Array:
        order = self._sort()
        del self._sort  # which holds the last level's arrays
        return order

    def _add_up(self, frames: np.ndarray) -> Sums:
        sums = self._shards.fetch(
            self._shards.run(add_up, self._tally, self._entries, padded(frames, self._tally.n_nodes))
        )
        return Sums(sums[: len(self.sizes), :-EXTRAS], sums[: len(self.sizes), -EXTRAS:])

    def _divide(self, splits: Splits, n_groups: np.ndarray) -> tuple["XlaLevel", np.ndarray]:
        """A level with a node for each branch, and one more after them for each node's entries to spread."""
        space, shards, entries = self._space, self._shards, self._entries
        nominal = space.is_small or bool((space.plan.method != ORDERED).any())
        routes = Routes.of(splits, n_groups, space.plan.data.bins, self._tally.n_nodes, nominal)
        # Channels make no difference to this program, so all fits may share it.
        tally = self._tally._replace(channels=None)  # type: ignore[arg-type]
        child, branch, above = shards.run(assign, tally, space.narrow, space.wide, entries.node, entries.row, routes)
        entries, count = entries._replace(node=child), int(n_groups.sum())
        above, census = shards.fetch((above, shards.run(take_census, Tally.of(space, count), entries)))
        layout = self._layout.children(splits.nodes, n_groups, census.sizes[:, :count], len(child) // shards.count)
        sort = partial(_sorted, shards, self._order, branch, int(n_groups.max()))
        return XlaLevel(self._fit, self._depth + 1, entries, census, layout, sort), above[splits.nodes].astype(np.int64)

    def _spread(self, n_branches: np.ndarray, spreads: np.ndarray, frames: np.ndarray) -> "XlaLevel":
        """What a level from `_divide` becomes once each branch has its share of the entries to spread."""
        space, (start, size, _) = self._space, self._layout
        bounds = ragged.offsets(n_branches + spreads)
        child, extra = ragged.ranges(bounds[:-1], n_branches), (bounds[1:] - 1).repeat(n_branches)
        mass = self._add_up(frames.repeat(n_branches + spreads, 0)).channels[child, : space.plan.n_classes].sum(1)
        known = np.add.reduceat(mass, ragged.offsets(n_branches)[:-1]).repeat(n_branches)

        n_nodes = Tally.of(space, len(child)).n_nodes
        sizes = padded(size[:, child] + size[:, extra] * spreads.repeat(n_branches), n_nodes, axis=1)
        ends = sizes.cumsum(1)
        capacity = space.capacity(max(int(ends.max()), len(self._entries.node) // self._shards.count))
        places = ends, ends - sizes, start[:, child], size[:, child], start[:, extra]
        fields = [padded(field, n_nodes, axis=1).astype(np.int32) for field in places]
        spreading = Spreading._make([*fields, padded(mass / known.clip(1), n_nodes)])
        entries = self._shards.run(spread, capacity, self._entries, self._order, spreading)
        return _in_turn(self._fit, self._depth, entries, len(child))
