"""From the choice on the device to the census of the children, with one wait at the end.

Shapes are fixed before the host knows the splits, so it guesses the room that they need. In the rare level that needs
more, the entries are routed again.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxtree.kernels.xla.entries import MOST_ENTRIES, Entries, Features, Workspace
from jaxtree.kernels.xla.histograms import Nodes
from jaxtree.kernels.xla.nominal import LevelTable, pack_levels, start_levels
from jaxtree.kernels.xla.order import Layout, first_order, sort_by_branch
from jaxtree.kernels.xla.routing import assign, branch_out, spread
from jaxtree.kernels.xla.strategy import size_class, table_size
from jaxtree.kernels.xla.survey import Census, Tally, take_census
from jaxtree.kernels.xla.tiles import Tiler
from jaxtree.split.candidates import MULTIWAY, ORDERED
from jaxtree.split.choice import Choice

SPREAD_ROOM = 1.5  # entries for each one of the level before
BRANCHES_ROOM, LEVELS_ROOM = 8, 32  # for each node, where there may be so many
LEAST_ROOM = 2047  # of either


class Room(NamedTuple):
    children: int
    levels: int  # of nominal splits
    entries: int  # on the fullest device, if they are spread


class Outcome(NamedTuple):
    """What the host learns of a level, by padded node."""

    choice: Choice
    table: Any  # a LevelTable, if any feature is nominal
    missing_branch: np.ndarray
    n_branches: np.ndarray  # 0 for a leaf
    above: np.ndarray


class Arrival(NamedTuple):
    """The entries of a new level."""

    entries: Entries
    census: Census
    layout: Layout
    sort: Callable[[], Array]  # gives their order. The last level is never searched, and so never needs it.


def divide(
    space: Workspace, tiler: Tiler, nodes: Nodes, searched: np.ndarray, choice: Choice
) -> tuple[Outcome, Arrival]:
    """Split every node that has a split."""
    shards, table = space.shards, start_levels(space, tiler, nodes, searched, choice)
    room = _guess_room(space, nodes, searched)
    while True:
        entries, branch, results = _start(space, tiler.features, nodes, choice, table, room)
        outcome, census, n_levels, n_entries = shards.fetch(results)
        needed = Room(int(outcome.n_branches.sum()), int(n_levels), int(n_entries))
        if np.less_equal(needed, room).all():
            break
        room = _padded(space, nodes, Room(*map(max, needed, room)))
    order, layout = nodes.order, nodes.layout
    if space.plan.spreads:
        order, layout = shards.run(first_order, None, branch), layout.regrown(outcome.n_branches, census.sizes)
    layout = layout.children(outcome.n_branches, census.sizes, len(order) // shards.count)
    sort = partial(sort_by_branch, shards, order, branch, int(outcome.n_branches.max()))
    return outcome, Arrival(entries, census, layout, sort)


def _guess_room(space: Workspace, nodes: Nodes, searched: np.ndarray) -> Room:
    method, n_levels, sizes = space.plan.method, space.plan.data.bins.missing, nodes.sizes[searched]

    def for_each_node(most: int, usual: int) -> int:
        return min(int(np.minimum(sizes, most).sum()), max(usual * len(sizes), LEAST_ROOM))

    children = for_each_node(n_levels[method == MULTIWAY].max(initial=1) + 1, BRANCHES_ROOM)
    levels = for_each_node(n_levels[method != ORDERED].max(initial=0), LEVELS_ROOM)
    entries = min(int(SPREAD_ROOM * nodes.layout.size.sum(1).max()), MOST_ENTRIES) if space.plan.spreads else 0
    return _padded(space, nodes, Room(children, levels, entries))


def _padded(space: Workspace, nodes: Nodes, room: Room) -> Room:
    """Entries take the capacity that they have, doubled as often as need be."""
    doubled = size_class(room.entries, len(nodes.order) // space.shards.count, 2)
    entries = space.capacity(max(room.entries, min(doubled, MOST_ENTRIES)))
    return Room(Tally.of(space, room.children).n_nodes - 1, table_size(room.levels), entries)


def _start(
    space: Workspace, features: Features, nodes: Nodes, choice: Choice, table: LevelTable | None, room: Room
) -> tuple[Entries, Array, tuple[Outcome, Census, Any, Any]]:
    """The children's entries and their branches. Then what to fetch, which ends with the levels and entries needed."""
    run, tally, entries = space.shards.run, Tally.of(space, room.children), nodes.entries
    routes, children = run(branch_out, (space.plan.rule, tally.n_nodes), choice, table, features, nodes.frames)
    matrices = space.narrow, space.wide
    child, branch, above = run(assign, space.strategy, *matrices, entries.node, entries.row, routes, table)
    entries, n_entries = entries._replace(node=child), 0
    if space.plan.spreads:
        setting = tally, room.entries
        entries, branch, n_entries = run(spread, setting, entries, branch, nodes.order, routes.n_branches, children)
    table, n_levels = (None, 0) if table is None else run(pack_levels, room.levels, table)
    outcome = Outcome(choice, table, routes.missing_branch, routes.n_branches, above)
    return entries, branch, (outcome, run(take_census, tally, entries, children.frames), n_levels, n_entries)
