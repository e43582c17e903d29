"""The histograms of a batch of nodes, a *tile* at a time: [slots, features], with a run of slots for each node in it.

A large node gets a slot for every bin. A node with few entries gets a slot for every entry, and each bin is replaced by
its rank in the node, so that deep levels and exact columns do not cost nodes × bins.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtree.kernels.xla.arrays import find, put, take
from jaxtree.kernels.xla.entries import Carry, Chunk, Entries, Ranges, Work
from jaxtree.kernels.xla.plan import NARROW_SLOTS, SLOTS_PER_NODE, Group
from jaxtree.split.level import accumulate
from jaxtree.split.objectives import Means
from jaxtree.split.runs import Runs, bit_length
from jaxtree.split.scales import Scale
from jaxtree.split.sides import Cells, least_slots

RANKED_SHARE = 4  # sorting an entry costs as much as scoring so many empty slots
NOT_KEPT = -1


class Jobs(NamedTuple):
    """[nodes]"""

    ranges: Ranges
    earlier: Array  # entries on the devices before this one
    rows: Array  # on all the devices
    total: Array
    scale: Scale | None


class Kin(NamedTuple):
    """[nodes]: places in the store, or NOT_KEPT. Siblings are neighbours, from an even node."""

    own: Array
    parent: Array  # only for a node whose histogram is its parent's less its sibling's


class TileRequest(NamedTuple):
    """Which histograms to make."""

    group: Group
    is_wanted: Array  # [nodes]
    n_bins: Any  # a bound on the bins
    missing: Array  # [nodes, width]: the bin
    read: Callable[[Array, Array], Array]  # from rows and their nodes to [width, *the rows' shape] bins
    kin: Kin | None = None


def sweep(
    work: Work,
    jobs: Jobs,
    request: TileRequest,
    visit: Callable[[Carry, Array, Cells], Carry],
    carry: Carry,
    store: Any = None,
) -> tuple[Carry, Any]:
    """Call `visit(carry, nodes, cells)` for each tile. Its `nodes` are places in the batch, or -1 for padding.

    With `request.kin`, histograms are kept in the store, [places × NARROW_SLOTS, width, channels], and had from it.
    """
    group, kin = request.group, request.kin
    n_nodes = len(jobs.rows)
    window = jnp.arange(min(n_nodes, group.n_slots // SLOTS_PER_NODE), dtype=jnp.int32)
    size, is_ranked = _lay_out(work, jobs, request)
    ends = lax.cumsum(size.astype(jnp.int64))

    def next_tile(state: tuple[Array, Carry, Any]) -> tuple[Array, Carry, Any]:
        done, carry, store = state
        node = find(ends, done) + window
        count = ((node < n_nodes) & (take(ends, node) - done <= group.n_slots)).sum(dtype=jnp.int32)
        if kin is not None:
            count = _without_parting(node, count, kin)
        runs = Runs.of(jnp.where(window < count, take(size, node), 0), group.n_slots)
        node = jnp.where(runs.size > 0, node, -1)
        ranked = (node >= 0) & take(is_ranked, node)
        is_read = (node >= 0) & ~ranked & (True if kin is None else take(kin.parent, node) == NOT_KEPT)
        sums = work.combined(_add_by_bin(work, jobs, request, node, runs, is_read))
        bins = jnp.broadcast_to(runs.offset[:, None], (group.n_slots, group.width))
        add_by_rank = partial(_add_by_rank, work, jobs, request, node, runs, ranked)
        sums, bins = lax.cond(ranked.any(), add_by_rank, lambda *tile: tile, sums, bins)
        sums = sums.swapaxes(0, 1)
        if kin is not None:
            sums, store = _subtract(kin, node, runs, sums, store)
        missing = take(request.missing, node)
        total = take(jobs.total, node)[:, None]
        cells = Cells.of(runs, sums, bins, missing, total, group.search.may_miss)
        return done + runs.size.sum(), visit(carry, node, cells), store

    return lax.while_loop(lambda state: state[0] < ends[-1], next_tile, (jnp.int64(0), carry, store))[1:]


def _lay_out(work: Work, jobs: Jobs, request: TileRequest) -> tuple[Array, Array]:
    """How many slots each node gets, and whether they are by rank. The last is free but for missing values."""
    is_wanted = request.is_wanted
    is_ranked = jobs.rows < request.n_bins // RANKED_SHARE
    if request.kin is not None:
        is_subtracted = take(request.kin.parent, jnp.arange(len(is_wanted)) ^ 1) != NOT_KEPT
        is_wanted |= is_subtracted
        is_ranked &= ~is_subtracted
    n_categories = jnp.minimum(jobs.rows, request.n_bins - 1)
    size = jnp.where(is_ranked, jobs.rows + 1, request.n_bins)
    size = jnp.maximum(size, least_slots(work.plan.objective, request.group.search.method, n_categories))
    return jnp.where(is_wanted, size, 0).astype(jnp.int32), is_ranked


def _without_parting(node: Array, count: Array, kin: Kin) -> Array:
    """A tile does not end between two siblings of which one is had from the other."""
    last = node[0] + count - 1
    is_paired = (take(kin.parent, last) != NOT_KEPT) | (take(kin.parent, last + 1) != NOT_KEPT)
    return count - (is_paired & (last % 2 == 0))


def _add_by_bin(work: Work, jobs: Jobs, request: TileRequest, node: Array, runs: Runs, is_read: Array) -> Array:
    """[width, slots, channels], on this device."""
    group = request.group
    ranges = Ranges(take(jobs.ranges.start, node), jnp.where(is_read, take(jobs.ranges.size, node), 0))
    # A GPU's additions meet less often if the slots that the runs leave over hold copies of them.
    n_used = runs.size.sum(dtype=jnp.int32)
    replicas = jnp.minimum(group.n_slots // n_used, work.plan.strategy.replicas)
    is_replicated = work.plan.strategy.replicas > 1

    def add(sums: Array, chunk: Chunk) -> Array:
        start = take(runs.start, chunk.owner)
        if is_replicated:
            start += jnp.arange(chunk.is_real.size, dtype=jnp.int32).reshape(chunk.is_real.shape) % replicas * n_used
        own = take(node, chunk.owner)
        bins = request.read(chunk.entries.row, own)
        return _add(work, sums, bins, start, chunk.is_real, _terms(work, jobs, chunk.entries, own))

    empty = jnp.zeros((group.width, group.n_slots, work.plan.objective.n_channels), work.plan.sum_type)
    sums = work.fold(ranges, add, empty)
    return empty.at[:, runs.slot % n_used].add(sums) if is_replicated else sums


def _add_by_rank(
    work: Work, jobs: Jobs, request: TileRequest, node: Array, runs: Runs, ranked: Array, sums: Array, bins: Array
) -> tuple[Array, Array]:
    """Add the nodes that are `ranked` to a tile's sums and bins."""
    own = runs.spread(node)
    is_ranked = runs.spread(ranked) & runs.is_used
    # Each device lines up its own entries, after those of the devices before it.
    offset = runs.offset - take(jobs.earlier, own)
    is_here = is_ranked & (offset >= 0) & (offset < take(jobs.ranges.size, own))
    entries = jax.tree.map(lambda field: take(field, take(jobs.ranges.start, own) + offset), work.entries)
    lined_up = request.read(entries.row, own).astype(jnp.int32), *_terms(work, jobs, entries, own)
    found, *terms = work.combined([jnp.where(is_here, array, 0) for array in lined_up])
    is_filled = is_ranked & (runs.offset < take(jobs.rows, own))
    slots, names = _rank(runs, is_ranked, jnp.where(is_filled, found, request.n_bins), request.n_bins)
    return _add(work, sums, slots, 0, is_filled, terms), jnp.where(is_ranked, names, bins.T).T


def _rank(runs: Runs, is_ranked: Array, bins: Array, n_bins: Any) -> tuple[Array, Array]:
    """Sort each ranked run of [width, slots]. Gives each bin the first slot that then has it, and each slot's bin."""
    # One key holds the run, the bin and the offset, since XLA sorts a single array of integers much faster.
    start = jnp.where(is_ranked, runs.spread(runs.start), runs.slot)
    n_bits = jnp.where(is_ranked, bit_length(runs.spread(runs.size) - 1), 0).astype(jnp.int64)
    least = start.astype(jnp.int64) * 2 * (n_bins + 1)
    keys = lax.sort(least + (bins.astype(jnp.int64) << n_bits) + (runs.slot - start), is_stable=False) - least
    names = (keys >> n_bits).astype(jnp.int32)
    origin = start + (keys & ((1 << n_bits) - 1)).astype(jnp.int32)
    is_first = (runs.slot == start) | (names != jnp.roll(names, 1, 1))
    first = lax.cummax(jnp.where(is_first, runs.slot, 0), 1)
    slots = (
        jnp.zeros_like(first).at[jnp.arange(len(first))[:, None], origin].set(first, unique_indices=True, mode="drop")
    )
    return slots, names


def _terms(work: Work, jobs: Jobs, entries: Entries, node: Array) -> list[Array]:
    """The channels and the amounts, with the terms on a first axis. Several targets need only the amounts."""
    terms = work.terms(entries, jax.tree.map(lambda field: take(field, node), jobs.scale))
    if isinstance(work.plan.objective, Means):  # every entry adds to every channel, in order
        shape = entries.row.shape
        parts = [jnp.full(shape, part, jnp.int64)[None] if isinstance(at, int) else part for at, part in terms]
        return [jnp.concatenate(parts)]
    dtypes: tuple[Any, Any] = jnp.int32, work.plan.sum_type
    fields = zip(zip(*terms, strict=True), dtypes, strict=True)
    return [jnp.stack([jnp.full(entries.row.shape, item, dtype) for item in items]) for items, dtype in fields]


def _add(work: Work, sums: Array, bins: Array, first_slot: Any, is_real: Array, terms: list[Array]) -> Array:
    if len(terms) == 1:
        return _add_every_channel(sums, jnp.where(is_real, first_slot + bins, sums.shape[1]), *terms)
    channels, amounts = terms
    starts = jnp.where(is_real, first_slot * sums.shape[-1] + channels, sums.size)
    bins, starts, amounts = (array.reshape(len(array), -1) for array in (bins, starts, amounts))
    return accumulate(sums, bins, starts, amounts, work.plan.strategy.one_scatter)


def _add_every_channel(sums: Array, slots: Array, amounts: Array) -> Array:
    """In one scatter, so that the program does not grow with the channels."""
    by_entry = amounts.reshape(len(amounts), -1).T

    def add(own: Array, slots: Array) -> Array:
        return own.at[slots.ravel()].add(by_entry, mode="drop")

    return jax.vmap(add)(sums, slots)


def _subtract(kin: Kin, node: Array, runs: Runs, sums: Array, store: Array) -> tuple[Array, Array]:
    """Complete the histograms that are had from the store, and keep those that it has a place for."""
    own, parent = runs.spread(jax.tree.map(lambda field: jnp.where(node < 0, NOT_KEPT, take(field, node)), kin))
    is_bin = runs.is_used & (runs.offset < NARROW_SLOTS)

    def complete(sums: Array) -> Array:
        sibling = jnp.arange(len(node)) + 1 - 2 * (node % 2)
        has_slot = runs.offset < runs.spread(take(runs.size, sibling))
        whole = take(store, parent * NARROW_SLOTS + runs.offset)
        rest = whole - take(sums, runs.spread(take(runs.start, sibling)) + runs.offset)
        return jnp.where((is_bin & has_slot & (parent != NOT_KEPT))[:, None, None], rest, sums)

    # Most tiles of a deep tree have nothing to subtract.
    sums = lax.cond((parent != NOT_KEPT).any(), complete, lambda sums: sums, sums)
    return sums, put(store, jnp.where(is_bin & (own != NOT_KEPT), own * NARROW_SLOTS + runs.offset, -1), sums)
