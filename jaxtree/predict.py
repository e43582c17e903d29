"""Fitted trees applied to a table."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from jaxtree import ragged
from jaxtree.data.bins import Bins
from jaxtree.data.decoding import BinnedRows
from jaxtree.data.tables import LEAST_BLOCK_ROWS, SparseMatrix, Table
from jaxtree.ensemble import Ensemble, tied, tied_by_output
from jaxtree.kernels.numba import sweep
from jaxtree.kernels.numba.binning.coding import cuts_of
from jaxtree.kernels.numba.reach import spread_outputs
from jaxtree.kernels.numba.traverse import add_outputs, descend
from jaxtree.outputs import likeliest
from jaxtree.runtime.threads import Workers, thread_count
from jaxtree.tree import SPREAD, Tree

THREADED_WALKS = 1 << 16  # of a row down a tree. Fewer end before another thread would wake.
FEW_CELLS = 1 << 19  # are made sooner than the trees would be rewritten
THREAD_ROWS = 256  # with fewer, a thread would mostly wait for the GIL


def map_blocks(
    work: Callable[[np.ndarray], np.ndarray], table: Table, n_jobs: int | None, n_trees: int = 1
) -> np.ndarray:
    """`work(block)` for the whole table, where `work` gives one result a row."""
    if len(table) <= LEAST_BLOCK_ROWS:
        return work(table.read(slice(0, len(table))))
    threads = thread_count(n_jobs) if len(table) * n_trees >= THREADED_WALKS else 1
    first, *others = table.blocks(max(1, min(threads, len(table) // THREAD_ROWS)))
    if not others:
        return work(table.read(first))
    sample = work(table.read(slice(0, 1)))
    results = np.empty((len(table), *sample.shape[1:]), sample.dtype)

    def fill(rows: slice) -> None:
        results[rows] = work(table.read(rows))

    with Workers(n_jobs) as workers:
        workers.map(fill, [first, *others])
    return results


def focused(trees: Sequence[Tree], table: Table) -> tuple[Sequence[Tree], Table]:
    """Trees and a table that route the same rows to the same nodes.

    The cells of a sparse or a binned table must be made before they are read, so only the tested columns are kept.
    """
    if not isinstance(table, SparseMatrix | BinnedRows) or math.prod(table.shape) <= FEW_CELLS:
        return trees, table
    tested = np.unique(np.concatenate([tree.feature.clip(0) for tree in trees]))
    if isinstance(table, SparseMatrix):
        return [_renumbered(tree, tested) for tree in trees], table.only(tested)
    return [_renumbered(_in_codes(tree, table.bins), tested) for tree in trees], table.in_codes(tested)


def _renumbered(tree: Tree, features: np.ndarray) -> Tree:
    feature = features.searchsorted(tree.feature).astype(np.int32)
    return replace(tree, feature=np.where(tree.is_leaf, tree.feature, feature))


def _in_codes(tree: Tree, bins: Bins) -> Tree:
    nodes = np.flatnonzero(~tree.is_leaf & bins.has_steps[tree.feature.clip(0)])
    if not len(nodes):
        return tree
    threshold = tree.threshold.copy()
    threshold[nodes] = cuts_of(bins, tree.feature[nodes], threshold[nodes])
    return replace(tree, threshold=threshold)


def stops_by_tree(ensemble: Ensemble, block: np.ndarray) -> np.ndarray:
    """[rows, trees]: the node that each row ends in."""
    return np.column_stack([descend(tree, block) for tree in ensemble.trees])


def spreads(tree: Tree) -> bool:
    """C4.5 spreads missing values at every split, and the other algorithms at none."""
    return bool(tree.missing_branch[0] == SPREAD)


def scores(ensemble: Ensemble, block: np.ndarray) -> np.ndarray:
    """[rows, scores], before the link."""
    if ensemble.is_one_tree:
        return tree_outputs(ensemble.trees[0], block)
    totals = ensemble.start[:, None].repeat(len(block), axis=1)
    if small := sweep.packed(ensemble.trees):
        sweep.add_trees(small, ensemble.slots, block, totals[:, :, 0])
    else:
        for tree, slot in zip(ensemble.trees, ensemble.slots, strict=True):
            add_outputs(tree, descend(tree, block), totals[slot])
    found = totals.swapaxes(0, 1).reshape(len(block), ensemble.n_scores) / ensemble.divisor
    return tied_by_output(found, ensemble.widths) if ensemble.averages_shares else found


def add_scores(trees: Sequence[Tree], table: Table, totals: np.ndarray, workers: Workers) -> None:
    """Add whole rounds of a booster's trees to the [scores, rows] of a table."""

    def add_block(rows: slice) -> None:
        block = table.read(rows)
        for index, tree in enumerate(trees):
            totals[index % len(totals), rows] += tree.output[:, 0].take(descend(tree, block))

    if trees and len(table):
        trees, table = focused(trees, table)
        workers.map(add_block, table.blocks())


def outputs(ensemble: Ensemble, block: np.ndarray) -> np.ndarray:
    """[rows, columns]: each row's class shares or its prediction, for each output in turn."""
    return ensemble.link.apply(scores(ensemble, block))


def votes(ensemble: Ensemble, block: np.ndarray) -> np.ndarray:
    """The index of each row's likeliest class. With several outputs, it is [rows, outputs] of `column_classes`."""
    if ensemble.n_outputs > 1:
        return likeliest(scores(ensemble, block), ensemble.widths)
    tree = ensemble.trees[0]
    if ensemble.is_one_tree and not spreads(tree):
        return tree.vote.take(descend(tree, block))
    return ensemble.link.vote(scores(ensemble, block))


def node_outputs(tree: Tree) -> np.ndarray:
    """[nodes, outputs]: what a tree gives for a row that ends in one node."""
    return tied(tree.output) if spreads(tree) else tree.output


def tree_outputs(tree: Tree, block: np.ndarray) -> np.ndarray:
    if spreads(tree):
        return tied(spread_outputs(tree, block))
    return tree.output.take(descend(tree, block), axis=0)


def paths(tree: Tree, stops: np.ndarray) -> sparse.csr_matrix:
    """[rows, nodes]: 1 at each node from the root to where the row stopped."""
    starts = ragged.offsets(tree.depth[stops] + 1)
    nodes = np.empty(starts[-1], np.int64)
    slots = starts[1:] - 1
    while len(stops):
        nodes[slots] = stops
        stops, slots = tree.parent[stops[stops > 0]], slots[stops > 0] - 1
    return sparse.csr_matrix((np.ones(len(nodes), np.int64), nodes, starts), shape=(len(starts) - 1, tree.node_count))


def joined_paths(trees: Sequence[Tree], stops: np.ndarray) -> tuple[sparse.csr_matrix, np.ndarray]:
    matrices = [paths(tree, column) for tree, column in zip(trees, stops.T, strict=True)]
    return sparse.hstack(matrices, "csr"), ragged.offsets(np.array([tree.node_count for tree in trees]))
