"""Raw rows down fitted trees on a device, compared as integer keys so that they go exactly as on the host."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree import ragged
from jaxtree.kernels.xla.arrays import keys_up_to, padded, take, to_keys
from jaxtree.kernels.xla.shards import SHARED, Shards, program
from jaxtree.kernels.xla.strategy import size_class
from jaxtree.tree import LEAF, ORDINAL, SPREAD, STAY, Tree


class Routes(NamedTuple):
    kind: Any
    feature: Any
    threshold: Any  # keys, rounded down to the type of the values
    first_child: Any
    missing_branch: Any
    unseen_branch: Any
    level: Any  # int64: node << 32 | code, ascending; None if no node has levels
    level_branch: Any


_kept: WeakKeyDictionary[Tree, dict[Hashable, Any]] = WeakKeyDictionary()


def descend(shards: Shards, tree: Tree, block: Array) -> tuple[Array, Array]:
    """The node at which each row stops, and whether it stops to be spread."""
    return shards.run(walk, None, block, _on_device(shards, tree, _routes, block.dtype))


def look_up(shards: Shards, tree: Tree, by_node: Callable[[Tree], np.ndarray], nodes: Array) -> Array:
    """`by_node(tree)[nodes]`"""
    return shards.run(gather, None, _on_device(shards, tree, _padded_table, by_node), nodes)


def mean(shards: Shards, trees: Sequence[Tree], of_tree: Callable[[Tree], Array]) -> Array:
    """Summed in the order that the host sums in."""
    total = of_tree(trees[0])
    for tree in trees[1:]:
        total = shards.run(add, None, total, of_tree(tree))
    return shards.run(divide, None, total, np.float64(len(trees))) if len(trees) > 1 else total


@program(SHARED, SHARED)
def walk(_: None, block: Array, routes: Routes) -> tuple[Array, Array]:
    def branch_at(node: Array) -> Array:
        kind, unseen = take(routes.kind, node), take(routes.unseen_branch, node)
        value = take(block, jnp.arange(len(block)), take(routes.feature, node))
        key = to_keys(value)
        branch = (key > take(routes.threshold, node)).astype(jnp.int32)
        branch = jnp.where((kind == ORDINAL) & (key < 0), unseen, branch)
        if routes.level is not None:
            wanted = node.astype(jnp.int64) << 32 | value.astype(jnp.int64)  # negative for an unseen level
            at = jnp.searchsorted(routes.level, wanted)
            by_level = jnp.where(take(routes.level, at) == wanted, take(routes.level_branch, at), unseen)
            branch = jnp.where(kind > ORDINAL, by_level, branch)
        return jnp.where(kind == LEAF, STAY, jnp.where(jnp.isnan(value), take(routes.missing_branch, node), branch))

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        node, branch = state
        node = jnp.where(branch < 0, node, take(routes.first_child, node) + branch)
        return node, branch_at(node)

    root = jnp.zeros(len(block), jnp.int32)
    node, branch = lax.while_loop(lambda state: (state[1] >= 0).any(), step, (root, branch_at(root)))
    return node, branch == SPREAD


@program(SHARED, SHARED)
def gather(_: None, table: Array, nodes: Array) -> Array:
    return take(table, nodes)


@program(SHARED, SHARED, donates=(0,))
def add(_: None, total: Array, more: Array) -> Array:
    return total + more


@program(SHARED, SHARED, donates=(0,))
def divide(_: None, total: Array, count: Array) -> Array:
    # XLA would multiply by the reciprocal of a scalar, which rounds differently.
    return total / lax.optimization_barrier(jnp.full_like(total, count))


def _on_device(shards: Shards, tree: Tree, make: Callable[[Tree, Any], Any], argument: Hashable) -> Any:
    """What is made of a tree goes up once, and stays for as long as the tree lives."""
    kept, key = _kept.setdefault(tree, {}), (shards.mesh, make, argument)
    if key not in kept:
        kept[key] = shards.share(make(tree, argument))
    return kept[key]


def _padded(array: np.ndarray, fill: int = 0) -> np.ndarray:
    return padded(array, size_class(len(array), 256), fill)


def _padded_table(tree: Tree, by_node: Callable[[Tree], np.ndarray]) -> np.ndarray:
    return _padded(by_node(tree))


def _routes(tree: Tree, dtype: np.dtype) -> Routes:
    threshold, first_child = keys_up_to(tree.threshold, dtype), tree.first_child.astype(np.int32)
    by_node = tree.kind, tree.feature, threshold, first_child, tree.missing_branch, tree.unseen_branch
    level = ragged.owners(tree.n_levels).astype(np.int64) << 32 | tree.level
    by_level = _padded(level, np.iinfo(np.int64).max), _padded(tree.level_branch)
    return Routes._make([*map(_padded, by_node), *(by_level if (tree.kind > ORDINAL).any() else (None, None))])
