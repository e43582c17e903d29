"""What the chosen cuts do with the levels of nominal features.

The host does not yet know which features won. So it starts tiles of all the nodes for each kind of nominal feature, and
the device points each job at its node's feature, or empties it.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree.kernels.interface import Levels
from jaxtree.kernels.xla.arrays import find, put, take
from jaxtree.kernels.xla.cells import Histograms, Jobs
from jaxtree.kernels.xla.entries import Features, Workspace
from jaxtree.kernels.xla.histograms import Accumulator, Nodes, finished
from jaxtree.kernels.xla.shards import SHARED, program
from jaxtree.kernels.xla.strategy import table_size
from jaxtree.kernels.xla.tiles import Kind, Tiler
from jaxtree.split import sides
from jaxtree.split.candidates import FEATURE_SHIFT, ORDERED
from jaxtree.split.choice import Choice
from jaxtree.split.scores import Rule

NO_LEVEL = 2**31 - 1


class LevelTable(NamedTuple):
    """Until it is packed, each node has room for as many levels as it could have, and fills it from the start."""

    keys: Any  # int64: node << 32 | level, ascending
    branches: Any  # int32; -1 where there is no level

    def per_node(self, n_nodes: int) -> Array:
        return jax.ops.segment_sum((self.branches >= 0).astype(jnp.int32), self.keys >> 32, n_nodes)

    def branch_of(self, node: Array, level: Array) -> Array:
        return take(self.branches, find(self.keys, (node.astype(jnp.int64) << 32 | level) - 1))

    def of(self, nodes: np.ndarray) -> Levels:
        """On the host."""
        items = np.flatnonzero((self.branches >= 0) & np.isin(self.keys >> 32, nodes))
        per_node = np.bincount(nodes.searchsorted(self.keys[items] >> 32), minlength=len(nodes))
        return Levels(per_node, self.keys[items].astype(np.int32), self.branches[items])


def start_levels(space: Workspace, tiler: Tiler, nodes: Nodes, searched: np.ndarray, choice: Choice) -> Any:
    """The `LevelTable` of the nodes that were searched, or None if no feature is nominal."""
    nominal, run = space.plan.method != ORDERED, space.shards.run
    if not nominal.any():
        return None
    room = np.zeros(len(choice.cut), np.int64)
    room[searched] = np.minimum(nodes.sizes[searched], space.plan.data.bins.missing[nominal].max())
    ends = room.cumsum()
    table, tiles, aims = run(no_levels, table_size(int(ends[-1])), ends), [], []
    for one in tiler.one_of_each_nominal():
        kind = np.int32(tiler.kinds.index(one.kind))
        for tile in Accumulator(space, tiler, one, nodes, None).tiles(searched):
            jobs, missing, cuts = run(aim, None, tile.jobs, searched[tile.asked], kind, choice, tiler.features)
            tiles.append(tile._replace(jobs=jobs))
            aims.append((missing, cuts))
    for (tile, histograms), (missing, cuts) in zip(finished(space, nodes, tiles), aims, strict=True):
        node = searched[tile.asked]
        bins, branches = run(list_levels, (space.rule, tile.run.kind), histograms, missing, cuts)
        table = run(record_levels, None, table, node, (ends - room)[node], bins, branches)
    return table


@program(SHARED, light=True)
def no_levels(size: int, ends: Array) -> LevelTable:
    node = find(ends, jnp.arange(size)).astype(jnp.int64)
    return LevelTable(node << 32 | NO_LEVEL, jnp.full(size, -1, jnp.int32))


@program(SHARED, SHARED, SHARED, SHARED, SHARED, light=True)
def aim(_: None, jobs: Jobs, node: Array, kind: Array, choice: Choice, features: Features) -> tuple[Jobs, Array, Array]:
    """The jobs of the nodes whose feature is of this kind, that feature's missing bin, and the cuts."""
    cuts = take(choice.cut, node)
    place, missing, _method, kinds = (take(field, cuts >> FEATURE_SHIFT) for field in features)
    size = jnp.where((kinds == kind) & (take(choice.gain, node) > -jnp.inf), jobs.size, 0)
    return jobs._replace(size=size, columns=jnp.maximum(place, ~place)[:, None]), missing[:, None], cuts


@program(SHARED, SHARED, SHARED)
def list_levels(setting: tuple[Rule, Kind], histograms: Histograms, missing: Array, cuts: Array) -> tuple[Array, Array]:
    """[jobs, slots]: the bin and branch of each slot."""
    (rule, kind), cells = setting, sides.Cells.of(*histograms, missing)
    return cells.bins[:, 0], sides.branches(rule, cells, kind.method, kind.guarded, cuts)[:, 0]


@program(SHARED, SHARED, SHARED, SHARED, SHARED, donates=(0,), light=True)
def record_levels(_: None, table: LevelTable, node: Array, start: Array, bins: Array, branches: Array) -> LevelTable:
    is_level = branches >= 0
    places = jnp.where(is_level, start[:, None] + lax.cumsum(is_level.astype(jnp.int32), 1) - 1, -1)
    found = LevelTable(node[:, None] << 32 | bins, branches.astype(jnp.int32))
    return jax.tree.map(lambda field, values: put(field, places, values), table, found)


@program(SHARED, light=True)
def pack_levels(size: int, table: LevelTable) -> tuple[LevelTable, Array]:
    """The first `size` levels without the room between them, and how many there are in all."""
    ends = lax.cumsum((table.branches >= 0).astype(jnp.int32))
    items = find(ends, jnp.arange(size, dtype=jnp.int32))
    return LevelTable(take(table.keys, items), jnp.where(items < len(ends), take(table.branches, items), -1)), ends[-1]
