"""Cost-complexity pruning: the subtree of least cost + alpha × leaves, for every alpha at once."""

from typing import NamedTuple

import numpy as np

from jaxtree.kernels.numba.jit import helper, kernel
from jaxtree.tree import Tree

COSTS = "impurity", "error"
TIE = 1e-10  # costs, losses and alphas that differ by this share of their size differ by rounding alone
LEAST_ALPHA = np.finfo(float).tiny  # of a split that gains nothing, so that alpha 0 keeps every split

# Splits that collapse together, as an item of a heap: the cost that they save, and the leaves that they add.
GROUP = np.dtype([("gain", float), ("leaves", float), ("alpha", float), ("left", np.int64), ("right", np.int64)])
EMPTY = -1


class PruningPath(NamedTuple):
    """Each of the nested subtrees, from the whole tree to its root, and the least alpha that gives it."""

    alphas: np.ndarray
    costs: np.ndarray
    n_leaves: np.ndarray


def node_costs(tree: Tree, cost: str = "impurity") -> np.ndarray:
    """What each node would cost as a leaf, for a root of weight 1. A regression tree's error is its impurity."""
    share = tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    counts_errors = cost == "error" and tree.value.shape[2] > 1
    return share * (1 - tree.value.max(2).mean(1) if counts_errors else tree.impurity)


def collapse_alphas(tree: Tree, cost: str = "impurity") -> np.ndarray:
    """The alpha from which each node is a leaf, or gone. It is 0 for leaves alone, and never above the parent's."""
    groups = np.zeros(tree.node_count, GROUP)
    groups["gain"] = _gains(tree, node_costs(tree, cost))
    groups["leaves"] = tree.n_children - 1
    _pool_splits(groups, tree.parent, np.full(tree.node_count, EMPTY))
    alphas = np.zeros(tree.node_count)
    inner = ~tree.is_leaf
    alphas[inner] = _settle_ties(groups["alpha"][inner].clip(LEAST_ALPHA))
    return alphas


def prune_at(tree: Tree, alpha: float, cost: str = "impurity") -> Tree:
    """The subtree of least cost + alpha × leaves. Of several it is the smallest, unless alpha is 0."""
    return cut_at(tree, collapse_alphas(tree, cost), alpha)


def cut_at(tree: Tree, collapses: np.ndarray, alpha: float) -> Tree:
    """`prune_at`, given the tree's `collapse_alphas`."""
    return tree.cut(collapses <= float(alpha) * (1 + TIE))


def weakest_links(tree: Tree, collapses: np.ndarray, cost: str = "impurity") -> PruningPath:
    """The whole path, given the tree's `collapse_alphas`."""
    costs = node_costs(tree, cost)
    inner = ~tree.is_leaf
    alphas, step = np.unique(collapses, return_inverse=True)
    added = np.bincount(step, np.where(inner, _gains(tree, costs), costs))
    removed = np.bincount(step, np.where(inner, tree.n_children - 1, 0)).astype(np.int64)
    return PruningPath(alphas, added.cumsum(), tree.n_leaves - removed.cumsum())


def _gains(tree: Tree, costs: np.ndarray) -> np.ndarray:
    gains = costs - np.bincount(tree.parent[1:], costs[1:], tree.node_count)
    return np.where(np.abs(gains) <= TIE * np.abs(costs), 0, gains)


def _settle_ties(alphas: np.ndarray) -> np.ndarray:
    """Give alphas that only rounding tells apart the least of their values."""
    values, index = np.unique(alphas, return_inverse=True)
    is_first = values > np.concatenate([[0], values[:-1]]) * (1 + TIE)
    return values[is_first][is_first.cumsum() - 1][index]


@helper
def _merge(groups: np.ndarray, first: int, second: int) -> int:
    """Join two skew heaps that have their highest alphas on top."""
    top = last = EMPTY
    while first != EMPTY or second != EMPTY:
        if first == EMPTY or (second != EMPTY and groups[second].alpha > groups[first].alpha):
            first, second = second, first
        if last == EMPTY:
            top = first
        else:
            groups[last].left = first
        if second == EMPTY:
            break
        last = first
        first = groups[first].right
        groups[last].right = groups[last].left
    return top


@kernel
def _pool_splits(groups: np.ndarray, parent: np.ndarray, heaps: np.ndarray) -> None:
    """Set each split's alpha, in O(n log n).

    Alone, a split would collapse at its gain for each leaf added. Splits below it that would last longer hold it up,
    and go when it does: it absorbs them, strongest first, until the rest are weaker than the group.
    """
    for node in range(len(groups) - 1, -1, -1):
        group = groups[node]
        heap = heaps[node]
        if group.leaves < 0:
            continue
        while heap != EMPTY and groups[heap].alpha * group.leaves > group.gain:
            strongest = groups[heap]
            group.gain += strongest.gain
            group.leaves += strongest.leaves
            heap = _merge(groups, strongest.left, strongest.right)
        group.alpha = group.gain / group.leaves
        group.left = heap
        group.right = EMPTY
        if node:
            heaps[parent[node]] = _merge(groups, heaps[parent[node]], node)
    for node in range(1, len(groups)):
        groups[node].alpha = min(groups[node].alpha, groups[parent[node]].alpha)
