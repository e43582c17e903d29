"""The histograms of a tile of *jobs*, each a node and a few of its features.

A large node gets a slot for every bin. A node with fewer entries than bins gets a slot for every entry, and each bin
is replaced by its rank in the node, so that deep levels and exact columns do not cost nodes × bins.

Either way takes two programs, and the devices add up what the first gives.
"""

from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtree.kernels.family import NO_SLOT
from jaxtree.kernels.xla.arrays import find, put, take
from jaxtree.kernels.xla.entries import Channels, Entries, addends
from jaxtree.kernels.xla.shards import OWN, SHARED, own, program
from jaxtree.kernels.xla.strategy import Strategy
from jaxtree.split.level import level_histograms

PIECE = 32  # entries of one job, which share the search for it
MOST_REPLICAS = 64
COMPARED_SLOTS = 64  # up to here, comparing all pairs beats a sort
FUSED_TERMS = 16
NO_BIN = jnp.iinfo(jnp.int32).max


class Shape(NamedTuple):
    channels: Channels
    n_slots: int
    strategy: Strategy


class Jobs(NamedTuple):
    start: Any  # int32 [devices, jobs]: in the order
    size: Any
    columns: Any  # int32 [jobs, or 1 if they all share them, features]
    frames: Any  # or None


class Histograms(NamedTuple):
    sums: Array  # [jobs, features, slots, channels]
    bins: Array  # [jobs, features, slots]


class Kept(NamedTuple):
    """Places in the store, by job, or NO_SLOT. A job with a parent is its parent less the job before it."""

    parent: Any
    own: Any


@program(OWN, OWN, OWN, SHARED, gives=OWN)
def add_by_bin(shape: Shape, matrix: Array, entries: Entries, order: Array, jobs: Jobs) -> Array:
    """This device's part of the histograms. Only the jobs' entries are read, a chunk of pieces at a time."""
    start, size = own(jobs.start), own(jobs.size)
    n_jobs, cells = len(size), (jobs.columns.shape[1], shape.n_slots, shape.channels.width)
    replicas = min(max(1, shape.strategy.replica_sums // (n_jobs * cells[0] * cells[1] * cells[2])), MOST_REPLICAS)
    per_chunk = min(shape.strategy.chunk_rows, len(order)) // PIECE
    n_pieces = (size + PIECE - 1) // PIECE
    ends = lax.cumsum(n_pieces)
    replica = jnp.arange(per_chunk * PIECE, dtype=jnp.int32).reshape(-1, PIECE) % replicas

    def add_chunk(chunk: Array, sums: Array) -> Array:
        piece = chunk * per_chunk + jnp.arange(per_chunk, dtype=jnp.int32)
        job = jnp.minimum(find(ends, piece), n_jobs - 1)
        offset = (piece - take(ends - n_pieces, job))[:, None] * PIECE + jnp.arange(PIECE, dtype=jnp.int32)
        chosen = take(order, take(start, job)[:, None] + offset)
        bins, labels, amounts = _read(shape, matrix, entries, chosen, jobs, job)
        nodes = jnp.where(offset < take(size, job)[:, None], replica * n_jobs + job[:, None], -1)
        return _add(shape, sums, bins, labels, nodes.ravel(), amounts)

    empty = jnp.zeros((replicas * n_jobs, *cells), shape.channels.dtype)
    sums = lax.fori_loop(jnp.int32(0), (ends[-1] + per_chunk - 1) // per_chunk, add_chunk, empty)
    return sums.reshape(replicas, n_jobs, *cells).sum(0, dtype=sums.dtype)


@program(SHARED, SHARED, SHARED, donates=(0, 2))
def by_bin(_: None, sums: Array, kept: Kept | None, store: Array | None) -> tuple[Histograms, Array | None]:
    if kept is not None and store is not None:
        derived = (kept.parent != NO_SLOT)[:, None, None, None]
        sums = jnp.where(derived, take(store, kept.parent) - jnp.roll(sums, 1, 0), sums)
        store = put(store, kept.own, sums)
    return Histograms(sums, lax.broadcasted_iota(jnp.int32, sums.shape[:3], 2)), store


@program(OWN, OWN, OWN, SHARED, gives=OWN)
def line_up(shape: Shape, matrix: Array, entries: Entries, order: Array, jobs: Jobs) -> list[Array]:
    """The bins, labels and amounts of the slots. Each device fills in its own, after those of the devices before it."""
    job, slots = jnp.arange(jobs.size.shape[1], dtype=jnp.int32), jnp.arange(shape.n_slots, dtype=jnp.int32)
    offset = slots - own(lax.cumsum(jobs.size) - jobs.size)[:, None]
    is_own = ((offset >= 0) & (offset < own(jobs.size)[:, None])).reshape(-1, 1)
    bins, *terms = _read(shape, matrix, entries, take(order, own(jobs.start)[:, None] + offset), jobs, job)
    return [jnp.where(is_own, array, 0) for array in (bins.astype(jnp.int32), *terms)]


@program(SHARED, SHARED)
def by_rank(shape: Shape, lined_up: list[Array], sizes: Array) -> Histograms:
    (bins, labels, amounts), n_jobs = lined_up, sizes.shape[1]
    filled = jnp.arange(shape.n_slots) < sizes.sum(0)[:, None]
    ranks, names = _ranked(jnp.where(filled[..., None], bins.reshape(n_jobs, shape.n_slots, -1), NO_BIN))
    empty = jnp.zeros((*names.shape, shape.channels.width), shape.channels.dtype)
    nodes = jnp.where(filled, jnp.arange(n_jobs, dtype=jnp.int32)[:, None], -1).ravel()
    return Histograms(_add(shape, empty, lax.collapse(ranks, 0, 2), labels, nodes, amounts), names)


def _read(
    shape: Shape, matrix: Array, entries: Entries, chosen: Array, jobs: Jobs, job: Array
) -> tuple[Array, Array, Array]:
    """The bins, labels and amounts of the entries `chosen`, each row of which belongs to one `job`."""
    job = job.repeat(chosen.shape[1])
    entries = jax.tree.map(lambda field: take(field, chosen.ravel()), entries)
    terms, _ = addends(shape.channels, entries, jobs.frames, job)
    labels, amounts = (jnp.stack(field).T for field in zip(*terms, strict=True))
    columns = jobs.columns if len(jobs.columns) == 1 else take(jobs.columns, job)
    if shape.strategy.one_scatter:
        return take(matrix, entries.row[:, None], columns), labels, amounts
    # Column by column, the first pass misses the cache for many rows at once, and the others not at all.
    return take(matrix, entries.row, columns.T).T, labels, amounts


def _add(shape: Shape, sums: Array, *rows: Array) -> Array:
    n_nodes, _, n_bins, n_channels = sums.shape
    return level_histograms(
        *rows, n_channels=n_channels, n_nodes=n_nodes, n_bins=n_bins, onto=sums, one_scatter=shape.strategy.one_scatter
    )


def _ranked(bins: Array) -> tuple[Array, Array]:
    """For bins [jobs, slots, features], how many of the job's are lower. Then each rank's bin, by feature."""
    n_jobs, n_slots, n_features = bins.shape
    if n_slots > COMPARED_SLOTS:
        columns = bins.swapaxes(1, 2)
        names = lax.sort(columns, is_stable=False)
        return jax.vmap(jax.vmap(partial(jnp.searchsorted, method="scan")))(names, columns).swapaxes(1, 2), names
    # In parts, since XLA on a CPU writes out all the pairs of a longer sum.
    parts = jnp.split(bins, max(1, n_slots // FUSED_TERMS), 1)
    ranks = reduce(jnp.add, [(part[:, None] < bins[:, :, None]).sum(2, dtype=jnp.int32) for part in parts])
    pair = jnp.arange(n_jobs * n_features, dtype=jnp.int32).reshape(n_jobs, 1, n_features)
    names = jnp.full(bins.size, NO_BIN, jnp.int32).at[pair * n_slots + ranks].set(bins, mode="promise_in_bounds")
    return ranks, names.reshape(n_jobs, n_features, n_slots)
