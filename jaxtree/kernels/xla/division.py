"""From the choice on the device to the census of the children, with one wait at the end."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxtree.kernels.xla.entries import MOST_ENTRIES, Entries, Workspace
from jaxtree.kernels.xla.histograms import Nodes
from jaxtree.kernels.xla.nominal import start_levels
from jaxtree.kernels.xla.order import Layout, first_order, sort_by_branch
from jaxtree.kernels.xla.routing import Children, assign, branch_out, spread
from jaxtree.kernels.xla.strategy import size_class
from jaxtree.kernels.xla.survey import Census, Tally, take_census
from jaxtree.kernels.xla.tiles import Tiler
from jaxtree.split.candidates import MULTIWAY
from jaxtree.split.choice import Choice

SPREAD_ROOM = 1.5  # entries for each one of the level before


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
    shards, (entries, order, layout, *_) = space.shards, nodes
    table, tally = start_levels(space, tiler, nodes, searched, choice), _room_for_children(space, nodes.sizes[searched])
    setting = space.plan.rule, tally.n_nodes
    routes, children = shards.run(branch_out, setting, choice, table, tiler.features, nodes.frames)
    child, branch, above = shards.run(assign, space.strategy, space.narrow, space.wide, *entries[:2], routes, table)
    entries = entries._replace(node=child)
    started = Outcome(choice, table, routes.missing_branch, routes.n_branches, above)

    if space.plan.spreads:
        inputs = entries, branch, order, routes.n_branches, children
        entries, branch, outcome, census = _spread(space, tally, layout, inputs, children, started)
        order, layout = shards.run(first_order, None, branch), layout.regrown(outcome.n_branches, census.sizes)
    else:
        outcome, census = shards.fetch((started, shards.run(take_census, tally, entries, children.frames)))
    layout = layout.children(outcome.n_branches, census.sizes, len(order) // shards.count)
    sort = partial(sort_by_branch, shards, order, branch, int(outcome.n_branches.max()))
    return outcome, Arrival(entries, census, layout, sort)


def _room_for_children(space: Workspace, sizes: np.ndarray) -> Tally:
    most_levels = space.plan.data.bins.missing[space.plan.method == MULTIWAY].max(initial=1)
    return Tally.of(space, int(np.minimum(sizes, most_levels + 1).sum()))


def _spread(
    space: Workspace, tally: Tally, layout: Layout, inputs: tuple[Any, ...], children: Children, started: Outcome
) -> tuple[Entries, Array, Outcome, Census]:
    """How many entries this makes is not known before. If they overflow the room guessed for them, it is done again."""
    shards, capacity = space.shards, len(inputs[0].node) // space.shards.count
    needed = min(SPREAD_ROOM * layout.size.sum(1).max(), MOST_ENTRIES)
    while True:
        capacity = space.capacity(max(int(needed), min(size_class(int(needed), capacity, 2), MOST_ENTRIES)))
        entries, branch, count = shards.run(spread, (tally, capacity), *inputs)
        census = shards.run(take_census, tally, entries, children.frames)
        outcome, census, needed = shards.fetch((started, census, count))
        if needed <= capacity:
            return entries, branch, outcome, census
