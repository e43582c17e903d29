"""Starts the programs that make a level's histograms, tile by tile."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxtree.kernels.family import NO_SLOT, Family
from jaxtree.kernels.frames import Frames
from jaxtree.kernels.xla.arrays import padded
from jaxtree.kernels.xla.cells import Histograms, Jobs, Kept, Shape, add_by_bin, by_bin, by_rank, line_up
from jaxtree.kernels.xla.entries import Entries, Workspace
from jaxtree.kernels.xla.order import Layout
from jaxtree.kernels.xla.store import Store, pair_up
from jaxtree.kernels.xla.tiles import Run, Tiler


class Nodes(NamedTuple):
    """A level, as a search needs it."""

    entries: Entries
    order: Array
    layout: Layout
    sizes: np.ndarray
    frames: Frames | None  # padded
    family: Family
    slots: np.ndarray


class Tile(NamedTuple):
    run: Run
    shape: Shape
    asked: np.ndarray  # by job: the node's place among those chosen, or -1 for padding and for a mere sibling
    jobs: Jobs
    store: Store | None
    kept: Kept

    @property
    def is_ranked(self) -> bool:
        return self.shape.n_slots < self.run.kind.n_slots


class Accumulator:
    def __init__(self, space: Workspace, tiler: Tiler, run: Run, nodes: Nodes, store: Store | None) -> None:
        """With a store, large nodes are kept in it, and had by subtraction where their parents were kept."""
        self._space, self._tiler, self._run, self._nodes = space, tiler, run, nodes
        self._store = store if store and store.capacity and run.kind.is_narrow else None

    def tiles(self, chosen: np.ndarray) -> Iterator[Tile]:
        """For those of the nodes `chosen` that have features in the run."""
        space, run = self._space, self._run
        place = space.plan.data.bins.place[run.features].astype(np.int32)
        columns, asked_as = np.maximum(place, ~place), np.full(len(self._nodes.sizes), -1)
        asked_as[chosen] = np.arange(len(chosen))
        for n_slots, group, derived in self._groups(chosen[np.broadcast_to(run.has_any, chosen.shape)]):
            store = self._store if n_slots == run.kind.n_slots else None
            for part, size in self._tiler.tiles(run, n_slots, len(group)):
                asked = padded(asked_as[group[part]], size, -1)
                # Shared columns are faster to read, but one more program to compile.
                read = columns[run.lists(asked)] if len(columns) > 1 or space.is_small else columns
                jobs, kept = self._jobs(size, group[part], derived[part], read)
                yield Tile(run, Shape(space.channels, n_slots, space.strategy), asked, jobs, store, kept)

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

    def _jobs(self, size: int, node: np.ndarray, derived: np.ndarray, columns: np.ndarray) -> tuple[Jobs, Kept]:
        nodes = self._nodes
        ranges = nodes.layout.start[:, node], nodes.layout.size[:, node] * ~derived
        start, length = (padded(field.astype(np.int32), size, axis=1) for field in ranges)
        frames = jax.tree.map(lambda field: padded(field[node], size), nodes.frames)
        slots = np.where(derived, nodes.family.parent[node], NO_SLOT), nodes.slots[node]
        return Jobs(start, length, columns, frames), Kept(*(padded(field, size, NO_SLOT) for field in slots))


def finished(space: Workspace, nodes: Nodes, tiles: Iterable[Tile]) -> Iterator[tuple[Tile, Histograms]]:
    """Several devices add up the histograms of all the tiles in one `psum`, as far as they fit the budget."""
    budget = space.strategy.psum_bytes * space.shards.count if space.shards.count > 1 else 0
    waiting, parts, n_bytes = [], [], 0
    for tile in tiles:
        matrix = space.narrow if tile.run.kind.is_narrow else space.wide
        program = line_up if tile.is_ranked else add_by_bin
        waiting.append(tile)
        parts.append(space.shards.run(program, tile.shape, matrix, nodes.entries, nodes.order, tile.jobs))
        if (n_bytes := n_bytes + sum(array.nbytes for array in jax.tree.leaves(parts[-1]))) > budget:
            yield from _finish(space, waiting, parts)
            waiting, parts, n_bytes = [], [], 0
    if waiting:
        yield from _finish(space, waiting, parts)


def _finish(space: Workspace, tiles: list[Tile], parts: list[Any]) -> Iterator[tuple[Tile, Histograms]]:
    for tile, sums in zip(tiles, space.shards.add_across(parts), strict=True):
        if tile.is_ranked:
            histograms = space.shards.run(by_rank, tile.shape, sums, tile.jobs.size)
        elif tile.store:
            histograms, array = space.shards.run(by_bin, None, sums, tile.kept, tile.store.lend(tile.run))
            tile.store.take_back(tile.run, array)
        else:
            histograms, _ = space.shards.run(by_bin, None, sums, None, None)
        yield tile, histograms
