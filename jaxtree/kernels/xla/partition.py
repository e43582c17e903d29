"""Entries to their children, by the splits of the last level."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtree.data.matrices import NO_STEPS
from jaxtree.data.steps import STEP_BITS
from jaxtree.kernels.interface import NO_LEAF
from jaxtree.kernels.xla.arrays import IN_BOUNDS, find, take
from jaxtree.kernels.xla.entries import Entries, Ranges, Work
from jaxtree.kernels.xla.nodes import Categories, Nodes, Tests, parent_of
from jaxtree.split.candidates import MISSING_LEFT
from jaxtree.split.runs import bisect, bit_length
from jaxtree.split.scales import Scale, whole_mass

WORD = 32  # bits


class Bits(NamedTuple):
    """One bit of each entry's branch, packed. Counting those of words is many times faster than a cumulative sum."""

    words: Array  # uint32, and one more to end with
    earlier: Array  # the ones in the words before each

    @classmethod
    def of(cls, bit: Array) -> "Bits":
        words = (bit.astype(jnp.uint32).reshape(-1, WORD) << jnp.arange(WORD, dtype=jnp.uint32)).sum(
            1, dtype=jnp.uint32
        )
        words = jnp.pad(words, (0, 1))
        counts = lax.population_count(words).astype(jnp.int32)
        return cls(words, lax.cumsum(counts) - counts)

    def goal(self, word: Array, lane: Array, bit: Array) -> Array:
        """Where a stable sort by these bits moves the first entry with `bit` from a place on."""
        below = take(self.words, word) & ((1 << lane.astype(jnp.uint32)) - 1)
        ones = take(self.earlier, word) + lax.population_count(below).astype(jnp.int32)
        n_zeros = (len(self.words) - 1) * WORD - self.earlier[-1]
        return jnp.where(bit > 0, n_zeros + ones, word * WORD + lane - ones)


class Moves(NamedTuple):
    """How a partition moved the entries. A child's range then follows from its parent's, with no pass over them."""

    copied: Array | None  # [entries + 1]: where the copies of each start, if they were spread
    passes: Bits  # of a radix sort, on a first axis
    n_passes: Any

    def follow(self, parent: Ranges, branch: Array) -> Ranges:
        def one_pass(number: Array, ends: Array) -> Array:
            bits = jax.tree.map(lambda field: field[number], self.passes)
            return bits.goal(ends // WORD, ends % WORD, (branch >> number) & 1)

        ends = jnp.stack([parent.start, parent.start + parent.size])
        if self.copied is not None:
            ends = take(self.copied, ends).clip(max=len(self.copied) - 1).astype(jnp.int32)
        start, stop = lax.fori_loop(jnp.int32(0), jnp.int32(self.n_passes), one_pass, ends)
        return Ranges(start, stop - start)


def partition(work: Work, nodes: Nodes, categories: Any, first: Array) -> tuple[Entries, Moves]:
    """The entries of the level that starts with node `first`.

    Those that have reached a leaf stay in it, unless entries are spread.
    """
    entries = work.entries
    tests = jax.tree.map(lambda field: take(field, entries.node), nodes.tests)
    is_split = (tests.n_branches > 0) & (entries.node != NO_LEAF)
    branch, is_missing = _route(work, tests, categories)
    copied = None
    if work.plan.spreads:
        is_spread = is_split & is_missing
        branch = jnp.where(is_split & ~is_missing, branch, 0)
        n_copies = jnp.where(is_spread, tests.n_branches, is_split | (entries.node >= first))
        moved = entries._replace(node=jnp.where(is_split, tests.first_child + branch, entries.node))
        shares = _shares(work, nodes, jnp.where(is_split & ~is_missing, moved.node, NO_LEAF))
        entries, branch, copied = _spread(moved, branch, n_copies, is_spread, shares)
    else:
        branch = jnp.where(is_missing, jnp.where(tests.side == MISSING_LEFT, 0, tests.n_branches - 1), branch)
        # The rows outside the sample count as a branch, which takes them from among the root's.
        branch = jnp.where(is_split, branch, entries.node == NO_LEAF)
        entries = entries._replace(node=jnp.where(is_split, tests.first_child + branch, entries.node))
    n_passes = 1 if work.plan.is_binary else bit_length(work.combined(branch.max(), lax.pmax))
    entries, passes = _sort(entries, branch, n_passes)
    return entries, Moves(copied, passes, n_passes)


def code_of(work: Work, tests: Tests) -> tuple[Array, Array]:
    """Each entry's bin of its own test's feature, and what is to be compared with that test's position."""
    row = work.entries.row
    found = work.bins(row, tests.feature).astype(jnp.int32)
    code = found
    if work.rows.bins.steps is not None:
        has_steps = take(work.facts.step_place, tests.feature) != NO_STEPS
        is_cut = has_steps & (found == tests.position >> STEP_BITS)
        code = jnp.where(has_steps, work.codes(row, tests.feature, found, is_cut), found)
    return found, code


def _route(work: Work, tests: Tests, categories: Categories) -> tuple[Array, Array]:
    """Each entry's branch under its own test, and whether its value is missing instead."""
    found, code = code_of(work, tests)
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
    mass = whole_mass(work.exact_amounts(entries, scale)[0])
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
    copies = Entries(row, jnp.where(is_real, node + copy, NO_LEAF), weight)
    return copies, jnp.where(is_real, branch + copy, 0), jnp.pad(ends, (1, 0))


def _sort(entries: Entries, branch: Array, n_passes: Any) -> tuple[Entries, Bits]:
    """By branch. The sort is stable, so each child's entries come to lie together."""
    if isinstance(n_passes, int):
        entries, bits = _sort_by_bit(entries, branch)
        return entries, jax.tree.map(lambda field: field[None], bits)

    def one_pass(number: Array, state: tuple[Any, Bits]) -> tuple[Any, Bits]:
        arrays, passes = state
        arrays, bits = _sort_by_bit(arrays, (arrays[1] >> number) & 1)
        return arrays, jax.tree.map(lambda field, own: field.at[number].set(own), passes, bits)

    shape = (WORD, len(branch) // WORD + 1)
    passes = Bits(jnp.zeros(shape, jnp.uint32), jnp.zeros(shape, jnp.int32))
    (entries, _), passes = lax.fori_loop(jnp.int32(0), n_passes, one_pass, ((entries, branch), passes))
    return entries, passes


def _sort_by_bit(arrays: Any, bit: Array) -> tuple[Any, Bits]:
    bits = Bits.of(bit)
    word = jnp.arange(len(bit) // WORD, dtype=jnp.int32)[:, None]
    lane = jnp.arange(WORD, dtype=jnp.int32)
    # Read back from the words, or XLA would route every entry a second time.
    packed = (bits.words[:-1, None] >> lane.astype(jnp.uint32)) & 1
    goal = bits.goal(word, lane, packed).ravel()
    return jax.tree.map(
        lambda array: jnp.zeros_like(array).at[goal].set(array, unique_indices=True, **IN_BOUNDS), arrays
    ), bits
