"""The tree that splits its best leaf again and again, until there are `max_leaves`, found a level at a time.

Splits found deeper down can push a known split out of that tree, but never bring one in. So the children of a split
that misses the best-first tree of the splits known so far need no search, and are cut off in the end.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtree.kernels.interface import NO_LEAF
from jaxtree.kernels.xla.arrays import find, take
from jaxtree.kernels.xla.nodes import Nodes, parent_of


def admitted(nodes: Nodes, max_leaves: Array, capacity: int) -> Array:
    """bool [nodes]: the splits of that tree. `capacity` is at least its number of leaves."""
    tests = nodes.tests
    place = jnp.arange(capacity, dtype=jnp.int32)

    def best(leaves: Array, n_leaves: Array) -> tuple[Array, Array]:
        ranks = jnp.where(place < n_leaves, take(nodes.legacy.rank, leaves), -1)
        node = jnp.where(ranks == ranks.max(), leaves, len(tests.feature)).min()
        return node, (ranks.max() >= 0) & (n_leaves + take(tests.n_branches, node) - 1 <= max_leaves)

    def split(state: tuple) -> tuple:
        is_split, leaves, n_leaves, (node, _) = state
        child = take(tests.first_child, node)
        leaves = jnp.where(place >= n_leaves, child + 1 + place - n_leaves, jnp.where(leaves == node, child, leaves))
        n_leaves += take(tests.n_branches, node) - 1
        return is_split.at[node].set(True), leaves, n_leaves, best(leaves, n_leaves)

    root = jnp.zeros(capacity, jnp.int32), jnp.int32(1)
    state = jnp.zeros(len(tests.feature), bool), *root, best(*root)
    return lax.while_loop(lambda state: state[-1][1], split, state)[0]


def cut(nodes: Nodes, n_nodes: Array, is_split: Array, leaf: Array) -> tuple[Nodes, Array, Array]:
    """The tree of those splits alone, its number of nodes, and where each old `leaf` now ends."""
    old = jnp.arange(len(is_split), dtype=jnp.int32)
    parent = parent_of(nodes.tests, old)
    is_kept = (old == 0) | ((old < n_nodes) & take(is_split, parent))
    counts = lax.cumsum(is_kept.astype(jnp.int32))
    end = jnp.where(is_kept, old, parent)
    end = lax.while_loop(lambda end: ~(take(is_kept, end) | (old >= n_nodes)).all(), lambda end: take(end, end), end)

    tests = nodes.tests._replace(
        n_branches=nodes.tests.n_branches * is_split,
        n_categories=nodes.tests.n_categories * is_split,
        first_child=take(counts, nodes.tests.first_child - 1),
    )
    kept = jax.tree.map(lambda field: take(field, find(counts, old)), nodes._replace(tests=tests))
    return kept, counts[-1], jnp.where(leaf == NO_LEAF, NO_LEAF, take(counts, take(end, leaf)) - 1)
