"""Starts the programs that make a run's histograms, tile by tile."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxtree.kernels.xla.arrays import padded
from jaxtree.kernels.xla.cells import NO_SLOT, Histograms, Jobs, Kept, Shape, by_bin, by_rank
from jaxtree.kernels.xla.entries import Entries, Workspace
from jaxtree.kernels.xla.routing import Layout
from jaxtree.kernels.xla.store import Family, Store, pair_up
from jaxtree.kernels.xla.tiles import Run, Tiler


class Nodes(NamedTuple):
    """A level, as a search needs it."""

    entries: Entries
    order: Array
    layout: Layout
    sizes: np.ndarray
    frames: np.ndarray | None
    family: Family
    slots: np.ndarray


class Tile(NamedTuple):
    asked: np.ndarray  # by job: the node's place among those chosen, or -1 for padding and for a mere sibling
    missing: np.ndarray  # [jobs, features]
    histograms: Histograms


class Accumulator:
    def __init__(self, space: Workspace, tiler: Tiler, run: Run, nodes: Nodes, store: Store | None) -> None:
        """With a store, large nodes are kept in it, and had by subtraction where their parents were kept."""
        self._space, self._tiler, self._run, self._nodes = space, tiler, run, nodes
        self._store = store if store and store.capacity and run.kind.is_narrow else None

    def tiles(self, chosen: np.ndarray) -> Iterator[Tile]:
        """For those of the nodes `chosen` that have features in the run."""
        run, bins = self._run, self._space.plan.data.bins
        columns, missing = bins.place[run.features].astype(np.int32), bins.missing[run.features].astype(np.int32)
        columns = columns if run.kind.is_narrow else ~columns
        place = np.full(len(self._nodes.sizes), -1)
        place[chosen] = np.arange(len(chosen))
        for n_slots, group, derived in self._groups(chosen[np.broadcast_to(run.has_any, chosen.shape)]):
            for part, size in self._tiler.tiles(run, n_slots, len(group)):
                asked = padded(place[group[part]], size, -1)
                lists = asked if len(columns) > 1 else np.zeros(size, int)
                # Shared columns are faster to read, but one more program to compile.
                read = columns[lists] if len(columns) > 1 or self._space.is_small else columns
                yield Tile(asked, missing[lists], self._start(n_slots, size, group[part], derived[part], read))

    def _groups(self, members: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each number of slots, its nodes, and which of them are had by subtracting the one before."""
        sizes, most = self._nodes.sizes, self._run.kind.n_slots
        larger, smaller = pair_up(members if self._store else members[:0], sizes, self._nodes.family)
        pairs = np.column_stack([smaller, larger]).ravel()
        members = members[~np.isin(members, pairs)]
        slots = np.minimum(self._tiler.slots(sizes[members]), most)
        for n_slots in np.union1d(slots, [most]).tolist():
            first = pairs if n_slots == most else pairs[:0]
            group = np.concatenate([first, members[slots == n_slots]])
            yield n_slots, group, padded(np.arange(len(first)) % 2 == 1, len(group))

    def _start(self, n_slots: int, size: int, node: np.ndarray, derived: np.ndarray, columns: np.ndarray) -> Histograms:
        space, nodes, run = self._space, self._nodes, self._run
        ranges = nodes.layout.start[:, node], nodes.layout.size[:, node] * ~derived
        start, length = (padded(field.astype(np.int32), size, axis=1) for field in ranges)
        jobs = Jobs(start, length, columns, None if nodes.frames is None else padded(nodes.frames[node], size))
        matrix = space.narrow if run.kind.is_narrow else space.wide
        arguments = Shape(space.channels, n_slots, space.strategy), matrix, nodes.entries, nodes.order, jobs
        if n_slots < run.kind.n_slots:
            return space.shards.run(by_rank, *arguments)
        if self._store is None:
            return space.shards.run(by_bin, *arguments, None, None)[0]
        slots = np.where(derived, nodes.family.parent[node], NO_SLOT), nodes.slots[node]
        kept = Kept(*(padded(field, size, NO_SLOT) for field in slots))
        histograms, store = space.shards.run(by_bin, *arguments, kept, self._store.lend(run))
        self._store.take_back(run, store)
        return histograms
