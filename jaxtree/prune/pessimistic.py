"""C4.5's pruning, which estimates from the training rows alone how many errors new rows would bring."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from jaxtree import ragged
from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.impurity import class_impurity
from jaxtree.kernels.interface import Sample
from jaxtree.kernels.numba.binning.coding import cuts_of
from jaxtree.prune.draft import EACH_CODE, NODE, NONE, Draft, OutOfNodes
from jaxtree.prune.examples import BinnedExamples
from jaxtree.prune.raising import Confidence, prune_draft
from jaxtree.split.criteria import ENTROPY
from jaxtree.tree import LEAF_FIELDS, MULTIWAY, STAY, Tree

COLLAPSE_MARGIN = 1e-3
SPARE_NODES = 1024
KEPT_BITS = 40  # of a class's weight. Spreading rows and gathering them again blurs the rest, which would break ties.


def collapse(tree: Tree) -> Tree:
    """Make a leaf of each subtree that gets no more of the training rows right than its root would."""
    as_leaf = tree.weighted_n_node_samples * (1 - tree.output.max(1))
    below = np.where(tree.is_leaf, as_leaf, 0)
    for start, stop in reversed(tree.generations):
        np.add.at(below, tree.parent[start:stop], below[start:stop])
    return tree.cut(below >= as_leaf - COLLAPSE_MARGIN)


def prune_pessimistically(tree: Tree, data: BinnedDataset, sample: Sample, confidence: float, raising: bool) -> Tree:
    """Error-based pruning of a tree that C4.5 grew on this sample.

    Each decision waits for those before it, and sums floats in the order that they left the rows in. So processes
    cannot share the work and still round alike, and the first does it all.
    """
    if tree.node_count == 1:
        return tree
    bound = Confidence(float(confidence), -float(ndtri(confidence)))
    with data.processes.together():
        examples = BinnedExamples.of(data, sample, np.unique(tree.feature[~tree.is_leaf]))
        return data.processes.on_first(lambda: _pruned(tree, examples, bound, bool(raising)))


def _pruned(tree: Tree, examples: BinnedExamples, confidence: Confidence, raising: bool) -> Tree:
    capacity = 2 * tree.node_count + SPARE_NODES
    while True:
        draft = _draft(tree, capacity, examples)
        try:
            prune_draft(draft, examples.rows(), confidence, raising)
        except OutOfNodes:  # a kernel cannot allocate, and how many leaves raising will add is not known beforehand
            capacity *= 4
        else:
            return _finished(draft, tree)


def _draft(tree: Tree, capacity: int, examples: BinnedExamples) -> Draft:
    nodes = np.zeros(capacity, NODE)
    index = np.arange(tree.node_count)
    grown = nodes[: tree.node_count]
    parent = tree.parent
    bins = examples.bins
    feature = examples.features.searchsorted(tree.feature)
    grown["source"] = index
    grown["parent"] = parent
    grown["feature"] = feature
    grown["cut"] = np.where(tree.kind == MULTIWAY, EACH_CODE, cuts_of(bins, feature, tree.threshold))
    grown["first_child"] = np.where(tree.is_leaf, NONE, tree.first_child)
    grown["sibling"] = np.where(parent == np.roll(parent, -1), index + 1, NONE)
    grown["branch"] = index - tree.first_child[parent]
    grown["branch"][1:][tree.kind[parent[1:]] == MULTIWAY] = tree.level
    counts, complete = np.zeros((2, capacity, tree.output.shape[1]))
    child_of = np.full(max(2, bins.missing.max()), NONE, np.int32)
    return Draft(nodes, np.array([tree.node_count]), counts, complete, np.zeros(counts.shape[1]), child_of)


def _finished(draft: Draft, grown: Tree) -> Tree:
    order, n_children = _breadth_first(draft.nodes[: draft.used[0]])
    nodes = draft.nodes[order]
    mantissa, exponent = np.frexp(draft.counts[order])
    counts = np.ldexp(np.rint(mantissa * 2.0**KEPT_BITS), exponent - KEPT_BITS)
    weight = counts.sum(1)
    output = counts / weight[:, None]

    tests = {name: getattr(grown, name)[nodes["source"]] for name in LEAF_FIELDS}
    n_categories = np.where(tests["kind"] == MULTIWAY, n_children, 0)
    tests |= {"n_children": n_children, "n_levels": n_categories, "saw_missing": nodes["saw_missing"]}
    tree = Tree(
        **{name: np.where(n_children > 0, tests[name], leaf).astype(leaf.dtype) for name, leaf in LEAF_FIELDS.items()},
        output=output,
        impurity=class_impurity(ENTROPY, output, weight),
        n_node_samples=nodes["n_rows"].astype(np.int64),
        weighted_n_node_samples=weight,
        level=nodes["branch"][1:][(n_categories > 0).repeat(n_children)],
        level_branch=ragged.ranges(0, n_categories).astype(np.int32),
    )
    heavier = weight[tree.children_right] > weight[tree.children_left]
    return replace(tree, unseen_branch=np.where(tree.unseen_branch == STAY, tree.unseen_branch, heavier))


def _breadth_first(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that are still in the tree and have rows, and the number of children of each."""
    children = np.flatnonzero((nodes["parent"] != NONE) & (nodes["n_rows"] > 0))
    children = children[np.lexsort((nodes["branch"][children], nodes["parent"][children]))]
    n_children = np.bincount(nodes["parent"][children], minlength=len(nodes))
    first = ragged.offsets(n_children)
    levels = [np.zeros(1, np.int64)]
    while len(levels[-1]):
        levels.append(children[ragged.ranges(first[levels[-1]], n_children[levels[-1]])])
    order = np.concatenate(levels)
    return order, n_children[order]
