"""Trees as the attributes of ONNX's TreeEnsemble operator, which lists the splits and the leaves apart."""

from typing import Any, NamedTuple

import numpy as np

from jaxtree import ragged
from jaxtree.data.schema import Schema
from jaxtree.ensemble import Ensemble
from jaxtree.export.conditions import branches
from jaxtree.export.ensemble import terms_of
from jaxtree.tree import THRESHOLD, Tree

AT_MOST, MEMBER = 0, 6  # the operator's modes
NO_CODE = -2.0  # stands in a set that would be empty


class OnnxSplits(NamedTuple):
    """An item for each split of a tree, but for `members`. A row that passes a split's test takes its `true` child."""

    column: np.ndarray
    mode: np.ndarray
    threshold: np.ndarray
    true: np.ndarray
    false: np.ndarray
    missing_is_true: np.ndarray
    members: np.ndarray  # each MEMBER split's codes, and NaN after each set


def tree_attributes(ensemble: Ensemble, positions: np.ndarray) -> dict[str, Any]:
    """A leaf adds to one score only, so there is a tree for each score. `positions` is from `read_features`."""
    terms = [(score, tree) for score, own in enumerate(np.eye(ensemble.n_scores)) for tree in terms_of(ensemble, own)]
    trees = [tree for _, tree in terms]
    starts = ragged.offsets(np.array([tree.node_count for tree in trees]))
    parts = [_splits(tree, ensemble.schema, positions, start) for tree, start in zip(trees, starts[:-1], strict=True)]
    splits = OnnxSplits(*map(np.concatenate, zip(*parts, strict=True)))

    is_leaf = np.concatenate([tree.is_leaf for tree in trees])
    is_listed = ~is_leaf
    is_listed[starts[:-1]] = True  # a tree of one leaf is listed as a split too
    index = np.where(is_leaf, is_leaf.cumsum(), is_listed.cumsum()) - 1
    return {
        "n_targets": ensemble.n_scores,
        "tree_roots": (is_listed.cumsum() - 1)[starts[:-1]].tolist(),
        "nodes_featureids": splits.column.tolist(),
        "nodes_modes": splits.mode.astype(np.uint8),
        "nodes_splits": splits.threshold,
        "nodes_truenodeids": index[splits.true].tolist(),
        "nodes_trueleafs": is_leaf[splits.true].astype(int).tolist(),
        "nodes_falsenodeids": index[splits.false].tolist(),
        "nodes_falseleafs": is_leaf[splits.false].astype(int).tolist(),
        "nodes_missing_value_tracks_true": splits.missing_is_true.astype(int).tolist(),
        "membership_values": splits.members if len(splits.members) else None,
        "leaf_targetids": np.repeat([score for score, _ in terms], [tree.n_leaves for tree in trees]).tolist(),
        "leaf_weights": np.concatenate([tree.output[tree.is_leaf, 0] for tree in trees]),
    }


def _splits(tree: Tree, schema: Schema, positions: np.ndarray, start: int) -> OnnxSplits:
    """The tree's nodes are numbered from `start`."""
    if tree.node_count == 1:
        zero = np.zeros(1, int)
        return OnnxSplits(zero, zero + AT_MOST, np.zeros(1), zero + start, zero + start, zero, np.empty(0))
    nodes = np.flatnonzero(~tree.is_leaf)
    is_set = tree.kind[nodes] != THRESHOLD
    # An unseen category is in no set, so the set is that of the branch which it does not take.
    true_branch = np.where(is_set, 1 - tree.unseen_branch[nodes], 0)
    members: list[float] = []
    for node, branch in zip(nodes[is_set], true_branch[is_set], strict=True):
        members += [*(sorted(branches(tree, schema, node)[branch].codes) or [NO_CODE]), np.nan]
    return OnnxSplits(
        column=positions[tree.depth[nodes] % len(positions), tree.feature[nodes]],
        mode=np.where(is_set, MEMBER, AT_MOST),
        threshold=np.where(is_set, 0.0, tree.threshold[nodes]),
        true=start + tree.first_child[nodes] + true_branch,
        false=start + tree.first_child[nodes] + 1 - true_branch,
        missing_is_true=tree.missing_branch[nodes] == true_branch,
        members=np.array(members, np.float64),
    )
