"""How many training rows of each class reach each node. A tree that was grown with weights knows only their weight."""

from dataclasses import replace

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.predict import descend, focused, spreads
from jaxtree.runtime.threads import Workers
from jaxtree.tree import Tree


def with_class_rows(tree: Tree, data: BinnedDataset, weights: np.ndarray | None, workers: Workers) -> Tree:
    """The tree with its `class_rows`, if it needs them. `weights` has one for each row, or is None if all are 1."""
    if spreads(tree) and tree.saw_missing.any():
        return _with_fractions(tree, data, np.ones(len(data)) if weights is None else weights)
    if not any(data.processes.gather(weights is not None and bool((weights != 1).any()))):
        return tree
    rows = np.arange(len(data)) if weights is None else np.flatnonzero(weights)
    counts = np.sum(data.processes.gather(_count_stops(tree, data, rows, workers)), axis=0)
    for start, stop in reversed(tree.generations):
        np.add.at(counts, tree.parent[start:stop], counts[start:stop].copy())
    return replace(tree, class_rows=counts.astype(float))


def _count_stops(tree: Tree, data: BinnedDataset, rows: np.ndarray, workers: Workers) -> np.ndarray:
    """[nodes, classes]: the rows that end in each node."""
    (tree,), table = focused([tree], data.as_table(rows))
    stops = workers.map(lambda block: descend(tree, table.read(block)), table.blocks())
    cells = np.concatenate([np.empty(0, np.int64), *stops]) * tree.output.shape[1] + data.target.labels.codes[rows]
    return np.bincount(cells, minlength=tree.output.size).reshape(tree.output.shape)


def _with_fractions(tree: Tree, data: BinnedDataset, weights: np.ndarray) -> Tree:
    """C4.5 has shared rows among nodes. Their fractions follow from the weights, if a class's rows weigh the same."""
    rows = np.flatnonzero(weights)
    codes = data.target.labels.codes[rows]
    n_classes = tree.output.shape[1]
    at_root = data.processes.bincount(codes, None, n_classes)
    class_weight = data.processes.bincount(codes, weights[rows], n_classes) / at_root.clip(1)
    if not all(data.processes.gather(np.allclose(weights[rows], class_weight[codes], rtol=1e-6, atol=0))):
        return tree
    weight = tree.output * tree.weighted_n_node_samples[:, None]
    return replace(tree, class_rows=weight / np.where(weight[0] > 0, weight[0], 1) * at_root)
