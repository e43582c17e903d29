"""C4.5's pruning, which estimates from the training rows alone how many errors new rows would bring."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from jaxtree import ragged
from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.impurity import class_impurity
from jaxtree.grow.settings import Sample
from jaxtree.prune.draft import ENTRY, NODE, NONE, Draft, OutOfNodes, Rows
from jaxtree.prune.raising import Confidence, prune_draft
from jaxtree.runtime.memory import frozen
from jaxtree.split.criteria import ENTROPY
from jaxtree.tree import LEAF_FIELDS, MULTIWAY, STAY, Tree

COLLAPSE_MARGIN = 1e-3
SPARE_NODES = 1024
KEPT_BITS = 40  # of a class's weight. Spreading rows and gathering them again blurs the rest, which would break ties.


def collapse(tree: Tree) -> Tree:
    """Make a leaf of each subtree that gets no more of the training rows right than its root would."""
    as_leaf = tree.weighted_n_node_samples * (1 - tree.output.max(1))
    below = np.where(tree.is_leaf, as_leaf, 0)
    for start, stop in zip(tree.depth_start[-2:0:-1], tree.depth_start[:1:-1], strict=True):
        np.add.at(below, tree.parent[start:stop], below[start:stop])
    return tree.cut(below >= as_leaf - COLLAPSE_MARGIN)


def prune_pessimistically(tree: Tree, data: BinnedDataset, sample: Sample, confidence: float, raising: bool) -> Tree:
    """Error-based pruning of a tree that C4.5 grew on this sample."""
    if tree.node_count == 1:
        return tree
    bound, room = Confidence(float(confidence), -float(ndtri(confidence))), 2 * tree.node_count + SPARE_NODES
    while True:
        draft = _draft(tree, room, data)
        try:
            prune_draft(draft, _rows(tree, data, sample), bound, bool(raising))
        except OutOfNodes:  # a kernel cannot allocate, and how many leaves raising will add is not known beforehand
            room *= 4
        else:
            return _finished(draft, tree)


def _rows(tree: Tree, data: BinnedDataset, sample: Sample) -> Rows:
    narrow, wide = (frozen(np.ascontiguousarray(matrix)) for matrix in (data.narrow, data.wide))
    bins, rows, has_gap = data.bins, sample.row_indices(len(data)), np.zeros(len(data), bool)
    tested = data.has_missing & np.isin(np.arange(len(data.schema)), tree.feature)
    for matrix, features in (narrow, bins.narrow), (wide, bins.wide):
        if tested[features].any():
            missing = bins.missing[features].astype(matrix.dtype)
            has_gap |= ((matrix == missing) & tested[features]).any(1)
    entries = np.empty(len(rows), ENTRY)
    entries["row"], entries["label"], entries["has_gap"] = rows, data.target.labels.codes[rows], has_gap[rows]
    entries["weight"] = 1 if sample.weights is None else sample.weights
    return Rows(entries, np.empty_like(entries), np.empty(len(rows), np.int32), narrow, wide, frozen(bins.upper))


def _draft(tree: Tree, room: int, data: BinnedDataset) -> Draft:
    nodes, index = np.zeros(room, NODE), np.arange(tree.node_count)
    grown, feature, parent = nodes[: tree.node_count], tree.feature.clip(0), tree.parent
    grown["source"], grown["threshold"], grown["parent"] = index, tree.threshold, parent
    grown["place"], grown["first_bin"] = data.bins.place[feature], data.bins.start[feature]
    grown["first_child"] = np.where(tree.is_leaf, NONE, tree.first_child)
    grown["sibling"] = np.where(parent == np.roll(parent, -1), index + 1, NONE)
    grown["branch"] = index - tree.first_child[parent]
    grown["branch"][1:][tree.kind[parent[1:]] == MULTIWAY] = tree.level
    counts, complete = np.zeros((2, room, tree.output.shape[1]))
    child_of = np.full(max(2, data.bins.missing.max()), NONE, np.int32)
    return Draft(nodes, np.array([tree.node_count]), counts, complete, np.zeros(counts.shape[1]), child_of)


def _finished(draft: Draft, grown: Tree) -> Tree:
    order, n_children = _breadth_first(draft.nodes[: draft.used[0]])
    nodes = draft.nodes[order]
    mantissa, exponent = np.frexp(draft.counts[order])
    counts = np.ldexp(np.rint(mantissa * 2.0**KEPT_BITS), exponent - KEPT_BITS)
    weight = counts.sum(1)
    output = counts / weight[:, None]

    tests = {name: getattr(grown, name)[nodes["source"]] for name in LEAF_FIELDS}
    n_levels = np.where(tests["kind"] == MULTIWAY, n_children, 0)
    tests |= {"n_children": n_children, "n_levels": n_levels, "saw_missing": nodes["saw_missing"]}
    tree = Tree(
        **{name: np.where(n_children > 0, tests[name], leaf).astype(leaf.dtype) for name, leaf in LEAF_FIELDS.items()},
        output=output,
        impurity=class_impurity(ENTROPY, output, weight),
        n_node_samples=nodes["n_rows"].astype(np.int64),
        weighted_n_node_samples=weight,
        level=nodes["branch"][1:][(n_levels > 0).repeat(n_children)],
        level_branch=ragged.ranges(0, n_levels).astype(np.int32),
    )
    heavier = weight[tree.children_right] > weight[tree.children_left]
    return replace(tree, unseen_branch=np.where(tree.unseen_branch == STAY, tree.unseen_branch, heavier))


def _breadth_first(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that are still in the tree and have rows, and the number of children of each."""
    children = np.flatnonzero((nodes["parent"] != NONE) & (nodes["n_rows"] > 0))
    children = children[np.lexsort((nodes["branch"][children], nodes["parent"][children]))]
    n_children = np.bincount(nodes["parent"][children], minlength=len(nodes))
    first, levels = ragged.offsets(n_children), [np.zeros(1, np.int64)]
    while len(levels[-1]):
        levels.append(children[ragged.ranges(first[levels[-1]], n_children[levels[-1]])])
    order = np.concatenate(levels)
    return order, n_children[order]
