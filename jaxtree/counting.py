"""How many training rows of each class reach each node. A tree that was grown with weights knows only their weight."""

from dataclasses import replace

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.tables import EVERY
from jaxtree.kernels.interface import Sample
from jaxtree.predict import descend, focused
from jaxtree.runtime.threads import Workers
from jaxtree.tree import Tree


def is_weighted(data: BinnedDataset, sample: Sample) -> bool:
    """In any process. If not, a tree's weights are its counts."""
    return any(data.processes.gather(sample.weights is not None))


def count_by_leaf(data: BinnedDataset, tree: Tree, sample: Sample, leaf_of_row: np.ndarray) -> Tree:
    """The tree with its `class_rows`, from where the grower left each row. Cutting the tree keeps them true."""
    rows = EVERY if sample.rows is None else sample.rows
    return _with_counts(tree, data, leaf_of_row[rows], [output.labels.codes[rows] for output in data.target.outputs])


def count_by_descent(data: BinnedDataset, tree: Tree, sample: Sample, workers: Workers) -> Tree:
    """For C4.5, whose pruning sends rows to other leaves. The tree gets `class_rows` if it needs them."""
    rows = sample.row_indices(len(data))
    codes = data.target.labels.codes[rows]
    if tree.saw_missing.any():
        return _with_fractions(tree, data, codes, sample.row_weights(len(data)))
    if not is_weighted(data, sample):
        return tree
    (routing,), table = focused([tree], data.as_table(rows))
    stops = workers.map(lambda block: descend(routing, table.read(block)), table.blocks())
    return _with_counts(tree, data, np.concatenate([np.empty(0, np.int64), *stops]), [codes])


def _with_counts(tree: Tree, data: BinnedDataset, stops: np.ndarray, codes: list[np.ndarray]) -> Tree:
    """From the node that each of this process's rows ends in, and its class in each output."""
    widths = [len(output.labels.classes) for output in data.target.outputs]
    own = np.hstack([_count(tree, stops, *each) for each in zip(codes, widths, strict=True)])
    counts = np.sum(data.processes.gather(own), axis=0)
    for start, stop in reversed(tree.generations):
        parents, first_children = np.unique(tree.parent[start:stop], return_index=True)
        counts[parents] += np.add.reduceat(counts[start:stop], first_children)
    return replace(tree, class_rows=counts.astype(float))


def _count(tree: Tree, stops: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    cells = stops * np.int64(n_classes) + codes
    return np.bincount(cells, minlength=tree.node_count * n_classes).reshape(-1, n_classes)


def _with_fractions(tree: Tree, data: BinnedDataset, codes: np.ndarray, weights: np.ndarray) -> Tree:
    """C4.5 has shared rows among nodes. Their fractions follow from the weights, if a class's rows weigh the same."""
    n_classes = tree.output.shape[1]
    at_root = data.processes.bincount(codes, None, n_classes)
    class_weight = data.processes.bincount(codes, weights, n_classes) / at_root.clip(1)
    if not all(data.processes.gather(np.allclose(weights, class_weight[codes], rtol=1e-6, atol=0))):
        return tree
    weight = tree.output * tree.weighted_n_node_samples[:, None]
    return replace(tree, class_rows=weight / np.where(weight[0] > 0, weight[0], 1) * at_root)
