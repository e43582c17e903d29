"""Each node's size, extremes and totals."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree.kernels.frames import Extremes, Frames, choose_frames
from jaxtree.kernels.interface import EXTRAS, Survey
from jaxtree.kernels.xla.arrays import IN_BOUNDS, from_keys, to_keys
from jaxtree.kernels.xla.entries import LIFT, LIFT_BITS, Channels, Entries, Term, Workspace, addends
from jaxtree.kernels.xla.shards import OWN, SHARED, combined, of_each, program
from jaxtree.kernels.xla.strategy import Strategy, table_size


class Tally(NamedTuple):
    """Sums by node."""

    channels: Channels
    n_nodes: int  # padded. The last is never a real one, and so stands for NO_NODE where indices are clipped.
    strategy: Strategy

    @classmethod
    def of(cls, space: Workspace, n_nodes: int) -> "Tally":
        return cls(space.channels, table_size(n_nodes + 1), space.strategy)

    def add(self, entries: Entries, terms_of: Callable[[Entries], list[Term]], width: int, dtype: type) -> Array:
        """[nodes, width], on this device. A chunk at a time, so that the terms of all the entries are never held."""
        replicas = _replicas(self.strategy, self.n_nodes)
        size = replicas * self.n_nodes * width

        def add_chunk(sums: Array, chunk: Entries) -> tuple[Array, None]:
            places = _places(chunk.node, replicas, self.n_nodes).astype(jnp.int32 if size < 2**31 else jnp.int64)
            for channel, amount in terms_of(chunk):
                sums = sums.at[places * width + channel].add(jnp.asarray(amount, dtype), **IN_BOUNDS)
            return sums, None

        length = math.gcd(len(entries.node), self.strategy.chunk_rows)
        chunks = jax.tree.map(lambda field: field.reshape(-1, length), entries)
        sums, _ = lax.scan(add_chunk, jnp.zeros(size, dtype), chunks)
        return sums.reshape(replicas, self.n_nodes, width).sum(0, dtype=jnp.int64)


def least(strategy: Strategy, n_nodes: int, node: Array, values: Array) -> Array:
    """[nodes], over all the devices."""
    replicas = _replicas(strategy, n_nodes)
    found = jnp.full(replicas * n_nodes, jnp.iinfo(values.dtype).max, values.dtype)
    found = found.at[_places(node, replicas, n_nodes)].min(values, **IN_BOUNDS)
    return combined(found.reshape(replicas, n_nodes).min(0), lax.pmin)


def _replicas(strategy: Strategy, n_nodes: int) -> int:
    return max(1, strategy.census_sums // n_nodes)


def _places(node: Array, replicas: int, n_nodes: int) -> Array:
    """Entries take turns among copies of the result, so that they seldom meet."""
    turn = jnp.arange(len(node), dtype=jnp.uint32) % replicas
    return turn.astype(jnp.int32) * n_nodes + jnp.minimum(node, n_nodes - 1)


class Census(NamedTuple):
    """A `Survey` of padded nodes and lifted values. What the plan has no use for is None."""

    sizes: Any  # [devices, nodes]
    sums: Any  # [nodes, channels], and then the extras if there are frames
    extremes: Any
    frames: Any
    inherited: Any

    def of(self, nodes: np.ndarray) -> Survey:
        sizes, sums = self.sizes.sum(0)[nodes], self.sums[nodes]
        if self.frames is None:
            return Survey(sizes, sums, np.zeros((len(nodes), EXTRAS), np.int64), None, None)
        extremes = Extremes(*(field[nodes] / LIFT for field in self.extremes))
        weight_scale, centre, target_scale = (field[nodes] for field in self.frames)
        frames = Frames(weight_scale * LIFT, centre / LIFT, target_scale * LIFT)
        return Survey(sizes, sums[:, :-EXTRAS], sums[:, -EXTRAS:], extremes, frames)


@program(OWN, SHARED)
def take_census(tally: Tally, entries: Entries, parents: Frames | None) -> Census:
    """`parents` holds the frame of each node's parent, if the plan needs frames."""
    if parents is None and entries.weight is None:
        counts = tally.add(entries, lambda chunk: [Term(chunk.target, 1)], tally.channels.width, jnp.int32)
        return Census(of_each(counts.sum(1)), combined(counts), None, None, None)
    sizes = of_each(tally.add(entries, lambda _: [Term(0, 1)], 1, jnp.int32)[:, 0])
    if parents is None:
        return Census(sizes, add_up(tally, entries, None)[:, :-EXTRAS], None, None, None)
    extremes = _extremes(tally, entries)
    frames, inherited = choose_frames(extremes, sizes.sum(0), parents, LIFT_BITS)
    return Census(sizes, add_up(tally, entries, frames), extremes, frames, inherited)


def add_up(tally: Tally, entries: Entries, frames: Frames | None) -> Array:
    """[nodes, channels + EXTRAS], over all the devices."""
    channels = tally.channels

    def terms_of(chunk: Entries) -> list[Term]:
        terms, extras = addends(channels, chunk, frames, chunk.node)
        return terms if channels.n_classes else terms + [Term(*item) for item in enumerate(extras, channels.width)]

    return combined(tally.add(entries, terms_of, channels.width + EXTRAS, jnp.int64))


def _extremes(tally: Tally, entries: Entries) -> Extremes:
    def extreme(values: Array | None, sign: int, absent: float) -> Array:
        if values is None:
            return jnp.full(tally.n_nodes, absent, float)
        return from_keys(sign * least(tally.strategy, tally.n_nodes, entries.node, sign * to_keys(values)))

    target = None if tally.channels.n_classes else entries.target
    return Extremes(extreme(target, 1, 0), extreme(target, -1, 0), extreme(entries.weight, -1, LIFT))
