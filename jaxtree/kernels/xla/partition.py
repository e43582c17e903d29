"""Entries to their children, by the splits of the last level."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtree.data.matrices import NO_STEPS
from jaxtree.data.steps import STEP_BITS
from jaxtree.kernels.interface import NO_LEAF
from jaxtree.kernels.xla.arrays import IN_BOUNDS, find, put, take
from jaxtree.kernels.xla.entries import Entries, Work
from jaxtree.kernels.xla.nodes import Categories, Nodes, Tests, parent_of
from jaxtree.split.candidates import MISSING_LEFT
from jaxtree.split.runs import bisect, bit_length
from jaxtree.split.scales import Scale, whole_mass

WORD = 32  # bits


def partition(work: Work, nodes: Nodes, categories: Categories, first: Array) -> tuple[Entries, Array]:
    """The entries of the level that starts with node `first`, and the capacity that the fullest device needs for them.

    Those that have reached a leaf stay in it, unless entries are spread.
    """
    entries = work.entries
    tests = jax.tree.map(lambda field: take(field, entries.node), nodes.tests)
    is_split = (tests.n_branches > 0) & (entries.node != NO_LEAF)
    branch, is_missing = _route(work, tests, categories)
    n_entries = jnp.int64(0)
    if work.plan.spreads:
        is_spread = is_split & is_missing
        branch = jnp.where(is_split & ~is_missing, branch, 0)
        n_copies = jnp.where(is_spread, tests.n_branches, is_split | (entries.node >= first))
        moved = entries._replace(node=jnp.where(is_split, tests.first_child + branch, entries.node))
        shares = _shares(work, nodes, jnp.where(is_split & ~is_missing, moved.node, NO_LEAF))
        entries, branch, n_entries = _spread(moved, branch, n_copies, is_spread, shares)
    else:
        branch = jnp.where(is_missing, jnp.where(tests.side == MISSING_LEFT, 0, tests.n_branches - 1), branch)
        # The rows outside the sample count as a branch, which takes them from among the root's.
        branch = jnp.where(is_split, branch, entries.node == NO_LEAF)
        entries = entries._replace(node=jnp.where(is_split, tests.first_child + branch, entries.node))
    return _sort(entries, branch, work.plan.is_binary), work.combined(n_entries, lax.pmax)


def locate(node: Array, ends: Array) -> Array:
    """Write where the entries of each node start and stop into `ends`: [2 × nodes], zeros for a node with none."""
    place = jnp.arange(len(node) + 1, dtype=jnp.int32)
    before, after = (jnp.pad(node, widths, constant_values=NO_LEAF) for widths in [(1, 0), (0, 1)])
    is_edge = before != after
    ends = put(ends, jnp.where(is_edge, 2 * after, -1), place)
    return put(ends, jnp.where(is_edge, 2 * before + 1, -1), place)


def _route(work: Work, tests: Tests, categories: Categories) -> tuple[Array, Array]:
    """Each entry's branch under its own test, and whether its value is missing instead."""
    row = work.entries.row
    found = work.bins(row, tests.feature)
    code = found
    if work.rows.bins.steps is not None:
        has_steps = take(work.facts.step_place, tests.feature) != NO_STEPS
        is_cut = has_steps & (found == tests.position >> STEP_BITS)
        code = jnp.where(has_steps, work.codes(row, tests.feature, found, is_cut), found)
    branch = (code > tests.position).astype(jnp.int32)
    if work.plan.has_categories:
        listed = bisect(lambda at: take(categories.category, at) >= found, tests.first_category, tests.n_categories)
        branch = jnp.where(tests.n_categories > 0, take(categories.branch, listed), branch)
    may_miss = any(group.search.may_miss for group in work.plan.groups)
    return branch, may_miss & (found == take(work.facts.missing, tests.feature))


def _shares(work: Work, nodes: Nodes, child: Array) -> Array:
    """[nodes]: each child's share of the weight in its parent whose branch is known."""
    entries, totals = work.entries, nodes.totals
    scale = Scale(*(take(getattr(totals, name), entries.node) for name in Scale._fields))
    mass = whole_mass(work.exact_amounts(jnp.arange(len(child)), scale)[0])
    n_nodes = len(totals.rows)
    known = work.combined(jax.ops.segment_sum(mass, child, n_nodes, mode="drop"))
    parent = parent_of(nodes.tests, jnp.arange(n_nodes, dtype=jnp.int32))
    return known / take(jax.ops.segment_sum(known, parent, n_nodes), parent)


def _spread(
    entries: Entries, branch: Array, n_copies: Array, is_spread: Array, shares: Array
) -> tuple[Entries, Array, Array]:
    """Replace each entry by its copies, one for each branch from its own. They are cut short if they do not fit."""
    places = jnp.arange(len(branch))
    ends = lax.cumsum(n_copies.astype(jnp.int64))
    source = find(ends, places)
    copy = (places - take(ends - n_copies, source)).astype(jnp.int32)
    (row, node, weight), branch, is_spread = jax.tree.map(lambda x: take(x, source), (entries, branch, is_spread))
    weight = jnp.where(is_spread, weight * take(shares, node + copy), weight)
    is_real = places < ends[-1]
    return (
        Entries(row, jnp.where(is_real, node + copy, NO_LEAF), weight),
        jnp.where(is_real, branch + copy, 0),
        ends[-1],
    )


def _sort(entries: Entries, branch: Array, is_binary: bool) -> Entries:
    """By branch. The sort is stable, so each child's entries come to lie together."""
    if is_binary:
        return _sort_by_bit(entries, branch)

    def by_bit(bit: Array, state: tuple[Entries, Array]) -> tuple[Entries, Array]:
        return _sort_by_bit(state, (state[1] >> bit) & 1)

    return lax.fori_loop(jnp.int32(0), bit_length(branch.max()), by_bit, (entries, branch))[0]


def _sort_by_bit(arrays: Any, bit: Array) -> Any:
    """Counting the bits of packed words is many times faster than a cumulative sum of them all."""
    lanes = jnp.arange(WORD, dtype=jnp.uint32)
    words = (bit.astype(jnp.uint32).reshape(-1, WORD) << lanes).sum(1, dtype=jnp.uint32)
    counts = lax.population_count(words).astype(jnp.int32)
    ends = lax.cumsum(counts)
    in_word = lax.population_count(words[:, None] & ((1 << lanes) - 1)).astype(jnp.int32)
    before = ((ends - counts)[:, None] + in_word).ravel()
    goal = jnp.where(bit > 0, len(bit) - ends[-1] + before, jnp.arange(len(bit), dtype=jnp.int32) - before)
    return jax.tree.map(
        lambda array: jnp.zeros_like(array).at[goal].set(array, unique_indices=True, **IN_BOUNDS), arrays
    )
