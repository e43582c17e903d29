"""Raw rows down an ensemble's trees in JAX. They are compared as integer keys, and so go exactly as on the host.

Nothing here needs 64 bits unless the rows or the outputs have them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree import ragged
from jaxtree.ensemble import Ensemble
from jaxtree.kernels.xla.arrays import keys_up_to, padded, take, to_keys
from jaxtree.tree import LEAF, ORDINAL, SPREAD, STAY, Tree

LANES = 1 << 20  # pairs of a row and a tree that take each step together
MOST_TREES_TOGETHER = 64


class JoinedNodes(NamedTuple):
    """The nodes of all the trees in turn, as in tree.py. There may be padding after them."""

    roots: Any  # [trees]
    kind: Any
    feature: Any
    threshold: Any  # keys, rounded down to the type of the rows
    first_child: Any
    missing_branch: Any
    unseen_branch: Any
    output: Any
    category_start: Any  # each node's first and last place in the next two
    category_end: Any
    category: Any
    category_branch: Any
    strides: Any  # of a binary search among a node's categories; none if no node has any

    @classmethod
    def of(
        cls, trees: list[Tree], outputs: list[np.ndarray], dtype: np.dtype, capacity: Callable[[int], int] = int
    ) -> "JoinedNodes":
        """For rows of this type. Arrays are padded to the `capacity` of their length."""

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in trees])

        counts = np.array([tree.node_count for tree in trees])
        roots = ragged.offsets(counts)[:-1].astype(np.int32)
        bounds = ragged.offsets(joined("n_levels")).astype(np.int32)
        arrays = {name: joined(name) for name in ("kind", "feature", "missing_branch", "unseen_branch")} | {
            "threshold": keys_up_to(joined("threshold"), dtype),
            "first_child": (joined("first_child") + roots.repeat(counts)).astype(np.int32),
            "output": np.concatenate(outputs),
            "category_start": bounds[:-1],
            "category_end": bounds[1:] - 1,
            "category": joined("level"),
            "category_branch": joined("level_branch"),
        }
        n_strides = int(np.diff(bounds).max()).bit_length()
        strides = 1 << np.arange(n_strides + n_strides % 2, dtype=np.int32)[::-1]
        arrays = {name: padded(array, capacity(len(array))) for name, array in arrays.items()}
        return cls(roots=roots, strides=strides, **arrays)


class Sums(NamedTuple):
    """An `Ensemble`'s own, as arrays."""

    start: Any
    slots: Any
    divisor: Any

    @classmethod
    def of(cls, ensemble: Ensemble, dtype: Any = np.float64) -> "Sums":
        return cls(ensemble.start.astype(dtype), ensemble.slots.astype(np.int32), np.array(ensemble.divisor, dtype))


def walk(nodes: JoinedNodes, roots: Array, block: Array) -> tuple[Array, Array]:
    """[rows, roots]: the node at which each row stops, and whether it stops to be spread."""

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        node, branch = state
        node = jnp.where(branch < 0, node, take(nodes.first_child, node) + branch)
        return node, _branch(nodes, node, block)

    node = jnp.broadcast_to(roots, (len(block), len(roots)))
    node, branch = lax.while_loop(lambda state: (state[1] >= 0).any(), step, (node, _branch(nodes, node, block)))
    return node, branch == SPREAD


def raw_scores(nodes: JoinedNodes, sums: Sums, block: Array) -> Array:
    """[rows, scores]. Trees are walked a group at a time, and added one at a time in the host's order."""
    n_trees = len(nodes.roots)
    n_groups = -(-n_trees // int(np.clip(LANES // max(len(block), 1), 1, MOST_TREES_TOGETHER)))
    group_size = -(-n_trees // n_groups)

    def add_tree(totals: Array, tree_and_stops: tuple[Array, Array]) -> tuple[Array, None]:
        tree, stops = tree_and_stops
        slot = take(sums.slots, tree)
        more = jnp.where(tree < n_trees, take(nodes.output, stops), 0)
        total = lax.dynamic_index_in_dim(totals, slot, keepdims=False) + more
        return lax.dynamic_update_index_in_dim(totals, total, slot, 0), None

    def add_group(totals: Array, trees: Array) -> tuple[Array, None]:
        stops, _ = walk(nodes, take(nodes.roots, trees), block)
        return lax.scan(add_tree, totals, (trees, stops.T))

    n_slots, width = sums.start.shape
    totals = jnp.broadcast_to(sums.start[:, None], (n_slots, len(block), width))
    totals, _ = lax.scan(add_group, totals, jnp.arange(n_groups * group_size).reshape(n_groups, group_size))
    totals = totals.swapaxes(0, 1).reshape(len(block), n_slots * width)
    # XLA would multiply by the reciprocal of a scalar, which rounds differently.
    return totals / lax.optimization_barrier(jnp.full_like(totals, sums.divisor))


def _branch(nodes: JoinedNodes, node: Array, block: Array) -> Array:
    kind = take(nodes.kind, node)
    unseen = take(nodes.unseen_branch, node)
    value = jnp.take_along_axis(block, take(nodes.feature, node), axis=1, mode="clip")
    key = to_keys(value)
    branch = (key > take(nodes.threshold, node)).astype(jnp.int32)
    branch = jnp.where((kind == ORDINAL) & (key < 0), unseen, branch)
    if len(nodes.strides):
        branch = jnp.where(kind > ORDINAL, _category_branch(nodes, node, value.astype(jnp.int32), unseen), branch)
    branch = jnp.where(jnp.isnan(value), take(nodes.missing_branch, node), branch)
    return jnp.where(kind == LEAF, STAY, branch)


def _category_branch(nodes: JoinedNodes, node: Array, code: Array, unseen: Array) -> Array:
    end = take(nodes.category_end, node)

    def advance(at: Array, stride: Array) -> tuple[Array, None]:
        further = jnp.minimum(at + stride, end)
        return jnp.where(take(nodes.category, further) <= code, further, at), None

    start = take(nodes.category_start, node)
    at, _ = lax.scan(advance, start, nodes.strides, unroll=True)
    is_seen = (start <= end) & (take(nodes.category, at) == code)
    return jnp.where(is_seen, take(nodes.category_branch, at), unseen)
