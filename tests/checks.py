"""Whether a tree is valid, whether two are the same, and whether one is the tree that the rules ask for."""

from dataclasses import fields

import numpy as np
import reference
from numpy.testing import assert_allclose, assert_array_equal

from jaxtree.tree import LEAF, MULTIWAY, ORDINAL, SPREAD, STAY, SUBSET, THRESHOLD, UNDEFINED


def check_tree(tree):
    """Assert all that holds of any tree, grown or pruned, whatever its algorithm."""
    _check_layout(tree)
    _check_splits(tree)
    _check_categories(tree)
    _check_totals(tree)


def _check_layout(tree):
    for name, array in vars(tree).items():
        assert type(array) is np.ndarray, name
    for field in fields(tree):
        size = tree.n_levels.sum() if field.name.startswith("level") else tree.node_count
        assert len(getattr(tree, field.name)) == size, field.name
    assert tree.n_children.sum() == tree.node_count - 1, "each node but the root has one parent"
    assert (tree.parent < np.arange(tree.node_count)).all(), "children follow their parent"


def _check_splits(tree):
    leaf, multiway = tree.kind == LEAF, tree.kind == MULTIWAY
    ordered = np.isin(tree.kind, [THRESHOLD, ORDINAL])
    binary = ordered | (tree.kind == SUBSET)
    assert (leaf | binary | multiway).all()
    assert (tree.feature[leaf] == UNDEFINED).all() and (tree.threshold[leaf] == UNDEFINED).all()
    assert (tree.feature[~leaf] >= 0).all()
    assert (tree.n_children[leaf] == 0).all() and (tree.n_children[binary] == 2).all()
    assert (tree.n_children[multiway] >= 2).all()
    assert_array_equal(np.isnan(tree.threshold), ~leaf & ~ordered)
    assert (tree.n_levels[leaf | ordered] == 0).all()
    for branch in (tree.missing_branch, tree.unseen_branch):
        assert (branch >= SPREAD).all() and (branch < tree.n_children).all()
        assert (branch[binary] != STAY).all(), "no row stops at a binary split"


def _check_categories(tree):
    owner = np.arange(tree.node_count).repeat(tree.n_levels)
    assert (np.diff(tree.level)[np.diff(owner) == 0] > 0).all(), "a node's categories ascend"
    assert (tree.level >= 0).all()
    assert ((tree.level_branch >= 0) & (tree.level_branch < tree.n_children[owner])).all()


def _check_totals(tree):
    weight, inner = tree.weighted_n_node_samples, ~tree.is_leaf

    def of_children(values):
        return np.bincount(tree.parent[1:], values[1:], tree.node_count)[inner]

    assert np.isfinite(tree.output).all()
    assert (tree.impurity >= 0).all() and np.isfinite(tree.impurity).all()
    assert (weight > 0).all() and (tree.n_node_samples > 0).all()
    assert_allclose(of_children(weight), weight[inner], rtol=1e-9)
    if tree.missing_branch[0] == SPREAD:  # a row may be in several children
        assert (of_children(tree.n_node_samples) >= tree.n_node_samples[inner]).all()
    else:
        assert_array_equal(of_children(tree.n_node_samples), tree.n_node_samples[inner])
    if tree.output.shape[1] > 1:
        assert (tree.output >= 0).all()
        assert_allclose(tree.output.sum(1), 1)
    share = weight / weight[tree.parent]
    for output in tree.output.T:
        assert_allclose(of_children(share * output), output[inner], rtol=1e-9, atol=1e-9 * np.abs(output).max())


def assert_same_tree(tree, other, but=(), rtol=0.0):
    """By default to the last bit."""
    if "n_node_samples" in but or not (tree.class_rows.size and other.class_rows.size):
        but = [*but, "class_rows"]  # only a single tree that was fitted with weights has them
    for field in fields(tree):
        if field.name not in but:
            found, wanted = getattr(tree, field.name), getattr(other, field.name)
            assert found.shape == wanted.shape, field.name
            assert_allclose(found, wanted, rtol=rtol, atol=rtol, err_msg=field.name)


def assert_follows_rules(model, X, y, weight=None, new=None):
    """Assert that a fitted model is the reference's tree node for node, and that they agree on the `new` rows."""
    parameters = model.get_params()
    rules = reference.Rules(**{f.name: parameters[f.name] for f in fields(reference.Rules) if f.name in parameters})
    tree, paths = model.tree_, model.decision_path(X).tocsc()
    check_tree(tree)
    members = [
        rows if weight is None else rows[weight[rows] > 0] for rows in np.split(paths.indices, paths.indptr[1:-1])
    ]
    members = [np.sort(rows).astype(np.int64) for rows in members]
    first_branch = {members[at].tobytes(): members[tree.first_child[at]] for at in np.flatnonzero(~tree.is_leaf)}
    root = reference.grow(X, y, weight, rules, lambda rows: first_branch.get(rows.tobytes()))
    nodes = reference.breadth_first(root)

    for at, node in enumerate(nodes[: tree.node_count]):
        assert np.array_equal(members[at], node.rows), f"the rows of node {at}, whose parent is {tree.parent[at]}"
        assert tree.feature[at] == (node.split.feature if node.split else UNDEFINED), f"node {at}: {node.split}"
        if node.split and node.split.threshold is not None:
            assert tree.threshold[at] == node.split.threshold, f"node {at}"
    assert tree.node_count == len(nodes)
    assert_array_equal(tree.n_node_samples, [len(node.rows) for node in nodes])
    assert_allclose(tree.weighted_n_node_samples, [node.weight for node in nodes], rtol=1e-9)
    assert_allclose(tree.output, [node.output for node in nodes], rtol=1e-9, atol=1e-12)
    assert_allclose(tree.impurity, [node.impurity for node in nodes], rtol=1e-8, atol=1e-12)
    if new is not None:
        outputs = model.predict(new)[:, None] if rules.is_regression else model.predict_proba(new)
        assert_allclose(outputs, reference.predict(root, new), rtol=1e-9, atol=1e-12)
