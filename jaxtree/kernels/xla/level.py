"""A level of the xla kernel. The host waits for the devices once for each search.

To that end the device does not wait to be told which nodes to split: it splits all that can be, and takes the census of
their children. So it may hold more nodes than the grower knows of, and numbers them in its own way.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import jax
import numpy as np

from jaxtree import ragged
from jaxtree.kernels.family import Family
from jaxtree.kernels.frames import Frames
from jaxtree.kernels.interface import Levels, Plan, Query, Roots, Splits, Survey
from jaxtree.kernels.xla.division import Arrival, Outcome, divide
from jaxtree.kernels.xla.entries import Workspace
from jaxtree.kernels.xla.histograms import Nodes
from jaxtree.kernels.xla.order import Layout, first_order
from jaxtree.kernels.xla.search import QUERY_PAIRS, Searcher, no_offers
from jaxtree.kernels.xla.survey import Tally, take_census
from jaxtree.split.choice import Choice, Offers


class Fit(NamedTuple):
    space: Workspace
    searcher: Searcher


def first_level(plan: Plan, roots: Roots, devices: Sequence[jax.Device]) -> "XlaLevel":
    """`plan.data`, `plan.target` and `roots` are this process's own rows. The level's results are those of all."""
    space, nodes = Workspace(plan, devices), np.arange(len(roots.sizes))
    shards, entries, tally = space.shards, space.entries(roots), Tally.of(space, len(nodes))
    frames = Frames.none(tally.n_nodes) if plan.needs_frames else None
    census = shards.fetch(shards.run(take_census, tally, entries, frames))
    layout, sort = Layout.packed(census.sizes[:, nodes], nodes), partial(shards.run, first_order, None, entries.node)
    fit = Fit(space, Searcher(space, len(entries.node)))
    return XlaLevel(fit, 0, Arrival(entries, census, layout, sort), Family.of_orphans(len(nodes)), nodes)


class XlaLevel:
    query_pairs = QUERY_PAIRS

    def __init__(self, fit: Fit, depth: int, arrival: Arrival, family: Family, number: np.ndarray) -> None:
        """`number` is the device's number for each of the grower's nodes."""
        self._fit, self._depth, self._arrival, self._family, self._number = fit, depth, arrival, family, number

    def survey(self) -> Survey:
        return self._arrival.census.of(self._number)

    def accumulate(self, nodes: np.ndarray) -> None:
        """Histograms are made tile by tile as they are searched, so this only says which to keep."""
        (space, searcher), (entries, census, layout, sort) = self._fit, self._arrival
        del self._arrival  # whose `sort` holds the last level's arrays
        self._searched, sizes = self._number[nodes], layout.size.sum(0)
        family = self._family if census.frames is None else self._family.within(census.inherited[: len(sizes)])
        slots = searcher.store.allot(self._searched, sizes, self._depth)
        self._nodes = Nodes(entries, sort(), layout, sizes, census.frames, family, slots)
        self._choice = space.shards.run(no_offers, (len(census.sums),)).taken()
        self._is_redrawing = False

    def offers(self, query: Query) -> Offers:
        found = self._fit.space.shards.fetch(self._fit.searcher.offers(self._renumbered(query), self._nodes))
        return Offers(*(field[: len(query.nodes), : query.features.shape[1]] for field in found))

    def search(self, queries: Iterable[Query]) -> Choice:
        (space, searcher), asked = self._fit, []
        for query in map(self._renumbered, queries):
            self._choice = searcher.choose(query, self._nodes, self._choice)
            asked.append(query.nodes)
        nodes = np.concatenate(asked)
        found = space.shards.fetch(self._choice) if self._is_redrawing else self._division[0].choice
        if self._is_redrawing and (found.gain[nodes] > -np.inf).any():
            vars(self).pop("_division", None)  # to be made again after the last draw
        self._is_redrawing = True
        return Choice(*(field[nodes] for field in found))

    def levels(self, nodes: np.ndarray, cuts: np.ndarray) -> Levels:
        return self._division[0].table.of(self._number[nodes])

    def route(self, splits: Splits) -> tuple["XlaLevel", np.ndarray]:
        (outcome, arrival), nodes = self._division, self._number[splits.nodes]
        split = np.flatnonzero(outcome.n_branches)
        family = Family.of_children(self._nodes.slots[split], outcome.n_branches[split], outcome.missing_branch[split])
        children = ragged.ranges(ragged.offsets(outcome.n_branches)[nodes], splits.n_branches)
        return XlaLevel(self._fit, self._depth + 1, arrival, family, children), outcome.above[nodes].astype(np.int64)

    @cached_property
    def _division(self) -> tuple[Outcome, Arrival]:
        return divide(self._fit.space, self._fit.searcher.tiler, self._nodes, self._searched, self._choice)

    def _renumbered(self, query: Query) -> Query:
        return query._replace(nodes=self._number[query.nodes])
